// A matmul whose weights are dequantized in blocks along its depth becomes a linear node, which reads them packed.
#include "layers/rewrites/support/blocked.h"

#include <kiln/ops/linear.h>
#include <kiln/ops/matmul.h>

namespace kiln::rewrites {
namespace {

/// A constant matrix of bytes, in the same order as unsigned ones.
struct Codes {
    explicit Codes(Value value)
        : bytes(value.data<uint8_t>(), value.count().value), flip(value.type() == Type::kInt8 ? 128 : 0) {}

    int operator[](int64_t index) const { return bytes[index] ^ flip; }

    Span<uint8_t> bytes;
    int flip;
};

bool packBlockedWeights(Node node, Graph const& graph) {
    std::optional<BlockedWeights> const weights = blockedWeightsOf(node);
    if (!weights) {
        return false;
    }
    Codes const codes(weights->codes);
    Codes const zeros(weights->zeros);
    // The file's 4-bit types arrive as bytes.
    int least = UINT8_MAX;
    int greatest = 0;
    for (Codes const& numbers : {codes, zeros}) {
        for (int64_t index = 0; index < std::ssize(numbers.bytes); ++index) {
            least = std::min(least, numbers[index]);
            greatest = std::max(greatest, numbers[index]);
        }
    }
    ops::Linear const linear{greatest - least < 16 ? 4 : 8, false, weights->block, node.as<ops::MatMul>().epilogue};
    int64_t const depth = node.input(1).dim(0).value;
    int64_t const columns = node.input(1).dim(1).value;
    int64_t const blocks = weights->scales.dim(weights->depthAxis).value;
    auto const placeOf = [&](int64_t step, int64_t steps, int64_t column) {
        return weights->depthAxis == 0 ? step * columns + column : column * steps + step;
    };
    WeightRows const rows = linear.rowsOf(blocks * weights->block);
    int64_t const rowBytes = rows.bytes();
    std::vector<uint8_t> bytes(columns * rowBytes);
    for (int64_t block = 0; block < blocks; ++block) {
        for (int64_t column = 0; column < columns; ++column) {
            uint8_t* const row = &bytes[column * rowBytes];
            int64_t const place = placeOf(block, blocks, column);
            rows.setGroup(row, block, static_cast<float>(weights->scales.real(place)),
                          static_cast<uint8_t>(zeros[zeros.bytes.size() == 1 ? 0 : place] - least));
            for (int64_t step = block * rows.group; step < std::min((block + 1) * rows.group, depth); ++step) {
                rows.setCode(row, step, static_cast<uint8_t>(codes[placeOf(step, depth, column)] - least));
            }
        }
    }
    Values inputs = node.inputs();
    inputs[0] = paddedToDepth(graph, inputs[0], rows.depth);
    inputs[1] = graph.named(weights->codes.name()).constant(Type::kUInt8, {columns, rowBytes}, std::move(bytes));
    return replace(graph, node.output(), graph.add(linear, inputs));
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<packBlockedWeights>(registry, "pack-blocked-weights", ops::MatMul::op(), Phase::kRecognize);
}

} // namespace kiln::rewrites
