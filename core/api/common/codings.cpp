#include "core/api/common/codings.h"

#include "core/lowering/term.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>

#include <cmath>
#include <numbers>

namespace kiln::api {
namespace {

constexpr int kByteValues = 256;
constexpr int kExponentBias = 127;

float fromE8M0(int byte) { return byte == kByteValues - 1 ? NAN : std::ldexp(1.F, byte - kExponentBias); }

/// The element in the low half of `bits`.
int8_t fromInt4(int bits) { return static_cast<int8_t>(((bits & 15) ^ 8) - 8); }

/// What each byte stands for.
Value tableOf(Graph const& graph, Coding coding) {
    std::vector<int8_t> pairs;
    std::vector<float> powers;
    for (int byte = 0; byte < kByteValues; ++byte) {
        pairs.insert(pairs.end(), {fromInt4(byte), fromInt4(byte >> 4)});
        powers.push_back(fromE8M0(byte));
    }
    return coding == Coding::kInt4 ? graph.constant(Type::kInt8, {kByteValues, 2}, std::move(pairs))
                                   : graph.constant(Type::kFloat32, {kByteValues}, std::move(powers));
}

} // namespace

#ifdef KILN_TENSORRT_10
Coding codingOf(DataType type) {
    return type == DataType::kINT4 ? Coding::kInt4 : type == DataType::kE8M0 ? Coding::kE8M0 : Coding::kPlain;
}

DataType toDataType(Type type, Coding coding) {
    return coding == Coding::kInt4 ? DataType::kINT4 : coding == Coding::kE8M0 ? DataType::kE8M0 : toDataType(type);
}
#else
Coding codingOf(DataType /*type*/) { return Coding::kPlain; }
DataType toDataType(Type type, Coding /*coding*/) { return toDataType(type); }
#endif

std::string nameOf(Type type, Coding coding) {
    return coding == Coding::kInt4 ? "int4" : coding == Coding::kE8M0 ? "e8m0" : toText(type);
}

Type heldType(DataType type) {
    Coding const coding = codingOf(type);
    return coding == Coding::kInt4 ? Type::kInt8 : coding == Coding::kE8M0 ? Type::kFloat32 : toType(type);
}

int64_t halvedAxisOf(Span<Dim> shape) {
    int64_t varying = -1;
    for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
        if (shape[axis].isConstant() && shape[axis].value % 2 == 0) {
            return axis;
        }
        varying = varying < 0 && !shape[axis].isConstant() ? axis : varying;
    }
    if (varying < 0) {
        fail("a kINT4 tensor needs an even number of elements, but has the dimensions ", shape);
    }
    return varying;
}

Shape halved(Shape shape, int64_t axis) {
    if (axis >= 0) {
        Dim& length = shape.at(axis);
        if (length.isConstant() && length.value % 2 != 0) {
            fail("axis ", axis, " of this kINT4 tensor needs an even length, but has ", length);
        }
        length = floorDiv(length, 2);
    }
    return shape;
}

Value encode(Graph const& graph, Value value, Coding coding, Shape const& bytesShape) {
    using namespace lowering;
    if (coding == Coding::kE8M0) {
        Term const exponent = apply(Opcode::kRound, logarithm(value) / std::numbers::ln2) + kExponentBias;
        Term const byte = where(equal(value, value), clamp(exponent, 0, kByteValues - 2), kByteValues - 1);
        return ops::reshape(graph, emit(graph, byte.as(Type::kUInt8)), bytesShape);
    }
    Dim const bytes = volume(bytesShape);
    graph.require(isEqual(bytes * 2, value.count()),
                  text("a kINT4 tensor of the dimensions ", value.shape(), " cannot be packed, as a length is odd"));
    Value const pairs = ops::reshape(graph, value, {bytes, 2});
    auto const half = [&](int64_t which) {
        return clamp(Term(ops::slice(graph, pairs, 1, which, 1, 1)).as(Type::kInt32), -8, 7) & 15;
    };
    return ops::reshape(graph, emit(graph, (half(0) + half(1) * 16).as(Type::kUInt8)), bytesShape);
}

Value decode(Graph const& graph, Value bytes, Coding coding, Shape const& shape) {
    Value const rows = ops::cast(graph, ops::reshape(graph, bytes, {bytes.count()}), Type::kInt32);
    return ops::reshape(graph, graph.add(ops::Gather{0}, {tableOf(graph, coding), rows}), shape);
}

size_t byteCountOf(Weights const& weights) {
    auto const count = static_cast<size_t>(weights.count);
    Coding const coding = codingOf(weights.type);
    return coding == Coding::kInt4   ? (count + 1) / 2
           : coding == Coding::kE8M0 ? count
                                     : count * sizeOf(toType(weights.type));
}

std::vector<char> widened(Weights const& weights) {
    Type const type = heldType(weights.type);
    auto const* const bytes = static_cast<uint8_t const*>(weights.values);
    std::vector<char> elements(static_cast<size_t>(weights.count) * sizeOf(type));
    for (int64_t index = 0; index < weights.count; ++index) {
        if (type == Type::kInt8) {
            elements[index] = static_cast<char>(fromInt4(bytes[index / 2] >> (index % 2 * 4)));
        } else {
            storeElement(elements.data(), type, index, double{fromE8M0(bytes[index])});
        }
    }
    return elements;
}

} // namespace kiln::api
