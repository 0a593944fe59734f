// Sequences and optionals. They are resolved while lowering, and no engine sees one.
#include "parsers/onnx/operators.h"

namespace kiln::parsers::onnx {

namespace {

constexpr int64_t kMaxLength = 1 << 16;

Operands asSequence(Values values) { return {{.sequence = std::move(values)}}; }

Values sequenceInput(Call const& call) {
    std::optional<Values> sequence = call.operand(0).sequence;
    if (!sequence) {
        fail("input 0 must be a sequence");
    }
    return *sequence;
}

/// The place that an input names, from the front or the back. The default is the last of `places`.
int64_t place(Call const& call, size_t input, Values const& sequence, int64_t places) {
    int64_t const given = call.hasInput(input) ? call.constantInteger(input) : places - 1;
    int64_t const position = given < 0 ? given + std::ssize(sequence) : given;
    if (position < 0 || position >= places) {
        fail("position ", given, " is outside a sequence of ", sequence.size());
    }
    return position;
}

Value sequenceAt(Call const& call) {
    Values const sequence = sequenceInput(call);
    return sequence[place(call, 1, sequence, std::ssize(sequence))];
}

Operands sequenceErase(Call const& call) {
    Values sequence = sequenceInput(call);
    sequence.erase(sequence.begin() + place(call, 1, sequence, std::ssize(sequence)));
    return asSequence(sequence);
}

Operands sequenceInsert(Call const& call) {
    Values sequence = sequenceInput(call);
    sequence.insert(sequence.begin() + place(call, 2, sequence, std::ssize(sequence) + 1), call[1]);
    return asSequence(sequence);
}

Value concatFromSequence(Call const& call) {
    Values const sequence = sequenceInput(call);
    int64_t const axis = call.integer("axis");
    return call.flag("new_axis") || sequence.empty() ? stack(call, sequence, axis) : ops::concat(call, sequence, axis);
}

Operands splitToSequence(Call const& call) {
    int64_t const axis = call.integer("axis", 0);
    if (call.hasInput(1) && call[1].rank() == 1) {
        return asSequence(split(call, call[0], axis, call.dims(1)));
    }
    Dim const length = call[0].dim(axis);
    Dim const piece = call.hasInput(1) ? call.dim(1) : 1;
    Dim const count = ceilDiv(length, piece);
    if (!count.isConstant() || count.value > kMaxLength) {
        unsupported("the sequence would have ", count, " tensors, which must be a constant of at most ", kMaxLength);
    }
    Shape lengths;
    for (int64_t index = 0; index < count.value; ++index) {
        lengths.push_back(minOf(piece, length - piece * index));
    }
    Values parts = split(call, call[0], axis, lengths);
    for (Value& part : parts) {
        part = call.hasInput(1) || call.flag("keepdims", true) ? part : squeeze(call, part, {axis});
    }
    return asSequence(parts);
}

Operands passOn(Call const& call) { return {call.operand(0)}; }

constexpr char const* kLimits = "Position known at build";

constexpr Rule kRules[] = {
    {"ConcatFromSequence", concatFromSequence, "axis new_axis"},
    {"Identity", passOn},
    {"Optional", passOn, "type"},
    {"OptionalGetElement", passOn},
    {"OptionalHasElement", [](Call const& c) { return c.scalar(c.hasInput(0) ? 1 : 0, Type::kBool); }},
    {"SequenceAt", sequenceAt, "", kLimits},
    {"SequenceConstruct", [](Call const& c) { return asSequence(c.inputs()); }},
    {"SequenceEmpty", [](Call const&) { return asSequence({}); }, "dtype"},
    {"SequenceErase", sequenceErase, "", kLimits},
    {"SequenceInsert", sequenceInsert, "", kLimits},
    {"SequenceLength", [](Call const& c) { return scalarOf(c, std::ssize(sequenceInput(c))); }},
    {"SplitToSequence", splitToSequence, "axis keepdims", "Number of parts known at build"},
};

} // namespace

Rules sequenceRules() { return kRules; }

} // namespace kiln::parsers::onnx
