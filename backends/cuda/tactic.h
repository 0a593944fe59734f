// What the tactics over generated kernels share: their usual offer, and their registration.
#pragma once

#include "backends/cuda/generator.h"

#include <kiln/sdk/plugin.h>

namespace kiln::cuda {

/// A multiprocessor's tensor cores do this many FP16 operations, the device's stated peak, for each in FP32.
constexpr double kTensorCoreGain = 16;

/// The type in which tensor cores multiply an input: its own, or for FP32 that of a 16-bit build.
Type multipliedType(Task const& task, size_t input = 0);

/// Whether a tactic for any GPU makes no offer, because one for sm_90 does better. Plans that stored it still get it,
/// and so does a build that only wants to see all offers.
bool yieldsToHopperKernels(Task const& task);

/// The dense layout with the same contiguous axis.
Layout layoutOf(Operand const& operand);

/// Inputs as they lie, and outputs in `layout` with any pitch. Small constants keep the graph's type, in which
/// they cost no more and lose nothing.
Proposal proposeAsLying(Task const& task, Layout layout);
inline Proposal proposeRowMajor(Task const& task) { return proposeAsLying(task, Layout::kLinear); }
inline Proposal proposeLikeInput(Task const& task) { return proposeAsLying(task, layoutOf(inputOf(task))); }

/// The least power of two that is at least `number`, but at most `limit`.
int powerOfTwoFor(int64_t number, int limit);

using OfferFunction = std::function<Proposals(Task const&)>;
using CreateFunction = std::function<KernelPtr(Task const&, std::string const& variant)>;

void addFunctionTactic(Registry registry, std::string const& name, char const* op, OfferFunction offer,
                       CreateFunction create);

/// Registers "cuda.<op><suffix>". `create` gives a Dispatch or a KernelPtr, and may take the variant after the task.
/// `offer` gives a Proposal or several.
template <typename Schema, typename Create, typename Offer = decltype(&proposeRowMajor)>
void addTactic(Registry registry, Create create, Offer offer = proposeRowMajor, char const* suffix = "") {
    auto const offerIfKnown = [offer](Task const& task) {
        task.as<Schema>();
        return Proposals{offer(task)};
    };
    auto const createKernel = [create](Task const& task, [[maybe_unused]] std::string const& variant) {
        if constexpr (std::is_invocable_r_v<Dispatch, Create, Task>) {
            return kernelOf({create(task)});
        } else if constexpr (std::is_invocable_v<Create, Task>) {
            return create(task);
        } else {
            return create(task, variant);
        }
    };
    addFunctionTactic(registry, text("cuda.", Schema::op(), suffix), Schema::op(), offerIfKnown, createKernel);
}

/// The one of `ways` whose `variant` is that.
template <std::ranges::range Ways, typename Way = std::ranges::range_value_t<Ways>>
Way named(Ways const& ways, std::string const& variant) {
    auto const way = std::ranges::find(ways, variant, &Way::variant);
    if (way == std::ranges::end(ways)) {
        fail("the tactic has no variant '", variant, "' for this node");
    }
    return *way;
}

} // namespace kiln::cuda
