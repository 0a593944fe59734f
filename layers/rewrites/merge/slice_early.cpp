// Computes only the rows that a slice keeps, as when a classifier reads one token of a sequence.
#include "layers/rewrites/support/axes.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>

namespace kiln::rewrites {
namespace {

/// Milder slices are not worth the strided operands that they leave.
constexpr int64_t kMinShrinkage = 4;

/// The number of leading axes along which `node` works on each position by itself.
int64_t independentAxes(Node node) {
    if (node.is<ops::Normalize>()) {
        return node.outputCount() == 1 ? node.as<ops::Normalize>().firstAxis : 0;
    }
    if (node.is<ops::MatMul>()) {
        return node.input(1).rank() == 2 ? node.output().rank() - 1 : 0;
    }
    return node.is<ops::Pointwise>() ? node.output().rank() : 0;
}

/// The part of `operand` that is broadcast to `slice` of `whole`.
std::optional<ops::Slice> partOf(Value operand, ops::Slice const& slice, Shape const& whole, int64_t independent) {
    Shape const shape = padded(operand.shape(), whole.size());
    ops::Slice part{Shape(whole.size(), 0), shape, Shape(whole.size(), 1)};
    for (int64_t axis = 0; axis < std::ssize(whole); ++axis) {
        if (slice.starts[axis] == 0 && slice.steps[axis] == 1 && slice.sizes[axis] == whole[axis]) {
            continue;
        }
        if (axis >= independent || (shape[axis] != whole[axis] && shape[axis] != 1)) {
            return {};
        }
        if (shape[axis] == whole[axis]) {
            part.starts[axis] = slice.starts[axis];
            part.sizes[axis] = slice.sizes[axis];
            part.steps[axis] = slice.steps[axis];
        }
    }
    return part;
}

bool sliceEarly(Node node, Graph const& graph) {
    Value const whole = node.input();
    Node const maker = whole.producer();
    if (!maker || !whole.soleUser() || isPinned(maker) || independentAxes(maker) == 0 ||
        optimumOf(node.output().count()) > optimumOf(whole.count()) / kMinShrinkage) {
        return false;
    }
    Values inputs = maker.inputs();
    std::vector<std::pair<size_t, ops::Slice>> parts;
    for (size_t index = 0; index < inputs.size(); ++index) {
        if (maker.is<ops::MatMul>() && index == 1) {
            continue;
        }
        auto const part = partOf(inputs[index], node.as<ops::Slice>(), whole.shape(), independentAxes(maker));
        if (!part) {
            return false;
        }
        parts.emplace_back(index, *part);
    }
    for (auto const& [index, part] : parts) {
        Shape const shape = padded(inputs[index].shape(), whole.rank());
        if (part.sizes != shape || part.steps != Shape(shape.size(), 1)) {
            inputs[index] = graph.add(part, {ops::reshape(graph, inputs[index], shape)});
        }
    }
    return replace(graph, node.output(), repeat(graph, maker, inputs));
}

} // namespace

KILN_REGISTER(registry) { addRewrite<sliceEarly>(registry, "slice-early", ops::Slice::op(), Phase::kMerge); }

} // namespace kiln::rewrites
