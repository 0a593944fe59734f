#include "parsers/onnx/operators.h"

#include "parsers/formats.h"
#include "parsers/onnx/fractions.h"
#include "parsers/onnx/types.h"

namespace kiln::parsers::onnx {

Dialect const& dialect() {
    static Dialect const kDialect{
        "ONNX",
        "ai.onnx",
        {elementwiseRules(),
         movementRules(),
         generatorRules(),
         productRules(),
         windowRules(),
         normalizationRules(),
         reductionRules(),
         indexingRules(),
         samplingRules(),
         quantizationRules(),
         attentionRules(),
         recurrentRules(),
         controlRules(),
         sequenceRules(),
         signalRules(),
         packingRules(),
         microsoftRules(),
         microsoftImageRules(),
         microsoftQuantizedRules(),
         blockQuantizedRules(),
         groupQueryAttentionRules(),
         experimentalRules()},
        pluginNodeRules(),
        {{"com.microsoft.nchwc.", "its weights are laid out for the processor on which ONNX Runtime saved the model; "
                                  "use the original model, or save it at the level ORT_ENABLE_EXTENDED"}}};
    return kDialect;
}

Type typeAttribute(Call const& call, char const* name, std::optional<Type> otherwise) {
    if (otherwise && call.integer(name, 0) == 0) {
        return *otherwise;
    }
    DataType const type = dataType(call.integer(name));
    if (!type.isNative()) {
        unsupported("attribute '", name, "' asks for the type ", type.name, ", which Kiln does not support");
    }
    return *type.type;
}

std::optional<Ints> attributeOrInput(Call const& call, char const* name, size_t input) {
    if (call.hasInput(input)) {
        return call.constantIntegers(input);
    }
    return call.integers(name).empty() ? std::nullopt : std::optional(call.integers(name));
}

Value scalarInput(Call const& call, size_t index, double otherwise, Type type) {
    return call.emit((call.hasInput(index) ? Term(ops::reshape(call, call[index], {})) : Term(otherwise)).as(type));
}

Dim lengthOf(Call const& call, Term const& number) {
    Value const value = call.emit(number);
    if (auto const fractions = fractionsOf(value)) {
        return truncated(fractions->front());
    }
    Value const count = call.emit(Term(value).as(Type::kInt64));
    Value const constant = call.evaluate(count);
    return constant ? Dim(constant.integer()) : call.readElements(count)[0];
}

} // namespace kiln::parsers::onnx
