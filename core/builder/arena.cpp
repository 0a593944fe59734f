#include "core/builder/arena.h"

#include "core/graph/limits.h"

#include <algorithm>
#include <set>

namespace kiln::core {
namespace {

/// Bounds of sizes that depend on data are often far above what runs need.
constexpr int64_t kMaxLateBytes = int64_t{64} << 20;

/// Best fit over the gaps, else at the end.
class Arena {
public:
    size_t take(size_t bytes) {
        if (auto const fit = mBySize.lower_bound({bytes, 0}); fit != mBySize.end()) {
            auto const [size, start] = *fit;
            removeGap(start);
            addGap(start + bytes, size - bytes);
            return start;
        }
        size_t start = mEnd;
        if (!mGaps.empty() && mGaps.rbegin()->first + mGaps.rbegin()->second == mEnd) {
            start = mGaps.rbegin()->first;
            removeGap(start);
        }
        mEnd = start + bytes;
        return start;
    }

    void give(size_t start, size_t bytes) {
        if (bytes == 0) {
            return;
        }
        if (mGaps.contains(start + bytes)) {
            bytes += removeGap(start + bytes);
        }
        if (auto before = mGaps.lower_bound(start);
            before != mGaps.begin() && (--before, before->first + before->second == start)) {
            start = before->first;
            bytes += removeGap(start);
        }
        addGap(start, bytes);
    }

    size_t size() const { return mEnd; }

private:
    void addGap(size_t start, size_t bytes) {
        if (bytes > 0) {
            mGaps[start] = bytes;
            mBySize.emplace(bytes, start);
        }
    }
    size_t removeGap(size_t start) {
        size_t const bytes = mGaps.extract(start).mapped();
        mBySize.erase({bytes, start});
        return bytes;
    }

    std::map<size_t, size_t> mGaps;
    std::set<std::pair<size_t, size_t>> mBySize;
    size_t mEnd = 0;
};

class Planner {
public:
    explicit Planner(Schedule& schedule)
        : mSchedule(schedule), mLastUse(schedule.buffers.size()), mIsPlaced(schedule.buffers.size()) {
        for (size_t position = 0; position < schedule.steps.size(); ++position) {
            Step const& step = schedule.steps[position];
            for (size_t const root : rootsOf(step)) {
                mLastUse[root] = position;
            }
            for (Placement const& output : step.outputs) {
                Buffer& buffer = schedule.buffers[schedule.rootOf(output.buffer).first];
                if (buffer.kind == Buffer::Kind::kTemporary &&
                    rangeOf(buffer.bytes).max > (step.isLate() ? kMaxLateBytes : kMaxTensorBytes) &&
                    !buffer.bytes.isConstant()) {
                    buffer.kind = Buffer::Kind::kGrowing;
                }
            }
        }
    }

    void plan() {
        for (size_t position = 0; position < mSchedule.steps.size(); ++position) {
            Step const& step = mSchedule.steps[position];
            tryInPlace(step, position);
            std::set<size_t> const roots = rootsOf(step);
            for (size_t const root : roots) {
                Buffer& buffer = mSchedule.buffers[root];
                if (buffer.kind == Buffer::Kind::kTemporary && !mIsPlaced[root]) {
                    buffer.start = arenaOf(buffer).take(bytesOf(buffer));
                    mIsPlaced[root] = true;
                }
            }
            for (size_t const root : roots) {
                Buffer const& buffer = mSchedule.buffers[root];
                if (buffer.kind == Buffer::Kind::kTemporary && mLastUse[root] == position) {
                    arenaOf(buffer).give(buffer.start, bytesOf(buffer));
                }
            }
        }
        std::ranges::transform(mArenas, mSchedule.arenaBytes.begin(), &Arena::size);
    }

private:
    static size_t bytesOf(Buffer const& buffer) {
        return alignUp(static_cast<size_t>(std::max<int64_t>(rangeOf(buffer.bytes).max, 0)));
    }
    Arena& arenaOf(Buffer const& buffer) { return mArenas[static_cast<size_t>(buffer.side)]; }

    std::set<size_t> rootsOf(Step const& step) const {
        std::set<size_t> roots;
        auto const add = [&](size_t buffer) {
            if (buffer != kNoBuffer) {
                roots.insert(mSchedule.rootOf(buffer).first);
            }
        };
        std::ranges::for_each(step.inputs, add, &Placement::buffer);
        std::ranges::for_each(step.outputs, add, &Placement::buffer);
        add(step.workspace);
        return roots;
    }

    void tryInPlace(Step const& step, size_t position) {
        auto const index = static_cast<size_t>(step.option.offer.inPlaceInput);
        if (index >= step.inputs.size() || step.inputs[index].buffer == kNoBuffer || step.conversion != nullptr) {
            return;
        }
        Placement const& input = step.inputs[index];
        Placement const& output = step.outputs[0];
        size_t const root = mSchedule.rootOf(input.buffer).first;
        auto const isWhole = [&](Placement const& operand, size_t buffer) {
            return mSchedule.buffers[buffer].kind == Buffer::Kind::kTemporary && operand.fillsBuffer() &&
                   mSchedule.buffers[buffer].bytes == operand.capacity;
        };
        auto const sharesInput = [&](Placement const& other) {
            return other.buffer != kNoBuffer && mSchedule.rootOf(other.buffer).first == root;
        };
        if (isWhole(input, root) && isWhole(output, output.buffer) && mLastUse[root] == position &&
            std::ranges::count_if(step.inputs, sharesInput) == 1 && input.satisfies({output.type, output.layout}) &&
            std::ranges::equal(input.value->shape, output.value->shape)) {
            mSchedule.buffers[output.buffer].kind = Buffer::Kind::kPart;
            mSchedule.buffers[output.buffer].index = root;
            mLastUse[root] = mLastUse[output.buffer];
        }
    }

    Schedule& mSchedule;
    std::vector<size_t> mLastUse;
    std::vector<bool> mIsPlaced;
    std::array<Arena, kSideCount> mArenas;
};

} // namespace

void planArenas(Schedule& schedule) { Planner(schedule).plan(); }

} // namespace kiln::core
