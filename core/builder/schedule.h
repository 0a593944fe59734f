// A graph made ready to run: steps in order, each with its tactic and the memory of its operands.
#pragma once

#include "core/builder/placement.h"
#include "core/graph/host_run.h"

#include <kiln/sdk/tactic.h>

#include <algorithm>
#include <array>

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
        Factors symbols;
        for (Dim const dim : used) {
            std::ranges::copy_if(symbolsOf(dim), std::back_inserter(symbols),
                                 [&](Atom const* symbol) { return std::ranges::count(symbols, symbol) == 0; });
        }
        return symbols;
    }
};

struct Option {
    VTactic const* tactic = nullptr;
    Proposal offer;
    /// For the conversions that taking it would cause.
    double extraMicroseconds = 0;
    /// Negative when it was not timed.
    double milliseconds = -1;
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
};

struct Schedule;

struct Step : Operation {
    Option option;
    /// Why a conversion exists.
    std::string reason;
    size_t workspace = kNoBuffer;
    /// The symbols it uses that the input shapes do not tell.
    Factors lateSymbols;
    std::vector<std::unique_ptr<Schedule>> bodies;
    Owned<VKernel> kernel;

    bool isLate() const { return !lateSymbols.empty() || !node->symbols.empty(); }
    bool isRecordable() const {
        return side == Side::kDevice && !option.offer.runsOnHost && !isLate() && bodies.empty();
    }
};

struct Schedule {
    GraphImpl const* graph = nullptr;
    std::vector<Buffer> buffers;
    std::deque<Step> steps;
    /// The buffers of the graph's inputs and outputs.
    std::vector<size_t> inputs;
    std::vector<size_t> outputs;
    /// The symbols that get new values in each run.
    Factors ownSymbols;
    std::array<size_t, kSideCount> arenaBytes{};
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

} // namespace kiln::core
