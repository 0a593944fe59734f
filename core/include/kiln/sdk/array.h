// Tensors that a program gives to an engine and gets from it. All are dense and row-major.
#pragma once

#include <kiln/sdk/dim.h>
#include <kiln/sdk/half.h>

#include <algorithm>
#include <initializer_list>
#include <map>

namespace kiln {

constexpr Type elementType(float const* /*elements*/) { return Type::kFloat32; }
constexpr Type elementType(Float16 const* /*elements*/) { return Type::kFloat16; }
constexpr Type elementType(BFloat16 const* /*elements*/) { return Type::kBFloat16; }
constexpr Type elementType(double const* /*elements*/) { return Type::kFloat64; }
constexpr Type elementType(Float8 const* /*elements*/) { return Type::kFloat8; }
constexpr Type elementType(int8_t const* /*elements*/) { return Type::kInt8; }
constexpr Type elementType(uint8_t const* /*elements*/) { return Type::kUInt8; }
constexpr Type elementType(int32_t const* /*elements*/) { return Type::kInt32; }
constexpr Type elementType(int64_t const* /*elements*/) { return Type::kInt64; }
constexpr Type elementType(bool const* /*elements*/) { return Type::kBool; }

/// Fails for a negative length and for a size that overflows.
inline size_t byteCount(Span<int64_t> shape, size_t elementBytes) {
    auto bytes = static_cast<int64_t>(elementBytes);
    for (int64_t const length : shape) {
        if (length < 0 || __builtin_mul_overflow(bytes, length, &bytes)) {
            fail("no tensor can have the shape ", shape);
        }
    }
    return static_cast<size_t>(bytes);
}

/// A tensor that owns its elements, in host memory.
struct Array {
    Type type = Type::kFloat32;
    Ints shape;
    std::vector<char> bytes;

    static Array zeros(Type type, Ints shape) {
        Array array;
        array.type = type;
        array.bytes.resize(byteCount(shape, sizeOf(type)));
        array.shape = std::move(shape);
        return array;
    }
    static Array copyOf(Type type, Ints shape, void const* elements) {
        Array array = zeros(type, std::move(shape));
        std::copy_n(static_cast<char const*>(elements), array.bytes.size(), array.bytes.data());
        return array;
    }

    int64_t count() const { return static_cast<int64_t>(bytes.size() / sizeOf(type)); }

    /// Fails unless `Element` is the array's own type.
    template <typename Element>
    Element const* data() const {
        auto const* const elements = reinterpret_cast<Element const*>(bytes.data());
        if (elementType(elements) != type) {
            fail("the array holds ", type, ", not ", elementType(elements));
        }
        return elements;
    }
    template <typename Element>
    Element* data() {
        return const_cast<Element*>(static_cast<Array const&>(*this).data<Element>());
    }

    // These convert from and to any type.
    double real(int64_t index) const { return loadElement<double>(bytes.data(), type, index); }
    int64_t integer(int64_t index) const { return loadElement<int64_t>(bytes.data(), type, index); }
    std::vector<double> reals() const { return converted<double>(); }
    Ints integers() const { return converted<int64_t>(); }
    void setReal(int64_t index, double value) { storeElement(bytes.data(), type, index, value); }
    void setInteger(int64_t index, int64_t value) { storeElement(bytes.data(), type, index, value); }

private:
    template <typename Number>
    std::vector<Number> converted() const {
        std::vector<Number> numbers(static_cast<size_t>(count()));
        for (size_t index = 0; index < numbers.size(); ++index) {
            numbers[index] = loadElement<Number>(bytes.data(), type, static_cast<int64_t>(index));
        }
        return numbers;
    }
};

/// By tensor name.
using Arrays = std::map<std::string, Array>;

/// A shape that is kept without allocating.
class Lengths {
public:
    Lengths() = default;
    Lengths(std::initializer_list<int64_t> lengths) : Lengths(Span<int64_t>(lengths.begin(), lengths.size())) {}
    Lengths(Ints const& lengths) : Lengths(Span<int64_t>(lengths)) {}
    Lengths(Span<int64_t> lengths) : mRank(lengths.size()) {
        if (mRank > kMaxRank) {
            fail("a tensor has ", mRank, " axes; the limit is ", kMaxRank);
        }
        std::copy(lengths.begin(), lengths.end(), mLengths);
    }

    int64_t const* data() const { return mLengths; }
    size_t size() const { return mRank; }
    int64_t const* begin() const { return mLengths; }
    int64_t const* end() const { return mLengths + mRank; }
    int64_t operator[](size_t axis) const { return mLengths[axis]; }
    Ints toInts() const { return {begin(), end()}; }

    bool operator==(Lengths const& other) const {
        return mRank == other.mRank && std::equal(begin(), end(), other.begin());
    }
    bool operator!=(Lengths const& other) const { return !(*this == other); }

private:
    int64_t mLengths[kMaxRank] = {};
    size_t mRank = 0;
};

inline std::string toText(Lengths const& lengths) { return toText(Span<int64_t>(lengths)); }

/// kDevice is the memory of a device that is not the host, such as a GPU.
enum class Place { kHost, kDevice };

/// A tensor in memory that someone else owns. One that is made of constant elements cannot be an output.
class TensorView {
public:
    TensorView() = default;
    TensorView(Type type, void const* data, Lengths const& shape, Place place = Place::kHost)
        : mType(type), mData(const_cast<void*>(data)), mShape(shape), mBytes(byteCount(shape, sizeOf(type))),
          mPlace(place) {
        if (data == nullptr && mBytes > 0) {
            fail("a tensor of shape ", shape, " has no address");
        }
    }
    TensorView(Type type, void* data, Lengths const& shape, Place place = Place::kHost)
        : TensorView(type, static_cast<void const*>(data), shape, place) {
        mIsWritable = true;
    }
    template <typename Element>
    TensorView(Element* data, Lengths const& shape, Place place = Place::kHost)
        : TensorView(elementType(data), data, shape, place) {}
    template <typename Element>
    TensorView(std::vector<Element> const& elements, Lengths const& shape) : TensorView(elements.data(), shape) {
        requireBytes(elements.size() * sizeof(Element));
    }
    template <typename Element>
    TensorView(std::vector<Element>& elements, Lengths const& shape) : TensorView(elements.data(), shape) {
        requireBytes(elements.size() * sizeof(Element));
    }
    TensorView(Array const& array) : TensorView(array.type, array.bytes.data(), array.shape) {
        requireBytes(array.bytes.size());
    }
    TensorView(Array& array) : TensorView(array.type, array.bytes.data(), array.shape) {
        requireBytes(array.bytes.size());
    }

    Type type() const { return mType; }
    void* data() const { return mData; }
    Lengths const& shape() const { return mShape; }
    size_t bytes() const { return mBytes; }
    Place place() const { return mPlace; }
    bool isWritable() const { return mIsWritable; }

    bool overlaps(TensorView const& other) const {
        auto const mine = reinterpret_cast<uintptr_t>(mData);
        auto const theirs = reinterpret_cast<uintptr_t>(other.mData);
        return mPlace == other.mPlace && std::max(mine, theirs) < std::min(mine + mBytes, theirs + other.mBytes);
    }

private:
    void requireBytes(size_t held) const {
        if (held != mBytes) {
            fail("the shape ", mShape, " needs ", mBytes / sizeOf(mType), " elements, but there are ",
                 held / sizeOf(mType));
        }
    }

    Type mType = Type::kFloat32;
    void* mData = nullptr;
    Lengths mShape;
    size_t mBytes = 0;
    Place mPlace = Place::kHost;
    bool mIsWritable = false;
};

} // namespace kiln
