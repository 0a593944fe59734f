// Drops data movement that moves nothing, and makes one view of two of a kind.
#include "layers/rewrites/support/axes.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/movement.h>

namespace kiln::rewrites {
namespace {

/// Keeps the work on a long chain of concats linear.
constexpr size_t kMaxInlinedParts = 64;

bool allAre(Shape const& dims, int64_t number) { return dims == Shape(dims.size(), number); }

/// A transpose of merged axes, as a transpose of the axes themselves. Null when `merge` also splits an axis.
Value transposeUnmerged(Graph const& graph, Node merge, Ints const& order) {
    Value const input = merge.input();
    std::vector<Ints> groups;
    int64_t axis = 0;
    for (Dim const merged : merge.output().shape()) {
        Ints& group = groups.emplace_back();
        Dim product = 1;
        for (; product != merged && axis < input.rank(); ++axis) {
            product = product * input.dim(axis);
            group.push_back(axis);
        }
        if (product != merged || merged == 0) {
            return {};
        }
    }
    Ints unmerged;
    for (int64_t const group : order) {
        unmerged.insert(unmerged.end(), groups[group].begin(), groups[group].end());
    }
    for (; axis < input.rank(); ++axis) {
        unmerged.push_back(axis);
    }
    return ops::transpose(graph, input, unmerged);
}

Value simplerReshape(Node node, Graph const& graph) {
    Shape const shape = node.as<ops::Reshape>().shape;
    if (shape == node.input().shape()) {
        return node.input();
    }
    if (Node const inner = source<ops::Reshape>(node.input())) {
        return ops::reshape(graph, inner.input(), shape);
    }
    Node const transpose = source<ops::Transpose>(node.input());
    Node const merge = transpose ? source<ops::Reshape>(transpose.input()) : Node();
    Value const moved = merge ? transposeUnmerged(graph, merge, transpose.as<ops::Transpose>().order) : Value();
    return moved ? ops::reshape(graph, moved, shape) : moved;
}

Value simplerTranspose(Node node, Graph const& graph) {
    Ints const order = node.as<ops::Transpose>().order;
    if (Node const inner = source<ops::Transpose>(node.input())) {
        return ops::transpose(graph, inner.input(), composeOrders(inner.as<ops::Transpose>().order, order));
    }
    return std::ranges::is_sorted(order) ? node.input() : Value();
}

Value simplerSlice(Node node, Graph const& graph) {
    auto slice = node.as<ops::Slice>();
    if (slice.sizes == node.input().shape() && allAre(slice.starts, 0) && allAre(slice.steps, 1)) {
        return node.input();
    }
    Node const inner = source<ops::Slice>(node.input());
    if (!inner) {
        return {};
    }
    auto const first = inner.as<ops::Slice>();
    for (size_t axis = 0; axis < slice.sizes.size(); ++axis) {
        slice.starts[axis] = first.starts[axis] + slice.starts[axis] * first.steps[axis];
        slice.steps[axis] = slice.sizes[axis] == 1 ? 1 : slice.steps[axis] * first.steps[axis];
    }
    return graph.add(slice, {inner.input()});
}

Value simplerExpand(Node node, Graph const& graph) {
    Shape const shape = node.output().shape();
    if (padded(node.input().shape(), shape.size()) == shape) {
        return ops::reshape(graph, node.input(), shape);
    }
    Node const inner = source<ops::Expand>(node.input());
    return inner ? ops::expand(graph, inner.input(), shape) : Value();
}

Value simplerPad(Node node, Graph const& /*graph*/) {
    auto const pad = node.as<ops::Pad>();
    return allAre(pad.before, 0) && allAre(pad.after, 0) ? node.input() : Value();
}

/// One slice for two that are neighbours along `axis` in their source; else null.
Value rejoined(Graph const& graph, Value first, Value second, int64_t axis) {
    Node const one = source<ops::Slice>(first);
    Node const other = source<ops::Slice>(second);
    if (!one || !other || one.input() != other.input()) {
        return {};
    }
    auto slice = one.as<ops::Slice>();
    auto const next = other.as<ops::Slice>();
    Shape end = slice.starts;
    end[axis] = end[axis] + slice.sizes[axis];
    if (end != next.starts || !allAre(slice.steps, 1) || !allAre(next.steps, 1)) {
        return {};
    }
    slice.sizes[axis] = slice.sizes[axis] + next.sizes[axis];
    return graph.add(slice, {one.input()});
}

Value simplerConcat(Node node, Graph const& graph) {
    int64_t const axis = node.as<ops::Concat>().axis;
    Values parts;
    for (Value const input : node.inputs()) {
        Node const inner = soleSource<ops::Concat>(input);
        if (inner && inner.as<ops::Concat>().axis == axis && inner.inputCount() <= kMaxInlinedParts &&
            input.info()->users.size() == 1) {
            std::ranges::copy(inner.inputs(), std::back_inserter(parts));
        } else if (Value const both = parts.empty() ? Value() : rejoined(graph, parts.back(), input, axis)) {
            parts.back() = both;
        } else if (input.dim(axis) != 0) {
            parts.push_back(input);
        }
    }
    bool const isSimpler = parts.size() == 1 || (!parts.empty() && parts != node.inputs());
    return isSimpler ? ops::concat(graph, parts, axis) : Value();
}

template <Value (*simpler)(Node, Graph const&)>
bool simplify(Node node, Graph const& graph) {
    Value const replacement = simpler(node, graph);
    return replacement && replace(graph, node.output(), replacement);
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<simplify<simplerReshape>>(registry, "collapse-reshapes", ops::Reshape::op(), Phase::kSimplify);
    addRewrite<simplify<simplerTranspose>>(registry, "collapse-transposes", ops::Transpose::op(), Phase::kSimplify);
    addRewrite<simplify<simplerSlice>>(registry, "collapse-slices", ops::Slice::op(), Phase::kSimplify);
    addRewrite<simplify<simplerExpand>>(registry, "collapse-expands", ops::Expand::op(), Phase::kSimplify);
    addRewrite<simplify<simplerPad>>(registry, "collapse-pads", ops::Pad::op(), Phase::kSimplify);
    addRewrite<simplify<simplerConcat>>(registry, "collapse-concats", ops::Concat::op(), Phase::kSimplify);
}

} // namespace kiln::rewrites
