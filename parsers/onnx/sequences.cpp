// Sequences and optionals. They are resolved while lowering, and no engine sees one.
#include "parsers/onnx/sequences.h"

#include "parsers/onnx/operators.h"

#include <kiln/ops/indexing.h>

namespace kiln::parsers::onnx {

namespace {

/// A longer sequence is packed.
constexpr int64_t kMaxListed = 1 << 10;

Operands asSequence(Values values) { return {{.sequence = std::move(values)}}; }
Operands asSequence(PackedSequence whole) { return {{.packed = whole}}; }

Operand sequenceInput(Call const& call) {
    if (!call.operand(0).isSequence()) {
        fail("input 0 must be a sequence");
    }
    return call.operand(0);
}

Dim lengthOf(PackedSequence const& whole) { return whole.bounds ? whole.bounds.dim(0) - 1 : whole.rows.dim(0); }

Dim lengthOf(Operand const& sequence) {
    return sequence.sequence ? Dim(std::ssize(*sequence.sequence)) : lengthOf(sequence.packed);
}

PackedSequence packedInput(Call const& call) {
    std::optional<ElementForm> const form = formOf(sequenceInput(call));
    if (!form) {
        fail("the sequence is empty");
    }
    return packed(call, call.operand(0), *form);
}

/// Whether the sequence is a list, and the position that `input` gives is known.
bool staysList(Call const& call, size_t input) {
    return sequenceInput(call).sequence && (!call.hasInput(input) || call.isKnown(input));
}

/// The place that an input names, from the front or the back. There are `extra` places more than elements, and the
/// default is the last.
Dim place(Call const& call, size_t input, int64_t extra = 0) {
    Dim const length = lengthOf(sequenceInput(call));
    Dim const given = !call.hasInput(input)    ? length + extra - 1
                      : staysList(call, input) ? call.constantInteger(input)
                                               : call.dim(input);
    Dim const position = call.hasInput(input) ? given + isLess(given, 0) * length : given;
    call.require(isAtMost(0, position) * isLess(position, length + extra),
                 text("position ", given, " is outside a sequence of ", length));
    return position;
}

/// Where element `position` starts among the rows.
Dim startOf(Call const& call, PackedSequence const& whole, Dim position) {
    return whole.bounds ? call.readElements(pick(call, whole.bounds, 0, position))[0] : position;
}

/// The elements from `first` up to `last` give way to `inserted`, if that has rows.
PackedSequence spliced(Call const& call, PackedSequence const& whole, Dim first, Dim last,
                       PackedSequence const& inserted = {}) {
    bool const appends = first == lengthOf(whole);
    Dim const start = appends ? whole.rows.dim(whole.axis) : startOf(call, whole, first);
    Dim const end = first == last ? start : startOf(call, whole, last);
    Values rows{sliceBetween(call, whole.rows, whole.axis, 0, start)};
    if (inserted.rows) {
        rows.push_back(inserted.rows);
    }
    if (!appends) {
        rows.push_back(sliceBetween(call, whole.rows, whole.axis, end, INT64_MAX));
    }
    if (!whole.bounds) {
        return {ops::concat(call, rows, 0)};
    }
    Dim const shift = (inserted.rows ? inserted.rows.dim(whole.axis) : 0) - (end - start);
    Value const earlier = sliceBetween(call, whole.bounds, 0, 0, inserted.rows ? first + 1 : first);
    Value const later = call.emit(sliceBetween(call, whole.bounds, 0, last, INT64_MAX) + scalarOf(call, shift));
    return {ops::concat(call, rows, whole.axis), ops::concat(call, {earlier, later}, 0), whole.axis};
}

Value sequenceAt(Call const& call) {
    if (staysList(call, 1)) {
        return call.operand(0).sequence->at(place(call, 1).value);
    }
    PackedSequence const whole = packedInput(call);
    if (!whole.bounds) {
        return lowerAs(call, "Gather", {whole.rows, ops::reshape(call, call[1], {})})[0];
    }
    Dim const position = place(call, 1);
    return sliceBetween(call, whole.rows, whole.axis, startOf(call, whole, position),
                        startOf(call, whole, position + 1));
}

Operands sequenceErase(Call const& call) {
    Dim const position = place(call, 1);
    if (!staysList(call, 1)) {
        return asSequence(spliced(call, packedInput(call), position, position + 1));
    }
    Values list = *call.operand(0).sequence;
    list.erase(list.begin() + position.value);
    return asSequence(list);
}

Operands sequenceInsert(Call const& call) {
    Dim const position = place(call, 2, 1);
    if (!staysList(call, 2)) {
        Operand const added = asSequence(Values{call[1]})[0];
        ElementForm const form = *merged(formOf(call.operand(0)), formOf(added));
        return asSequence(
            spliced(call, packed(call, call.operand(0), form), position, position, packed(call, added, form)));
    }
    Values list = *call.operand(0).sequence;
    list.insert(list.begin() + position.value, call[1]);
    return asSequence(list);
}

/// The elements along a new first axis. The run is refused unless they have one shape.
Value stacked(Call const& call, PackedSequence const& whole) {
    if (!whole.bounds) {
        return whole.rows;
    }
    Dim const count = lengthOf(whole);
    Value const lengths =
        call.emit(ops::slice(call, whole.bounds, 0, 1, count) - ops::slice(call, whole.bounds, 0, 0, count));
    Dim const longest = maxOf(call.readElements(ops::reduce(call, lengths, ops::Reduction::kMax, {0}))[0], 0);
    call.require(isEqual(longest * count, whole.rows.dim(whole.axis)),
                 "the tensors of a sequence must have one shape to be joined so");
    Shape shape = whole.rows.shape();
    shape[whole.axis] = longest;
    shape.insert(shape.begin() + whole.axis, count);
    return moveAxis(call, ops::reshape(call, whole.rows, shape), whole.axis, 0);
}

Value concatFromSequence(Call const& call) {
    Operand const sequence = sequenceInput(call);
    int64_t const given = call.integer("axis");
    bool const stacks = call.flag("new_axis");
    if (std::optional<Values> const& list = sequence.sequence) {
        return stacks || list->empty() ? stack(call, *list, given) : ops::concat(call, *list, given);
    }
    PackedSequence const& whole = sequence.packed;
    int64_t const axis = checkedAxes({given}, std::ssize(formOf(sequence)->shape) + (stacks ? 1 : 0))[0];
    if (whole.bounds && !stacks && axis == whole.axis) {
        return whole.rows;
    }
    Value const result = moveAxis(call, stacked(call, whole), 0, axis);
    return stacks ? result : mergeAxes(call, result, axis, axis + 2);
}

/// As ConstantOfShape gives them.
bool areAllOne(Value lengths) {
    Node const producer = lengths.producer();
    return producer.is<ops::Expand>() && producer.input().isConstant() && producer.input().count() == 1 &&
           producer.input().integer(0) == 1;
}

/// Input 0 in parts of length 1.
PackedSequence slicesAlong(Call const& call, int64_t axis, bool keepsAxis) {
    Value const rows = moveAxis(call, call[0], axis, 0);
    return {keepsAxis ? unsqueeze(call, rows, {axis + 1}) : rows};
}

void requireTotal(Call const& call, int64_t axis, Dim total) {
    call.require(isEqual(total, call[0].dim(axis)),
                 text("the parts do not add up to axis ", axis, " of ", call[0].shape()));
}

Operands splitByLengths(Call const& call, int64_t axis) {
    if (Dim const count = call[1].count(); count.isConstant() && count.value <= kMaxSymbolicElements) {
        return asSequence(split(call, call[0], axis, call.dims(1)));
    }
    if (areAllOne(call[1])) {
        requireTotal(call, axis, call[1].count());
        return asSequence(slicesAlong(call, axis, true));
    }
    Value const ends = call.add(ops::Scan{}, {call.emit(Term(call[1]).as(Type::kInt64))});
    PackedSequence const whole{call[0], padAxis(call, ends, 0, 1, 0), axis};
    requireTotal(call, axis, startOf(call, whole, lengthOf(whole)));
    return asSequence(whole);
}

Operands splitToSequence(Call const& call) {
    auto const axis = static_cast<int64_t>(call[0].axis(call.integer("axis", 0)));
    if (call.hasInput(1) && call[1].rank() == 1) {
        return splitByLengths(call, axis);
    }
    Dim const length = call[0].dim(axis);
    Dim piece = call.hasInput(1) ? call.dim(1) : 1;
    // The specification ignores keepdims beside a length. But PyTorch writes unbind so, and ONNX Runtime obeys.
    bool const keepsAxis = call.flag("keepdims", true) || (piece.isConstant() && piece != 1);
    if (!keepsAxis) {
        call.require(isEqual(piece, 1), "keepdims is 0, so the length of a part must be 1");
        piece = 1;
    }
    call.require(isLess(0, piece), "the length of a part must be positive");
    Dim const count = ceilDiv(length, piece);
    if (count.isConstant() && count.value <= kMaxListed) {
        Values parts;
        for (int64_t index = 0; index < count.value; ++index) {
            Value const part = ops::slice(call, call[0], axis, piece * index, minOf(piece, length - piece * index));
            parts.push_back(keepsAxis ? part : squeeze(call, part, {axis}));
        }
        return asSequence(parts);
    }
    if (piece == 1) {
        return asSequence(slicesAlong(call, axis, keepsAxis));
    }
    Term const bounds = min(positions(call, count + 1) * scalarOf(call, piece), scalarOf(call, length));
    return asSequence(PackedSequence{call[0], call.emit(bounds), axis});
}

Operands passOn(Call const& call) { return {call.operand(0)}; }

constexpr Rule kRules[] = {
    {"ConcatFromSequence", concatFromSequence, "axis new_axis"},
    {"Identity", passOn},
    {"Optional", passOn, "type"},
    {"OptionalGetElement", passOn},
    {"OptionalHasElement", [](Call const& c) { return c.scalar(c.hasInput(0) ? 1 : 0, Type::kBool); }},
    {"SequenceAt", sequenceAt},
    {"SequenceConstruct", [](Call const& c) { return asSequence(c.inputs()); }},
    {"SequenceEmpty", [](Call const&) { return asSequence(Values()); }, "dtype"},
    {"SequenceErase", sequenceErase},
    {"SequenceInsert", sequenceInsert},
    {"SequenceLength", [](Call const& c) { return scalarOf(c, lengthOf(sequenceInput(c))); }},
    {"SplitToSequence", splitToSequence, "axis keepdims"},
};

} // namespace

Rules sequenceRules() { return kRules; }

} // namespace kiln::parsers::onnx
