// ONNX Runtime's operators for weights of a few bits, which have a scale for each block.
#include "parsers/onnx/operators.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/linear.h>
#include <kiln/ops/pointwise.h>

#include <algorithm>
#include <numeric>

namespace kiln::parsers::onnx {

namespace {

enum Input { kCodes = 1, kScales, kZeros, kBlockNumbers, kBias };

int64_t bitsOf(Call const& call) {
    int64_t const bits = call.integer("bits", 4);
    if (bits != 2 && bits != 4 && bits != 8) {
        unsupported("attribute 'bits' is ", bits, " instead of 2, 4 or 8");
    }
    return bits;
}

/// The codes in the bytes of the last axis, the lowest bits first.
Value unpacked(Call const& call, Value bytes) {
    int64_t const bits = bitsOf(call);
    Term const shifts = (positions(call, 8 / bits) * static_cast<double>(bits)).as(Type::kUInt8);
    Term const codes = apply(Opcode::kShiftRight, unsqueeze(call, bytes, {-1}), call.emit(shifts)) & ((1 << bits) - 1);
    return bits == 8 ? bytes : mergeAxes(call, call.emit(codes), bytes.rank() - 1);
}

Value middleCode(Call const& call) { return call.scalar(1 << (bitsOf(call) - 1), Type::kUInt8); }

/// The operands of MatMulNBits, with a row for each output.
struct BlockWeights {
    explicit BlockWeights(Call const& call)
        : depth(call.positive("K")), columns(call.positive("N")), block(call.positive("block_size")),
          blocks((depth + block - 1) / block), scales(ops::reshape(call, call[kScales], {columns, blocks})),
          zeros(call.optional(kZeros)) {
        if (call[kCodes].type() != Type::kUInt8 || (zeros && !isFloat(zeros.type()) && zeros.type() != Type::kUInt8)) {
            unsupported("its weights must be uint8, and its zero points that or floats");
        }
        call.require(isEqual(call[kCodes].count() * 8, Dim(columns) * blocks * block * bitsOf(call)),
                     text("the weights' shape ", call[kCodes].shape(), " does not fit K, N, bits and block_size"));
        call.require(isEqual(call[0].dim(-1), depth),
                     text("the input's shape ", call[0].shape(), " does not end in K"));
        if (zeros) {
            zeros = ops::reshape(call, zeros, {columns, floorDiv(zeros.count(), columns)});
            zeros = ops::slice(call, isFloat(zeros.type()) ? zeros : unpacked(call, zeros), 1, 0, blocks);
        }
    }

    int64_t depth;
    int64_t columns;
    int64_t block;
    int64_t blocks;
    Value scales;
    /// Null for the middle code.
    Value zeros;
};

/// The steps of the depth, block after block. GPTQ may have put any of them into one block.
Ints stepsByBlock(Call const& call, BlockWeights const& weights) {
    Ints steps(weights.depth);
    std::iota(steps.begin(), steps.end(), 0);
    if (call.hasInput(kBlockNumbers)) {
        Value const numbers = call.evaluate(ops::slice(call, call[kBlockNumbers], 0, 0, weights.depth));
        std::ranges::stable_sort(steps, {}, [&](int64_t step) { return numbers.integer(step); });
        for (int64_t place = 0; place < weights.depth; ++place) {
            if (numbers.integer(steps[place]) != place / weights.block) {
                unsupported("g_idx must give each block block_size weights");
            }
        }
    }
    return steps;
}

/// `zeros` holds a code for each block.
Value packedRows(Call const& call, WeightRows const& rows, Ints const& steps, Value scales, Value zeros) {
    Value const codes = call.evaluate(call[kCodes]);
    int64_t const bits = bitsOf(call);
    int64_t const columns = toInt(scales.dim(0));
    int64_t const groups = rows.groups();
    int64_t const rowBytes = rows.bytes();
    std::vector<uint8_t> bytes(columns * rowBytes);
    for (int64_t column = 0; column < columns; ++column) {
        uint8_t* const row = &bytes[column * rowBytes];
        uint8_t const* const given = codes.data<uint8_t>() + column * (rows.depth * bits / 8);
        for (int64_t place = 0; place < std::ssize(steps); ++place) {
            int64_t const bit = steps[place] * bits;
            rows.setCode(row, place, static_cast<uint8_t>(given[bit >> 3] >> (bit & 7) & ((1 << bits) - 1)));
        }
        for (int64_t group = 0; group < groups; ++group) {
            rows.setGroup(row, group, static_cast<float>(scales.real(column * groups + group)),
                          zeros.data<uint8_t>()[column * groups + group]);
        }
    }
    return call.named(call[kCodes].name()).constant(Type::kUInt8, {columns, rowBytes}, std::move(bytes));
}

/// `input` has at least two axes.
Term packedProduct(Call const& call, Value input, BlockWeights const& weights) {
    ops::Linear const linear{bitsOf(call) == 8 ? 8 : 4, false, weights.block};
    WeightRows const rows = linear.rowsOf(weights.blocks * weights.block);
    Ints const steps = stepsByBlock(call, weights);
    if (!std::ranges::is_sorted(steps)) {
        input = ops::gather(call, input, call.constant(Type::kInt64, {weights.depth}, steps), -1);
    }
    input = padAxis(call, input, -1, 0, rows.depth - weights.depth);
    bool const hasFractions = weights.zeros && isFloat(weights.zeros.type());
    Value const zeros = call.evaluate(
        hasFractions
            ? call.emit(clamp(apply(Opcode::kRound, weights.zeros), 0, (1 << linear.bits) - 1).as(Type::kUInt8))
            : ops::expand(call, weights.zeros ? weights.zeros : middleCode(call), weights.scales.shape()));
    Value const product =
        call.add(linear, {input, packedRows(call, rows, steps, call.evaluate(weights.scales), zeros)});
    if (!hasFractions) {
        return product;
    }
    // What a zero point has beyond a code shifts all the weights of its block alike.
    Shape inBlocks = input.shape();
    inBlocks.back() = weights.blocks;
    inBlocks.push_back(weights.block);
    Value const sums = reduceAxes(call, ops::reshape(call, input, inBlocks), ops::Reduction::kSum, {-1}, false);
    Value const shifts = call.emit((Term(zeros).as(input.type()) - weights.zeros) * weights.scales);
    return Term(product) + matrixProduct(call, sums, swapAxes(call, shifts, 0, 1));
}

Term widenedProduct(Call const& call, Value input, BlockWeights const& weights) {
    if (call.hasInput(kBlockNumbers)) {
        unsupported("g_idx needs constant weights in blocks that are a multiple of 32");
    }
    Value const codes =
        ops::reshape(call, unpacked(call, call[kCodes]), {weights.columns, weights.blocks, weights.block});
    Value const scales = unsqueeze(call, weights.scales, {2});
    Value const zeros = weights.zeros ? unsqueeze(call, weights.zeros, {2}) : middleCode(call);
    Value wide = isFloat(zeros.type()) ? call.emit((Term(codes).as(zeros.type()) - zeros) * scales)
                                       : call.add(ops::Dequantize{}, {codes, scales, zeros});
    // Rewrites would leave a result that is so much larger than its inputs to every run.
    if (Value const constant = call.evaluate(wide)) {
        wide = constant;
    }
    return matrixProduct(call, input,
                         swapAxes(call, ops::slice(call, mergeAxes(call, wide, 1), 1, 0, weights.depth), 0, 1));
}

Term matMulNBits(Call const& call) {
    if (call.flag("weight_prepacked")) {
        unsupported("weights that are packed for one device are not supported");
    }
    BlockWeights const weights(call);
    bool const staysPacked = weights.block % WeightRows::kBlock == 0 &&
                             std::ranges::all_of(Ints{kCodes, kScales, kZeros, kBlockNumbers}, [&](size_t index) {
                                 return !call.hasInput(index) || call.evaluate(call[index]);
                             });
    bool const isRow = call[0].rank() == 1;
    Value const input = isRow ? unsqueeze(call, call[0], {0}) : call[0];
    Term const product = (staysPacked ? packedProduct : widenedProduct)(call, input, weights);
    return plus(isRow ? squeeze(call, call.emit(product), {0}) : product, call.optional(kBias));
}

Value gatherBlockQuantized(Call const& call) {
    Value const table = call.hasInput(0) ? call.widened(0) : call[0];
    auto const gatherAxis = static_cast<int64_t>(table.axis(call.integer("gather_axis", 0)));
    auto const blockAxis = static_cast<int64_t>(table.axis(call.integer("quantize_axis", 1)));
    Tensor const* const stored = call.operand(0).tensor;
    bool const isPacked = table.type() == Type::kUInt8 && (stored == nullptr || stored->foreignType.empty());
    if (!isInteger(table.type()) || (isPacked && gatherAxis == blockAxis)) {
        unsupported("it needs a table of integers, and cannot gather along the axis that is packed into bytes");
    }
    auto const blocksOf = [&](Dim length) {
        return call.emit(positions(call, length) / scalarOf(call, call.positive("block_size", 128)));
    };
    auto const rowsOf = [&](Value whole) { return ops::checkedGather(call, whole, call[1], gatherAxis); };
    Value const codes = isPacked ? unpacked(call, rowsOf(table)) : rowsOf(table);
    // From a number for each block of the table to one for each code.
    auto const forCodes = [&](Value levels, bool unpacks) {
        if (gatherAxis == blockAxis) {
            Value const blocks = ops::checkedGather(call, blocksOf(table.dim(gatherAxis)), call[1], 0);
            return ops::checkedGather(call, levels, blocks, gatherAxis);
        }
        call.require(isEqual(levels.dim(gatherAxis), table.dim(gatherAxis)),
                     "each row of the table needs its own scales");
        int64_t const axis = blockAxis < gatherAxis ? blockAxis : blockAxis + call[1].rank() - 1;
        return ops::gather(call, unpacks ? unpacked(call, rowsOf(levels)) : rowsOf(levels), blocksOf(codes.dim(axis)),
                           axis);
    };
    Value const zero = call.hasInput(3) ? forCodes(call.widened(3), isPacked)
                       : isPacked       ? middleCode(call)
                                        : call.scalar(0, table.type());
    return call.add(ops::Dequantize{}, {codes, forCodes(call[2], false), zero});
}

constexpr Rule kRules[] = {
    {"com.microsoft.GatherBlockQuantized", gatherBlockQuantized, "bits block_size gather_axis quantize_axis",
     "Integer tables"},
    {"com.microsoft.MatMulNBits", matMulNBits, "K N accuracy_level bits block_size weight_prepacked",
     "Blocks of 16 are expanded to floats"},
};

} // namespace

Rules blockQuantizedRules() { return kRules; }

} // namespace kiln::parsers::onnx
