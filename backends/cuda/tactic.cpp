#include "backends/cuda/tactic.h"

#include <bit>

namespace kiln::cuda {
namespace {

constexpr int64_t kSmallConstant = 4096;

class FunctionTactic final : public Tactic {
public:
    FunctionTactic(OfferFunction offer, CreateFunction create) : mOffer(std::move(offer)), mCreate(std::move(create)) {}

    Proposals offer(Task const& task) const override { return mOffer(task); }
    KernelPtr create(Task const& task, std::string const& variant) const override { return mCreate(task, variant); }

private:
    OfferFunction mOffer;
    CreateFunction mCreate;
};

} // namespace

Type multipliedType(Task const& task, size_t input) {
    Type const own = task.input(input).type();
    return own == Type::kFloat32 && sizeOf(task.precision) == 2 ? task.precision : own;
}

bool yieldsToHopperKernels(Task const& task) {
    bool const showsAll = task.effort == 3 && !task.settings().flag("timing", true);
    return propertiesOf(task).architecture == 90 && task.storedVariant == nullptr && !showsAll;
}

Layout layoutOf(Operand const& operand) {
    int64_t const rank = std::ssize(operand.shape);
    int64_t const axis = contiguousAxis(operand);
    if (axis < 0 || volume(operand.shape, axis + 1) == 1) {
        return Layout::kLinear;
    }
    return axis == 1 ? Layout::kChannelsLast : axis == rank - 2 ? Layout::kTransposed : Layout::kLinear;
}

Proposal proposeAsLying(Task const& task, Layout layout) {
    Proposal proposal = task.propose(Layout::kStrided);
    for (size_t index = 0; index < task.inputs.size(); ++index) {
        Value const input = task.input(index);
        if (input.isConstant() && input.type() != task.inputs[index].type && input.count().value <= kSmallConstant) {
            proposal.inputs[index] = {input.type(), Layout::kLinear};
        }
    }
    for (Format& output : proposal.outputs) {
        output.layout = layout;
    }
    proposal.allowsPitch = true;
    return proposal;
}

int powerOfTwoFor(int64_t number, int limit) {
    return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(number, 1, limit))));
}

void addFunctionTactic(Registry registry, std::string const& name, char const* op, OfferFunction offer,
                       CreateFunction create) {
    registry.addTactic<FunctionTactic>(name, op, "cuda", std::move(offer), std::move(create));
}

} // namespace kiln::cuda
