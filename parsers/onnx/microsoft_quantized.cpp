// What ONNX Runtime's quantisers write beside ONNX's own operators.
#include "parsers/onnx/operators.h"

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
        Value const given = call.flag(transposes) ? swapAxes(call, call[index], 0, 1) : call[index];
        // Only weights that are a constant themselves go to the 8-bit kernels.
        return call[index].isConstant() ? call.evaluate(given) : given;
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

constexpr Rule kRules[] = {
    {"com.microsoft.DequantizeLinear", dequantizeLinear, "axis"},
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
