// Fused attention over kernels/cpu/attention.h.
#include "kernels/cpu/attention.h"
#include "backends/cpu/support/tensors.h"
#include "backends/cpu/support/threads.h"

#include <kiln/ops/matmul.h>
#include <kiln/sdk/plugin.h>

namespace kiln::cpu {
namespace {

constexpr size_t kMask = 3;

AttentionShape shapeOf(ops::Attention const& schema, Shapes shapes, bool hasMask) {
    auto const strides = [&](size_t input, int position, int head) {
        int64_t const* const given = shapes.input(input).strides;
        return AttentionStrides{given[0], given[position], given[head], given[3]};
    };
    int64_t const* const q = shapes.input(0).dims;
    int64_t const* const v = shapes.input(2).dims;
    return {.batch = q[0],
            .queries = q[1],
            .keys = v[1],
            .heads = q[2],
            .groups = v[2],
            .keySize = q[3],
            .valueSize = v[3],
            .q = strides(0, 1, 2),
            .k = strides(1, 1, 2),
            .v = strides(2, 1, 2),
            .mask = hasMask ? strides(kMask, 2, 1) : AttentionStrides(),
            .scale = static_cast<float>(schema.scale),
            .causal = schema.causal,
            .zeroesNan = schema.zeroesNan,
            .zeroesMaskedRows = schema.zeroesMaskedRows,
            .replacingMask = schema.maskReplaces ? ops::kReplacingMask : NAN};
}

class AttentionTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        auto const schema = task.as<ops::Attention>();
        if (!schema.epilogue.empty() || !fitsFloat32(task.input().type())) {
            return {};
        }
        Proposal proposal = proposeFloat32(task, Layout::kLinear);
        for (size_t input = 0; input < task.inputs.size(); ++input) {
            bool const isPackedAnyway = (input == 1 || input == 2) && task.inputs[input].type == Type::kFloat32;
            if (isPackedAnyway || hasContiguousRows(task, input)) {
                proposal.inputs[input] = anyStrides(task, input, Layout::kLinear);
            }
        }
        OptimumShapes const optimum(task.self());
        AttentionShape const shape = shapeOf(schema, Shapes(optimum), false);
        auto const scores = static_cast<double>(shape.batch * shape.heads * shape.queries * shape.keys);
        proposal.microseconds = task.estimate(2 * scores * static_cast<double>(shape.keySize + shape.valueSize), 0.6);
        proposal.workspaceBytes = attentionScratchSize(shape, threadCount(task.settings())) * sizeof(float);
        return {proposal};
    }

    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        return makeKernel([schema = task.as<ops::Attention>(), hasMask = task.inputs.size() > kMask,
                           threads = threadCount(task.settings())](Shapes shapes, Site) -> Launcher {
            return [hasMask, threads, shape = shapeOf(schema, shapes, hasMask)](Run run) {
                attend(shape,
                       {run.in<float>(0), run.in<float>(1), run.in<float>(2), hasMask ? run.in<float>(kMask) : nullptr,
                        run.out<float>()},
                       floatWorkspace(run, attentionScratchSize(shape, threads)), threads);
            };
        });
    }
};

} // namespace

KILN_REGISTER(registry) { registry.addTactic<AttentionTactic>("cpu.attention", ops::Attention::op(), "cpu"); }

} // namespace kiln::cpu
