#include "layers/rewrites/support/blocked.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/sdk/weight_rows.h>

namespace kiln::rewrites {
namespace {

/// How often a gather repeats each entry of a table along `axis`; 0 when `spread` is anything else.
int64_t blockOf(Value spread, Value codes, int64_t axis) {
    Node const gather = source<ops::Gather>(spread);
    if (!gather || gather.as<ops::Gather>().axis != axis || !std::ranges::all_of(gather.inputs(), isFoldable) ||
        gather.input(1).rank() != 1 || spread.shape() != codes.shape() || gather.input().count() == 0) {
        return 0;
    }
    Value const indices = gather.input(1);
    int64_t const depth = codes.dim(axis).value;
    int64_t block = 0;
    while (block < depth && indices.integer(block) == 0) {
        block += WeightRows::kBlock;
    }
    bool isRegular = block > 0 && gather.input().dim(axis) == (depth + block - 1) / block;
    for (int64_t index = 0; isRegular && index < depth; ++index) {
        isRegular = indices.integer(index) == index / block;
    }
    return isRegular ? block : 0;
}

} // namespace

std::optional<BlockedWeights> blockedWeightsOf(Node matmul) {
    Node const transpose = source<ops::Transpose>(matmul.input(1));
    Node const dequantize = source<ops::Dequantize>(transpose ? transpose.input() : matmul.input(1));
    Value const codes = dequantize ? dequantize.input() : Value();
    if (isPinned(matmul) || !isFoldable(codes) || codes.rank() != 2 || codes.count() == 0 || !isInteger(codes.type()) ||
        sizeOf(codes.type()) != 1 || dequantize.input(2).type() != codes.type() ||
        matmul.input().dim(-1) != matmul.input(1).dim(0) || matmul.input().type() == Type::kFloat64 ||
        sizeOf(matmul.input().type()) == 1) {
        return {};
    }
    int64_t const axis = transpose ? transpose.as<ops::Transpose>().order[0] : 0;
    int64_t const block = blockOf(dequantize.input(1), codes, axis);
    Value const zeros = dequantize.input(2);
    bool const sharesZero = isFoldable(zeros) && zeros.count() == 1;
    if (block == 0 || (!sharesZero && blockOf(zeros, codes, axis) != block)) {
        return {};
    }
    return BlockedWeights{codes, dequantize.input(1).producer().input(), sharesZero ? zeros : zeros.producer().input(),
                          axis, block};
}

bool makesBlockedWeights(Node node) {
    auto const leadsThere = [&](Node user) {
        if (user.is<ops::MatMul>()) {
            return user.input(1) == node.output() && blockedWeightsOf(user).has_value();
        }
        bool const follows = node.is<ops::Gather>() ? user.is<ops::Dequantize>()
                                                    : node.is<ops::Dequantize>() && user.is<ops::Transpose>();
        return follows && makesBlockedWeights(user);
    };
    return (node.is<ops::Gather>() || node.is<ops::Dequantize>() || node.is<ops::Transpose>()) &&
           std::ranges::any_of(node.output().users(), leadsThere);
}

Value paddedToDepth(Graph const& graph, Value value, Dim depth) {
    ops::Pad pad{Shape(value.rank(), 0), Shape(value.rank(), 0)};
    pad.after.back() = depth - value.dim(-1);
    return pad.after.back() == 0 ? value : graph.add(pad, {value, graph.scalar(0, value.type())});
}

} // namespace kiln::rewrites
