#include "tests/fuzz/target.h"
#include "tools/lib/driver/tensor_files/numpy.h"

#include <boost/crc.hpp>

namespace kiln::fuzz {
namespace {

/// Puts right the checksum of each entry that is not compressed, in the archive's directory.
std::string withChecksums(std::string archive) {
    constexpr size_t kRecordBytes = 46;
    constexpr size_t kLocalHeaderBytes = 30;
    auto const number = [&](size_t offset, size_t width) {
        size_t value = 0;
        archive.copy(reinterpret_cast<char*>(&value), width, std::min(offset, archive.size()));
        return value;
    };
    for (size_t record = 0; record + kRecordBytes <= archive.size(); ++record) {
        if (archive.compare(record, 4, "PK\1\2") == 0 && number(record + 10, 2) == 0) {
            size_t const header = number(record + 42, 4);
            size_t const start = header + kLocalHeaderBytes + number(header + 26, 2) + number(header + 28, 2);
            std::string const entry = archive.substr(std::min(start, archive.size()), number(record + 20, 4));
            boost::crc_32_type sum;
            sum.process_bytes(entry.data(), entry.size());
            uint32_t const checksum = sum.checksum();
            archive.replace(record + 16, sizeof checksum, reinterpret_cast<char const*>(&checksum), sizeof checksum);
        }
    }
    return archive;
}

} // namespace

void read(std::string_view file) { driver::encodeNpz(driver::decodeNpz(withChecksums(std::string(file))).arrays); }

} // namespace kiln::fuzz
