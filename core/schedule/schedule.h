// A graph made ready to run: steps in order, each with its tactic and the memory of its operands.
#pragma once

#include "core/graph/host_run.h"
#include "core/graph/limits.h"
#include "core/graph/tuning_point.h"
#include "core/schedule/placement.h"

#include <kiln/sdk/tactic.h>

#include <algorithm>
#include <array>
#include <optional>

namespace kiln::core {

/// A node with its operands as they lie, or as a tactic will get them.
struct Operation {
    std::string name;
    NodeInfo const* node = nullptr;
    Side side = Side::kDevice;
    std::vector<Placement> inputs;
    std::vector<Placement> outputs;
    /// Owns `node` where it is none of the graph's.
    std::shared_ptr<ConversionNode> conversion;

    /// Those of its attributes and of its operands' placements, each once.
    Factors usedSymbols() const {
        Shape used = attributeDims(*node);
        for (auto const* operands : {&inputs, &outputs}) {
            for (Placement const& operand : *operands) {
                used.insert(used.end(), operand.value->shape.begin(), operand.value->shape.end());
                used.insert(used.end(), operand.strides.begin(), operand.strides.end());
                used.insert(used.end(), {operand.offset, operand.capacity});
            }
        }
        // A branch or a loop may follow the known elements of its condition or limit.
        for (Placement const& input : hasSubgraphs() ? Span<Placement>(inputs) : Span<Placement>()) {
            used.insert(used.end(), input.value->elements.begin(), input.value->elements.end());
        }
        Factors symbols;
        for (Dim const dim : used) {
            std::ranges::copy_if(symbolsOf(dim), std::back_inserter(symbols),
                                 [&](Atom const* symbol) { return std::ranges::count(symbols, symbol) == 0; });
        }
        return symbols;
    }

    /// The size by which a run picks a part: the elements of the operands that are not constants. Plans store it.
    Dim elements() const {
        Dim total = 0;
        for (auto const* operands : {&inputs, &outputs}) {
            for (Placement const& operand : *operands) {
                total = operand.value->data == nullptr ? total + volume(operand.value->shape) : total;
            }
        }
        return total;
    }

    bool hasSubgraphs() const {
        return std::ranges::count(node->attributes, AttributeKind::kGraph, &Attribute::kind) > 0;
    }
};

/// A tactic's offer, with what it costs.
struct RatedOffer {
    VTactic const* tactic = nullptr;
    Proposal proposal;
    /// For the conversions that taking it would cause.
    double extraMicroseconds = 0;
    /// Negative when it was not timed.
    double milliseconds = -1;
    /// Where it was offered; null at the profile's optimum.
    std::shared_ptr<TuningPoint const> point;
    /// Of a part, the largest Operation::elements() that it serves.
    int64_t mostElements = INT64_MAX;
    /// Where the range is split, the offers that serve it by rising size, itself among them.
    std::vector<RatedOffer> parts;

    /// They share one workspace. A single part is no split.
    void setParts(std::vector<RatedOffer> all) {
        for (RatedOffer const& part : all) {
            proposal.workspaceBytes = std::max(proposal.workspaceBytes, part.proposal.workspaceBytes);
        }
        parts = all.size() > 1 ? std::move(all) : std::vector<RatedOffer>();
    }
};

struct Buffer {
    enum class Kind {
        kTemporary,
        /// A temporary with no useful bound. It has a block of its own, which grows.
        kGrowing,
        kInput,
        kOutput,
        kConstant,
        /// A range of another buffer.
        kPart,
    };

    Kind kind = Kind::kTemporary;
    Side side = Side::kDevice;
    Dim bytes;
    /// The number of the input or output, or of the enclosing buffer.
    size_t index = 0;
    /// In bytes, of a part.
    Dim offset;
    ValueImpl const* constant = nullptr;
    Format format{};
    /// Of a temporary, its offset in the arena. Of a loaded constant, its address.
    uintptr_t start = 0;
    /// Of a temporary whose size has no limit, the number of its Slot.
    std::optional<size_t> slot;
};

/// A stretch of the arena that each run sizes for the largest of the temporaries which take turns in it.
struct Slot {
    Shape bytes;
};

struct Schedule;

struct Step : Operation {
    RatedOffer offer;
    /// Why a conversion exists.
    std::string reason;
    size_t workspace = kNoBuffer;
    /// The symbols that it uses and does not give itself, and those of them that the input shapes do not tell.
    Factors symbols;
    Factors lateSymbols;
    /// Its elements(), where it has several parts.
    Dim size;
    std::vector<std::unique_ptr<Schedule>> bodies;
    /// One for each part.
    std::vector<Owned<VKernel>> kernels;

    Span<RatedOffer> parts() const {
        return offer.parts.empty() ? Span<RatedOffer>(&offer, 1) : Span<RatedOffer>(offer.parts);
    }
    /// Whether it may write its first output over all of `buffer`, which is one of its inputs.
    bool mayOverwrite(size_t buffer) const {
        auto const index = static_cast<size_t>(offer.proposal.inPlaceInput);
        return conversion == nullptr && index < inputs.size() && inputs[index].buffer == buffer &&
               inputs[index].fillsBuffer() && inputs[index].satisfies({outputs[0].type, outputs[0].layout});
    }
    bool isLate() const { return !lateSymbols.empty() || !node->symbols.empty(); }
    bool isRecordable() const;
};

/// An input whose elements only move into an output. Where the two have one address, and `from` lies as `to` does, they
/// are there already.
struct Handover {
    size_t input;
    size_t output;
    Placement from;
    Placement to;
    /// The steps that such a run leaves out.
    std::vector<size_t> steps;
};

struct Schedule {
    GraphImpl const* graph = nullptr;
    std::vector<Buffer> buffers;
    std::deque<Step> steps;
    /// The buffers of the graph's inputs and outputs.
    std::vector<size_t> inputs;
    std::vector<size_t> outputs;
    std::vector<Handover> handovers;
    /// The symbols that get new values in each run.
    Factors ownSymbols;
    /// With slots, the device's is that at the optimum shapes.
    std::array<size_t, kSideCount> arenaBytes{};
    /// They follow the first `fixedBytes` of the device's arena.
    std::vector<Slot> slots;
    size_t fixedBytes = 0;
    /// The most that the device's temporaries need during one step: no arena can be smaller.
    size_t liveBytes = 0;

    /// The outermost buffer around `buffer`, and the bytes from its start.
    std::pair<size_t, Dim> rootOf(size_t buffer) const {
        Dim offset = 0;
        for (; buffers[buffer].kind == Buffer::Kind::kPart; buffer = buffers[buffer].index) {
            offset = offset + buffers[buffer].offset;
        }
        return {buffer, offset};
    }

    /// Where each slot starts in the device's arena at these sizes, and then where the arena ends.
    std::vector<size_t> slotStarts(DimValues& values) const {
        std::vector<size_t> starts{fixedBytes};
        for (Slot const& slot : slots) {
            int64_t const bytes = values(std::ranges::max(slot.bytes, {}, std::ref(values)));
            if (bytes > kMaxTensorBytes) {
                fail("these shapes need a tensor of ", bytes, " bytes; the limit is ", kMaxTensorBytes);
            }
            starts.push_back(starts.back() + alignUp(static_cast<size_t>(std::max<int64_t>(bytes, 0))));
        }
        return starts;
    }

    /// Itself and the schedules of all its subgraphs.
    std::vector<Schedule*> withBodies() {
        std::vector<Schedule*> all{this};
        for (size_t next = 0; next < all.size(); ++next) {
            for (Step const& step : all[next]->steps) {
                for (auto const& body : step.bodies) {
                    all.push_back(body.get());
                }
            }
        }
        return all;
    }

    std::vector<Step*> allSteps() {
        std::vector<Step*> all;
        for (Schedule* schedule : withBodies()) {
            for (Step& step : schedule->steps) {
                all.push_back(&step);
            }
        }
        return all;
    }
};

inline bool Step::isRecordable() const {
    return side == Side::kDevice && !offer.proposal.runsOnHost && !isLate() &&
           std::ranges::all_of(bodies, [](auto const& body) {
               return body->ownSymbols.empty() && std::ranges::all_of(body->steps, &Step::isRecordable);
           });
}

} // namespace kiln::core
