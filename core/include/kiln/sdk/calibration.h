// Writing a calibration algorithm. See abi/calibration.h for the contracts.
//
//     KILN_REGISTER(registry) { addCalibrator(registry, "half", "HalfCalibration", {}, halfOfPeak); }
#pragma once

#include <kiln/abi/calibration.h>
#include <kiln/sdk/plugin.h>

#include <locale>
#include <sstream>

namespace kiln {

/// The least magnitude that falls into a bin of a histogram.
inline double binStart(int64_t bin) { return bitCast<float>(static_cast<uint32_t>(bin) << kHistogramShift); }

/// The setting "calibration.options.`name`", which must be above `low` and at most `high`.
inline double calibrationOption(Environment environment, std::string const& name, double otherwise, double low,
                                double high) {
    std::string const given = environment.setting(("calibration.options." + name).c_str());
    double number = otherwise;
    // The program's own locale may write numbers with a comma.
    std::stringstream stream(given);
    stream.imbue(std::locale::classic());
    if (!given.empty() && !(stream >> number && stream.eof() && number > low && number <= high)) {
        stream.clear();
        stream.str("");
        stream << "above " << low << " and at most " << high;
        fail("the option '", name, "' must be a number ", stream.str(), ", not '", given, "'");
    }
    return number;
}

using RangeFunction = double (*)(Statistics const& statistics, Environment environment);

namespace detail {

class CalibratorAdapter final : public Implements<VCalibrationAlgorithm> {
public:
    CalibratorAdapter(char const* name, char const* title, std::vector<char const*> options, RangeFunction function)
        : mName(name), mTitle(title), mOptions(std::move(options)), mFunction(function) {}

    char const* name() const noexcept override { return mName; }
    char const* title() const noexcept override { return mTitle; }
    Span<char const*> options() const noexcept override { return mOptions; }
    double range(Statistics const& statistics, VEnvironment const& environment,
                 VErrorSink& error) const noexcept override {
        return guard(error, [&] { return mFunction(statistics, Environment(environment)); });
    }

private:
    char const* mName;
    char const* mTitle;
    std::vector<char const*> mOptions;
    RangeFunction mFunction;
};

} // namespace detail

/// The strings are not copied.
inline void addCalibrator(Registry registry, char const* name, char const* title, std::vector<char const*> options,
                          RangeFunction function) {
    registry.raw().addCalibrator(new detail::CalibratorAdapter(name, title, std::move(options), function));
}

} // namespace kiln
