// A matmul whose weights are dequantized in blocks along its depth becomes a linear node, which reads them packed.
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/linear.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/pointwise.h>

namespace kiln::rewrites {
namespace {

/// Scales or zero points: one for all weights, or a row for each block, which a gather repeats.
struct Blocked {
    /// Null when they are neither.
    Value table;
    /// 0 for one for all.
    int64_t block = 0;

    double at(int64_t number, int64_t column) const {
        return table.real(block == 0 ? 0 : number * table.dim(1).value + column);
    }
};

Blocked blockedFrom(Value spread, Value codes) {
    if (isFoldable(spread) && spread.count() == 1) {
        return {spread};
    }
    Node const gather = source<ops::Gather>(spread);
    if (!gather || gather.as<ops::Gather>().axis != 0 || !std::ranges::all_of(gather.inputs(), isFoldable) ||
        gather.input(1).rank() != 1 || spread.shape() != codes.shape() || gather.input().count() == 0) {
        return {};
    }
    int64_t const depth = codes.dim(0).value;
    int64_t const block = depth / gather.input().dim(0).value;
    bool isRegular = block * gather.input().dim(0).value == depth && block % WeightRows::kBlock == 0;
    for (int64_t index = 0; isRegular && index < depth; ++index) {
        isRegular = gather.input(1).integer(index) == index / block;
    }
    return isRegular ? Blocked{gather.input(), block} : Blocked{};
}

void widenBy(Value numbers, DimRange& range) {
    for (int64_t index = 0, count = numbers.count().value; index < count; ++index) {
        range = {std::min(range.min, numbers.integer(index)), std::max(range.max, numbers.integer(index))};
    }
}

bool packBlockedWeights(Node node, Graph const& graph) {
    Node const dequantize = source<ops::Dequantize>(node.input(1));
    Value const codes = dequantize ? dequantize.input() : Value();
    if (!isFoldable(codes) || codes.rank() != 2 || codes.count() == 0 || !isInteger(codes.type()) ||
        sizeOf(codes.type()) != 1 || dequantize.input(2).type() != codes.type() ||
        node.input().dim(-1) != codes.dim(0) || node.input().type() == Type::kFloat64 ||
        sizeOf(node.input().type()) == 1) {
        return false;
    }
    Blocked const scales = blockedFrom(dequantize.input(1), codes);
    Blocked const zeros = blockedFrom(dequantize.input(2), codes);
    if (scales.block == 0 || !zeros.table || (zeros.block != 0 && zeros.block != scales.block)) {
        return false;
    }
    // The file's 4-bit types arrive as bytes.
    DimRange range{INT64_MAX, INT64_MIN};
    widenBy(codes, range);
    widenBy(zeros.table, range);
    ops::Linear const linear{range.max - range.min < 16 ? 4 : 8, false, scales.block, node.as<ops::MatMul>().epilogue};
    WeightRows const rows = linear.rowsOf(codes.dim(0).value);
    int64_t const columns = codes.dim(1).value;
    std::vector<uint8_t> bytes(columns * rows.bytes());
    for (int64_t block = 0; block < rows.groups(); ++block) {
        for (int64_t column = 0; column < columns; ++column) {
            uint8_t* const row = &bytes[column * rows.bytes()];
            rows.setGroup(row, block, static_cast<float>(scales.at(block, column)),
                          static_cast<uint8_t>(static_cast<int64_t>(zeros.at(block, column)) - range.min));
            for (int64_t index = block * rows.group; index < (block + 1) * rows.group; ++index) {
                rows.setCode(row, index, static_cast<uint8_t>(codes.integer(index * columns + column) - range.min));
            }
        }
    }
    Values inputs = node.inputs();
    inputs[1] = graph.named(codes.name()).constant(Type::kUInt8, {columns, rows.bytes()}, std::move(bytes));
    return replace(graph, node.output(), graph.add(linear, inputs));
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<packBlockedWeights>(registry, "pack-blocked-weights", ops::MatMul::op(), Phase::kRecognize);
}

} // namespace kiln::rewrites
