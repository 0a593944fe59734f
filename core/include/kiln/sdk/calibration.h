// Writing a calibration algorithm. See abi/calibration.h for the contracts.
//
//     KILN_REGISTER(registry) { addCalibrator(registry, "half", "HalfCalibration", {}, halfOfPeak); }
#pragma once

#include <kiln/abi/calibration.h>
#include <kiln/sdk/plugin.h>

#include <sstream>

namespace kiln {

/// The least magnitude that falls into a bin of a histogram, for bins up to kHistogramBins. It is always finite: the
/// top bins, which are for infinity and NaN and hold no count, start at the largest float.
inline double binStart(int64_t bin) {
    constexpr uint32_t kLargestFloat = 0x7f7fffff;
    uint32_t const bits = static_cast<uint32_t>(bin) << kHistogramShift;
    return bitCast<float>(bits < kLargestFloat ? bits : kLargestFloat);
}

/// The setting "calibration.options.`name`", which must be above `low` and at most `high`.
inline double calibrationOption(Environment environment, std::string const& name, double otherwise, double low,
                                double high) {
    std::string const key = "calibration.options." + name;
    double const number = environment.number(key.c_str(), otherwise);
    if (number <= low || number > high) {
        std::ostringstream bounds;
        bounds << "above " << low << " and at most " << high;
        fail("the option '", name, "' must be a number ", bounds.str(), ", not '", environment.setting(key.c_str()),
             "'");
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
