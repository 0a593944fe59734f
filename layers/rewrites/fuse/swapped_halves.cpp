// Exporters write a rotary embedding with concat(-second half, first half), which takes two passes of its own. The
// halves in reverse order are a view, and the sign is pointwise work, so the whole embedding can be one pass.
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>

namespace kiln::rewrites {
namespace {

struct Half {
    Node slice;
    bool isNegated;
};

Half halfIn(Value piece) {
    Node const work = soleSource<ops::Pointwise>(piece);
    Program const program = work ? work.as<ops::Pointwise>().program : Program();
    bool const isNegated = program.size() == 2 && program[1].opcode == Opcode::kNegate && work.inputCount() == 1;
    return {source<ops::Slice>(isNegated ? work.input() : piece), isNegated};
}

/// Both as one slice, if `later` follows `earlier` along the last axis and is as long. Else null.
Value joined(Graph const& graph, Node earlier, Node later) {
    auto both = earlier.as<ops::Slice>();
    auto const next = later.as<ops::Slice>();
    Shape end = both.starts;
    end.back() = end.back() + both.sizes.back();
    if (earlier.input() != later.input() || next.starts != end || next.sizes != both.sizes ||
        next.steps != both.steps || both.steps.back() != 1) {
        return {};
    }
    both.sizes.back() = both.sizes.back() * 2;
    return graph.add(both, {earlier.input()});
}

bool swapHalvesInView(Node concat, Graph const& graph) {
    Value const output = concat.output();
    if (concat.inputCount() != 2 || concat.as<ops::Concat>().axis != output.rank() - 1 || output.rank() == kMaxRank ||
        !isFloat(output.type()) || !output.soleUser().is<ops::Pointwise>()) {
        return false;
    }
    Half const left = halfIn(concat.input(0));
    Half const right = halfIn(concat.input(1));
    Value const whole = left.slice && right.slice && left.isNegated != right.isNegated
                            ? joined(graph, right.slice, left.slice)
                            : Value();
    if (!whole) {
        return false;
    }
    Shape halves = concat.input().shape();
    halves.insert(halves.end() - 1, 2);
    Value const swapped = ops::slice(graph, ops::reshape(graph, whole, halves), -2, 1, 2, -1);
    float const sign = left.isNegated ? -1 : 1;
    Value const signs =
        ops::cast(graph, graph.constant(Type::kFloat32, {2, 1}, std::vector{sign, -sign}), output.type());
    Value const turned = ops::compute(graph, Opcode::kMultiply, {swapped, graph.evaluate(signs)});
    return replace(graph, output, ops::reshape(graph, turned, output.shape()));
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<swapHalvesInView>(registry, "swap-halves-in-view", ops::Concat::op(), Phase::kFuse);
}

} // namespace kiln::rewrites
