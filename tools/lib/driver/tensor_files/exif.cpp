#include "tools/lib/driver/tensor_files/exif.h"

#include <libexif/exif-data.h>

#include <array>
#include <memory>
#include <string>

namespace kiln::driver {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kLabel = "Exif\0\0"sv;

/// Big-endian, and within the file.
size_t lengthAt(std::string_view file, size_t offset, size_t width) {
    auto const* const bytes = reinterpret_cast<unsigned char const*>(file.data() + offset);
    return width == 2 ? exif_get_short(bytes, EXIF_BYTE_ORDER_MOTOROLA)
                      : exif_get_long(bytes, EXIF_BYTE_ORDER_MOTOROLA);
}

/// A chunk is its length, its kind, its contents and a checksum.
std::string_view findPngExif(std::string_view file) {
    constexpr size_t kSignatureBytes = 8;
    for (size_t offset = kSignatureBytes; offset + 8 < file.size(); offset += 12 + lengthAt(file, offset, 4)) {
        if (file.substr(offset + 4, 4) == "eXIf") {
            return file.substr(offset + 8, lengthAt(file, offset, 4));
        }
    }
    return {};
}

/// The TIFF structure in a JPEG's EXIF segment; empty when there is none. libexif's own search gives up at some other
/// segments, such as a comment.
std::string_view findJpegExif(std::string_view file) {
    constexpr std::string_view kStart = "\xff\xd8";
    size_t offset = file.starts_with(kStart) ? kStart.size() : file.size();
    // A segment is 0xff, its kind, and a length that counts itself.
    while (offset + 4 < file.size() && file[offset] == '\xff') {
        size_t const length = lengthAt(file, offset + 2, 2);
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
    constexpr std::array<Orientation, 8> kByValue = {{
        {},
        {.mirrorsColumns = true},
        {.mirrorsColumns = true, .mirrorsRows = true},
        {.mirrorsRows = true},
        {.transposes = true},
        {.transposes = true, .mirrorsColumns = true},
        {.transposes = true, .mirrorsColumns = true, .mirrorsRows = true},
        {.transposes = true, .mirrorsRows = true},
    }};
    std::string const block =
        std::string(kLabel).append(file.starts_with("\x89PNG") ? findPngExif(file) : findJpegExif(file));
    std::unique_ptr<ExifData, decltype(&exif_data_unref)> const tags(
        exif_data_new_from_data(reinterpret_cast<unsigned char const*>(block.data()), block.size()), exif_data_unref);
    ExifEntry const* const tag = tags ? exif_content_get_entry(tags->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
    size_t const value =
        tag != nullptr && tag->size >= 2 ? exif_get_short(tag->data, exif_data_get_byte_order(tags.get())) : 0;
    return value >= 1 && value <= kByValue.size() ? kByValue[value - 1] : Orientation();
}

} // namespace kiln::driver
