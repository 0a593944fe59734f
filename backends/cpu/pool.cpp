// Pooling of channels-last tensors.
#include "backends/cpu/support/flops.h"
#include "backends/cpu/support/tensors.h"
#include "backends/cpu/support/threads.h"
#include "backends/cpu/support/windows.h"
#include "kernels/cpu/channelwise.h"

#include <kiln/sdk/plugin.h>

namespace kiln::cpu {
namespace {

bool isMaxOfBytes(Task const& task) {
    return task.as<ops::Pool>().kind == ops::Pooling::kMax && isByte(task.input().type());
}

class PoolTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        auto const schema = task.as<ops::Pool>();
        Dim const taps = volume(toShape(schema.window));
        if (schema.givesIndices || !(fitsFloat32(task.input().type()) || isMaxOfBytes(task)) ||
            !hasSupportedAxes(task.input()) || toInt(taps) > kMaxChannelwiseTaps) {
            return {};
        }
        Proposal proposal =
            isMaxOfBytes(task) ? task.propose(Layout::kChannelsLast) : proposeFloat32(task, Layout::kChannelsLast);
        proposal.microseconds = task.estimate(poolFlops(task.self()), 0.8);
        return {proposal};
    }

    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        auto const schema = task.as<ops::Pool>();
        Blend const average = schema.countsPadding ? Blend::kAverageWithPadding : Blend::kAverage;
        Blend const blend = schema.kind == ops::Pooling::kMax ? Blend::kMax : average;
        return makeKernel([=, threads = threadCount(task.settings())](Shapes shapes, Site) -> Launcher {
            return [blend, threads, shape = windowOf(schema, schema.window.data(), shapes)](Run run) {
                Type const type = run.input().type;
                forOutputLines(shape, threads, [&](int64_t line) {
                    int64_t const start = line * shape.axes.back().output * shape.outputChannels;
                    if (type == Type::kFloat32) {
                        blendLine(shape, blend, type, run.in(), nullptr, line,
                                  {run.out<float>() + start, shape.outputChannels});
                    } else {
                        maxOfByteLine(shape, type, run.in(), line, run.out<uint8_t>() + start);
                    }
                });
            };
        });
    }
};

} // namespace

KILN_REGISTER(registry) { registry.addTactic<PoolTactic>("cpu.pool", ops::Pool::op(), "cpu"); }

} // namespace kiln::cpu
