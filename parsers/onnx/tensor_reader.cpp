#include "parsers/onnx/tensor_reader.h"

#include "kiln_onnx.pb.h"
#include "parsers/onnx/types.h"

#include <charconv>
#include <filesystem>

namespace kiln::parsers::onnx {

namespace {

/// A few bytes of a file can ask for a dense tensor of any size.
constexpr size_t kMaxSparseBytes = size_t{1} << 30;

size_t byteCount(proto::Entry const& entry) {
    std::string const& digits = entry.value();
    size_t count = 0;
    auto const [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), count);
    if (error != std::errc() || end != digits.data() + digits.size()) {
        fail("the ", entry.key(), " of its external data is '", digits, "' instead of a number");
    }
    return count;
}

template <typename Number>
Bytes copyOf(google::protobuf::RepeatedField<Number> const& numbers) {
    return Bytes::adopt(std::vector<Number>(numbers.begin(), numbers.end()));
}

/// The bytes that raw_data would have. Every type narrower than 32 bits keeps its bits in int32_data.
Bytes typedBytes(proto::Tensor const& tensor, DataType const& type, size_t bits) {
    if (type.type == Type::kFloat32) {
        return copyOf(tensor.float_data());
    }
    if (bits == 64) {
        return type.type == Type::kInt64 ? copyOf(tensor.int64_data()) : copyOf(tensor.double_data());
    }
    std::vector<char> bytes;
    for (int32_t const number : tensor.int32_data()) {
        for (size_t shift = 0; shift < bits; shift += 8) {
            bytes.push_back(static_cast<char>(number >> shift));
        }
    }
    return Bytes::adopt(std::move(bytes));
}

Bytes widen(Span<char> packed, DataType const& type, int64_t count) {
    std::vector<char> elements(count * sizeOf(*type.type));
    int const bits = type.foreignBits;
    for (int64_t index = 0; index < count; ++index) {
        uint16_t word = 0;
        std::memcpy(&word, &packed[index * bits / 8], (bits + 7) / 8);
        int64_t const number = (word >> (index * bits % 8)) & ((1 << bits) - 1);
        bool const isNegative = type.isSigned && number >> (bits - 1) != 0;
        storeElement(elements.data(), *type.type, index, isNegative ? number - (1 << bits) : number);
    }
    return Bytes::adopt(std::move(elements));
}

} // namespace

std::string externalPath(std::string const& modelPath, std::string const& location) {
    // The check goes by the text alone, so that symbolic links may lead anywhere, as in a download cache.
    std::filesystem::path const relative = std::filesystem::path(location).lexically_normal();
    if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
        location.find('\0') != std::string::npos) {
        fail("its external data must be inside the model's folder, but is at '", location.c_str(), "'");
    }
    if (modelPath.empty()) {
        fail("it is kept in '", location, "', which cannot be found without the model's path");
    }
    return std::filesystem::path(modelPath).parent_path() / relative;
}

Tensor TensorReader::read(proto::Tensor& tensor) try {
    DataType const type = dataType(tensor.data_type());
    Ints const shape(tensor.dims().begin(), tensor.dims().end());
    if (!type.type) {
        return {.shape = shape, .foreignType = type.name, .hasElements = false};
    }
    int64_t const count = elementCount(shape);
    size_t const bits = type.isNative() ? sizeOf(*type.type) * 8 : type.foreignBits;
    size_t const size = bits < 8 ? (count * bits + 7) / 8 : count * (bits / 8);
    Bytes const bytes = tensor.data_location() == proto::Tensor::EXTERNAL ? externalBytes(tensor, size)
                        : tensor.has_raw_data() ? Bytes::adopt(std::move(*tensor.mutable_raw_data()))
                                                : typedBytes(tensor, type, bits);
    if (bytes.span.size() != size) {
        fail(type.name, " ", shape, " takes ", size, " bytes, but there are ", bytes.span.size());
    }
    Tensor result = makeTensor(*type.type, shape, type.isNative() ? bytes : widen(bytes.span, type, count));
    result.foreignType = type.isNative() ? "" : type.name;
    return result;
} catch (Error const& error) {
    fail("tensor '", tensor.name(), "': ", error.what());
}

Tensor TensorReader::read(proto::SparseTensor& sparse) {
    Tensor const values = read(*sparse.mutable_values());
    Ints const shape(sparse.dims().begin(), sparse.dims().end());
    if (!values.hasElements) {
        return {.shape = shape, .foreignType = values.foreignType, .hasElements = false};
    }
    auto const refuse = [&](auto const&... parts) { fail("sparse tensor '", sparse.values().name(), "': ", parts...); };
    int64_t const count = elementCount(values.shape);
    Tensor const indices = count > 0 ? read(*sparse.mutable_indices()) : Tensor{Type::kInt64, {0}};
    // An index is a row-major position, or a row of coordinates.
    Ints const limits = indices.shape.size() == 1 ? Ints{elementCount(shape)} : shape;
    if (indices.type != Type::kInt64 || elementCount(indices.shape) != count * std::ssize(limits)) {
        refuse("the ", indices.type, " indices of shape ", indices.shape, " do not place ", count, " values in ",
               shape);
    }
    size_t const size = sizeOf(values.type);
    if (elementCount(shape) * size > kMaxSparseBytes) {
        refuse("the shape ", shape, " is over the limit of ", kMaxSparseBytes, " bytes");
    }
    std::vector<char> dense(elementCount(shape) * size);
    for (int64_t entry = 0, next = 0; entry < count; ++entry) {
        int64_t position = 0;
        for (int64_t const limit : limits) {
            auto const index = loadElement<int64_t>(indices.elements.span.data(), indices.type, next++);
            if (index < 0 || index >= limit) {
                refuse("the index ", index, " is outside the shape ", shape);
            }
            position = position * limit + index;
        }
        std::memcpy(&dense[position * size], &values.elements.span[entry * size], size);
    }
    Tensor result = makeTensor(values.type, shape, Bytes::adopt(std::move(dense)));
    result.foreignType = values.foreignType;
    return result;
}

Bytes TensorReader::externalBytes(proto::Tensor const& tensor, size_t expectedSize) {
    std::string location;
    size_t offset = 0;
    size_t length = expectedSize;
    for (proto::Entry const& entry : tensor.external_data()) {
        if (entry.key() == "location") {
            location = entry.value();
        } else if (entry.key() == "offset") {
            offset = byteCount(entry);
        } else if (entry.key() == "length") {
            length = byteCount(entry);
        }
    }
    Bytes const& file = externalFile(location);
    if (offset > file.span.size() || length > file.span.size() - offset) {
        fail("it needs ", length, " bytes from offset ", offset, " of '", location, "', which has only ",
             file.span.size());
    }
    return {{file.span.data() + offset, length}, file.owner};
}

Bytes const& TensorReader::externalFile(std::string const& location) {
    if (auto const known = mFiles.find(location); known != mFiles.end()) {
        return known->second;
    }
    std::string const path = externalPath(mPath, location);
    Bytes file = mapFile(path);
    refuseLfsPointer(file.span, path);
    return mFiles[location] = std::move(file);
}

} // namespace kiln::parsers::onnx
