#include "backends/cuda/program_source.h"

#include "backends/cuda/generator.h"

#include <cctype>

namespace kiln::cuda {
namespace {

std::string wideName(Type type) { return "Wide<" + deviceName(type) + ">"; }

std::string rounded(Type type, std::string const& value) {
    return text("widen(convert<", deviceName(type), ">(", value, "))");
}

std::string call(Instruction const& instruction, bool isQuick) {
    Opcode const opcode = instruction.opcode;
    std::string name = toText(opcode);
    name.at(0) = static_cast<char>(std::toupper(name.at(0)));
    bool const hasQuickForm = opcode == Opcode::kSigmoid || opcode == Opcode::kGelu || opcode == Opcode::kGeluTanh;
    bool const isFloat32 = isFloat(instruction.type) && instruction.type != Type::kFloat64;
    std::string source = (isQuick && hasQuickForm && isFloat32 ? "quick" : "op") + name + "(";
    for (int operand = 0; operand < operandCount(opcode); ++operand) {
        source += text(operand == 0 ? "v" : ", v", instruction.operands[operand]);
    }
    return source + ")";
}

/// The x of a SiLU, x * sigmoid(x), or -1.
int32_t siluArgumentOf(Program const& program, Instruction const& product) {
    for (int side = 0; side < 2 && product.opcode == Opcode::kMultiply && product.type == Type::kFloat32; ++side) {
        Instruction const& gate = program[product.operands[side]];
        if (gate.opcode == Opcode::kSigmoid && gate.operands[0] == product.operands[1 - side]) {
            return gate.operands[0];
        }
    }
    return -1;
}

std::string valueOf(Program const& program, size_t number, Accuracy accuracy) {
    Instruction const& instruction = program[number];
    Instruction const& operand = program[instruction.operands[0]];
    Type const type = instruction.type;
    if (instruction.opcode == Opcode::kCast && type == Type::kFloat32 && operand.opcode == Opcode::kInput &&
        (operand.type == Type::kInt8 || operand.type == Type::kUInt8)) {
        return text("floatAt<", deviceName(operand.type), ">(input", operand.integer, ", lane)");
    }
    if (int32_t const x = siluArgumentOf(program, instruction); x >= 0 && accuracy == Accuracy::kCoarse) {
        return text("coarseSilu(v", x, ")");
    }
    bool const isQuick = accuracy != Accuracy::kFull;
    switch (instruction.opcode) {
    case Opcode::kInput: return text("convert<", wideName(type), ">(input", instruction.integer, "[lane])");
    case Opcode::kConstant:
        return rounded(sizeOf(type) == 2 ? Type::kFloat32 : type,
                       isFloat(type) ? realLiteral(instruction.real)
                                     : text("Int64(", static_cast<uint64_t>(instruction.integer), "ULL)"));
    case Opcode::kCast: return rounded(type, text("v", instruction.operands[0]));
    default: return type == Type::kFloat8 ? rounded(type, call(instruction, isQuick)) : call(instruction, isQuick);
    }
}

/// A program's last instructions, where they run on whole packs: the rounding of float32 to 8 bits.
struct Ending {
    /// The instruction whose value goes into the pack.
    size_t last;
    std::string result;
    /// Follows that value in the source.
    char const* suffix = "";
};

/// The assembler joins a maximum with zero to the rounding to uint8 that follows it, and an H100 refuses that
/// instruction. Saturation does a ReLU's work anyway. What else could end in a maximum is kept apart by a sum.
Ending unsignedEnding(Program const& program, size_t last) {
    last = program[last].opcode == Opcode::kRelu ? program[last].operands[0] : last;
    auto const mayVanish = [&](int32_t operand) {
        return program[operand].opcode == Opcode::kConstant &&
               (program[operand].real == 0 || program[operand].real == 1);
    };
    Instruction const& real = program[last];
    bool const isApart = (real.opcode == Opcode::kAdd || real.opcode == Opcode::kMultiply) &&
                         !mayVanish(real.operands[0]) && !mayVanish(real.operands[1]);
    return {last, "roundPack<UInt8>(results)", isApart ? "" : " + 0.0F"};
}

Ending endingOf(Program const& program) {
    Instruction const& cast = program.back();
    Instruction const& operand = program[cast.operands[0]];
    if (cast.opcode != Opcode::kCast || sizeOf(cast.type) != 1 || operand.type != Type::kFloat32) {
        return {program.size() - 1, "results"};
    }
    if (operand.opcode == Opcode::kRound && cast.type == Type::kUInt8) {
        return unsignedEnding(program, operand.operands[0]);
    }
    if (operand.opcode == Opcode::kRound && isInteger(cast.type)) {
        return {static_cast<size_t>(operand.operands[0]), text("roundPack<", deviceName(cast.type), ">(results)")};
    }
    return {static_cast<size_t>(cast.operands[0]), text("convertPack<", deviceName(cast.type), ">(results)")};
}

} // namespace

std::string programSource(std::string const& name, Program const& program, std::vector<Type> const& operands,
                          size_t results, Accuracy accuracy) {
    std::string source = "template <int kLanes> struct " + name + " {\n";
    for (size_t index = 0; index < operands.size(); ++index) {
        source += text("Pack<", deviceName(operands[index]), ", kLanes> input", index + results, ";\n");
    }
    source += results > 0 ? "template <typename T> auto operator()(" : "auto operator()(";
    for (size_t index = 0; index < results; ++index) {
        source += text(index == 0 ? "" : ", ", "Pack<T, kLanes> const& input", index);
    }
    source += ") const {\n";
    if (program.empty()) {
        return source + "return widen(input0);\n}\n};";
    }
    Ending const ending = endingOf(program);
    source += text("Pack<", wideName(program[ending.last].type), ", kLanes> results;\n");
    source += "#pragma unroll\nfor (int lane = 0; lane < kLanes; ++lane) {\n";
    for (size_t number = 0; number <= ending.last; ++number) {
        source += text(wideName(program[number].type), " const v", number, " = ", valueOf(program, number, accuracy));
        source += ";\n";
    }
    return text(source, "results[lane] = v", ending.last, ending.suffix, ";\n}\nreturn ", ending.result, ";\n}\n};");
}

} // namespace kiln::cuda
