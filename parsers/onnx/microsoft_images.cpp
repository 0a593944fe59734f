// What ONNX Runtime's optimiser writes for convolutional networks and diffusion models.
#include "parsers/onnx/operators.h"

namespace kiln::parsers::onnx {

namespace {

/// The operator that the attribute 'activation' names. `parameters` are its alpha, beta and gamma, or Clip's bounds.
Value activate(Call const& call, Value input, Reals const& parameters) {
    std::string const type = call.string("activation", "Identity");
    Names const names = type == "Clip" ? Names{"min", "max"} : Names{"alpha", "beta", "gamma"};
    SourceAttributes attributes;
    for (size_t index = 0; index < std::min(parameters.size(), names.size()); ++index) {
        if (!std::isnan(parameters[index])) {
            attributes[names[index]].reals = {parameters[index]};
        }
    }
    return lowerAs(call, type, {input}, attributes)[0];
}

Value fusedConv(Call const& call) {
    Value const result = lowerAs(call, "Conv", {call[0], call[1], call.optional(2)})[0];
    return activate(call, call.emit(plus(result, call.optional(3))), call.reals("activation_params"));
}

Value fusedGemm(Call const& call) {
    return activate(
        call, lowerAs(call, "Gemm", {call[0], call[1], call.optional(2)})[0],
        {call.real("activation_alpha", NAN), call.real("activation_beta", NAN), call.real("activation_gamma", NAN)});
}

Value nhwcConv(Call const& call) {
    Values const inputs{moveAxis(call, call[0], -1, 1), moveAxis(call, call[1], -1, 1), call.optional(2)};
    return moveAxis(call, lowerAs(call, "Conv", inputs)[0], 1, -1);
}

Value nhwcMaxPool(Call const& call) {
    return moveAxis(call, lowerAs(call, "MaxPool", {moveAxis(call, call[0], -1, 1)})[0], 1, -1);
}

int64_t channelAxis(Call const& call) { return call.flag("channels_last", true) ? -1 : 1; }

Value groupNorm(Call const& call, Value input) {
    int64_t const axis = channelAxis(call);
    Value const normal =
        normalizeGroups(call, moveAxis(call, input, axis, 1), call.positive("groups"), call.real("epsilon", 1e-5));
    Value const result = scaleAndShift(call, moveAxis(call, normal, 1, axis), call[1], call[2], axis);
    return call.flag("activation") ? call.emit(result * sigmoid(result)) : result;
}

Values skipGroupNorm(Call const& call) {
    int64_t const axis = channelAxis(call);
    Value const skip = call[3].rank() == 2 ? unsqueeze(call, call[3], axis == 1 ? Ints{2, 3} : Ints{1, 2}) : call[3];
    Value const sum = scaleAndShift(call, call.emit(call[0] + skip), {}, call.optional(4), axis);
    return {groupNorm(call, sum), sum};
}

Term biasSplitGelu(Call const& call) {
    Values const halves = splitEvenly(call, call[0], -1, 2);
    Values const biases = splitEvenly(call, call[1], -1, 2);
    return (halves[0] + biases[0]) * apply(Opcode::kGelu, halves[1] + biases[1]);
}

constexpr char const* kNormAttributes = "activation channels_last epsilon groups";

constexpr Rule kRules[] = {
    {"com.microsoft.BiasAdd", [](Call const& c) { return c[0] + c[1] + c[2]; }},
    {"com.microsoft.BiasSplitGelu", biasSplitGelu},
    {"com.microsoft.FusedConv", fusedConv,
     "activation activation_params auto_pad dilations group kernel_shape pads strides"},
    {"com.microsoft.FusedGemm", fusedGemm,
     "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
    {"com.microsoft.GridSample", [](Call const& c) { return lowerAs(c, "GridSample", c.inputs()); },
     "align_corners mode padding_mode"},
    {"com.microsoft.GroupNorm", [](Call const& c) { return groupNorm(c, c[0]); }, kNormAttributes},
    {"com.microsoft.NhwcConv", nhwcConv, "auto_pad dilations group kernel_shape pads strides"},
    {"com.microsoft.NhwcMaxPool", nhwcMaxPool, "auto_pad ceil_mode dilations kernel_shape pads strides"},
    {"com.microsoft.SkipGroupNorm", skipGroupNorm, kNormAttributes},
};

} // namespace

Rules microsoftImageRules() { return kRules; }

} // namespace kiln::parsers::onnx
