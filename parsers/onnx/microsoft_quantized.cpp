// What ONNX Runtime's quantisers write beside ONNX's own operators.
#include "parsers/onnx/operators.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/pointwise.h>

namespace kiln::parsers::onnx {

namespace {

Value zeroPoint(Call const& call, size_t index, Type type) { return scalarInput(call, index, 0, type); }

/// The input `index`, whose scale and zero point are the next two.
Value dequantized(Call const& call, size_t index) {
    Value const scale = ops::reshape(call, call[index + 1], {});
    return call.add(ops::Dequantize{}, {call[index], scale, zeroPoint(call, index + 2, call[index].type())});
}

/// By the scale that is the input `index`, and the zero point after it.
Value quantized(Call const& call, Term const& result, size_t index, Type type) {
    type = call.hasInput(index + 1) ? call[index + 1].type() : type;
    return call.add(ops::Quantize{},
                    {call.emit(result), ops::reshape(call, call[index], {}), zeroPoint(call, index + 1, type)});
}

template <Opcode kOpcode>
Value binary(Call const& call) {
    return quantized(call, apply(kOpcode, dequantized(call, 0), dequantized(call, 3)), 6, call[0].type());
}

/// "QLinearType" is the operator "Type" between 8-bit tensors.
Value unary(Call const& call) {
    int64_t const axis = call.flag("channels_last") ? -1 : 1;
    auto const moved = [&](Value value, int64_t from, int64_t to) {
        return from == to ? value : moveAxis(call, value, from, to);
    };
    std::string const type = call.node().type.substr(std::string_view("QLinear").size());
    Value const result = lowerAs(call, type, {moved(dequantized(call, 0), axis, 1)})[0];
    return quantized(call, moved(result, 1, axis), 3, call[0].type());
}

Value concat(Call const& call) {
    Values parts;
    for (size_t index = 2; index < std::max<size_t>(call.inputCount(), 3); index += 3) {
        parts.push_back(quantized(call, dequantized(call, index), 0, call[index].type()));
    }
    return ops::concat(call, parts, call.integer("axis"));
}

Value select(Call const& call) {
    return quantized(call, where(call[0], dequantized(call, 1), dequantized(call, 4)), 7, call[1].type());
}

Value conv(Call const& call) {
    Values inputs = call.inputs();
    int64_t const axis = call.flag("channels_last") ? -1 : 1;
    inputs[0] = moveAxis(call, inputs[0], axis, 1);
    return moveAxis(call, lowerAs(call, "QLinearConv", inputs)[0], 1, axis);
}

Value gemm(Call const& call) {
    auto const matrix = [&](size_t index, char const* transposes) {
        requireRank(call[index], 2, "a matrix");
        return call.flag(transposes) ? swapAxes(call, call[index], 0, 1) : call[index];
    };
    Value const sums = integerProduct(call, matrix(0, "transA"), call[2], matrix(3, "transB"), call[5]);
    Term const total = plus(sums, call.optional(6)).as(Type::kFloat32);
    Term const scale = scaled(call[1], call.real("alpha", 1)) * call[4];
    if (!call.hasInput(7)) {
        return call.emit(total * scale);
    }
    return call.add(ops::Quantize{}, {call.emit(total * (scale / call[7])), call.scalar(1, Type::kFloat32),
                                      zeroPoint(call, 8, call.hasInput(8) ? call[8].type() : call[0].type())});
}

Values embedLayerNormalization(Call const& call) {
    constexpr size_t kScales = 6;
    constexpr size_t kZeroPoints = 11;
    Values inputs{call[0], call.optional(1)};
    for (size_t index = 2; index < 7; ++index) {
        inputs.push_back(
            call.hasInput(index)
                ? lowerAs(call, "DequantizeLinear", {call[index], call[index + kScales], call[index + kZeroPoints]})[0]
                : Value());
    }
    inputs.push_back(call.optional(7));
    return lowerAs(call, "com.microsoft.EmbedLayerNormalization", inputs);
}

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

Term matMulNBits(Call const& call) {
    if (call.hasInput(4) || call.flag("weight_prepacked")) {
        unsupported("weights that are reordered by g_idx, or packed for one device, are not supported");
    }
    int64_t const depth = call.positive("K");
    int64_t const columns = call.positive("N");
    int64_t const block = call.positive("block_size");
    Dim const blocks = ceilDiv(Dim(depth), block);
    Value const codes = ops::reshape(call, unpacked(call, call[1]), {columns, blocks, block});
    Value const scales = ops::reshape(call, call[2], {columns, blocks, 1});
    Value zero = call.optional(3);
    if (zero) {
        zero = ops::reshape(call, zero, {columns, floorDiv(zero.count(), columns)});
        zero = unsqueeze(call, ops::slice(call, isFloat(zero.type()) ? zero : unpacked(call, zero), 1, 0, blocks), {2});
    }
    Value weights = zero && isFloat(zero.type())
                        ? call.emit((Term(codes).as(zero.type()) - zero) * scales)
                        : call.add(ops::Dequantize{}, {codes, scales, zero ? zero : middleCode(call)});
    // Rewrites would leave a result that is so much larger than its inputs to every run.
    if (Value const constant = call.evaluate(weights)) {
        weights = constant;
    }
    Value const matrix = swapAxes(call, ops::slice(call, mergeAxes(call, weights, 1), 1, 0, depth), 0, 1);
    return plus(matrixProduct(call, call[0], matrix), call.optional(5));
}

Value gatherBlockQuantized(Call const& call) {
    Value const table = call.hasInput(0) ? call.widened(0) : call[0];
    auto const gatherAxis = static_cast<int64_t>(table.axis(call.integer("gather_axis", 0)));
    auto const blockAxis = static_cast<int64_t>(table.axis(call.integer("quantize_axis", 1)));
    if (gatherAxis == blockAxis || !isInteger(table.type())) {
        unsupported("it needs a table of integers, whose blocks lie along another axis than the one it gathers along");
    }
    Tensor const* const stored = call.operand(0).tensor;
    bool const isPacked = table.type() == Type::kUInt8 && (stored == nullptr || stored->foreignType.empty());
    auto const rowsOf = [&](Value whole) { return ops::checkedGather(call, whole, call[1], gatherAxis); };
    auto const codesOf = [&](Value whole) { return isPacked ? unpacked(call, rowsOf(whole)) : rowsOf(whole); };
    Value const codes = codesOf(table);
    int64_t const axis = blockAxis < gatherAxis ? blockAxis : blockAxis + call[1].rank() - 1;
    Value const blocks = call.emit(positions(call, codes.dim(axis)) / scalarOf(call, call.positive("block_size", 128)));
    Value const zero = call.hasInput(3) ? ops::gather(call, codesOf(call.widened(3)), blocks, axis)
                       : isPacked       ? middleCode(call)
                                        : call.scalar(0, table.type());
    call.require(isEqual(call[2].dim(gatherAxis), table.dim(gatherAxis)), "each row of the table needs its own scales");
    return call.add(ops::Dequantize{}, {codes, ops::gather(call, rowsOf(call[2]), blocks, axis), zero});
}

constexpr Rule kRules[] = {
    {"com.microsoft.DequantizeLinear", dequantizeLinear, "axis"},
    {"com.microsoft.GatherBlockQuantized", gatherBlockQuantized, "bits block_size gather_axis quantize_axis",
     "Integer tables"},
    {"com.microsoft.MatMulNBits", matMulNBits, "K N accuracy_level bits block_size weight_prepacked",
     "The weights are expanded to floats. No g_idx"},
    {"com.microsoft.QEmbedLayerNormalization", embedLayerNormalization, "epsilon"},
    {"com.microsoft.QGemm", gemm, "alpha transA transB"},
    {"com.microsoft.QLinearAdd", binary<Opcode::kAdd>},
    {"com.microsoft.QLinearAveragePool", unary,
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    {"com.microsoft.QLinearConcat", concat, "axis"},
    {"com.microsoft.QLinearConv", conv, "auto_pad channels_last dilations group kernel_shape pads strides"},
    {"com.microsoft.QLinearGlobalAveragePool", unary, "channels_last"},
    {"com.microsoft.QLinearLeakyRelu", unary, "alpha"},
    {"com.microsoft.QLinearMul", binary<Opcode::kMultiply>},
    {"com.microsoft.QLinearSigmoid", unary},
    {"com.microsoft.QLinearSoftmax", unary, "axis opset"},
    {"com.microsoft.QLinearWhere", select},
    {"com.microsoft.QuantizeLinear", quantizeLinear, "axis"},
};

} // namespace

Rules microsoftQuantizedRules() { return kRules; }

} // namespace kiln::parsers::onnx
