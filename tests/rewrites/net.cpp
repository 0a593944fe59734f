#include "tests/rewrites/net.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/window.h>

#include <cstdio>

namespace kiln::test {
namespace {

std::string spell(Span<Instruction> program, size_t number) {
    Instruction const& instruction = program[number];
    if (instruction.opcode == Opcode::kInput) {
        return text("#", instruction.integer);
    }
    if (instruction.opcode == Opcode::kConstant) {
        char printed[32];
        std::snprintf(printed, sizeof printed, "%g", instruction.real);
        return isFloat(instruction.type) ? printed : toText(instruction.integer);
    }
    std::string operands;
    for (int index = 0; index < operandCount(instruction.opcode); ++index) {
        operands += (index > 0 ? ", " : "") + spell(program, instruction.operands[index]);
    }
    return text(instruction.opcode == Opcode::kCast ? toText(instruction.type) : toText(instruction.opcode), "(",
                operands, ")");
}

} // namespace

Wire Wire::apply(Opcode opcode) const { return {*mNet, ops::compute(*mNet, opcode, {*this})}; }
Wire Wire::apply(Opcode opcode, Wire right) const { return {*mNet, ops::compute(*mNet, opcode, {*this, right})}; }
Wire Wire::apply(Opcode opcode, double right) const { return apply(opcode, mNet->number(right, type())); }
Wire Wire::select(Wire yes, Wire no) const { return {*mNet, ops::compute(*mNet, Opcode::kSelect, {*this, yes, no})}; }
Wire Wire::cast(Type type) const { return {*mNet, ops::cast(*mNet, *this, type)}; }

Wire Wire::reshape(Shape const& shape) const { return mNet->node(ops::Reshape{shape}, {*this}); }
Wire Wire::expand(Shape const& shape) const { return mNet->node(ops::Expand{shape}, {*this}); }
Wire Wire::transpose(Ints const& order) const { return {*mNet, ops::transpose(*mNet, *this, order)}; }

Wire Wire::slice(int64_t axis, Dim start, Dim size, Dim step) const {
    return {*mNet, ops::slice(*mNet, *this, axis, start, size, step)};
}

Wire Wire::pad(int64_t before, int64_t after, double fill) const {
    ops::Pad border{Shape(2, 0), Shape(2, 0)};
    border.before.resize(rank(), before);
    border.after.resize(rank(), after);
    return mNet->node(border, {*this, mNet->number(fill, type())});
}

Wire Wire::gather(Wire indices, int64_t axis) const { return {*mNet, ops::gather(*mNet, *this, indices, axis)}; }

Wire Wire::reduce(ops::Reduction kind, Ints const& axes) const {
    return {*mNet, ops::reduce(*mNet, *this, kind, axes)};
}
Wire Wire::softmax(int64_t axis) const { return {*mNet, ops::softmax(*mNet, *this, axis)}; }

Wire Wire::normalize(int64_t firstAxis) const {
    return mNet->node(ops::Normalize{static_cast<int64_t>(axis(firstAxis)), 1e-3}, {*this});
}

Wire Wire::matmul(Wire right) const { return {*mNet, ops::matmul(*mNet, *this, right)}; }

Wire Wire::linear(int64_t columns) const {
    double const bound = 1 / std::sqrt(toInt(dim(-1)));
    Wire const product = matmul(mNet->weights({toInt(dim(-1)), columns}, -bound, bound, type()));
    return mNet->weights({columns}, -1, 1, type()) + product;
}

Wire Wire::conv(int64_t channels, int64_t window, int64_t stride, int64_t groups) const {
    size_t const axes = rank() - 2;
    Ints shape{channels, toInt(dim(1)) / groups};
    shape.resize(rank(), window);
    double const bound = 1.5 / std::sqrt(toInt(volume(toShape(shape), 1)));
    Shape const padding(axes, window / 2);
    return mNet->node(ops::Conv{Ints(axes, stride), Ints(axes, 1), padding, padding, groups},
                      {*this, mNet->weights(shape, -bound, bound, type())});
}

Wire Wire::pool(bool averages, int64_t window, int64_t stride, int64_t padding) const {
    size_t const axes = rank() - 2;
    return mNet->node(ops::Pool{averages ? ops::Pooling::kAverage : ops::Pooling::kMax, Ints(axes, window),
                                Ints(axes, stride), Ints(axes, 1), Shape(axes, padding), Shape(axes, padding)},
                      {*this});
}

Wire Wire::batchNorm() const {
    Ints shape(rank() - 1, 1);
    shape[0] = toInt(dim(1));
    Wire const centered = *this - mNet->weights(shape);
    Wire const scaled = centered / (mNet->weights(shape, 0.5, 1.5) + 1e-5).apply(Opcode::kSqrt);
    Wire const gained = scaled * mNet->weights(shape);
    return gained + mNet->weights(shape);
}

Wire operator+(Wire left, Wire right) { return left.apply(Opcode::kAdd, right); }
Wire operator-(Wire left, Wire right) { return left.apply(Opcode::kSubtract, right); }
Wire operator*(Wire left, Wire right) { return left.apply(Opcode::kMultiply, right); }
Wire operator/(Wire left, Wire right) { return left.apply(Opcode::kDivide, right); }
Wire operator+(Wire left, double right) { return left.apply(Opcode::kAdd, right); }
Wire operator*(Wire left, double right) { return left.apply(Opcode::kMultiply, right); }
Wire operator/(Wire left, double right) { return left.apply(Opcode::kDivide, right); }

Wire Net::in(Shape const& shape, Type type) { return {*this, input(text("x", raw().inputs().size()), type, shape)}; }

void Net::out(Value value) { output(value, text("y", raw().outputs().size())); }

Wire Net::weights(Ints const& shape, double low, double high, Type type) {
    // Inputs are drawn with small seeds, and must not equal any weights.
    return tensor(randomTensor(type, shape, ~mSeed++, low, high));
}

Wire Net::positions(Dim length, size_t rank) {
    Shape shape(rank, 1);
    shape[0] = length;
    return {*this, ops::reshape(*this, ops::iota(*this, length), shape)};
}

ShapeRanges rangesOf(Graph const& graph, int64_t min, int64_t max) {
    ShapeRanges ranges;
    for (Value const input : graph.raw().inputs()) {
        ShapeRange& range = ranges[input.name()];
        for (Dim const dim : input.shape()) {
            range.min.push_back(dim.isConstant() ? dim.value : min);
            range.max.push_back(dim.isConstant() ? dim.value : max);
        }
        range.opt = range.max;
    }
    return ranges;
}

std::string describe(Node node) {
    std::string description = node.is<ops::Pointwise>() ? "" : node.op();
    for (Attribute const& attribute : node.info()->attributes) {
        if (attribute.kind == AttributeKind::kProgram) {
            std::string const program =
                text("{", spell(itemsOf<Instruction>(attribute, attribute.kind), attribute.count - 1), "}");
            description.insert(std::string(attribute.name) == "prologue" ? 0 : description.size(), program);
        }
    }
    return description;
}

} // namespace kiln::test
