// A .npy file is a magic string, a version, the length of a header, the header (a Python dict) and the elements.
#include "tools/lib/driver/tensor_files/numpy.h"
#include "tools/lib/driver/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace kiln::driver {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kLengthOffset = kMagic.size() + 2;

struct ElementCode {
    std::string_view code;
    Type type;

    size_t bytes() const { return static_cast<size_t>(code[1] - '0'); }
};

// Writing takes a type's first row.
constexpr std::array<ElementCode, 12> kCodes = {{
    {"f2", Type::kFloat16},
    {"f4", Type::kFloat32},
    {"f8", Type::kFloat64},
    {"b1", Type::kBool},
    {"i1", Type::kInt8},
    {"u1", Type::kUInt8},
    {"i4", Type::kInt32},
    {"i8", Type::kInt64},
    {"i2", Type::kInt64},
    {"u2", Type::kInt64},
    {"u4", Type::kInt64},
    {"u8", Type::kInt64},
}};

struct Header {
    ElementCode element;
    bool isBigEndian = false;
    bool isColumnMajor = false;
    Ints shape;
};

/// What follows `'key':` in a dict that has no spaces, up to one of `terminators`.
std::string_view field(std::string_view dict, char const* key, std::string_view terminators) {
    std::string const label = text("'", key, "':");
    size_t const start = dict.find(label);
    if (start == std::string_view::npos) {
        fail("its header has no '", key, "'");
    }
    dict.remove_prefix(start + label.size());
    return dict.substr(0, dict.find_first_of(terminators));
}

Header parseHeader(std::string dict) {
    std::erase(dict, ' ');
    std::string_view const description = field(dict, "descr", ",}");
    auto const* const element = std::ranges::find_if(kCodes, [&](ElementCode const& known) {
        return description.size() == 5 && description.substr(2, 2) == known.code;
    });
    if (element == kCodes.end()) {
        fail("its element type is ", std::string(description), "; Kiln reads arrays of floats, integers and bools");
    }
    Header header{*element, description[1] == '>', field(dict, "fortran_order", ",}") == "True", {}};
    // Python 2 wrote an L after each length.
    for (std::string const& length : split(field(dict, "shape", ")"), "(,L")) {
        if (!length.empty()) {
            header.shape.push_back(parseNumber<int64_t>(length));
        }
    }
    return header;
}

/// Where the element at a row-major `index` lies in a column-major array.
int64_t columnMajorIndex(int64_t index, Ints const& shape) {
    int64_t position = 0;
    for (size_t axis = shape.size(); axis-- > 0;) {
        position = position * shape[axis] + index % shape[axis];
        index /= shape[axis];
    }
    return position;
}

Array decodeElements(Header const& header, std::string_view elements) {
    size_t const width = header.element.bytes();
    size_t const expected = byteCount(header.shape, width);
    if (elements.size() != expected) {
        fail("the shape ", header.shape, " needs ", expected, " bytes of elements, but it has ", elements.size());
    }
    Array array = Array::zeros(header.element.type, header.shape);
    for (int64_t index = 0; index < array.count(); ++index) {
        int64_t const source = header.isColumnMajor ? columnMajorIndex(index, header.shape) : index;
        char* const element = array.bytes.data() + index * sizeOf(array.type);
        std::memcpy(element, elements.data() + source * width, width);
        if (header.isBigEndian) {
            std::reverse(element, element + width);
        }
        if (header.element.code == "i2") {
            array.setInteger(index, static_cast<int16_t>(array.integer(index)));
        } else if (header.element.code == "u8" && array.integer(index) < 0) {
            fail("its element ", index, " is beyond the range of int64");
        } else if (array.type == Type::kBool) {
            *element = *element != 0 ? 1 : 0;
        }
    }
    return array;
}

/// Grows with what arrives, so a false size in a damaged file costs no memory.
std::string readUpTo(ByteReader const& read, size_t count) {
    constexpr size_t kPiece = 1 << 20;
    std::string bytes;
    for (size_t got = kPiece; got == kPiece && bytes.size() < count;) {
        size_t const before = bytes.size();
        bytes.resize(before + std::min(kPiece, count - before));
        got = read(bytes.data() + before, bytes.size() - before);
        bytes.resize(before + got);
    }
    return bytes;
}

Header readHeader(ByteReader const& read) {
    std::string const start = readUpTo(read, kLengthOffset);
    if (!isNpy(start) || start.size() < kLengthOffset) {
        fail("it is not a whole .npy file");
    }
    uint32_t headerBytes = 0;
    read(reinterpret_cast<char*>(&headerBytes), start[kMagic.size()] == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
    std::string const dict = readUpTo(read, headerBytes);
    if (dict.empty() || dict.size() < headerBytes) {
        fail("it ends within its header");
    }
    return parseHeader(dict);
}

/// `left` counts the bytes that the file should still have.
Array readElements(Header const& header, ByteReader const& read, size_t& left) {
    std::string const elements = readUpTo(read, byteCount(header.shape, header.element.bytes()));
    left -= elements.size();
    // Only a read past the end makes an archive compare its checksum.
    if (left == 0 && !readUpTo(read, 1).empty()) {
        fail("it has more elements than its header says");
    }
    return decodeElements(header, elements);
}

} // namespace

bool isNpy(std::string_view file) { return file.starts_with(kMagic); }

Array decodeNpy(std::string_view file) {
    Header const header = readHeader([&](char* bytes, size_t count) {
        size_t const copied = file.copy(bytes, count);
        file.remove_prefix(copied);
        return copied;
    });
    return decodeElements(header, file);
}

NpyStream::NpyStream(ByteReader const& read) {
    Header header = readHeader(read);
    mShape = header.shape;
    size_t left = byteCount(header.shape, header.element.bytes());
    if (!header.isColumnMajor) {
        mTake = [header, read, left](Ints const& shape) mutable {
            header.shape = shape;
            return readElements(header, read, left);
        };
        return;
    }
    *this = NpyStream(readElements(header, read, left));
}

NpyStream::NpyStream(Array whole) : mShape(whole.shape) {
    mTake = [held = std::make_shared<Array>(std::move(whole)), taken = size_t{0}](Ints const& shape) mutable {
        Array part = Array::copyOf(held->type, shape, held->bytes.data() + taken);
        taken += part.bytes.size();
        return part;
    };
}

std::string encodeNpy(Array const& array) {
    auto const* const element = std::ranges::find(kCodes, array.type, &ElementCode::type);
    if (element == kCodes.end()) {
        return encodeNpy(convert(array, Type::kFloat32));
    }
    std::string header = text("{'descr': '<", std::string(element->code), "', 'fortran_order': False, 'shape': (");
    for (int64_t const length : array.shape) {
        header += text(length, ", ");
    }
    header += ")}";
    constexpr size_t kAlignment = 64;
    header.append(kAlignment - 1 - (kLengthOffset + sizeof(uint16_t) + header.size()) % kAlignment, ' ');
    header += '\n';

    std::string file(kMagic);
    file += {1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
    return file.append(header).append(array.bytes.data(), array.bytes.size());
}

} // namespace kiln::driver
