#include "layers/common/epilogue.h"

#include "layers/common/rules.h"

#include <kiln/ops/pointwise.h>

namespace kiln::layers {
namespace {

bool accepts(Opcode opcode, Type type) {
    using enum Opcode;
    switch (opcode) {
    case kCast:
    case kMin:
    case kMax:
    case kEqual:
    case kLess:
    case kLessEqual:
    case kSelect: return true;
    case kNot:
    case kAnd:
    case kOr:
    case kXor: return !isFloat(type);
    case kShiftLeft:
    case kShiftRight: return isInteger(type);
    case kNegate:
    case kAbs:
    case kSign:
    case kRelu:
    case kAdd:
    case kSubtract:
    case kMultiply:
    case kDivide:
    case kRemainder:
    case kModulo:
    case kPower: return type != Type::kBool;
    default: return isFloat(type);
    }
}

void checkOperandTypes(Program const& program, Instruction const& instruction) {
    Opcode const opcode = instruction.opcode;
    auto const typeOf = [&](int operand) { return program[instruction.operands[operand]].type; };
    int const first = opcode == Opcode::kSelect ? 1 : 0;
    if (opcode == Opcode::kSelect && typeOf(0) != Type::kBool) {
        fail("the condition of 'select' must be bool, not ", typeOf(0));
    }
    Type const type = typeOf(first);
    if (Type const last = typeOf(operandCount(opcode) - 1); last != type) {
        fail("the operands of '", opcode, "' must have one type, but are ", type, " and ", last);
    }
    if (!accepts(opcode, type)) {
        fail("'", opcode, "' is not defined for ", type);
    }
    if (opcode != Opcode::kCast && instruction.type != (givesBool(opcode) ? Type::kBool : type)) {
        fail("'", opcode, "' of ", type, " cannot give ", instruction.type);
    }
}

void checkInstruction(Program const& program, int64_t number, std::vector<Type> const& inputs) {
    Instruction const& instruction = program[number];
    if (toText(instruction.opcode).empty() || instruction.reserved != 0) {
        fail("instruction ", number, " (opcode ", static_cast<int>(instruction.opcode), ") is unknown");
    }
    expectChoice(instruction.type, Type::kBool, "an instruction's type");
    int const count = operandCount(instruction.opcode);
    for (int operand = 0; operand < 3; ++operand) {
        expectWithin(instruction.operands[operand], 0, operand < count ? number - 1 : 0, "an instruction's operand");
    }
    if (count > 0) {
        checkOperandTypes(program, instruction);
    } else if (instruction.opcode == Opcode::kInput) {
        if (instruction.integer < 0 || instruction.integer >= std::ssize(inputs)) {
            fail("its program reads input ", instruction.integer, ", but gets ", inputs.size(), " inputs");
        }
        if (inputs[instruction.integer] != instruction.type) {
            fail("its program reads input ", instruction.integer, " as ", instruction.type, ", but that is ",
                 inputs[instruction.integer]);
        }
    }
}

} // namespace

Type checkProgram(Program const& program, std::vector<Type> const& inputs) {
    if (program.empty()) {
        fail("its program is empty");
    }
    for (int64_t number = 0; number < std::ssize(program); ++number) {
        checkInstruction(program, number, inputs);
    }
    return program.back().type;
}

Type typeAfter(Inference result, Program const& program, std::vector<Type> types, Values const& operands,
               Shape const& shape) {
    for (Value const operand : operands) {
        requireBroadcastsTo(result, operand, shape, "the epilogue's operand");
        types.push_back(operand.type());
    }
    return program.empty() && types.size() == 1 ? types[0] : checkProgram(program, types);
}

void inferEpilogue(Node node, Inference result, size_t own, Program const& epilogue, Type type, Shape const& shape) {
    if (epilogue.empty()) {
        expectInputs(node, own);
    }
    Values operands;
    for (size_t index = own; index < node.inputCount(); ++index) {
        operands.push_back(node.input(index));
    }
    result.output(typeAfter(result, epilogue, {type}, operands, shape), shape);
}

Value appendEpilogue(Node node, Graph const& graph, size_t own, Program const& epilogue, Value plain) {
    Values operands{plain};
    for (size_t index = own; index < node.inputCount(); ++index) {
        operands.push_back(node.input(index));
    }
    return epilogue.empty() ? plain : ops::pointwise(graph, epilogue, operands);
}

} // namespace kiln::layers
