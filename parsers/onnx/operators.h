// The tables of ONNX operators, and the lowerings that more than one of them uses.
#pragma once

#include "parsers/common/rules.h"

namespace kiln::parsers::onnx {

Rules attentionRules();
Rules blockQuantizedRules();
Rules controlRules();
Rules elementwiseRules();
Rules experimentalRules();
Rules generatorRules();
Rules groupQueryAttentionRules();
Rules indexingRules();
Rules microsoftImageRules();
Rules microsoftQuantizedRules();
Rules microsoftRules();
Rules movementRules();
Rules normalizationRules();
Rules packingRules();
Rules pluginNodeRules();
Rules productRules();
Rules quantizationRules();
Rules recurrentRules();
Rules reductionRules();
Rules samplingRules();
Rules sequenceRules();
Rules signalRules();
Rules windowRules();

/// The type that an attribute names by its number.
Type typeAttribute(Call const& call, char const* name, std::optional<Type> otherwise = {});
/// A list that older opsets keep in the attribute `name`, and newer ones in an input. Unset when neither is given.
std::optional<Ints> attributeOrInput(Call const& call, char const* name, size_t input);
/// An input of one element, without axes. `otherwise` when it is absent.
Value scalarInput(Call const& call, size_t index, double otherwise, Type type);
/// A floating scalar that is a whole number. Unless it follows from shapes, the run reads it.
Dim lengthOf(Call const& call, Term const& number);
/// The type in which sums and roots of `type` are safe.
inline Type wideFloat(Type type) {
    return type == Type::kFloat64 || type == Type::kInt64 ? Type::kFloat64 : Type::kFloat32;
}

/// Conv with the attributes of `call`, and no bias.
Value convolve(Call const& call, Value input, Value weights);
/// Over the axes from `axis` on. `bias` may be null.
Value layerNormalize(Call const& call, Value input, int64_t axis, double epsilon, bool centered, Value gain,
                     Value bias);
/// Over each of `groups` groups of channels, without gain or bias.
Value normalizeGroups(Call const& call, Value input, int64_t groups, double epsilon);
Value quantizeLinear(Call const& call);
Value dequantizeLinear(Call const& call);
/// (left - leftZero) x (right - rightZero) as int32. The zero points may be null.
Value integerProduct(Call const& call, Value left, Value leftZero, Value right, Value rightZero);
/// The uint8 values, their scale and their zero point.
Values quantizeDynamically(Graph const& graph, Value input);

} // namespace kiln::parsers::onnx
