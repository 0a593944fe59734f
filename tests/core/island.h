// A device whose memory the host cannot touch, and which can do nothing but convert.
#pragma once

#include "tests/core/fixtures.h"

#include <kiln/abi/branches.h>
#include <kiln/sdk/plugin.h>

#include <set>

namespace kiln::test {

/// Between an address of the island, which faults on the host, and the memory behind it.
inline void* across(void const* address) {
    return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) ^ (uintptr_t{1} << 55));
}

/// Of the element `index` in row-major order.
inline int64_t positionOf(TensorShape const& shape, int64_t index) {
    int64_t position = 0;
    for (int axis = shape.rank; axis-- > 0; index /= shape.dims[axis]) {
        position += index % shape.dims[axis] * shape.strides[axis];
    }
    return position;
}

class IslandQueue final : public Implements<VQueue>, public VBranches {
public:
    /// The one behind a context's queue.
    static IslandQueue& of(VContext& context) {
        return *static_cast<IslandQueue*>(static_cast<VBranches*>(context.queue()->queryInterface(kBranchesId, 1)));
    }

    void* queryInterface(char const* id, uint32_t /*version*/) noexcept override {
        return std::string_view(id) == kBranchesId ? static_cast<VBranches*>(this) : nullptr;
    }
    bool useStream(void* /*stream*/, VErrorSink& /*error*/) noexcept override { return true; }
    void* ownStream() noexcept override { return nullptr; }
    void* stream() noexcept override { return nullptr; }
    bool copy(void* to, void const* from, size_t bytes, Direction direction, VErrorSink& /*error*/) noexcept override {
        std::memcpy(direction == Direction::kToHost ? to : across(to),
                    direction == Direction::kToDevice ? from : across(from), bytes);
        return true;
    }
    bool synchronize(VErrorSink& /*error*/) noexcept override { return true; }
    bool replay(uint64_t key, VWork& work, VErrorSink& error) noexcept override {
        replayedKeys.insert(key);
        return work.launch(error);
    }
    /// From a key's second use on, it always runs the last of the steps that are ready.
    bool replaySteps(uint64_t key, VSteps& steps, VErrorSink& error) noexcept override {
        Span<Span<size_t>> const lists = replayedKeys.contains(key) ? steps.predecessors(error) : Span<Span<size_t>>();
        predecessors.clear();
        for (Span<size_t> const list : lists) {
            predecessors.emplace_back(list.begin(), list.end());
        }
        std::set<size_t> ended;
        auto const hasEnded = [&](size_t step) { return ended.contains(step); };
        bool launched = !lists.empty() || replay(key, steps, error);
        while (launched && ended.size() < lists.size()) {
            size_t step = lists.size() - 1;
            while (hasEnded(step) || !std::ranges::all_of(lists[step], hasEnded)) {
                --step;
            }
            launched = steps.launchStep(step, error);
            ended.insert(step);
        }
        return launched;
    }
    double measure(VWork& work, bool /*repeatable*/, VErrorSink& error) noexcept override {
        return work.launch(error) ? 1 : 0;
    }
    int64_t countLaunches(VWork& /*work*/, VErrorSink& /*error*/) noexcept override { return -1; }

    std::set<uint64_t> replayedKeys;
    /// Of the last replay.
    std::vector<std::vector<size_t>> predecessors;
};

class IslandDevice final : public Implements<VDevice> {
public:
    DeviceTraits traits() const noexcept override { return {"an island", 16, false, true, 1000, 1000, 1}; }
    bool computesIn(Type type) const noexcept override { return type == Type::kFloat32 || type == Type::kFloat16; }
    void* allocate(size_t bytes, VErrorSink& /*error*/) noexcept override {
        return across(std::aligned_alloc(256, (bytes + 255) / 256 * 256));
    }
    void free(void* block) noexcept override { std::free(across(block)); }
    VQueue* createQueue(VErrorSink& error) noexcept override {
        return guard(error, [] { return new IslandQueue; });
    }
};

class IslandBackend final : public Implements<VBackend> {
public:
    char const* name() const noexcept override { return "island"; }
    int32_t priority() const noexcept override { return -1; }
    VDevice* open(VEnvironment const& /*environment*/, VErrorSink& error) const noexcept override {
        return guard(error, [] { return new IslandDevice; });
    }
};

class IslandConvert final : public Tactic {
public:
    Proposals offer(Task const& task) const override { return {task.propose(Layout::kStrided)}; }
    KernelPtr create(Task const& /*task*/, std::string const& /*variant*/) const override {
        return makeKernel([](Shapes, Site) -> Launcher { return convert; });
    }

private:
    static void convert(Run run) {
        for (int64_t index = 0; index < volume(run.input()); ++index) {
            storeElement(across(run.out()), run.output().type, positionOf(run.output(), index),
                         loadElement<double>(across(run.in()), run.input().type, positionOf(run.input(), index)));
        }
    }
};

class Island : public testing::Test {
protected:
    Island() {
        install(host, "island", [](VRegistrar& registrar, VErrorSink&) {
            registrar.addBackend(new IslandBackend);
            Registry(registrar).addTactic<IslandConvert>("island.convert", kConvertOp, "island");
            return true;
        });
    }

    RecordingLog log;
    Host host{{}, &log};
};

} // namespace kiln::test
