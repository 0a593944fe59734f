#include "parsers/onnx/sequences.h"

namespace kiln::parsers::onnx {

namespace {

PackedSequence packedList(Graph const& graph, Values const& list, ElementForm const& form) {
    if (form.raggedAxis < 0) {
        return {list.empty() ? filled(graph, joined({0}, form.shape), 0, form.type) : stack(graph, list, 0)};
    }
    Shape bounds{0};
    for (Value const element : list) {
        bounds.push_back(bounds.back() + element.dim(form.raggedAxis));
    }
    return {list.empty() ? filled(graph, form.shape, 0, form.type) : ops::concat(graph, list, form.raggedAxis),
            shapeOf(graph, bounds), form.raggedAxis};
}

} // namespace

std::optional<ElementForm> formOf(Operand const& sequence) {
    if (PackedSequence const& whole = sequence.packed; whole.rows) {
        Shape shape = part(whole.rows.shape(), whole.bounds ? 0 : 1);
        if (whole.bounds) {
            shape[whole.axis] = 0;
        }
        return ElementForm{whole.rows.type(), shape, whole.bounds ? whole.axis : -1};
    }
    std::optional<ElementForm> form;
    for (Value const element : sequence.sequence.value()) {
        form = merged(form, ElementForm{element.type(), element.shape()});
    }
    return form;
}

std::optional<ElementForm> merged(std::optional<ElementForm> first, std::optional<ElementForm> const& second) {
    if (!first || !second) {
        return first ? first : second;
    }
    Ints ragged;
    bool const isAlike = first->type == second->type && first->shape.size() == second->shape.size();
    for (int64_t axis = 0; isAlike && axis < std::ssize(first->shape); ++axis) {
        if (first->shape[axis] != second->shape[axis] || axis == first->raggedAxis || axis == second->raggedAxis) {
            ragged.push_back(axis);
        }
    }
    if (!isAlike || ragged.size() > 1) {
        unsupported("a sequence that depends on the run holds ", first->type, first->shape, " and ", second->type,
                    second->shape, ", but its tensors may differ only in the length of one axis");
    }
    if (!ragged.empty()) {
        first->raggedAxis = ragged[0];
        first->shape[ragged[0]] = 0;
    }
    return first;
}

PackedSequence packed(Graph const& graph, Operand const& sequence, ElementForm const& form) {
    if (sequence.sequence) {
        return packedList(graph, *sequence.sequence, form);
    }
    int64_t const axis = form.raggedAxis;
    if (axis < 0 || sequence.packed.bounds) {
        return sequence.packed;
    }
    Value const rows = sequence.packed.rows;
    return {mergeAxes(graph, moveAxis(graph, rows, 0, axis), axis, axis + 2),
            emit(graph, positions(graph, rows.dim(0) + 1) * scalarOf(graph, rows.dim(axis + 1))), axis};
}

Carrier::Carrier(Operand const& operand)
    : mIsSequence(operand.isSequence()), mCount(operand.sequence ? operand.sequence->size() : 1),
      mForm(operand.packed.rows ? formOf(operand) : std::nullopt) {}

bool Carrier::widenFor(Operand const& own, Operand const& other) {
    if (other.isSequence() != mIsSequence) {
        fail("a sequence takes the place of a tensor");
    }
    if (!mIsSequence || (!mForm && other.sequence && other.sequence->size() == mCount)) {
        return false;
    }
    std::optional<ElementForm> const form = merged(mForm ? mForm : formOf(own), formOf(other));
    return std::exchange(mForm, form) != form;
}

Values Carrier::flatten(Graph const& graph, Operand const& operand) const {
    if (!mForm) {
        return operand.sequence.value_or(Values{operand.value});
    }
    PackedSequence const whole = packed(graph, operand, *mForm);
    return whole.bounds ? Values{whole.rows, whole.bounds} : Values{whole.rows};
}

Operand Carrier::rebuild(Values::const_iterator& next) const {
    if (mForm) {
        Value const rows = *next++;
        return {.packed =
                    mForm->raggedAxis < 0 ? PackedSequence{rows} : PackedSequence{rows, *next++, mForm->raggedAxis}};
    }
    Values const tensors(next, next + static_cast<ptrdiff_t>(mCount));
    next += std::ssize(tensors);
    return mIsSequence ? Operand{.sequence = tensors} : Operand{tensors[0]};
}

std::vector<Ints> Carrier::growingAxes() const {
    if (!mForm) {
        return std::vector<Ints>(mCount);
    }
    return mForm->raggedAxis < 0 ? std::vector<Ints>{{0}} : std::vector<Ints>{{mForm->raggedAxis}, {0}};
}

} // namespace kiln::parsers::onnx
