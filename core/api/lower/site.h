// What a rule works with. With an implicit batch, every value has the batch as its first axis, or 1 there when
// the batch shares it; the methods here shift the layer's axes accordingly.
#pragma once

#include "core/api/common/formats.h"
#include "core/api/lower/lowering.h"
#include "core/lowering/shapes.h"
#include "core/lowering/term.h"

namespace kiln::api {

class LayerSite {
public:
    LayerSite(Scope& scope, LayerImpl const& source, std::vector<Lowered> inputs);

    bool hasInput(size_t index) const { return index < mInputs.size() && mInputs[index].value; }
    /// See operandOf().
    Value input(size_t index = 0);
    Values inputs();
    /// As the API shows it.
    Type typeOf(size_t index) const { return mInputs.at(index).type; }
    Coding codingOfInput(size_t index) const { return mInputs.at(index).coding; }
    /// All inputs, which must have one rank.
    Values inputsOfOneRank();
    /// Of input 0, as the API counts it.
    int64_t rank() const;
    void requireRankOfAtLeast(int64_t least) const;
    /// The elements of a shape tensor.
    Shape elements(size_t index);

    FieldValue field(Field name) const { return layer.valueOf(name, hasInput(0) ? rank() : 0); }
    int64_t integer(Field name) const { return field(name).integer; }
    double real(Field name) const { return field(name).real; }
    Ints ints(Field name) const { return lengthsOf(field(name).dims); }
    template <typename Enum>
    Enum choice(Field name) const {
        return checkedEnum(static_cast<Enum>(integer(name)), "mode or operation");
    }
    /// A field, or the elements of the optional input that takes its place.
    Shape list(Field name);
    /// The axes of the value that a field names.
    int64_t axis(Field name = Field::kAxis) const;
    Ints axes() const;
    int64_t onlyAxis() const;
    /// `shape` after the batch axis of input 0.
    Shape withBatch(Shape const& shape);

    /// In their own type.
    Value constant(Weights const& weights, Shape const& shape, WeightsRole role) const;
    /// As an operand; null when the field is empty.
    Value weights(Field name, Shape const& shape, WeightsRole role) const;
    /// Shows a float32 result in the floating type of Field::kType, if that is set.
    void showStatedType();
    bool isPreview() const { return mLowering.isPreview(); }

    LayerImpl const& layer;
    Graph const graph;
    int64_t const batchAxes;
    /// Else a float32 result is shown in the type of the floating inputs.
    bool givesExactTypes = false;
    /// Takes the place of that type of the inputs.
    std::optional<Type> shownType;
    /// Of the results, as far as a rule sets them.
    std::vector<Coding> codings;

private:
    Lowering& mLowering;
    std::vector<Lowered> mInputs;
};

} // namespace kiln::api
