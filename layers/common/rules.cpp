#include "layers/common/rules.h"

namespace kiln::layers {

void expectInputs(Node node, size_t count) {
    if (node.inputCount() != count) {
        fail("it takes ", count, " inputs, but has ", node.inputCount());
    }
}

void expectAtLeastInputs(Node node, size_t count) {
    if (node.inputCount() < count) {
        fail("it takes at least ", count, " inputs, but has ", node.inputCount());
    }
}

namespace {

void expectThat(bool holds, Value value, char const* role, std::string const& expectation) {
    if (!holds) {
        fail(role, " must ", expectation, ", but '", value.name(), "' is ", value.type(), " ", value.shape());
    }
}

} // namespace

void expectType(Value value, Type type, char const* role) {
    expectThat(value.type() == type, value, role, "be " + toText(type));
}

void expectFloat(Value value, char const* role) {
    expectThat(isFloat(value.type()), value, role, "have a floating type");
}

void expectNumber(Value value, char const* role) {
    expectThat(value.type() != Type::kBool, value, role, "hold numbers");
}

void expectIndices(Value value, char const* role) {
    expectThat(value.type() == Type::kInt32 || value.type() == Type::kInt64, value, role, "be int32 or int64");
}

void expectRank(Value value, int64_t rank, char const* role) {
    expectThat(value.rank() == rank, value, role, text("have ", rank, " axes"));
}

void expectAtLeastRank(Value value, int64_t rank, char const* role) {
    expectThat(value.rank() >= rank, value, role, text("have at least ", rank, " axes"));
}

void expectScalar(Value value, Type type, char const* role) {
    expectThat(value.type() == type && value.rank() == 0, value, role, "be a scalar of type " + toText(type));
}

void expectWithin(int64_t number, int64_t min, int64_t max, char const* role) {
    if (number < min || number > max) {
        fail(role, " is ", number, ", but must be from ", min, " to ", max);
    }
}

void expectEntries(size_t found, size_t expected, char const* role) {
    if (found != expected) {
        fail(role, " has ", found, " entries instead of ", expected);
    }
}

void expectFinite(double number, char const* role) {
    if (!std::isfinite(number)) {
        fail(role, " is ", number, ", but must be finite");
    }
}

void expectAxis(int64_t axis, Value value) {
    if (axis < 0 || axis >= value.rank()) {
        fail("axis ", axis, " is out of range for the shape ", value.shape());
    }
}

void requireShape(Inference result, Shape const& shape) {
    expectWithin(static_cast<int64_t>(shape.size()), 0, kMaxRank, "the number of axes");
    for (Dim const length : shape) {
        result.require(narrowed(isAtMost(0, length)), "the shape ", shape, " has a negative length");
    }
}

void requireEqual(Inference result, Dim left, Dim right, char const* role) {
    if (left != right) {
        result.require(isEqual(left, right), role, " must agree, but are ", left, " and ", right);
    }
}

void requireBroadcastsTo(Inference result, Value value, Shape const& shape, char const* role) {
    Shape const own = value.shape();
    Dim fits = own.size() <= shape.size() ? 1 : 0;
    for (size_t back = 1; back <= std::min(own.size(), shape.size()); ++back) {
        Dim const length = own[own.size() - back];
        if (length != shape[shape.size() - back] && length != 1) {
            fits = minOf(fits, maxOf(isEqual(length, shape[shape.size() - back]), isEqual(length, 1)));
        }
    }
    result.require(fits, role, " '", value.name(), "' of shape ", own, " does not broadcast to ", shape);
}

Dim narrowed(Dim dim) {
    DimRange const range = rangeOf(dim);
    bool const isBounded = range.min != INT64_MIN && range.max != INT64_MAX;
    return isBounded && range.min == range.max ? Dim(range.min) : dim;
}

bool isSmall(Shape const& shape) { return isStatic(shape) && volume(shape).value <= kMaxSymbolicElements; }

Shape axesOf(Value value, int64_t first, int64_t last) {
    Span<Dim> const shape = value.info()->shape;
    return {shape.begin() + first, shape.begin() + std::min(last, value.rank())};
}

Shape joined(Shape left, Shape const& right) {
    left.insert(left.end(), right.begin(), right.end());
    return left;
}

} // namespace kiln::layers
