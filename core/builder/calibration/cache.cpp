#include "core/builder/calibration/cache.h"

#include <charconv>

namespace kiln::core {
namespace {

constexpr double kSteps = 127;
constexpr char const* kLineEnds = "\r\n";
constexpr char const* kPeakMark = " [channel ";
constexpr char const* kMeanMark = " [mean ";
/// Nothing else tells that channels' numbers are missing. So they come first, and a cache that has any ends with this.
constexpr char const* kEndName = "[end]";

bool hasChannels(Findings const& findings) { return !findings.channelPeaks.empty() || !findings.channelMeans.empty(); }

/// The names under which a channel's numbers are listed.
std::string peakName(std::string const& tensor, size_t channel) { return text(tensor, kPeakMark, channel, "]"); }
std::string meanName(TensorAxis const& key, size_t channel) {
    return text(key.first, kMeanMark, channel, " of axis ", key.second, "]");
}

std::string_view trimmed(std::string_view line) { return line.substr(0, line.find_last_not_of(" \t") + 1); }

std::string_view takeLine(std::string_view& rest) {
    std::string_view const line = rest.substr(0, rest.find_first_of(kLineEnds));
    rest.remove_prefix(line.size());
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<size_t>(rest.size(), 1));
    return trimmed(line);
}

std::string algorithmIn(std::string_view header) {
    size_t const dash = header.find('-', 4);
    if (header != "1" && (!header.starts_with("TRT-") || dash == std::string_view::npos)) {
        fail("the calibration cache does not start with a line such as 'TRT-8601-EntropyCalibration2'");
    }
    return header == "1" ? "" : std::string(header.substr(dash + 1));
}

/// False unless `name` is that of a tensor's next peak.
bool addPeak(std::string const& name, double peak, Findings& findings) {
    size_t const mark = name.rfind(kPeakMark);
    if (mark == std::string::npos) {
        return false;
    }
    std::string const tensor = name.substr(0, mark);
    auto const known = findings.channelPeaks.find(tensor);
    return name == peakName(tensor, known != findings.channelPeaks.end() ? known->second.size() : 0) &&
           (findings.channelPeaks[tensor].push_back(static_cast<float>(peak)), true);
}

/// Likewise for a mean. One that is not finite counts as zero, which corrects nothing.
bool addMean(std::string const& name, float mean, Findings& findings) {
    size_t const mark = name.rfind(kMeanMark);
    if (mark == std::string::npos) {
        return false;
    }
    TensorAxis key{name.substr(0, mark), 0};
    std::from_chars(name.data() + name.rfind(' ') + 1, name.data() + name.size(), key.second);
    auto const known = findings.channelMeans.find(key);
    return name == meanName(key, known != findings.channelMeans.end() ? known->second.size() : 0) &&
           (findings.channelMeans[key].push_back(std::isfinite(mean) ? mean : 0), true);
}

void addEntry(std::string_view line, size_t number, Findings& findings) {
    size_t const colon = line.rfind(": ");
    uint32_t bits = 0;
    std::string_view const digits = colon == std::string_view::npos ? "" : line.substr(colon + 2);
    auto const [end, status] = std::from_chars(digits.begin(), digits.end(), bits, 16);
    if (status != std::errc() || end != digits.end()) {
        throw DamagedCache(text("line ", number, " of the calibration cache is not 'tensor: hexadecimal scale'"));
    }
    if (bits != 0 && digits.size() < 2 * sizeof bits) {
        throw DamagedCache(text("the calibration cache is cut short in line ", number));
    }
    double const given = bitCast<float>(bits) * kSteps;
    double const range = given > 0 && std::isfinite(static_cast<float>(given)) ? given : 0;
    std::string const name(line.substr(0, colon));
    if (!addPeak(name, range, findings) && !addMean(name, static_cast<float>(given), findings)) {
        findings.ranges[name] = range;
    }
}

std::string entry(std::string const& name, double number) {
    char digits[8];
    char* const end =
        std::to_chars(digits, std::end(digits), bitCast<uint32_t>(static_cast<float>(number / kSteps)), 16).ptr;
    std::string const hex(digits, end);
    return text(name, ": ", std::string(hex == "0" ? 0 : sizeof digits - hex.size(), '0'), hex, "\n");
}

} // namespace

CalibrationCache parseCalibrationCache(std::string_view file) {
    constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
    file.remove_prefix(file.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
    // A program may hand over a C string with its end.
    file = file.substr(0, file.find('\0'));
    std::string_view const header = takeLine(file);
    if (file.empty() && std::string_view("TRT-").starts_with(header.substr(0, 4))) {
        throw DamagedCache("the calibration cache is cut short: it lists no tensor");
    }
    CalibrationCache cache{algorithmIn(header), {}};
    for (size_t number = 2; !file.empty(); ++number) {
        if (std::string_view const line = takeLine(file); !line.empty()) {
            addEntry(line, number, cache.findings);
        }
    }
    if (cache.findings.ranges.erase(kEndName) == 0 && hasChannels(cache.findings)) {
        throw DamagedCache(text("the calibration cache is cut short: it lacks its last line, '", kEndName, ": 0'"));
    }
    return cache;
}

std::string formatCalibrationCache(CalibrationCache const& cache) {
    std::string file = text("TRT-8601-", cache.algorithm, "\n");
    for (auto const& [name, peaks] : cache.findings.channelPeaks) {
        for (size_t channel = 0; channel < peaks.size(); ++channel) {
            file += entry(peakName(name, channel), peaks[channel]);
        }
    }
    for (auto const& [key, means] : cache.findings.channelMeans) {
        for (size_t channel = 0; channel < means.size(); ++channel) {
            file += entry(meanName(key, channel), means[channel]);
        }
    }
    for (auto const& [name, range] : cache.findings.ranges) {
        file += entry(name, range);
    }
    return hasChannels(cache.findings) ? file + entry(kEndName, 0) : file;
}

} // namespace kiln::core
