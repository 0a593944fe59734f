#include "layers/common/numbers.h"
#include "layers/common/rules.h"
#include "layers/common/walk.h"
#include "layers/indexing/slices.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/sdk/plugin.h>

KILN_PLUGIN("indexing");

namespace kiln::layers {
namespace {

constexpr int64_t kZeroBits = 0;

void gatherSlices(Run run, Slices const& slices) {
    Type const type = run.input().type;
    Lines const lines(linearShape(type, Ints{0, slices.length}), 0);
    takeSlices(run.in(), lines, sizeOf(type), slices.numbers, &kZeroBits, run.out());
}

class GatherOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        auto const [axis, checked] = node.as<ops::Gather>();
        expectInputs(node, 2);
        Value const data = node.input();
        Value const indices = node.input(1);
        expectAxis(axis, data);
        expectIndices(indices, "the indices");
        Shape const shape = joined(joined(axesOf(data, 0, axis), indices.shape()), axesOf(data, axis + 1));
        requireShape(result, shape);
        result.output(data.type(), shape);
        if (data.hasElements() && indices.hasElements() && isStatic(indices.elements()) && isSmall(shape) &&
            (!checked || areInside(toInts(indices.elements()), toInt(data.dim(axis))))) {
            Shape elements(volume(shape).value);
            Dim const zero = 0;
            take(data.elements().data(), linearShape(data.type(), toInts(data.shape())), axis, sizeof(Dim),
                 toInts(indices.elements()), false, &zero, elements.data());
            result.elements(elements);
        }
    }

    void reference(Node node, Run run) const override {
        auto const [axis, checked] = node.as<ops::Gather>();
        take(run.in(), run.input(), axis, sizeOf(run.input().type), loadInput<int64_t>(run, 1), checked, &kZeroBits,
             run.out());
    }

private:
    static bool areInside(Ints const& indices, int64_t length) {
        return std::ranges::none_of(indices,
                                    [&](int64_t index) { return positionOf(index, length, false) == kOutside; });
    }

    static void take(void const* from, TensorShape const& shape, int64_t axis, size_t elementBytes, Ints indices,
                     bool checked, void const* zero, void* to) {
        for (int64_t& index : indices) {
            index = positionOf(index, shape.dims[axis], checked);
        }
        takeSlices(from, Lines(shape, axis), elementBytes, indices, zero, to);
    }
};

/// Builds the row-major number of the slice that some coordinates name, for a Gather from the flattened data.
class SliceNumber {
public:
    explicit SliceNumber(Graph graph) : mGraph(std::move(graph)) {}

    /// The position along `axis` of `shape` is the next coordinate.
    void addOwnPosition(Shape const& shape, size_t axis, Dim length) {
        Shape column(shape.size() - axis, 1);
        column[0] = shape[axis];
        add(ops::reshape(mGraph, ops::iota(mGraph, shape[axis]), column), length);
    }

    void add(Value coordinate, Dim length) {
        int32_t const index = mBuilder.cast(input(coordinate), Type::kInt64);
        int32_t const limit = input(ops::literal(mGraph, {length}, {}));
        int32_t const isInside =
            mBuilder.apply(Opcode::kAnd, mBuilder.apply(Opcode::kLess, index, limit),
                           mBuilder.apply(Opcode::kLessEqual, mBuilder.apply(Opcode::kNegate, limit), index));
        mIsInside = mBuilder.apply(Opcode::kAnd, mIsInside, isInside);
        int32_t const isFromEnd = mBuilder.apply(Opcode::kLess, index, mZero);
        int32_t const position =
            mBuilder.apply(Opcode::kSelect, isFromEnd, mBuilder.apply(Opcode::kAdd, index, limit), index);
        mNumber = mBuilder.apply(Opcode::kAdd, mBuilder.apply(Opcode::kMultiply, mNumber, limit), position);
        ++mAxes;
    }

    Value gatherFrom(Value data, Shape const& shape, bool checked) {
        int32_t const outside = mBuilder.integer(ops::kNoIndex, Type::kInt64);
        Program program = mBuilder.finish(mBuilder.apply(Opcode::kSelect, mIsInside, mNumber, outside));
        Value const flat = ops::reshape(mGraph, data, joined({volume(data.shape(), 0, mAxes)}, axesOf(data, mAxes)));
        Value const numbers = ops::pointwise(mGraph, std::move(program), mInputs);
        return ops::reshape(mGraph, mGraph.add(ops::Gather{0, checked}, {flat, numbers}), shape);
    }

private:
    int32_t input(Value value) {
        mInputs.push_back(value);
        return mBuilder.input(mInputs.size() - 1, value.type());
    }

    Graph mGraph;
    ProgramBuilder mBuilder;
    Values mInputs;
    int32_t mZero = mBuilder.integer(0, Type::kInt64);
    int32_t mNumber = mZero;
    int32_t mIsInside = mBuilder.integer(1, Type::kBool);
    int64_t mAxes = 0;
};

class GatherElementsOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        expectInputs(node, 2);
        result.output(node.input().type(), elementsShape(node, result, node.as<ops::GatherElements>().axis));
    }

    void reference(Node node, Run run) const override {
        auto const [axis, checked] = node.as<ops::GatherElements>();
        gatherSlices(run, elementSlices(run, axis, checked));
    }

    Values expand(Node node, Graph const& graph) const override {
        auto const [indexed, checked] = node.as<ops::GatherElements>();
        SliceNumber number(graph);
        for (int64_t axis = 0; axis < node.input().rank(); ++axis) {
            if (axis == indexed) {
                number.add(node.input(1), node.input().dim(axis));
            } else {
                number.addOwnPosition(node.input(1).shape(), axis, node.input().dim(axis));
            }
        }
        return {number.gatherFrom(node.input(), node.output().shape(), checked)};
    }
};

class GatherNdOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        expectInputs(node, 2);
        Shape const shape = coordinatesShape(node, result, node.as<ops::GatherNd>().batchAxes);
        requireShape(result, shape);
        result.output(node.input().type(), shape);
    }

    void reference(Node node, Run run) const override {
        auto const [batchAxes, checked] = node.as<ops::GatherNd>();
        gatherSlices(run, coordinateSlices(run, batchAxes, checked));
    }

    Values expand(Node node, Graph const& graph) const override {
        auto const [batchAxes, checked] = node.as<ops::GatherNd>();
        Value const indices = node.input(1);
        int64_t const width = toInt(indices.dim(-1));
        if (width == 0) {
            return {};
        }
        Shape const rows = axesOf(indices, 0, indices.rank() - 1);
        SliceNumber number(graph);
        for (int64_t axis = 0; axis < batchAxes; ++axis) {
            number.addOwnPosition(rows, axis, node.input().dim(axis));
        }
        for (int64_t column = 0; column < width; ++column) {
            number.add(ops::reshape(graph, ops::slice(graph, indices, -1, column, 1), rows),
                       node.input().dim(batchAxes + column));
        }
        return {number.gatherFrom(node.input(), node.output().shape(), checked)};
    }
};

KILN_REGISTER(registry) {
    registry.addOp<GatherOp>(ops::Gather::op());
    registry.addOp<GatherElementsOp>(ops::GatherElements::op());
    registry.addOp<GatherNdOp>(ops::GatherNd::op());
}

} // namespace
} // namespace kiln::layers
