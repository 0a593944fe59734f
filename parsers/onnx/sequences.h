// How a sequence lies in tensors, where its length or a position in it depends on the run.
#pragma once

#include "parsers/common/rules.h"

namespace kiln::parsers::onnx {

/// What the elements of a sequence have in common.
struct ElementForm {
    Type type;
    Shape shape;
    /// The one axis along which their lengths differ, or -1. Its entry in `shape` is 0.
    int64_t raggedAxis = -1;

    bool operator==(ElementForm const&) const = default;
};

/// Unset for a list that is known to be empty.
std::optional<ElementForm> formOf(Operand const& sequence);
/// The form that takes the elements of both.
std::optional<ElementForm> merged(std::optional<ElementForm> first, std::optional<ElementForm> const& second);
/// `form` must take its elements.
PackedSequence packed(Graph const& graph, Operand const& sequence, ElementForm const& form);

/// How an operand becomes tensors, to enter or leave a subgraph: as it is, element by element, or packed.
class Carrier {
public:
    explicit Carrier(Operand const& operand);

    /// Makes it carry `other` too. False when it does already.
    bool widenFor(Operand const& own, Operand const& other);
    Values flatten(Graph const& graph, Operand const& operand) const;
    /// Takes its tensors from `next` on.
    Operand rebuild(Values::const_iterator& next) const;
    /// For each tensor, the axes that grow with the sequence.
    std::vector<Ints> growingAxes() const;

private:
    bool mIsSequence;
    size_t mCount;
    std::optional<ElementForm> mForm;
};

} // namespace kiln::parsers::onnx
