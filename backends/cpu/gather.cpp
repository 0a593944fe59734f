// Gathering slices of any type, such as the rows of an embedding table.
#include "kernels/cpu/gather.h"
#include "backends/cpu/support/threads.h"

#include <kiln/ops/indexing.h>
#include <kiln/sdk/plugin.h>

namespace kiln::cpu {
namespace {

class GatherTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        task.as<ops::Gather>();
        Proposal proposal = task.propose(Layout::kLinear);
        proposal.outputs[0].type = proposal.inputs[0].type;
        // Only the gathered slices are read.
        DeviceTraits const traits = task.device->traits();
        auto const bytes = static_cast<double>(2 * optimumOf(task.output().count()) * sizeOf(task.inputs[0].type));
        proposal.microseconds = traits.launchMicroseconds + bytes / traits.bytesPerMicrosecond;
        return {proposal};
    }

    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        return makeKernel([axis = task.as<ops::Gather>().axis, checked = task.as<ops::Gather>().checked,
                           node = task.self(),
                           threads = threadCount(task.settings())](Shapes shapes, Site) -> Launcher {
            TensorShape const& input = shapes.input();
            GatherShape const shape{volume(input, 0, axis), input.dims[axis],
                                    volume(input, axis + 1) * static_cast<int64_t>(sizeOf(input.type)),
                                    volume(shapes.input(1)), shapes.input(1).type};
            return [=](Run run) {
                if (std::optional<int64_t> const stray = checked ? strayIndex(shape, run.in(1)) : std::nullopt) {
                    // The step of an expansion has the name of the node that this one was fused into.
                    fail("node '", node.name(), "': ", ops::indexFault(*stray, shape.length));
                }
                gatherSlices(shape, run.in(), run.in(1), run.out(), threads);
            };
        });
    }
};

} // namespace

KILN_REGISTER(registry) { registry.addTactic<GatherTactic>("cpu.gather", ops::Gather::op(), "cpu"); }

} // namespace kiln::cpu
