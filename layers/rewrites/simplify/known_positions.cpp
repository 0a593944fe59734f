// What the bounds of positions decide. With fixed shapes, folding constants would find the same.
#include "layers/rewrites/support/formula.h"
#include "layers/rewrites/support/ramp.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>

namespace kiln::rewrites {
namespace {

std::optional<DimRange> boundsOf(Value value) {
    std::optional<Ramp> const ramp = value.type() == Type::kInt64 ? rampOf(value) : std::nullopt;
    if (!ramp) {
        return {};
    }
    Dim least = ramp->start;
    Dim most = ramp->start;
    for (auto const& [axis, slope] : ramp->slopes) {
        Dim& end = slope.step < 0 ? least : most;
        end = end + (slope.length - 1) * slope.step;
    }
    return DimRange{rangeOf(least).min, rangeOf(most).max};
}

/// Exporters give a mask its rows by a test that always holds, such as `position >= 0`.
bool decideComparisons(Node node, Graph const& graph) {
    Formula const given = formulaOf(node);
    auto const boundsAt = [&](int32_t number) -> std::optional<DimRange> {
        Instruction const& operand = given.program[number];
        if (operand.opcode == Opcode::kConstant && operand.type == Type::kInt64) {
            return DimRange{operand.integer, operand.integer};
        }
        bool const isComputed = operand.opcode == Opcode::kInput && !given.inputs[operand.integer].isConstant();
        return isComputed ? boundsOf(given.inputs[operand.integer]) : std::nullopt;
    };
    Formula decided = given;
    for (Instruction& instruction : decided.program) {
        bool const isStrict = instruction.opcode == Opcode::kLess;
        if (!isStrict && instruction.opcode != Opcode::kLessEqual) {
            continue;
        }
        std::optional<DimRange> const left = boundsAt(instruction.operands[0]);
        std::optional<DimRange> const right = boundsAt(instruction.operands[1]);
        if (!left || !right) {
            continue;
        }
        bool const holds = isStrict ? left->max < right->min : left->max <= right->min;
        if (holds || (isStrict ? left->min >= right->max : left->min > right->max)) {
            instruction = {.opcode = Opcode::kConstant, .type = Type::kBool, .integer = holds ? 1 : 0};
        }
    }
    FormulaBuilder builder;
    return decided.program != given.program && replaceWithFormula(graph, node, builder.finish(builder.copy(decided)));
}

/// As when a text model looks up its default token types, which are all zero, by position.
bool gatherFromUniform(Node node, Graph const& graph) {
    Value const table = node.input(0);
    Node const expand = source<ops::Expand>(table);
    Value const numbers = expand ? expand.input() : table;
    if (!isFoldable(numbers) || isFloat(numbers.type()) || numbers.count() == 0) {
        return false;
    }
    size_t const size = sizeOf(numbers.type());
    std::optional<DimRange> const bounds = boundsOf(node.input(1));
    if (!bounds || bounds->min < 0 || bounds->max >= rangeOf(table.dim(node.as<ops::GatherElements>().axis)).min ||
        std::memcmp(numbers.data<char>(), numbers.data<char>() + size, (toInt(numbers.count()) - 1) * size) != 0) {
        return false;
    }
    return replace(graph, node.output(),
                   ops::expand(graph, graph.constant(numbers.type(), {}, numbers.data()), node.output().shape()));
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<decideComparisons>(registry, "decide-comparisons", ops::Pointwise::op(), Phase::kSimplify);
    addRewrite<gatherFromUniform>(registry, "gather-from-uniform", ops::GatherElements::op(), Phase::kSimplify);
}

} // namespace kiln::rewrites
