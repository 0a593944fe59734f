#include "core/schedule/handovers.h"

#include <kiln/abi/resume.h>

namespace kiln::core {
namespace {

using enum Buffer::Kind;

class Finder {
public:
    explicit Finder(Schedule& schedule) : mSchedule(schedule), mReaders(schedule.buffers.size()) {
        for (size_t buffer = 0; buffer < schedule.buffers.size(); ++buffer) {
            mRoots.push_back(schedule.rootOf(buffer).first);
        }
        for (size_t step = 0; step < schedule.steps.size(); ++step) {
            for (Placement const& input : schedule.steps[step].inputs) {
                if (input.buffer != kNoBuffer) {
                    mReaders[mRoots[input.buffer]].push_back(step);
                }
            }
        }
    }

    void addCopy(size_t position) {
        Step const& step = mSchedule.steps[position];
        if (step.conversion == nullptr || step.isLate()) {
            return;
        }
        Placement const& from = step.inputs[0];
        Placement const& to = step.outputs[0];
        auto const [root, start] = mSchedule.rootOf(to.buffer);
        Buffer const& output = mSchedule.buffers[root];
        if (mayStandIn(from, to) && output.kind == kOutput && start == 0) {
            mSchedule.handovers.push_back({mSchedule.buffers[from.buffer].index, output.index, from, to, {position}});
        }
    }

    void addResumption(Placement const& input, Placement const& start) {
        if (!mayStandIn(input, start) || !start.fillsBuffer()) {
            return;
        }
        std::vector<size_t> const chain = overwritersOf(start.buffer);
        Buffer const& output = mSchedule.buffers[chain.back()];
        if (chain.size() == 1 || output.kind != kOutput) {
            return;
        }
        std::vector<size_t> makers = makersOf(start.buffer);
        auto const isMaker = [&](size_t step) { return std::ranges::count(makers, step) > 0; };
        if (makers.empty() || !std::ranges::all_of(mReaders[input.buffer], isMaker)) {
            return;
        }
        for (size_t link = 0; link + 1 < chain.size(); ++link) {
            mSchedule.buffers[chain[link]].kind = kPart;
            mSchedule.buffers[chain[link]].index = chain.back();
        }
        mSchedule.handovers.push_back(
            {mSchedule.buffers[input.buffer].index, output.index, input, start, std::move(makers)});
    }

private:
    /// Whether `from` is a whole input that differs from `to` at most in its shape and strides.
    bool mayStandIn(Placement const& from, Placement const& to) const {
        return from.buffer != kNoBuffer && to.buffer != kNoBuffer && mSchedule.buffers[from.buffer].kind == kInput &&
               from.fillsBuffer() && from.type == to.type && from.side == to.side && to.offset == 0 &&
               !Task::isBlocked(to.layout);
    }

    /// `first`, and then each buffer that the sole reader of the one before may write over it.
    std::vector<size_t> overwritersOf(size_t first) const {
        std::vector<size_t> chain{first};
        while (mSchedule.buffers[chain.back()].kind == kTemporary && mReaders[chain.back()].size() == 1) {
            Step const& step = mSchedule.steps[mReaders[chain.back()][0]];
            Placement const& next = step.outputs[0];
            if (!step.mayOverwrite(chain.back()) || step.isLate() || !next.fillsBuffer() ||
                next.capacity != mSchedule.buffers[chain.back()].bytes) {
                break;
            }
            chain.push_back(next.buffer);
        }
        return chain;
    }

    /// The steps that serve only to fill `buffer`. Empty if one that writes it has another use too.
    std::vector<size_t> makersOf(size_t buffer) const {
        std::vector<size_t> makers;
        auto const isMaker = [&](size_t step) { return std::ranges::count(makers, step) > 0; };
        auto const isPart = [&](Placement const& output) { return mRoots[output.buffer] == buffer; };
        auto const servesOnlyIt = [&](Placement const& output) {
            size_t const root = mRoots[output.buffer];
            return root == buffer || (mSchedule.buffers[root].kind == kTemporary && !mReaders[root].empty() &&
                                      std::ranges::all_of(mReaders[root], isMaker));
        };
        for (size_t position = mSchedule.steps.size(); position-- > 0;) {
            Step const& step = mSchedule.steps[position];
            if (!step.isLate() && std::ranges::all_of(step.outputs, servesOnlyIt)) {
                makers.push_back(position);
            } else if (std::ranges::any_of(step.outputs, isPart)) {
                return {};
            }
        }
        return makers;
    }

    Schedule& mSchedule;
    /// By buffer, as they were before any became a part of an output.
    std::vector<size_t> mRoots;
    /// By root, a step for each operand that reads it.
    std::vector<std::vector<size_t>> mReaders;
};

} // namespace

void findHandovers(Schedule& schedule, StepList const& steps, Span<NodeImpl*> nodes) {
    Finder finder(schedule);
    // These come first, while nothing overwrites an output.
    for (size_t position = 0; position < schedule.steps.size(); ++position) {
        finder.addCopy(position);
    }
    for (NodeImpl const* node : nodes) {
        if (std::strcmp(node->op, kResumeOp) == 0) {
            finder.addResumption(steps.peek(node->inputs[1], Side::kDevice),
                                 steps.peek(node->outputs[0], Side::kDevice));
        }
    }
}

} // namespace kiln::core
