// Operators that ONNX dropped in version 1.5, and that old converters wrote.
#include "parsers/onnx/operators.h"

namespace kiln::parsers::onnx {

namespace {

Value imageScaler(Call const& call) {
    Reals const bias = call.reals("bias", {0});
    Value const shifts = call.constant(tensorOfNumbers(call[0].type(), {std::ssize(bias)}, bias));
    return call.emit(scaled(call[0], call.real("scale", 1)) + alongAxis(call, shifts, call[0], 1));
}

Value crop(Call const& call) {
    requireRank(call[0], 4, "the input");
    Ints const border = call.integers("border");
    Ints const sizes = call.integers("scale");
    if (border.size() != 4 || (!sizes.empty() && sizes.size() != 2)) {
        fail("attribute 'border' needs 4 entries, and 'scale' 2 or none");
    }
    Value result = call[0];
    for (int64_t const axis : {2, 3}) {
        // The border is left, top, right, bottom.
        int64_t const start = border[3 - axis];
        result = ops::slice(call, result, axis, start,
                            sizes.empty() ? result.dim(axis) - start - border[5 - axis] : Dim(sizes[axis - 2]));
    }
    return result;
}

constexpr Rule kRules[] = {
    {"Affine", [](Call const& c) { return c[0] * c.real("alpha", 1) + c.real("beta", 0); }, "alpha beta"},
    {"Crop", crop, "border scale"},
    {"DynamicSlice", [](Call const& c) { return lowerAs(c, "Slice", c.inputs()); }},
    {"ImageScaler", imageScaler, "bias scale"},
    {"ParametricSoftplus",
     [](Call const& c) { return apply(Opcode::kSoftplus, c[0] * c.real("beta")) * c.real("alpha"); }, "alpha beta"},
    {"ScaledTanh", [](Call const& c) { return hyperbolicTangent(c[0] * c.real("beta")) * c.real("alpha"); },
     "alpha beta"},
};

} // namespace

Rules experimentalRules() { return kRules; }

} // namespace kiln::parsers::onnx
