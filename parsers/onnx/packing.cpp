// Small codes that lie side by side in bytes, the lowest bit first.
#include "parsers/onnx/operators.h"

#include <bit>

namespace kiln::parsers::onnx {

namespace {

/// A group of `size` codes is one number of `bits` bits, whose digits they are.
struct Grouping {
    explicit Grouping(Call const& call) {
        if (call.has("bits") == call.has("radix") || call.positive("bits", 1) > 8) {
            fail("it needs either the attribute 'bits', from 1 to 8, or 'radix' and 'group_size'");
        }
        radix = call.has("bits") ? int64_t{1} << call.positive("bits") : call.positive("radix");
        size = call.has("bits") ? 1 : call.positive("group_size");
        int64_t numbers = 1;
        for (int64_t digit = 0; digit < size; ++digit) {
            if (radix < 2 || radix > 256 || numbers > INT64_MAX / radix) {
                fail("groups of ", size, " digits of the radix ", radix, " are not possible");
            }
            numbers *= radix;
        }
        bits = std::bit_width(static_cast<uint64_t>(numbers - 1));
    }

    int64_t radix;
    int64_t size;
    int64_t bits;
};

Term placeValues(Call const& call, int64_t radix, int64_t count) {
    return power(scalarOf(call, radix), positions(call, count));
}

/// Each number of the last axis becomes `count` digits.
Value toDigits(Call const& call, Value numbers, int64_t radix, int64_t count) {
    Term const shifted = Term(unsqueeze(call, numbers, {-1})).as(Type::kInt64) / placeValues(call, radix, count);
    return mergeAxes(call, call.emit(apply(Opcode::kModulo, shifted, scalarOf(call, radix))), numbers.rank() - 1);
}

/// The last axis becomes `length` numbers of `count` digits. Missing digits are zero.
Value fromDigits(Call const& call, Value digits, int64_t radix, int64_t count, Dim length) {
    Value const fitted = padAxis(call, digits, -1, 0, length * count - digits.dim(-1));
    Value const groups =
        ops::reshape(call, fitted, joined(part(digits.shape(), 0, digits.rank() - 1), {length, count}));
    Value const terms = call.emit(Term(groups).as(Type::kInt64) * placeValues(call, radix, count));
    return reduceAxes(call, terms, ops::Reduction::kSum, {-1}, false);
}

Term pack(Call const& call) {
    if (typeAttribute(call, "output_type", Type::kUInt8) != Type::kUInt8) {
        unsupported("attribute 'output_type' is not uint8");
    }
    Grouping const grouping(call);
    int64_t const axis = call.integer("axis", -1);
    Value const codes = moveAxis(call, call[0], axis, -1);
    Value const groups = fromDigits(call, codes, grouping.radix, grouping.size, ceilDiv(codes.dim(-1), grouping.size));
    Value const bits = toDigits(call, groups, 2, grouping.bits);
    return Term(moveAxis(call, fromDigits(call, bits, 2, 8, ceilDiv(bits.dim(-1), 8)), -1, axis)).as(Type::kUInt8);
}

Term unpack(Call const& call) {
    Grouping const grouping(call);
    int64_t const axis = call.integer("axis", -1);
    Dim const count = call.dim(1);
    Dim const groupCount = ceilDiv(count, grouping.size);
    call.require(isEqual(call[0].dim(axis), ceilDiv(groupCount * grouping.bits, 8)),
                 text("the shape ", call[0].shape(), " does not hold ", count, " codes"));
    Value const bits = toDigits(call, moveAxis(call, call[0], axis, -1), 2, 8);
    Value const codes =
        toDigits(call, fromDigits(call, bits, 2, grouping.bits, groupCount), grouping.radix, grouping.size);
    return Term(moveAxis(call, ops::slice(call, codes, -1, 0, count), -1, axis)).as(Type::kUInt8);
}

constexpr Rule kRules[] = {
    {"Pack", pack, "axis bits group_size output_type radix", "Into uint8"},
    {"Unpack", unpack, "axis bits group_size radix", "From uint8"},
};

} // namespace

Rules packingRules() { return kRules; }

} // namespace kiln::parsers::onnx
