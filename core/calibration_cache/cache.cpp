#include "core/calibration_cache/cache.h"

#include "core/calibration_cache/digest.h"

#include <kiln/sdk/half.h>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace kiln::core {
namespace {

constexpr double kSteps = 127;
constexpr char const* kLineEnds = "\r\n";
constexpr char const* kPeakMark = " [channel ";
constexpr char const* kMeanMark = " [mean ";
constexpr std::string_view kRootMeanSquareMark = " [rms]";
/// Nothing else tells that channels' numbers or records are missing. So a cache that has any ends with this.
constexpr char const* kEndName = "[end]";
/// A record, "[kiln KEY VALUE]: 0", is to other readers the scale of a tensor that the network does not have.
constexpr std::string_view kRecordMark = "[kiln ";
constexpr std::pair<char const*, std::string Origin::*> kRecords[] = {{"signature", &Origin::signature},
                                                                      {"network", &Origin::network},
                                                                      {"data", &Origin::data},
                                                                      {"pictures", &Origin::pictures}};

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

struct Entry {
    std::string name;
    uint32_t bits;
};

Entry parseEntry(std::string_view line, size_t number) {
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
    return {std::string(line.substr(0, colon)), bits};
}

void addFinding(Entry const& entry, Findings& findings) {
    double const given = bitCast<float>(entry.bits) * kSteps;
    double const range = given > 0 && std::isfinite(static_cast<float>(given)) ? given : 0;
    if (entry.name.ends_with(kRootMeanSquareMark)) {
        findings.rootMeanSquares[entry.name.substr(0, entry.name.size() - kRootMeanSquareMark.size())] = range;
    } else if (!addPeak(entry.name, range, findings) && !addMean(entry.name, static_cast<float>(given), findings)) {
        findings.ranges[entry.name] = range;
    }
}

/// The key and the value; empty for the name of a tensor.
std::pair<std::string, std::string> recordIn(std::string const& name) {
    size_t const space = name.find(' ', kRecordMark.size());
    if (!name.starts_with(kRecordMark) || !name.ends_with(']') || space == std::string::npos) {
        return {};
    }
    return {name.substr(kRecordMark.size(), space - kRecordMark.size()),
            name.substr(space + 1, name.size() - space - 2)};
}

void addRecord(std::string const& key, std::string const& value, Origin& origin) {
    if (key == "weights") {
        origin.weights.insert(value);
    }
    for (auto const& [known, member] : kRecords) {
        if (key == known) {
            origin.*member = value;
        }
    }
}

Entry scaleEntry(std::string name, double range) {
    return {std::move(name), bitCast<uint32_t>(static_cast<float>(range / kSteps))};
}

Entry recordEntry(char const* key, std::string const& value) {
    return {text(std::string(kRecordMark), key, " ", value, "]"), 0};
}

std::vector<Entry> entriesOf(CalibrationCache const& cache) {
    std::vector<Entry> entries;
    for (auto const& [key, member] : kRecords) {
        if (!(cache.origin.*member).empty()) {
            entries.push_back(recordEntry(key, cache.origin.*member));
        }
    }
    for (std::string const& weights : cache.origin.weights) {
        entries.push_back(recordEntry("weights", weights));
    }
    for (auto const& [name, peaks] : cache.findings.channelPeaks) {
        for (size_t channel = 0; channel < peaks.size(); ++channel) {
            entries.push_back(scaleEntry(peakName(name, channel), peaks[channel]));
        }
    }
    for (auto const& [key, means] : cache.findings.channelMeans) {
        for (size_t channel = 0; channel < means.size(); ++channel) {
            entries.push_back(scaleEntry(meanName(key, channel), means[channel]));
        }
    }
    for (auto const& [name, usual] : cache.findings.rootMeanSquares) {
        entries.push_back(scaleEntry(name + std::string(kRootMeanSquareMark), usual));
    }
    for (auto const& [name, range] : cache.findings.ranges) {
        entries.push_back(scaleEntry(name, range));
    }
    entries.push_back({kEndName, 0});
    return entries;
}

/// Neither the order of the lines nor their ends count.
std::string checksumOf(std::vector<Entry> const& entries) {
    uint64_t sum = 0;
    for (Entry const& entry : entries) {
        sum += Digest().add(entry.name).add(entry.bits).number();
    }
    return Digest().add(sum).hex();
}

std::string lineOf(Entry const& entry) {
    char digits[8];
    std::string const hex(digits, std::to_chars(digits, std::end(digits), entry.bits, 16).ptr);
    return text(entry.name, ": ", std::string(entry.bits == 0 ? 0 : sizeof digits - hex.size(), '0'), hex, "\n");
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
    std::vector<Entry> entries;
    std::string checksum;
    for (size_t number = 2; !file.empty(); ++number) {
        std::string_view const line = takeLine(file);
        if (line.empty()) {
            continue;
        }
        Entry entry = parseEntry(line, number);
        auto const [key, value] = recordIn(entry.name);
        if (key == "checksum") {
            checksum = value;
            continue;
        }
        key.empty() ? addFinding(entry, cache.findings) : addRecord(key, value, cache.origin);
        entries.push_back(std::move(entry));
    }
    bool const needsEnd = !checksum.empty() || !cache.origin.signature.empty() ||
                          !cache.findings.channelPeaks.empty() || !cache.findings.channelMeans.empty();
    if (cache.findings.ranges.erase(kEndName) == 0 && needsEnd) {
        throw DamagedCache(text("the calibration cache is cut short: it lacks its last line, '", kEndName, ": 0'"));
    }
    if (!checksum.empty()) {
        cache.checksum = checksum == checksumOf(entries) ? Checksum::kRight : Checksum::kWrong;
    }
    return cache;
}

std::string formatCalibrationCache(CalibrationCache const& cache) {
    std::vector<Entry> const entries = entriesOf(cache);
    std::string file = text("TRT-8601-", cache.algorithm, "\n", lineOf(recordEntry("checksum", checksumOf(entries))));
    for (Entry const& entry : entries) {
        file += lineOf(entry);
    }
    return file;
}

} // namespace kiln::core
