#include "layers/rewrites/support/formula.h"

#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>

namespace kiln::rewrites {
namespace {

/// Appends `value` unless it is there already.
int64_t positionIn(Values& values, Value value) {
    auto const position = std::ranges::find(values, value) - values.begin();
    if (position == std::ssize(values)) {
        values.push_back(value);
    }
    return position;
}

Value scalarOf(Graph const& graph, Instruction const& constant) {
    if (isFloat(constant.type)) {
        return graph.scalar(constant.real, constant.type);
    }
    int64_t element = 0;
    storeElement(&element, constant.type, 0, constant.integer);
    return graph.constant(constant.type, {}, &element);
}

} // namespace

Formula formulaOf(Node pointwise) { return {pointwise.as<ops::Pointwise>().program, pointwise.inputs()}; }

Formula formulaOf(Program const& program, Values const& inputs, Type type) {
    return {program.empty() ? Program{{Opcode::kInput, type}} : program, inputs};
}

int32_t FormulaBuilder::read(Value value, Type type) { return input(positionIn(mInputs, value), type); }

int32_t FormulaBuilder::copy(Formula const& formula, Rule const& rule) {
    auto const keep = [&](Instruction const& kept) {
        switch (kept.opcode) {
        case Opcode::kInput: return read(formula.inputs[kept.integer], kept.type);
        case Opcode::kConstant: return append({&kept, 1}, {});
        case Opcode::kCast: return cast(kept.operands[0], kept.type);
        default: return apply(kept.opcode, kept.operands[0], kept.operands[1], kept.operands[2]);
        }
    };
    std::vector<int32_t> numbers;
    for (Instruction instruction : formula.program) {
        for (int operand = 0; operand < operandCount(instruction.opcode); ++operand) {
            instruction.operands[operand] = numbers[instruction.operands[operand]];
        }
        int32_t const number = rule ? rule(instruction) : kKeep;
        numbers.push_back(number == kKeep ? keep(instruction) : number);
    }
    return numbers.back();
}

Formula FormulaBuilder::finish(int32_t result) const {
    Formula formula{ProgramBuilder::finish(result), Values(std::ranges::count(mInputs, Value()))};
    for (Instruction& instruction : formula.program) {
        if (instruction.opcode == Opcode::kInput) {
            instruction.integer = positionIn(formula.inputs, mInputs[instruction.integer]);
        }
    }
    return formula;
}

bool isCheap(Program const& program) {
    using enum Opcode;
    constexpr size_t kMaxInstructions = 8;
    constexpr Opcode kCheap[] = {kInput, kConstant, kCast,     kNegate,    kAbs,   kNot, kRelu,
                                 kAdd,   kSubtract, kMultiply, kMin,       kMax,   kAnd, kOr,
                                 kXor,   kEqual,    kLess,     kLessEqual, kSelect};
    return program.size() <= kMaxInstructions && std::ranges::all_of(program, [&](Instruction const& instruction) {
               return std::ranges::count(kCheap, instruction.opcode) > 0;
           });
}

Formula substitute(Formula const& outer, Value value, Formula const& inner) {
    FormulaBuilder builder;
    int32_t const inlined = builder.copy(inner);
    return builder.finish(builder.copy(outer, [&](Instruction const& instruction) {
        bool const readsValue = instruction.opcode == Opcode::kInput && outer.inputs[instruction.integer] == value;
        return readsValue ? inlined : FormulaBuilder::kKeep;
    }));
}

Value emit(Graph const& graph, Formula formula) {
    if (formula.inputs.empty()) {
        // A node needs an input, and the first instruction of such a program is a constant.
        formula.inputs = {scalarOf(graph, formula.program[0])};
        formula.program[0] = {Opcode::kInput, formula.program[0].type};
    }
    return formula.isIdentity() ? formula.inputs[formula.program[0].integer]
                                : ops::pointwise(graph, formula.program, formula.inputs);
}

bool replaceWithFormula(Graph const& graph, Node node, Formula const& formula) {
    return replace(graph, node.output(), ops::expand(graph, emit(graph, formula), node.output().shape()));
}

} // namespace kiln::rewrites
