// In a 16-bit build, a linear node takes in the work around it: its gate, the RMS norm before it, and the rotary
// embedding and the cache write after it. A decoder's layer is then four products and attention.
#include "layers/rewrites/support/epilogue.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/fused_linear.h>
#include <kiln/ops/generation.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/reduction.h>

namespace kiln::rewrites {
namespace {

/// After the other fusions, so that none of them needs to know the fused op.
constexpr auto kLatePhase = static_cast<Phase>(static_cast<int32_t>(Phase::kFinish) + 60);

/// Whether it is a linear node, fused or not, that tensor cores will run.
bool isFusable(Node node, Environment environment) {
    if (!(node.is<ops::Linear>() || node.is<ops::FusedLinear>()) || isPinned(node)) {
        return false;
    }
    std::string const precision = environment.setting("precision");
    Type const type = node.input().type();
    bool const keepsWeights = node.input(1).type() == type || node.input(1).type() == Type::kUInt8;
    return (type == Type::kFloat32 ? precision == "fp16" || precision == "bf16" : keepsWeights) &&
           node.input(1).isConstant() && isMultipleOf(node.input().dim(-1), 8);
}

Values inserted(Values values, size_t position, Values const& added) {
    values.insert(values.begin() + static_cast<ptrdiff_t>(position), added.begin(), added.end());
    return values;
}

/// The epilogue of `node`, with that of `gate` in place of its operand. The gate's own sums become input 1.
bool pair(Graph const& graph, Node node, Node gate) {
    Value const placeholder = gate.output();
    Type const type = node.input().type();
    FormulaBuilder builder;
    builder.read(Value(), type);
    int32_t const sums = builder.read(placeholder, type);
    Formula const ofGate = epilogueOf(gate);
    Formula const ofNode = epilogueOf(node);
    auto const instead = [](Formula const& formula, Value value, int32_t number) {
        return [&formula, value, number](Instruction const& instruction) {
            bool const readsIt = instruction.opcode == Opcode::kInput && formula.inputs[instruction.integer] == value;
            return readsIt ? number : FormulaBuilder::kKeep;
        };
    };
    int32_t const opened = builder.copy(ofGate, instead(ofGate, Value(), sums));
    Formula both = builder.finish(builder.copy(ofNode, instead(ofNode, placeholder, opened)));
    auto const found = std::ranges::find(both.inputs, placeholder) - both.inputs.begin();
    if (found == std::ssize(both.inputs) || !both.fitsKernel()) {
        return false;
    }
    std::swap(both.inputs[1], both.inputs[found]);
    for (Instruction& instruction : both.program) {
        if (instruction.opcode == Opcode::kInput && (instruction.integer == 1 || instruction.integer == found)) {
            instruction.integer = 1 + found - instruction.integer;
        }
    }
    ops::FusedLinear fused{node.as<ops::Linear>()};
    fused.paired = true;
    fused.epilogue = both.program;
    Values const operands(both.inputs.begin() + 2, both.inputs.end());
    return replace(graph, node.output(),
                   graph.add(fused, inserted(operands, 0, {node.input(), node.input(1), gate.input(1)})));
}

bool fuseGate(Node node, Graph const& graph, Environment environment) {
    auto const linear = node.as<ops::Linear>();
    for (size_t index = 2; index < node.inputCount() && isFusable(node, environment); ++index) {
        Node const gate = soleSource<ops::Linear>(node.input(index));
        if (gate && isFusable(gate, environment) && gate.input() == node.input() &&
            gate.input(1).shape() == node.input(1).shape()) {
            auto const form = gate.as<ops::Linear>();
            if (form.bits == linear.bits && form.float8 == linear.float8 && form.group == linear.group) {
                return pair(graph, node, gate);
            }
        }
    }
    return false;
}

/// Null unless it is an RMS norm of the last axis, which only multiplies by constant gains.
Value gainsOf(Node node) {
    auto const norm = node.as<ops::Normalize>();
    Value const result = node.output();
    Formula const epilogue = epilogueOf(node);
    if (norm.centered || norm.firstAxis != result.rank() - 1 || !norm.twin.empty() || epilogue.inputs.size() != 2 ||
        epilogue.program.size() != 3 || epilogue.program[0].opcode != Opcode::kInput ||
        epilogue.program[1].opcode != Opcode::kInput || epilogue.program[2].opcode != Opcode::kMultiply) {
        return {};
    }
    Value const gains = epilogue.inputs[1];
    return gains.isConstant() && gains.shape() == Shape{result.dim(-1)} ? gains : Value();
}

/// Moves the norm's prologue, typically a residual sum, into the epilogue of one of its sources. Gives its result, or
/// null where that would take a launch of its own, or round a sum that no one stores.
Value detachPrologue(Graph const& graph, Node norm) {
    Formula const prologue{norm.as<ops::Normalize>().prologue, ownInputs(norm)};
    for (Value const source : prologue.inputs) {
        Node const host = epilogueHost(source);
        if (host && host.outputCount() == 1 && norm.outputCount() > 1 && source.shape() == norm.output().shape()) {
            if (Formula const fused = substitute(prologue, source, epilogueOf(host)); fused.fitsKernel()) {
                return withEpilogue(graph, host, ownInputs(host), fused).output();
            }
        }
    }
    return {};
}

bool fuseNorm(Node node, Graph const& graph, Environment environment) {
    auto fused = node.as<ops::FusedLinear>();
    Node const norm = soleSource<ops::Normalize>(node.input());
    if (!isFusable(node, environment) || fused.normalizes || !norm || norm.output() != node.input() ||
        std::ranges::count(node.inputs(), node.input()) > 1 || !gainsOf(norm)) {
        return false;
    }
    Values inputs = inserted(node.inputs(), fused.gainsInput(), {gainsOf(norm)});
    inputs[0] = norm.as<ops::Normalize>().prologue.empty() ? norm.input() : detachPrologue(graph, norm);
    if (!inputs[0]) {
        return false;
    }
    fused.normalizes = true;
    fused.epsilon = norm.as<ops::Normalize>().epsilon;
    Node const result = graph.addNode(fused, inputs);
    for (size_t index = 0; index < node.outputCount(); ++index) {
        replace(graph, node.output(index), result.output(index));
    }
    return norm.outputCount() == 1 || replace(graph, norm.output(1), inputs[0]);
}

/// The input of the slice that gives `value`, if that keeps the heads from `first` on and cuts nothing else.
Value slicedHeads(Value value, Dim first) {
    Node const node = source<ops::Slice>(value);
    if (!node || value.rank() != 3) {
        return {};
    }
    auto const slice = node.as<ops::Slice>();
    bool const cutsHeads = slice.starts == Shape{0, first, 0} && slice.steps == Shape{1, 1, 1} &&
                           value.dim(0) == node.input().dim(0) && value.dim(2) == node.input().dim(2);
    return cutsHeads ? node.input() : Value();
}

bool hasTwoUsers(Value value) { return value && !value.isOutput() && value.users().size() == 2; }

bool fuseCacheWrite(Node write, Graph const& graph, Environment environment) {
    Value const keys = write.input(1);
    Value const values = write.input(2);
    Node const rotary = soleSource<ops::Slice>(keys) ? source<ops::Rotary>(keys.producer().input()) : Node();
    if (!rotary || !hasTwoUsers(rotary.output()) || !rotary.input().soleUser() || !values.soleUser()) {
        return false;
    }
    Dim const turnedHeads = rotary.output().dim(1);
    Dim const queryHeads = turnedHeads - keys.dim(1);
    std::vector<Node> const users = rotary.output().users();
    Value const queries = users[users[0] == keys.producer() ? 1 : 0].output();
    Value const heads = slicedHeads(rotary.input(), 0);
    if (!hasTwoUsers(heads) || slicedHeads(values, turnedHeads) != heads || !slicedHeads(keys, queryHeads) ||
        !slicedHeads(queries, 0) || queries.dim(1) != queryHeads || heads.dim(1) != turnedHeads + keys.dim(1) ||
        !source<ops::Reshape>(heads) || !isMultipleOf(heads.dim(2), 16) || queryHeads == 0) {
        return false;
    }
    Value const projected = heads.producer().input();
    Node const linear = projected.producer();
    if (!projected.soleUser() || !isFusable(linear, environment) || projected.rank() != 2 ||
        projected.dim(0) != heads.dim(0)) {
        return false;
    }
    auto fused = linear.as<ops::FusedLinear>();
    Values const added{write.input(), rotary.input(1), rotary.input(2), write.input(3)};
    if (fused.paired || std::ranges::any_of(added, [&](Value value) { return mayDependOn(value, projected); })) {
        return false;
    }
    fused.writesCache = true;
    Node const result = graph.named(linear.name()).addNode(fused, inserted(linear.inputs(), fused.cacheInput(), added));
    replace(graph, queries, result.output(1));
    return replace(graph, write.output(), result.output());
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<fuseGate>(registry, "gate-into-linear", ops::Linear::op(), kLatePhase);
    addRewrite<fuseNorm>(registry, "norm-into-linear", ops::Linear::op(), kLatePhase);
    addRewrite<fuseNorm>(registry, "norm-into-fused-linear", ops::FusedLinear::op(), kLatePhase);
    addRewrite<fuseCacheWrite>(registry, "cache-write-into-linear", ops::CacheWrite::op(), kLatePhase);
}

} // namespace kiln::rewrites
