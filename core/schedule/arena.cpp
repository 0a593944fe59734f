#include "core/schedule/arena.h"

#include "core/graph/limits.h"
#include "core/schedule/independence.h"
#include "core/schedule/packing.h"

#include <algorithm>
#include <set>

namespace kiln::core {
namespace {

/// Bounds of sizes that depend on data are often far above what runs need.
constexpr int64_t kMaxLateBytes = int64_t{64} << 20;

/// The steps of larger tensors fill a GPU by themselves, and gain from reusing memory that is in its cache.
constexpr size_t kMaxSpreadBytes = size_t{2} << 20;

constexpr size_t kLeastSplitBytes = size_t{256} << 10;
/// About what a processor's last cache holds beside the weights.
constexpr size_t kMaxRoomyArenaBytes = size_t{16} << 20;

class Planner {
public:
    Planner(Schedule& schedule, Scheduling const& scheduling)
        : mSchedule(schedule), mScheduling(scheduling), mLastUse(schedule.buffers.size()) {
        for (size_t position = 0; position < schedule.steps.size(); ++position) {
            Step const& step = schedule.steps[position];
            for (size_t const root : rootsOf(step)) {
                mLastUse[root] = position;
            }
            for (Placement const& output : step.outputs) {
                Buffer& buffer = schedule.buffers[schedule.rootOf(output.buffer).first];
                int64_t const most = step.isLate() || scheduling.hasFreeAxes ? kMaxLateBytes : kMaxTensorBytes;
                if (buffer.kind == Buffer::Kind::kTemporary && !buffer.bytes.isConstant() &&
                    rangeOf(buffer.bytes).max > most && !needsSlot(buffer)) {
                    buffer.kind = Buffer::Kind::kGrowing;
                }
            }
        }
    }

    void plan() {
        std::vector<Tenant> tenants = findTenants();
        std::ranges::stable_sort(tenants, std::greater(), &Tenant::bytes);
        auto const isOnHost = [](Tenant const& tenant) { return tenant.buffer->side == Side::kHost; };
        std::vector<Tenant> onHost;
        std::ranges::copy_if(tenants, std::back_inserter(onHost), isOnHost);
        std::erase_if(tenants, isOnHost);
        mSchedule.liveBytes = peakOf(tenants, mSchedule.steps.size());
        auto const isSlotted = [this](Tenant const& tenant) { return needsSlot(*tenant.buffer); };
        std::vector<Tenant> slotted;
        std::ranges::copy_if(tenants, std::back_inserter(slotted), isSlotted);
        std::erase_if(tenants, isSlotted);
        mSchedule.fixedBytes = place(tenants);
        mSchedule.slots = shareSlots(std::move(slotted));
        DimValues optimum = DimValues::atOptimum();
        mSchedule.arenaBytes = {mSchedule.slotStarts(optimum).back(), placeAll(onHost)};
        if (!mScheduling.target.traits().isHost) {
            spread(std::move(tenants));
        }
    }

private:
    /// Threads split a tensor by position. Where tensors of other sizes take turns in the same memory, its lines move
    /// from core to core, which can take a tenth of a small network's time.
    size_t place(std::vector<Tenant> const& tenants) const {
        Target const& target = mScheduling.target;
        if (target.traits().isHost && target.environment().value("threads") != "1" && !tenants.empty() &&
            tenants.front().bytes >= kLeastSplitBytes) {
            if (size_t const bytes = placeBySize(tenants); bytes <= kMaxRoomyArenaBytes) {
                return bytes;
            }
        }
        return placeTightly(tenants, peakOf(tenants, mSchedule.steps.size()));
    }

    bool needsSlot(Buffer const& buffer) const {
        return mScheduling.hasFreeAxes && !mSchedule.graph->isSubgraph() && buffer.side == Side::kDevice &&
               !buffer.bytes.isConstant() && mScheduling.isEarly({&buffer.bytes, 1});
    }

    std::vector<Tenant> findTenants() {
        std::map<size_t, size_t> firstUse;
        for (size_t position = 0; position < mSchedule.steps.size(); ++position) {
            tryInPlace(mSchedule.steps[position], position);
            for (size_t const root : rootsOf(mSchedule.steps[position])) {
                firstUse.try_emplace(root, position);
            }
        }
        std::vector<Tenant> tenants;
        for (auto const& [root, first] : firstUse) {
            Buffer& buffer = mSchedule.buffers[root];
            int64_t const bytes = needsSlot(buffer) ? std::clamp<int64_t>(optimumOf(buffer.bytes), 1, kMaxTensorBytes)
                                                    : rangeOf(buffer.bytes).max;
            if (buffer.kind == Buffer::Kind::kTemporary && bytes > 0) {
                tenants.push_back({alignUp(static_cast<size_t>(bytes)), first, mLastUse[root], &buffer});
            }
        }
        return tenants;
    }

    /// Steps that share memory cannot run side by side, so lives are stretched over the steps that could run beside
    /// them.
    void spread(std::vector<Tenant> tenants) const {
        std::vector<size_t> const lastBeside = lastIndependentSteps(mSchedule);
        std::vector<size_t> ends = mLastUse;
        for (size_t position = 0; position < mSchedule.steps.size(); ++position) {
            for (size_t const root : rootsOf(mSchedule.steps[position])) {
                ends[root] = std::max(ends[root], lastBeside[position]);
            }
        }
        for (Tenant& tenant : tenants) {
            tenant.last = ends[tenant.buffer - mSchedule.buffers.data()];
        }
        isolate(tenants, kMaxSpreadBytes);
    }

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
        auto const index = static_cast<size_t>(step.offer.proposal.inPlaceInput);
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
    Scheduling const& mScheduling;
    std::vector<size_t> mLastUse;
};

} // namespace

void planArenas(Schedule& schedule, Scheduling const& scheduling) { Planner(schedule, scheduling).plan(); }

} // namespace kiln::core
