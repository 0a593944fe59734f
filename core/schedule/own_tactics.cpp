#include "core/schedule/own_tactics.h"

#include "core/graph/node.h"

#include <kiln/sdk/tactic.h>

namespace kiln::core {
namespace {

bool touchesInnerValue(NodeInfo const& node) {
    auto const isInner = [](ValueInfo const* value) { return sizeOf(value->type) == 2 && implOf(value).isInner; };
    return std::ranges::any_of(node.inputs, isInner) || std::ranges::any_of(node.outputs, isInner);
}

class ReferenceTactic final : public Tactic {
public:
    explicit ReferenceTactic(VOp const& op) : mOp(op) {}

    Proposals offer(Task const& task) const override {
        Proposal proposal = task.propose(Layout::kLinear);
        bool const isConversion = task.self().op() == kConvertOp;
        // What an operator computes on its way is FP32. A reference wants its floats alike, so all of them are.
        bool const widens = !isConversion && implOf(task.node).subgraphs.empty() && touchesInnerValue(*task.node);
        auto const typeFor = [&](Value value) {
            return widens && sizeOf(value.type()) == 2 ? Type::kFloat32 : value.type();
        };
        for (size_t index = 0; index < proposal.inputs.size(); ++index) {
            proposal.inputs[index].type = typeFor(task.input(index));
        }
        for (size_t index = 0; index < proposal.outputs.size(); ++index) {
            proposal.outputs[index].type = typeFor(task.output(index));
        }
        bool const convertsBlocks =
            isConversion && (Task::isBlocked(task.inputs[0].layout) || Task::isBlocked(task.outputs[0].layout));
        return convertsBlocks ? Proposals{} : Proposals{proposal};
    }

    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        return makeKernel([op = &mOp, node = task.node](Shapes, Site) -> Launcher {
            return [op, node](Run run) {
                Checked checked;
                checked(op->reference(*node, run.raw(), checked));
            };
        });
    }

private:
    VOp const& mOp;
};

class TransferTactic final : public Tactic {
public:
    explicit TransferTactic(Direction direction) : mDirection(direction) {}

    Proposals offer(Task const& task) const override {
        Proposal proposal = task.propose(Layout::kLinear);
        proposal.runsOnHost = true;
        return {proposal};
    }

    KernelPtr create(Task const& /*task*/, std::string const& /*variant*/) const override {
        return makeKernel([direction = mDirection](Shapes, Site) -> Launcher {
            return [direction](Run run) { run.site().copy(run.out(), run.in(), bytesOf(run.input()), direction); };
        });
    }

private:
    Direction mDirection;
};

} // namespace

Owned<VTactic> makeReferenceTactic(VOp const& op) {
    return Owned<VTactic>(
        new detail::TacticAdapter("reference", op.name(), "*", std::make_unique<ReferenceTactic>(op)));
}

Owned<VTactic> makeTransferTactic(Direction direction) {
    return Owned<VTactic>(new detail::TacticAdapter(direction == Direction::kToHost ? "to-host" : "to-device",
                                                    kConvertOp, "*", std::make_unique<TransferTactic>(direction)));
}

} // namespace kiln::core
