// Pooling of channels-last tensors.
#include "backends/cpu/support/flops.h"
#include "backends/cpu/support/tensors.h"
#include "backends/cpu/support/threads.h"
#include "backends/cpu/support/windows.h"
#include "kernels/cpu/channelwise.h"

#include <kiln/sdk/plugin.h>

namespace kiln::cpu {
namespace {

class PoolTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        auto const schema = task.as<ops::Pool>();
        Dim const taps = volume(toShape(schema.window));
        if (schema.givesIndices || !fitsFloat32(task.input().type()) || !hasSupportedAxes(task.input()) ||
            toInt(taps) > kMaxChannelwiseTaps) {
            return {};
        }
        Proposal proposal = proposeFloat32(task, Layout::kChannelsLast);
        proposal.microseconds = task.estimate(poolFlops(task.self()), 0.8);
        return {proposal};
    }

    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        auto const schema = task.as<ops::Pool>();
        Blend const average = schema.countsPadding ? Blend::kAverageWithPadding : Blend::kAverage;
        Blend const blend = schema.kind == ops::Pooling::kMax ? Blend::kMax : average;
        return makeKernel([=, threads = threadCount(task.settings())](Shapes shapes, Site) -> Launcher {
            return [blend, threads, shape = windowOf(schema, schema.window.data(), shapes)](Run run) {
                blendWindows(shape, blend, run.in<float>(), nullptr, {{run.out<float>(), shape.outputChannels}},
                             threads);
            };
        });
    }
};

} // namespace

KILN_REGISTER(registry) { registry.addTactic<PoolTactic>("cpu.pool", ops::Pool::op(), "cpu"); }

} // namespace kiln::cpu
