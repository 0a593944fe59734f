#include "tools/lib/driver/tensor_files/exif.h"

#include <array>

namespace kiln::driver {
namespace {

using namespace std::string_view_literals;

/// Bytes past the end are 0, so a damaged tag is an absent one.
size_t numberAt(std::string_view bytes, size_t offset, size_t width, bool isBigEndian) {
    size_t number = 0;
    for (size_t index = 0; index < width; ++index) {
        size_t const position = offset + (isBigEndian ? index : width - 1 - index);
        number = number * 256 + (position < bytes.size() ? static_cast<unsigned char>(bytes[position]) : 0);
    }
    return number;
}

/// A chunk is its length, its kind, its contents and a checksum.
std::string_view findPngExif(std::string_view file) {
    constexpr size_t kSignatureBytes = 8;
    for (size_t offset = kSignatureBytes; offset + 8 < file.size(); offset += 12 + numberAt(file, offset, 4, true)) {
        if (file.substr(offset + 4, 4) == "eXIf") {
            return file.substr(offset + 8, numberAt(file, offset, 4, true));
        }
    }
    return {};
}

/// The TIFF structure in a JPEG's EXIF segment; empty when there is none.
std::string_view findJpegExif(std::string_view file) {
    constexpr std::string_view kStart = "\xff\xd8";
    constexpr std::string_view kLabel = "Exif\0\0"sv;
    size_t offset = file.starts_with(kStart) ? kStart.size() : file.size();
    // A segment is 0xff, its kind, and a length that counts itself.
    while (offset + 4 < file.size() && file[offset] == '\xff') {
        size_t const length = numberAt(file, offset + 2, 2, true);
        std::string_view const contents = file.substr(offset + 4, length - 2);
        if (file[offset + 1] == '\xe1' && contents.starts_with(kLabel)) {
            return contents.substr(kLabel.size());
        }
        offset += 2 + length;
    }
    return {};
}

} // namespace

Orientation readOrientation(std::string_view file) {
    constexpr size_t kOrientationTag = 0x112;
    constexpr size_t kEntryBytes = 12;
    constexpr std::array<Orientation, 8> kByValue = {{
        {false, false, false},
        {false, true, false},
        {false, true, true},
        {false, false, true},
        {true, false, false},
        {true, true, false},
        {true, true, true},
        {true, false, true},
    }};
    std::string_view const tiff = file.starts_with("\x89PNG") ? findPngExif(file) : findJpegExif(file);
    auto const field = [&](size_t offset, size_t width) {
        return numberAt(tiff, offset, width, tiff.starts_with("MM"));
    };
    size_t const directory = field(4, 4);
    for (size_t index = 0; index < field(directory, 2); ++index) {
        size_t const entry = directory + 2 + index * kEntryBytes;
        size_t const value = field(entry + 8, 2);
        if (field(entry, 2) == kOrientationTag && value >= 1 && value <= kByValue.size()) {
            return kByValue[value - 1];
        }
    }
    return {};
}

} // namespace kiln::driver
