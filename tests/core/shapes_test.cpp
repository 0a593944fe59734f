// Shapes that change: free axes, split ranges, and what a new shape may cost.
#include "tests/core/fixtures.h"
#include "tests/rewrites/net.h"

#include <kiln/abi/updates.h>
#include <kiln/sdk/plugin.h>

namespace kiln::test {
namespace {

Settings const kOnCpu{{"backend", "cpu"}, {"effort", "0"}, {"threads", "1"}};

Ints boundsOf(Span<int64_t> bounds) { return {bounds.begin(), bounds.end()}; }

/// x0 [batch, length, 8], through temporaries whose sizes grow at different rates.
void addEncoder(Net& net) {
    Wire const x = net.in({net.symbol("batch"), net.symbol("length"), 8});
    Wire const hidden = x.linear(32).relu().linear(8);
    Wire const scores = hidden.matmul(x.transpose({0, 2, 1})).apply(Opcode::kTanh);
    net.out(scores.matmul(hidden).linear(4));
}

Tensors encoderInputs(int64_t batch, int64_t length) {
    return {{"x0", randomTensor(Type::kFloat32, {batch, length, 8}, 3)}};
}

TEST(FreeAxes, TakeAnySize) {
    Net net;
    addEncoder(net);
    Runner runner(net, {kOnCpu});
    EXPECT_EQ(boundsOf(runner.engine().binding(0, 0)->max), (Ints{INT64_MAX, INT64_MAX, 8}));
    for (auto const& [batch, length] : {std::pair(2, 5), {0, 3}, {1, 300}, {70, 9}, {3, 0}, {1, 1}}) {
        Tensors const inputs = encoderInputs(batch, length);
        EXPECT_TRUE(isClose(runner.run(inputs), runReference(net, inputs), 1e-4)) << batch << "x" << length;
    }
}

TEST(FreeAxes, GetTheLimitsThatTheGraphSets) {
    Net net;
    Dim const length = net.symbol("length");
    Wire const x = net.in({net.symbol("batch"), length, net.symbol("width")});
    net.out((x + net.weights({40, 6}).slice(0, 0, minOf(length, 40))).matmul(net.weights({6, 2})));
    net.out(net.in({1, 1, net.symbol("height"), 9}).pool(false, 5, 1));
    Runner const runner(net, {kOnCpu});
    EXPECT_EQ(boundsOf(runner.engine().binding(0, 0)->max), (Ints{INT64_MAX, 40, 6}));
    EXPECT_EQ(runner.engine().binding(0, 0)->opt[1], 40);
    EXPECT_GE(runner.engine().binding(1, 0)->min[2], 4);
}

TEST(FreeAxes, AHintSetsNoLimit) {
    Net net;
    addEncoder(net);
    Runner runner(net, {kOnCpu, {{{"x0", {{1, 0, 8}, {-1, 7, 8}, {4, INT64_MAX, 8}}}}}});
    EXPECT_EQ(boundsOf(runner.engine().binding(0, 0)->opt), (Ints{1, 7, 8}));
    EXPECT_TRUE(isClose(runner.run(encoderInputs(4, 90)), runReference(net, encoderInputs(4, 90)), 1e-4));
    EXPECT_TRUE(failsWith("has the shape [5, 2, 8]", [&] { runner.run(encoderInputs(5, 2)); }));
}

/// Refuses to hold more than a limit at once.
class SmallMemory final : public VMemory {
public:
    void* allocate(size_t bytes, VErrorSink& error) noexcept override {
        if (bytes > limit - used) {
            error.fail("the memory is full");
            return nullptr;
        }
        used += bytes;
        return mBlocks.emplace(std::aligned_alloc(256, (bytes + 255) / 256 * 256), bytes).first->first;
    }
    void free(void* block) noexcept override {
        used -= mBlocks.extract(block).mapped();
        std::free(block);
    }

    size_t limit = SIZE_MAX;
    size_t used = 0;

private:
    std::map<void*, size_t> mBlocks;
};

std::vector<float> encode(VContext& context, int64_t batch, int64_t length) {
    std::vector<float> x(batch * length * 8, 0.25F);
    std::vector<float> y(batch * length * 4);
    Checked checked;
    checked(context.setInputShape(0, Ints{batch, length, 8}, checked));
    checked(context.setAddress(0, x.data(), checked));
    checked(context.setAddress(1, y.data(), checked));
    checked(context.enqueue(nullptr, checked));
    return y;
}

TEST(FreeAxes, ASizeThatDoesNotFitLeavesTheContextUsable) {
    Net net;
    addEncoder(net);
    SmallMemory memory;
    Owned<VEngine> const engine = sharedHost().load(sharedHost().build(net.raw(), {kOnCpu}), kOnCpu, &memory);
    Owned<VContext> const context = contextOf(*engine);
    std::vector<float> const first = encode(*context, 2, 3);
    memory.limit = 6 << 20;
    // Its scores take 4 MB, so the next size only fits once this arena is gone, and without room to spare.
    encode(*context, 1, 1000);
    encode(*context, 1, 1100);
    EXPECT_TRUE(
        failsWith("bytes for their intermediate tensors: the memory is full", [&] { encode(*context, 1, 2000); }));
    EXPECT_EQ(encode(*context, 2, 3), first);
    Checked checked;
    checked(context->setInputShape(0, Ints{int64_t{1} << 40, int64_t{1} << 40, 8}, checked));
    EXPECT_TRUE(failsWith("over the limit", [&] { checked(context->inferShapes(checked)); }));
    EXPECT_EQ(encode(*context, 2, 3), first);
}

TEST(FreeAxes, TemporariesTakeTurnsInTheArena) {
    Net net;
    Wire x = net.in({net.symbol("rows"), 64});
    for (int layer = 0; layer < 12; ++layer) {
        x = x.linear(64).relu();
    }
    net.out(x);
    auto const arenaFor = [&](int64_t most) {
        return Runner(net, {kOnCpu, {{{"x0", {{0, 64}, {500, 64}, {most, 64}}}}}}).engine().memoryBytes();
    };
    EXPECT_EQ(arenaFor(INT64_MAX), arenaFor(500));
}

TEST(Profiles, ShareOneCopyOfTheWeights) {
    Net net;
    net.out(net.in({net.symbol("rows"), 256}).linear(256));
    auto const bytesWith = [&](std::vector<ShapeRanges> const& profiles) {
        SmallMemory memory;
        Settings const settings{{"backend", "cpu"}, {"effort", "1"}, {"disable-tactics", "onednn.*"}};
        Owned<VEngine> const engine =
            sharedHost().load(sharedHost().build(net.raw(), {settings, profiles}), settings, &memory);
        return memory.used;
    };
    size_t const one = bytesWith({rangesOf(net, 1, 1)});
    EXPECT_GE(one, 256 * 256 * sizeof(float));
    EXPECT_LT(bytesWith({rangesOf(net, 1, 1), rangesOf(net, 2, 64), rangesOf(net, 300, 300)}), one + one / 10);
}

/// Fills its output with the number of its variant. "1" looks best below 10,000 elements, and "2" above.
class Marker final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        Proposals proposals{task.propose(Layout::kLinear, "1"), task.propose(Layout::kLinear, "2")};
        proposals[0].microseconds = static_cast<double>(optimumOf(task.input().count())) / 1000;
        proposals[1].microseconds = 10;
        proposals[1].outputs[0].layout = sTransposesSecond ? Layout::kTransposed : Layout::kLinear;
        if (sIsRefitted && !task.hasStored("2")) {
            proposals.pop_back();
        }
        return proposals;
    }
    KernelPtr create(Task const& /*task*/, std::string const& variant) const override {
        return makeKernel([mark = std::stof(variant)](Shapes, Site) -> Launcher {
            return [mark](Run run) { std::fill_n(run.out<float>(), volume(run.output()), mark); };
        });
    }

    static inline bool sIsRefitted = false;
    static inline bool sTransposesSecond = false;
};

class Parts : public testing::Test {
protected:
    Parts() {
        Marker::sIsRefitted = Marker::sTransposesSecond = false;
        install(host, "test", [](VRegistrar& registrar, VErrorSink&) {
            Registry(registrar).addTactic<Marker>("test.marker", "pointwise", "cpu");
            return true;
        });
        net.out(net.in({net.symbol("rows"), 100}).relu());
    }

    std::string planFor(int64_t optimum, int64_t most, char const* effort = "1") const {
        return host.build(
            net.raw(),
            {{{"backend", "cpu"}, {"effort", effort}, {"timing", "false"}, {"disable-tactics", "cpu.pointwise"}},
             {{{"x0", {{1, 100}, {optimum, 100}, {most, 100}}}}}});
    }

    Ints variantsAt(std::string const& plan, Ints const& sizes) const {
        Runner runner(plan, {}, host);
        Ints variants;
        for (int64_t const rows : sizes) {
            Tensors const outputs = runner.run({{"x0", randomTensor(Type::kFloat32, {rows, 100}, 1)}});
            variants.push_back(static_cast<int64_t>(outputs.at("y0").real(rows * 100 - 1)));
        }
        return variants;
    }

    RecordingLog log;
    Host host{{}, &log};
    Net net{host};
};

TEST_F(Parts, ARunTakesTheKernelThatWinsAtItsSize) {
    // The points are 4, 16, 64, 256 and so on, and each serves the sizes from the one before.
    EXPECT_EQ(variantsAt(planFor(4, 4096), {1, 64, 65, 4096, 3}), (Ints{1, 1, 2, 2, 1}));
    EXPECT_EQ(variantsAt(planFor(4, INT64_MAX), {1, 64, 65, 30000}), (Ints{1, 1, 2, 2}));
    EXPECT_EQ(Runner(planFor(4, 4096), {}, host).engine().profileCount(), 1);
}

TEST_F(Parts, EffortZeroKeepsTheRangeWhole) { EXPECT_EQ(variantsAt(planFor(4, 4096, "0"), {1, 4096}), (Ints{1, 1})); }

TEST_F(Parts, OffersThatCannotShareAStepAreJudgedOverTheWholeRange) {
    Marker::sTransposesSecond = true;
    EXPECT_EQ(variantsAt(planFor(64, 64), {1, 64}), (Ints{1, 1}));
    EXPECT_EQ(variantsAt(planFor(64, 16384), {1, 16384}), (Ints{2, 2}));
}

TEST_F(Parts, AStoredVariantIsAskedForAgain) {
    std::string const plan = planFor(4, 4096);
    Marker::sIsRefitted = true;
    EXPECT_EQ(variantsAt(planFor(4, 4096), {1, 4096}), (Ints{1, 1}));
    EXPECT_EQ(variantsAt(plan, {1, 4096}), (Ints{1, 2}));
    EXPECT_EQ(occurrences(log.warnings, "by estimate"), 0) << log.warnings;
}

/// What a device that is far behind the host has seen. Its work is in fact done at once.
struct Ledger {
    int waits = 0;
    int recordedRuns = 0;
    int updatedRuns = 0;
    int launchers = 0;
    bool isBehind = false;
};
Ledger gLedger;

class LaggingQueue final : public Implements<VQueue>, public VUpdates {
public:
    void* queryInterface(char const* id, uint32_t /*version*/) noexcept override {
        return std::string_view(id) == kUpdatesId ? static_cast<VUpdates*>(this) : nullptr;
    }
    bool useStream(void* /*stream*/, VErrorSink& /*error*/) noexcept override { return true; }
    void* ownStream() noexcept override { return nullptr; }
    void* stream() noexcept override { return nullptr; }
    bool copy(void* to, void const* from, size_t bytes, Direction /*direction*/,
              VErrorSink& /*error*/) noexcept override {
        return std::memmove(to, from, bytes), true;
    }
    bool synchronize(VErrorSink& /*error*/) noexcept override { return ++gLedger.waits, true; }
    bool replay(uint64_t /*key*/, VWork& work, VErrorSink& error) noexcept override {
        return ++gLedger.recordedRuns, work.launch(error);
    }
    double measure(VWork& work, bool /*repeatable*/, VErrorSink& error) noexcept override {
        return work.launch(error) ? 1 : 0;
    }
    int64_t countLaunches(VWork& /*work*/, VErrorSink& /*error*/) noexcept override { return -1; }
    bool replayUpdated(uint64_t /*series*/, uint64_t /*key*/, VWork& work, VErrorSink& error) noexcept override {
        return ++gLedger.updatedRuns, work.launch(error);
    }
    bool setFence(VErrorSink& /*error*/) noexcept override { return true; }
    bool hasPassedFence() noexcept override { return !gLedger.isBehind; }
    bool wasCaptured() const noexcept override { return false; }
};

class LaggingBackend final : public Implements<VBackend> {
public:
    char const* name() const noexcept override { return "lagging"; }
    int32_t priority() const noexcept override { return -1; }
    VDevice* open(VEnvironment const& /*environment*/, VErrorSink& error) const noexcept override {
        return guard(error, [] { return new Device; });
    }

private:
    struct Device final : Implements<VDevice> {
        DeviceTraits traits() const noexcept override { return {"lagging", 4, false, true, 1000, 1000, 1}; }
        bool computesIn(Type type) const noexcept override { return type == Type::kFloat32; }
        void* allocate(size_t bytes, VErrorSink& /*error*/) noexcept override {
            return std::aligned_alloc(256, (bytes + 255) / 256 * 256);
        }
        void free(void* block) noexcept override { std::free(block); }
        VQueue* createQueue(VErrorSink& error) noexcept override {
            return guard(error, [] { return new LaggingQueue; });
        }
    };
};

/// Adds 1, and counts its launchers.
class Increment final : public Tactic {
public:
    Proposals offer(Task const& task) const override { return {task.propose(Layout::kLinear)}; }
    KernelPtr create(Task const& /*task*/, std::string const& /*variant*/) const override {
        return makeKernel([](Shapes shapes, Site) -> Launcher {
            std::shared_ptr<int> const alive(&++gLedger.launchers, [](int* count) { --*count; });
            return [alive, count = volume(shapes.input())](Run run) {
                std::transform(run.in<float>(), run.in<float>() + count, run.out<float>(),
                               [](float x) { return x + 1; });
            };
        });
    }
};

class Traffic : public testing::Test {
protected:
    /// So many go to the queue in pieces.
    static constexpr int kSteps = 70;

    Traffic() {
        install(host, "lagging", [](VRegistrar& registrar, VErrorSink&) {
            registrar.addBackend(new LaggingBackend);
            Registry(registrar).addTactic<Increment>("lagging.increment", "pointwise", "lagging");
            return true;
        });
        Net net(host);
        Wire value = net.in({net.symbol("n"), net.symbol("m")});
        for (int step = 0; step < kSteps; ++step) {
            value = value.relu();
        }
        net.out(value);
        Settings const settings{{"backend", "lagging"}, {"disable-rewrites", "*"}};
        context = contextOf(*host.load(host.build(net.raw(), {settings}), settings));
        gLedger = {};
    }

    void call(int64_t rows, int64_t columns = 1) {
        std::fill_n(y.begin(), rows * columns, 0);
        Checked checked;
        checked(context->setInputShape(0, Ints{rows, columns}, checked));
        checked(context->setAddress(0, x.data(), checked));
        checked(context->setAddress(1, y.data(), checked));
        checked(context->enqueue(nullptr, checked));
        ASSERT_EQ(y[rows * columns - 1], kSteps);
    }

    Host host;
    Owned<VContext> context;
    std::vector<float> x = std::vector<float>(1 << 17);
    std::vector<float> y = x;
};

TEST_F(Traffic, NewShapesNeverWaitAndTheirLaunchersOutliveTheWork) {
    gLedger.isBehind = true;
    for (int64_t rows = 1; rows <= 50; ++rows) {
        call(rows * rows * 50);
    }
    EXPECT_EQ(gLedger.launchers, 50 * kSteps);
    gLedger.isBehind = false;
    call(1);
    call(1);
    EXPECT_EQ(gLedger.launchers, 8 * kSteps);
    EXPECT_EQ(gLedger.waits, 0);
}

TEST_F(Traffic, OnlyShapesThatStayGetARecordingOfTheirOwn) {
    call(1);
    EXPECT_EQ(std::exchange(gLedger.recordedRuns, 0), 1);
    for (int64_t const rows : {2, 3, 3, 4, 2, 5, 5}) {
        call(rows);
    }
    EXPECT_EQ(gLedger.recordedRuns, 0);
    EXPECT_GE(gLedger.updatedRuns, 7);
    call(5);
    EXPECT_EQ(std::exchange(gLedger.recordedRuns, 0), 1);
    for (int turn = 0; turn < 20; ++turn) {
        call(6);
        call(7);
    }
    EXPECT_EQ(gLedger.recordedRuns, 10);
}

TEST_F(Traffic, TheLaunchersThatAreKeptStayFew) {
    for (int64_t rows = 1; rows <= 200; ++rows) {
        call(rows, 3);
    }
    EXPECT_LE(gLedger.launchers, 10 * kSteps);
}

} // namespace
} // namespace kiln::test
