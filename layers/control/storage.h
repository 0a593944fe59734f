// Control ops decide on the host and only copy tensors, so one body serves as the reference and as
// the tactic of every device.
#pragma once

#include <kiln/sdk/plugin.h>

namespace kiln::layers {

/// The memory that a run's tensors lie in: the device's, or in a reference the host's.
class Storage {
public:
    explicit Storage(Run run) : mSite(run.raw().site()) {}

    void copy(void* to, void const* from, size_t bytes, Direction direction = Direction::kWithinDevice) const;
    /// Releasing it waits for the device.
    std::shared_ptr<void> allocate(size_t bytes) const;

    template <typename Element>
    Element read(void const* from) const {
        Element element{};
        copy(&element, from, sizeof element, Direction::kToHost);
        return element;
    }

private:
    bool isHost() const { return mSite == nullptr || mSite->queue() == nullptr; }

    VSite* mSite;
};

/// Runs `Control::execute(node, run)` on row-major tensors of the values' own types.
template <typename Control>
class ControlTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        task.as<typename Control::Schema>();
        Proposal proposal = task.propose(Layout::kLinear);
        for (size_t index = 0; index < proposal.inputs.size(); ++index) {
            proposal.inputs[index].type = task.input(index).type();
        }
        for (size_t index = 0; index < proposal.outputs.size(); ++index) {
            proposal.outputs[index].type = task.output(index).type();
        }
        proposal.runsOnHost = true;
        return {proposal};
    }

    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        return makeKernel([node = task.self()](Shapes, Site) -> Launcher {
            return [node](Run run) { Control::execute(node, run); };
        });
    }
};

template <typename Control>
void addControl(Registry registry) {
    std::string const op = Control::Schema::op();
    registry.addOp<Control>(op);
    registry.addTactic<ControlTactic<Control>>("control." + op, op, "*");
}

} // namespace kiln::layers
