// Pointwise work as data: a straight-line program that gives one element.
#pragma once

#include <kiln/abi/base.h>

namespace kiln {

/// Operands have the instruction's own type unless a comment says otherwise. Integers wrap.
/// The numbers are stored in plans: append, never reorder.
enum class Opcode : int32_t {
    kInput,    ///< Input number `integer`.
    kConstant, ///< `real` for a floating type, else `integer`.

    /// From any type. Float to integer truncates and saturates, NaN to 0; to float8 it rounds and saturates; to
    /// bool is `!= 0`.
    kCast = 16,
    kNegate,
    kAbs,
    kSign,
    kNot, ///< Logical for bool, bitwise for integers; likewise kAnd, kOr and kXor.
    kFloor,
    kCeil,
    kRound, ///< Ties go to even.
    kSqrt,
    kReciprocal,
    kExp,
    kLog,
    kSin,
    kCos,
    kTan,
    kAsin,
    kAcos,
    kAtan,
    kSinh,
    kCosh,
    kTanh,
    kAsinh,
    kAcosh,
    kAtanh,
    kErf,
    kRelu, ///< NaN stays NaN.
    kSigmoid,
    kSoftplus,
    kGelu,     ///< The erf form.
    kGeluTanh, ///< The tanh approximation.
    kIsNan,    ///< Gives bool.
    kIsInf,    ///< Gives bool.

    kAdd = 128,
    kSubtract,
    kMultiply,
    kDivide,    ///< Integers truncate; an integer divisor of 0 gives 0, also in the next two.
    kRemainder, ///< Has the dividend's sign.
    kModulo,    ///< Has the divisor's sign.
    kPower,     ///< A negative integer exponent gives 0, unless the base is 1 or -1.
    kMin,       ///< NaN wins, also in kMax.
    kMax,
    kAnd,
    kOr,
    kXor,
    kShiftLeft, ///< A count outside the type's width shifts everything out.
    kShiftRight,
    kEqual, ///< Gives bool, like the next two.
    kLess,
    kLessEqual,

    kSelect = 256, ///< operands[0], a bool, chooses operands[1] or else operands[2].
};

/// A program's result is its last instruction. A back end may carry 16-bit floats in FP32 between
/// instructions, but kCast always rounds.
struct Instruction {
    Opcode opcode;
    Type type;
    int32_t operands[3]; ///< Earlier instructions; unused ones are 0.
    int32_t reserved;
    int64_t integer;
    double real;
};

} // namespace kiln
