// A border of one byte, such as the zero point around the input of an 8-bit convolution.
#include "backends/cpu/support/tensors.h"
#include "backends/cpu/support/threads.h"

#include <kiln/ops/movement.h>
#include <kiln/sdk/plugin.h>

namespace kiln::cpu {
namespace {

class PadTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        auto const pad = task.as<ops::Pad>();
        auto const mayCrop = [](Dim margin) { return rangeOf(margin).min < 0; };
        if (sizeOf(task.input().type()) != 1 || pad.mode != ops::PadMode::kConstant ||
            std::ranges::any_of(pad.before, mayCrop) || std::ranges::any_of(pad.after, mayCrop)) {
            return {};
        }
        Proposals proposals;
        for (Layout const layout : denseLayouts(task.input().rank())) {
            proposals.push_back(task.propose(layout, toText(layout)));
            proposals.back().inputs[1].layout = Layout::kLinear;
        }
        return proposals;
    }

    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        return makeKernel([before = task.as<ops::Pad>().before,
                           threads = threadCount(task.settings())](Shapes shapes, Site) -> Launcher {
            TensorShape const& input = shapes.input();
            Grid grid;
            int64_t start = 0;
            for (int32_t axis = 0; axis < input.rank; ++axis) {
                grid.push_back({input.dims[axis], {input.strides[axis], shapes.output().strides[axis]}});
                start += shapes.evaluate(before[axis]) * shapes.output().strides[axis];
            }
            return [=, copy = StridedCopy(grid, input.type, input.type)](Run run) {
                parallelRanges(threads, volume(run.output()), 1, [&](Range part) {
                    std::memset(run.out<uint8_t>() + part.first, *run.in<uint8_t>(1), part.size());
                });
                copy.run(run.in(), run.out<uint8_t>() + start, threads);
            };
        });
    }
};

} // namespace

KILN_REGISTER(registry) { registry.addTactic<PadTactic>("cpu.pad", ops::Pad::op(), "cpu"); }

} // namespace kiln::cpu
