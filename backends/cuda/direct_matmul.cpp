// Matrix products without tensor cores: the fallback for any type, strides and epilogue.
#include "backends/cuda/tactic.h"

#include <kiln/ops/matmul.h>

namespace kiln::cuda {
namespace {

constexpr int kProductTile = 64;

Proposal offerMatMul(Task const& task) {
    Proposal proposal = proposeRowMajor(task);
    double const flops = 2 * static_cast<double>(optimumOf(task.output().count())) *
                         static_cast<double>(optimumOf(task.input().dim(-1)));
    proposal.microseconds = task.estimate(flops * kTensorCoreGain, 0.2);
    return proposal;
}

/// A view with the coordinates (batch, position, depth), where the output has `shape`.
void addFactor(Generator& generator, std::string const& name, Operand const& operand, Shape shape, bool isLeft) {
    int64_t const rank = std::ssize(shape);
    std::copy(operand.shape.end() - 2, operand.shape.end(), shape.end() - 2);
    Space const space{shape,
                      {axesBetween(0, rank - 2), {isLeft ? rank - 2 : rank - 1}, {isLeft ? rank - 1 : rank - 2}}};
    generator.view(name, operand, space);
    generator.constant(isLeft ? "kLeftRunsAlongDepth" : "kRightRunsAlongDepth",
                       isLeft == (operand.strides.back() == 1));
}

Dispatch createMatMul(Task const& task) {
    Operand const output = outputOf(task);
    int64_t const rank = task.output().rank();
    Space const space{output.shape, {axesBetween(0, rank - 2), {rank - 2}, {rank - 1}}};
    Shape const tiles{space.length(0), ceilDiv(space.length(1), kProductTile), ceilDiv(space.length(2), kProductTile)};
    Generator generator(task);
    generator.type("Accumulator", accumulatorFor(task.input().type()));
    generator.constant("kTile", kProductTile);
    generator.sizes("tiles", tiles);
    generator.size("rows", space.length(1));
    generator.size("columns", space.length(2));
    generator.size("depth", task.input().dim(-1));
    addFactor(generator, "left", inputOf(task, 0), output.shape, true);
    addFactor(generator, "right", inputOf(task, 1), output.shape, false);
    generator.view("y", output, space);
    generator.epilogue("epilogue", task.as<ops::MatMul>().epilogue, 2, space);
    return generator.compile("direct_matmul", {{volume(tiles), 1, 1}});
}

KILN_REGISTER(registry) { addTactic<ops::MatMul>(registry, createMatMul, offerMatMul, ".direct"); }

} // namespace
} // namespace kiln::cuda
