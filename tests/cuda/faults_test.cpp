// How a GPU tells of faults of the data: through which call, and of saturation how often.
#include "backends/cuda/handles.h"
#include "tests/core/fixtures.h"

#include <kiln/ops/normed_matmul.h>
#include <kiln/ops/window.h>

#include <atomic>
#include <thread>

namespace kiln::test {
namespace {

using enum Opcode;

Settings onGpu() { return {{"backend", "cuda"}}; }

/// Looks up one row, with memory that the host can write without a call of CUDA's.
class Lookup {
public:
    Lookup() {
        TestGraph const graph;
        Value const table = constantOf(graph, floatsOf({3}, {5, 6, 7}));
        graph.output(ops::checkedGather(graph.named("culprit"), table, graph.input("i", Type::kInt64, {1}), 0), "y");
        mEngine = sharedHost().load(sharedHost().build(graph.raw(), {onGpu()}), onGpu());
        mContext = contextOf(*mEngine);
        void* memory = nullptr;
        cuda::check(cudaHostAlloc(&memory, sizeof(Bound), cudaHostAllocMapped), "allocate");
        mBound.reset(static_cast<Bound*>(memory));
        *mBound = {};
        mChecked(mContext->setAddress(1, &mBound->result, mChecked));
    }

    void enqueue(bool isFaulty) {
        mChecked(mContext->setAddress(0, isFaulty ? &mBound->stray : &mBound->good, mChecked));
        mChecked(mContext->enqueue(stream(), mChecked));
    }
    float finish() {
        mChecked(mContext->queue()->synchronize(mChecked));
        return mBound->result;
    }
    cudaStream_t stream() const { return static_cast<cudaStream_t>(mContext->queue()->ownStream()); }

private:
    struct Bound {
        alignas(16) int64_t good = 1;
        alignas(16) int64_t stray = 3;
        alignas(16) float result = 0;
    };

    Checked mChecked;
    cuda::Owner<Bound*, cudaFreeHost> mBound;
    Owned<VEngine> mEngine;
    Owned<VContext> mContext;
};

constexpr char const* kStray = "node 'culprit': the index 3 is out of range for an axis of length 3";

TEST(CudaFaults, FailTheCallThatWaits) {
    KILN_SKIP_WITHOUT_GPU();
    Lookup lookup;
    // Launched, recorded and replayed.
    for (int time = 0; time < 4; ++time) {
        lookup.enqueue(true);
        EXPECT_TRUE(failsWith(kStray, [&] { lookup.finish(); }));
        lookup.enqueue(false);
        EXPECT_EQ(lookup.finish(), 6);
    }
}

TEST(CudaFaults, FailTheNextRunOfAProgramThatWaitsByItself) {
    KILN_SKIP_WITHOUT_GPU();
    Lookup lookup;
    lookup.enqueue(true);
    ASSERT_EQ(cudaStreamSynchronize(lookup.stream()), cudaSuccess);
    EXPECT_TRUE(failsWith(kStray, [&] { lookup.enqueue(false); }));
    lookup.enqueue(false);
    EXPECT_EQ(lookup.finish(), 6);
}

TEST(CudaFaults, AreToldOnceForAllQueuedWorkAndWithoutAWait) {
    KILN_SKIP_WITHOUT_GPU();
    Lookup lookup;
    for (bool const isFaulty : {true, true, true, false, false, false}) {
        lookup.enqueue(isFaulty);
        EXPECT_EQ(static_cast<bool>(failsWith(kStray, [&] { lookup.finish(); })), isFaulty);
    }
    static std::atomic<int> stage;
    stage = 0;
    auto const holdUntil = [](void* wanted) {
        for (++stage; stage < *static_cast<int*>(wanted);) {
            std::this_thread::yield();
        }
    };
    int first = 2;
    int second = 4;
    cudaLaunchHostFunc(lookup.stream(), holdUntil, &first);
    lookup.enqueue(true);
    cudaLaunchHostFunc(lookup.stream(), holdUntil, &second);
    lookup.enqueue(true);
    for (int const reached : {1, 3}) {
        while (stage < reached) {
            std::this_thread::yield();
        }
        stage += reached == 1 ? 1 : 0;
    }
    // The first run is over, and the second is held.
    EXPECT_TRUE(failsWith(kStray, [&] { lookup.enqueue(false); }));
    lookup.enqueue(false);
    ++stage;
    EXPECT_EQ(lookup.finish(), 6);
}

/// Runs an FP16 engine three times.
struct Saturation {
    Saturation(Graph const& graph, Tensors const& inputs, Settings settings = {}) {
        settings.insert(
            {{"backend", "cuda"}, {"precision", "fp16"}, {"disable-tactics", "cublas.*\ncudnn.*\ncuda.conv.direct"}});
        Runner runner(graph, {settings}, host);
        for (int time = 0; time < 3; ++time) {
            outputs = runner.run(inputs);
        }
    }

    size_t warningsOf(std::string const& tensor) const {
        return occurrences(log.warnings, "--keep-fp32 '" + tensor + "'");
    }

    RecordingLog log;
    Host host{{}, &log};
    Tensors outputs;
};

Value named(Graph const& graph, Value value, char const* name) {
    graph.raw().setName(value.info(), name);
    return value;
}

Settings const kUnfused{{"disable-rewrites", "*"}};

TEST(CudaSaturation, CutsFiniteNumbersAloneAndWarnsOnce) {
    KILN_SKIP_WITHOUT_GPU();
    std::vector<double> const fitting{65504, -65504, 65519, INFINITY, -INFINITY, NAN, 1e-7, -3, 1};
    for (size_t place = 0; place < fitting.size(); ++place) {
        for (double const number : {2.0, 65520.0, -3.4028234e38}) {
            TestGraph const graph;
            graph.output(
                ops::compute(
                    graph, kNegate,
                    {named(graph, ops::compute(graph, kNegate, {graph.input("x", Type::kFloat32, {9})}), "big")}),
                "y");
            std::vector<double> given = fitting;
            given[place] = number;
            Saturation const run(graph, {{"x", floatsOf({9}, given)}}, kUnfused);
            for (double& each : given) {
                each = static_cast<float>(
                    Float16(static_cast<float>(std::isfinite(each) ? std::clamp(each, -65504.0, 65504.0) : each)));
            }
            EXPECT_TRUE(isClose(run.outputs.at("y"), floatsOf({9}, given), 0));
            EXPECT_EQ(run.warningsOf("big"), number == 2 ? 0 : 1) << run.log.warnings;
        }
    }
}

TEST(CudaSaturation, ExcusesMasks) {
    KILN_SKIP_WITHOUT_GPU();
    TestGraph const graph;
    Value const sum =
        ops::compute(graph, kAdd, {graph.input("x", Type::kFloat32, {4}), graph.input("mask", Type::kFloat32, {4})});
    graph.output(ops::softmax(graph, named(graph, sum, "scores"), 0), "y");
    HostTensor const mask = floatsOf({4}, {0, -1e9, -INFINITY, -3.4e38});
    Saturation const masked(graph, {{"x", floatsOf({4}, {1, 2, 3, 4})}, {"mask", mask}});
    EXPECT_TRUE(isClose(masked.outputs.at("y"), floatsOf({4}, {1, 0, 0, 0}), 0));
    EXPECT_EQ(masked.log.warnings, "");
    EXPECT_EQ(Saturation(graph, {{"x", floatsOf({4}, {1e5, 2, 3, 4})}, {"mask", mask}}).warningsOf("scores"), 1);
}

TEST(CudaSaturation, IsSeenInProductsAndTheirInputs) {
    KILN_SKIP_WITHOUT_GPU();
    for (int64_t const channels : {3, 12, 64}) {
        TestGraph const graph;
        Value const x = graph.input("x", Type::kFloat32, {1, channels, 19, 19});
        Value const weights = constantOf(graph, randomTensor(Type::kFloat32, {24, channels, 3, 3}, 1, 0.5, 1));
        Value const sums = named(graph, graph.add(ops::Conv{{1, 1}, {1, 1}, {0, 0}, {0, 0}}, {x, weights}), "sums");
        graph.output(ops::compute(graph, kSqrt, {sums}), "y");
        for (double const number : {1.0, 1e4, 1e5}) {
            Saturation const run(graph, {{"x", randomTensor(Type::kFloat32, {1, channels, 19, 19}, 2, number, number)}},
                                 kUnfused);
            EXPECT_EQ(run.warningsOf("sums"), number > 1 ? 1 : 0) << channels;
            EXPECT_EQ(run.warningsOf("x"), number > 1e4 ? 1 : 0) << channels;
        }
    }
}

TEST(CudaSaturation, IsSeenInANormThatStaysInRegisters) {
    KILN_SKIP_WITHOUT_GPU();
    for (double const gain : {1.0, 6e4}) {
        TestGraph const graph;
        Value const gains = constantOf(graph, randomTensor(Type::kFloat32, {32}, 1, gain, gain));
        Value const weights = constantOf(graph, randomTensor(Type::kFloat32, {32, 24}, 2, -0.01, 0.01));
        ProgramBuilder b;
        Program const scaled = b.finish(b.apply(kMultiply, b.input(0, Type::kFloat32), b.input(1, Type::kFloat32)));
        Node const fused = graph.addNode(ops::NormedMatMul{{{.firstAxis = 1, .epsilon = 1e-5, .epilogue = scaled}}},
                                         {graph.input("x", Type::kFloat32, {70, 32}), gains, weights});
        named(graph, fused.output(), "normal");
        graph.output(fused.output(1), "y");
        Saturation const run(graph, {{"x", randomTensor(Type::kFloat32, {70, 32}, 3, -1, 1)}},
                             {{"timing", "false"}, *kUnfused.begin()});
        EXPECT_EQ(run.warningsOf("normal"), gain > 1 ? 1 : 0) << run.log.warnings;
    }
}

TEST(CudaSaturation, IsSeenInTheResultsOfVendorLibraries) {
    KILN_SKIP_WITHOUT_GPU();
    for (auto const& [others, side] : {std::pair{"cudnn.*", 1}, {"cublas.*", 3}}) {
        TestGraph const graph;
        Value const x = graph.input("x", Type::kFloat32, {1, 16, 19, 19});
        Value const weights = constantOf(graph, randomTensor(Type::kFloat32, {9, 16, side, side}, 1, 2, 3));
        Value const sums = named(graph, graph.add(ops::Conv{{1, 1}, {1, 1}, {0, 0}, {0, 0}}, {x, weights}), "sums");
        graph.output(ops::compute(graph, kNegate, {sums}), "y");
        Settings settings = kUnfused;
        settings["disable-tactics"] = text("cuda.conv.*\n", others);
        // Only the last results overflow, which lie beyond the last whole vector.
        for (double const last : {1.0, 6e4, -6e4}) {
            std::vector<double> numbers(size_t{16} * 19 * 19, 1);
            numbers.back() = last;
            Saturation const run(graph, {{"x", floatsOf({1, 16, 19, 19}, numbers)}}, settings);
            EXPECT_EQ(run.warningsOf("sums"), last != 1 ? 1 : 0) << others << run.log.warnings;
        }
    }
}

TEST(CudaSaturation, KeepsAMaskFiniteOnTopOfAVendorsProduct) {
    KILN_SKIP_WITHOUT_GPU();
    TestGraph const graph;
    Value const product =
        ops::matmul(graph, graph.input("q", Type::kFloat32, {8, 8}), graph.input("k", Type::kFloat32, {8, 8}));
    Value const mask = ops::softmax(graph, graph.input("m", Type::kFloat32, {8, 8}), 1);
    Value const low = ops::compute(graph, kMultiply, {mask, graph.scalar(-1e9, Type::kFloat32)});
    graph.output(ops::softmax(graph, ops::compute(graph, kAdd, {product, low}), 1), "y");
    graph.output(ops::softmax(graph, low, 0), "z");
    auto const filled = [](double number) { return floatsOf({8, 8}, std::vector<double>(64, number)); };
    Saturation const run(graph, {{"q", filled(2)}, {"k", filled(-2)}, {"m", filled(0)}},
                         {{"disable-tactics", "cuda.matmul.*"}});
    EXPECT_TRUE(isClose(run.outputs.at("y"), filled(0.125), 0));
}

TEST(CudaSaturation, IsSeenInAScattersUpdates) {
    KILN_SKIP_WITHOUT_GPU();
    TestGraph const graph;
    Values const inputs{graph.input("x", Type::kFloat32, {2}), graph.input("i", Type::kInt64, {1}),
                        graph.input("u", Type::kFloat32, {1})};
    graph.output(ops::compute(graph, kNegate, {named(graph, graph.add(ops::ScatterElements{}, inputs), "big")}), "y");
    Saturation const run(
        graph, {{"x", floatsOf({2}, {1, 2})}, {"i", integersOf(Type::kInt64, {1}, {1})}, {"u", floatsOf({1}, {1e5})}});
    EXPECT_TRUE(isClose(run.outputs.at("y"), floatsOf({2}, {-1, -65504}), 0));
    EXPECT_EQ(run.warningsOf("big"), 1);
}

} // namespace
} // namespace kiln::test
