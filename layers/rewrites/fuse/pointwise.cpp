// A pointwise node takes in the pointwise nodes that only it needs.
#include "layers/rewrites/support/formula.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/pointwise.h>

namespace kiln::rewrites {
namespace {

using enum Opcode;

/// Whether it may be computed again for each element that it is broadcast to.
bool isCheap(Program const& program) {
    constexpr size_t kMaxInstructions = 8;
    constexpr Opcode kCheap[] = {kInput, kConstant, kCast,     kNegate,    kAbs,   kNot, kRelu,
                                 kAdd,   kSubtract, kMultiply, kMin,       kMax,   kAnd, kOr,
                                 kXor,   kEqual,    kLess,     kLessEqual, kSelect};
    return program.size() <= kMaxInstructions && std::ranges::all_of(program, [&](Instruction const& instruction) {
               return std::ranges::count(kCheap, instruction.opcode) > 0;
           });
}

bool fusePointwise(Node node, Graph const& graph) {
    for (Value const input : node.inputs()) {
        Node const inner = soleSource<ops::Pointwise>(input);
        if (!inner) {
            continue;
        }
        Formula const part = formulaOf(inner);
        Formula const fused = substitute(formulaOf(node), input, part);
        bool const isBroadcast = optimumOf(input.count()) < optimumOf(node.output().count());
        if (fused.fitsKernel() && (!isBroadcast || isCheap(part.program))) {
            return replaceWithFormula(graph, node, fused);
        }
    }
    return false;
}

} // namespace

KILN_REGISTER(registry) { addRewrite<fusePointwise>(registry, "fuse-pointwise", ops::Pointwise::op(), Phase::kFuse); }

} // namespace kiln::rewrites
