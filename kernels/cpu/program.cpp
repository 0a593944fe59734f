#include "kernels/cpu/program.h"

#include <kiln/sdk/program.h>

#include <algorithm>

namespace kiln::cpu {
namespace {

constexpr int64_t kStackBytes = int64_t{64} * 1024;
constexpr int64_t kMaxBlockElements = 1024;
constexpr int64_t kMinBlockElements = 16;
constexpr size_t kMaxRegisters = kStackBytes / (kMinBlockElements * sizeof(double));
/// From this length on, a row is worth a block of its own, which spares copies.
constexpr int64_t kLongRow = 96;
constexpr int64_t kTransposedColumns = 32;

Instruction withoutSquaring(Instruction instruction, Span<Instruction> program) {
    Instruction const& exponent = program[instruction.operands[1]];
    if (instruction.opcode == Opcode::kPower && exponent.opcode == Opcode::kConstant && exponent.real == 2) {
        instruction.opcode = Opcode::kMultiply;
        instruction.operands[1] = instruction.operands[0];
    }
    return instruction;
}

std::vector<size_t> lastUses(Span<Instruction> program) {
    std::vector<size_t> uses(program.size());
    for (size_t number = 0; number < program.size(); ++number) {
        for (int operand = 0; operand < operandCount(program[number].opcode); ++operand) {
            uses[program[number].operands[operand]] = number;
        }
    }
    return uses;
}

bool isByte(Type type) { return type == Type::kInt8 || type == Type::kUInt8 || type == Type::kFloat8; }

/// Leaves casts between bytes and float32 at the program's two ends to copyPlane, which has loops of its own for them.
Program withoutByteCasts(Span<Instruction> given) {
    Program program(given.begin(), given.end());
    auto const isOnlyWidened = [&](int32_t number) {
        return std::ranges::all_of(program, [&](Instruction const& user) {
            return std::count(user.operands, user.operands + operandCount(user.opcode), number) == 0 ||
                   (user.opcode == Opcode::kCast && user.type == Type::kFloat32);
        });
    };
    for (int32_t number = 0; number + 1 < std::ssize(program); ++number) {
        if (program[number].opcode == Opcode::kInput && isByte(program[number].type) && isOnlyWidened(number)) {
            program[number].type = Type::kFloat32;
        }
    }
    if (Instruction& last = program.back();
        last.opcode == Opcode::kCast && isByte(last.type) && program[last.operands[0]].type == Type::kFloat32) {
        last.type = Type::kFloat32;
    }
    return program;
}

bool isContiguous(Plane plane, int64_t rows, int64_t columns) {
    return (plane.columnStride == 1 || columns == 1) && (plane.rowStride == columns || rows == 1);
}

int64_t byteOffset(Plane plane, int64_t row, int64_t column) {
    return (row * plane.rowStride + column * plane.columnStride) * static_cast<int64_t>(sizeOf(plane.type));
}

} // namespace

bool CompiledProgram::accepts(Span<Instruction> program) {
    return program.size() <= kMaxRegisters && inputCount(program) <= kMaxProgramInputs;
}

CompiledProgram::CompiledProgram(Span<Instruction> given) {
    Program const program = withoutByteCasts(given);
    mResultCarrier = carrierOf(program.back().type);
    std::vector<size_t> const lastUse = lastUses(program);
    std::vector<Place> places;
    std::vector<int32_t> freeRegisters;
    int32_t registers = 0;
    int64_t widest = sizeof(float);
    for (size_t number = 0; number < program.size(); ++number) {
        Instruction const instruction = withoutSquaring(program[number], program);
        Type const carrier = carrierOf(instruction.type);
        widest = std::max(widest, static_cast<int64_t>(sizeOf(carrier)));
        if (instruction.opcode == Opcode::kConstant) {
            places.push_back({static_cast<int32_t>(mConstants.size()), true});
            Constant& constant = mConstants.emplace_back();
            for (size_t lane = 0; lane < sizeof constant / sizeOf(carrier); ++lane) {
                storeConstant(instruction, &constant, static_cast<int64_t>(lane));
            }
            continue;
        }
        if (instruction.opcode == Opcode::kInput) {
            places.push_back({registers, false});
            mLoads.push_back({static_cast<size_t>(instruction.integer), carrier, registers++});
            continue;
        }
        if (freeRegisters.empty()) {
            freeRegisters.push_back(registers++);
        }
        Pass pass{.kind = {instruction.opcode, instruction.type, {}}, .target = freeRegisters.back()};
        freeRegisters.pop_back();
        for (int operand = 0; operand < 3; ++operand) {
            // Unused operands repeat the first, so that a pass may load all three.
            int32_t const source = instruction.operands[operand < operandCount(instruction.opcode) ? operand : 0];
            pass.operands[operand] = places[source];
            pass.kind.operandTypes[operand] = program[source].type;
            if (lastUse[source] == number && operandCount(program[source].opcode) > 0 &&
                std::ranges::count(freeRegisters, places[source].index) == 0) {
                freeRegisters.push_back(places[source].index);
            }
        }
        PassFunction const vectorized =
            carrierOf(pass.kind.operandTypes[0]) == Type::kInt64 ? integerPass(pass.kind) : vectorPass(pass.kind);
        pass.function = vectorized != nullptr ? vectorized : scalarPass;
        places.push_back({pass.target, false});
        mPasses.push_back(pass);
    }
    mResult = places.back();
    int64_t const fitting = kStackBytes / (std::max(registers, 1) * widest) / kMinBlockElements * kMinBlockElements;
    mBlockElements = std::min(fitting, kMaxBlockElements);
    mRegisterBytes = mBlockElements * widest;
}

/// The registers of one run.
class CompiledProgram::Evaluation {
public:
    Evaluation(CompiledProgram const& program, ProgramTensors const& tensors, Span<Plane> planes)
        : mProgram(program), mTensors(tensors), mPlanes(planes) {
        for (Load const& load : program.mLoads) {
            mCopies[load.target] = {};
        }
    }

    void runBlock(int64_t row, int64_t column, int64_t rows, int64_t columns) {
        for (Load const& load : mProgram.mLoads) {
            auto const* const input = static_cast<char const*>(mTensors.inputs[load.input]);
            fetch(load, input + byteOffset(mPlanes[load.input], row, column), rows, columns);
        }
        Plane const target = mPlanes.back();
        char* const output = static_cast<char*>(mTensors.output) + byteOffset(target, row, column);
        bool const writesInPlace = target.type == mProgram.mResultCarrier && isContiguous(target, rows, columns);
        for (Pass const& pass : mProgram.mPasses) {
            PassOperand const operands[3] = {operandAt(pass.operands[0]), operandAt(pass.operands[1]),
                                             operandAt(pass.operands[2])};
            bool const isResult = &pass == &mProgram.mPasses.back() && !mProgram.mResult.isConstant &&
                                  pass.target == mProgram.mResult.index;
            char* const result = isResult && writesInPlace ? output : memoryOf(pass.target);
            pass.function(pass.kind, operands, result, rows * columns);
            mValues[pass.target] = result;
        }
        PassOperand const result = operandAt(mProgram.mResult);
        if (result.data != output) {
            copyPlane(result.data, {mProgram.mResultCarrier, columns & result.mask, 1 & result.mask}, output, target,
                      rows, columns);
        }
    }

private:
    /// What an input's register holds, so that a broadcast input is copied only once.
    struct Copy {
        void const* source;
        int32_t rows;
        int32_t columns;
    };

    char* memoryOf(int32_t index) { return mMemory + index * mProgram.mRegisterBytes; }

    PassOperand operandAt(Place place) const {
        return place.isConstant ? PassOperand{&mProgram.mConstants[place.index], 0}
                                : PassOperand{mValues[place.index], -1};
    }

    void fetch(Load const& load, void const* source, int64_t rows, int64_t columns) {
        Plane const plane = mPlanes[load.input];
        if (plane.type == load.carrier && isContiguous(plane, rows, columns)) {
            mValues[load.target] = source;
            return;
        }
        mValues[load.target] = memoryOf(load.target);
        Copy& held = mCopies[load.target];
        if (held.source != source || held.rows < rows || held.columns != columns) {
            copyPlane(source, plane, memoryOf(load.target), {load.carrier, columns, 1}, rows, columns);
            held = {source, static_cast<int32_t>(rows), static_cast<int32_t>(columns)};
        }
    }

    alignas(64) char mMemory[kStackBytes];
    CompiledProgram const& mProgram;
    ProgramTensors const& mTensors;
    Span<Plane> mPlanes;
    void const* mValues[kMaxRegisters];
    Copy mCopies[kMaxRegisters];
};

void CompiledProgram::run(ProgramTensors const& tensors, Span<Plane> planes, int64_t rows, int64_t columns) const {
    bool const transposes = rows > 1 && std::ranges::any_of(planes, [](Plane plane) {
                                return plane.rowStride == 1 && plane.columnStride > 1;
                            });
    int64_t const blockColumns = std::min({columns, mBlockElements, transposes ? kTransposedColumns : columns});
    bool const copiesOnce = std::ranges::all_of(
        planes, [&](Plane plane) { return plane.rowStride == 0 || isContiguous(plane, rows, blockColumns); });
    int64_t const blockRows = blockColumns < kLongRow || copiesOnce ? mBlockElements / blockColumns : 1;
    Evaluation evaluation(*this, tensors, planes);
    for (int64_t row = 0; row < rows; row += blockRows) {
        for (int64_t column = 0; column < columns; column += blockColumns) {
            evaluation.runBlock(row, column, std::min(blockRows, rows - row), std::min(blockColumns, columns - column));
        }
    }
}

} // namespace kiln::cpu
