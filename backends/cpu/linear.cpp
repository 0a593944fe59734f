// Products over kernels/cpu/linear.h, which reads the weights where they lie in the plan.
#include "kernels/cpu/linear.h"
#include "backends/cpu/support/epilogue.h"
#include "backends/cpu/support/flops.h"
#include "backends/cpu/support/threads.h"

#include <kiln/ops/linear.h>
#include <kiln/sdk/plugin.h>

namespace kiln::cpu {
namespace {

constexpr double kLinearEfficiency = 0.6;

class LinearTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        Program const epilogue = task.as<ops::Linear>().epilogue;
        if (!isMultipleOf(task.input().dim(-1), WeightRows::kBlock) || !Epilogue::accepts(task.self(), epilogue)) {
            return {};
        }
        Proposal proposal = Epilogue(task.self(), epilogue, Layout::kLinear)
                                .propose(task, task.estimate(matMulFlops(task.self()), kLinearEfficiency));
        proposal.inputs[1] = {task.input(1).type(), Layout::kLinear};
        return {proposal};
    }

    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        auto const linear = task.as<ops::Linear>();
        return makeKernel([rows = linear.rowsOf(toInt(task.input().dim(-1))), threads = threadCount(task.settings()),
                           epilogue = std::make_shared<Epilogue>(task.self(), linear.epilogue, Layout::kLinear)](
                              Shapes shapes, Site) -> Launcher {
            LinearShape const shape{volume(shapes.input()) / rows.depth, shapes.input(1).dims[0], rows,
                                    shapes.input(1).type};
            return [shape, threads, configured = Epilogue::Configured(*epilogue, shapes)](Run run) {
                multiplyByRows(shape, run.in<float>(), run.in(1), configured.resultOf(run), threads);
            };
        });
    }
};

} // namespace

KILN_REGISTER(registry) { registry.addTactic<LinearTactic>("cpu.linear", ops::Linear::op(), "cpu"); }

} // namespace kiln::cpu
