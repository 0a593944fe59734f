// Independent steps side by side in a recorded graph.
#include "tests/support/support.h"

#include <kiln/abi/branches.h>
#include <kiln/cuda.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>

#include <cuda_runtime_api.h>

namespace kiln::test {
namespace {

/// Notes the GPU's clock when its inputs are ready, and again when it has dawdled for `nanoseconds`.
constexpr char const* kDawdlerSource = R"(#include "prelude.cuh"
__device__ Int64 now() {
    Int64 time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}
extern "C" __global__ void dawdle(Int64* span, Int64 nanoseconds) {
    beginKernel();
    Int64 const start = now();
    while (now() < start + nanoseconds) {
    }
    span[0] = start;
    span[1] = now();
})";

struct Interval {
    int64_t start;
    int64_t end;
};

/// A root, a slow tower of two steps and a quick one, a step that launches nothing, and their join.
class CudaBranches : public testing::Test, public VSteps {
public:
    bool launch(VErrorSink& error) noexcept override {
        bool launched = true;
        for (size_t step = 0; step < kSteps && launched; ++step) {
            launched = dawdle(step, kNanoseconds[step], error);
        }
        return launched;
    }

    bool launchStep(size_t step, VErrorSink& error) noexcept override {
        return dawdle(step, kNanoseconds[step] * mSlowdownOfBranches, error);
    }

    bool dawdle(size_t step, int64_t nanoseconds, VErrorSink& error) {
        void const* const span = static_cast<Interval*>(mSpans.get()) + step;
        void const* const arguments[] = {static_cast<void const*>(&span), &nanoseconds};
        cuda::Geometry const geometry{{nanoseconds == 0 ? 0U : 1U, 1, 1}, 1, 0, {1, 1, 1}, true};
        bool const launched = mFunction->launch(geometry, arguments, mQueue->stream(), error);
        if (step + 1 == kSteps) {
            noteEdges();
        }
        return launched;
    }

    Span<Span<size_t>> predecessors(VErrorSink& /*error*/) noexcept override { return mLists; }

protected:
    static constexpr size_t kSteps = 6;
    static constexpr int64_t kNanoseconds[kSteps] = {50'000, 100'000, 900'000, 500'000, 0, 50'000};

    void SetUp() override { KILN_SKIP_WITHOUT_GPU(); }

    void open(Settings settings) {
        settings["backend"] = "cuda";
        VDevice& device = sharedHost().device(settings);
        mQueue.reset(mOk(device.createQueue(mOk)));
        mFunction = mOk(cuda::servicesOf(device).compile(kDawdlerSource, "dawdle", nullptr, mOk));
        mOk(mFunction->load(0, mOk));
        mSpans = {mOk(device.allocate(kSteps * sizeof(Interval), mOk)), [&device](void* block) { device.free(block); }};
        mStartsEarly = cuda::servicesOf(device).properties()->architecture >= 90;
    }

    VBranches* branches() const { return static_cast<VBranches*>(mQueue->queryInterface(kBranchesId, 1)); }

    /// Also expects that each step waited for its predecessors.
    bool towersOverlapInNextRun() {
        mOk(branches()->replaySteps(1, *this, mOk));
        Interval spans[kSteps];
        mOk(mQueue->copy(spans, mSpans.get(), sizeof spans, Direction::kToHost, mOk));
        for (auto const& [earlier, later] : {std::pair(0, 1), {1, 2}, {0, 3}, {2, 5}, {3, 5}}) {
            EXPECT_LE(spans[earlier].end, spans[later].start) << earlier << " before " << later;
        }
        return spans[3].start < spans[2].end;
    }

    void noteEdges() {
        cudaStreamCaptureStatus status{};
        cudaGraph_t graph = nullptr;
        cudaStreamGetCaptureInfo(static_cast<cudaStream_t>(mQueue->stream()), &status, nullptr, &graph);
        if (status == cudaStreamCaptureStatusActive) {
            size_t count = kSteps * kSteps;
            std::vector<cudaGraphNode_t> from(count);
            std::vector<cudaGraphNode_t> to(count);
            mEdges.resize(count);
            EXPECT_EQ(cudaGraphGetEdges(graph, from.data(), to.data(), mEdges.data(), &count), cudaSuccess);
            mEdges.resize(count);
        }
    }

    Checked mOk;
    Owned<VQueue> mQueue;
    cuda::VFunction* mFunction = nullptr;
    std::shared_ptr<void> mSpans;
    bool mStartsEarly = false;
    int64_t mSlowdownOfBranches = 1;
    std::vector<std::vector<size_t>> mPredecessors{{}, {0}, {1}, {0}, {3}, {4, 2}};
    std::vector<Span<size_t>> mLists{mPredecessors.begin(), mPredecessors.end()};
    /// Of the last recording.
    std::vector<cudaGraphEdgeData> mEdges;
};

TEST_F(CudaBranches, RunSideBySideAndStillStartEarly) {
    open({{"cuda.branches", "true"}});
    EXPECT_FALSE(towersOverlapInNextRun());
    for (int run = 0; run < 20; ++run) {
        EXPECT_TRUE(towersOverlapInNextRun());
    }
    EXPECT_EQ(mEdges.size(), 5);
    EXPECT_EQ(std::ranges::count(mEdges, cudaGraphDependencyTypeProgrammatic, &cudaGraphEdgeData::type),
              mStartsEarly ? 5 : 0);
}

TEST_F(CudaBranches, AreKeptOnlyWhereTheyAreFaster) {
    for (int64_t const slowdown : {1, 4}) {
        open({});
        mSlowdownOfBranches = slowdown;
        for (int run = 0; run < 10; ++run) {
            towersOverlapInNextRun();
        }
        EXPECT_EQ(towersOverlapInNextRun(), slowdown == 1);
        EXPECT_EQ(towersOverlapInNextRun(), slowdown == 1);
    }
}

TEST_F(CudaBranches, CanBeSwitchedOff) {
    open({{"cuda.branches", "false"}});
    EXPECT_EQ(branches(), nullptr);
}

TEST(CudaBranchingEngine, GivesTheSameBitsAsOneThatRunsInOrder) {
    KILN_SKIP_WITHOUT_GPU();
    TestGraph const graph;
    Value x = graph.input("x", Type::kFloat32, {256, 256});
    for (uint64_t block = 0; block < 6; ++block) {
        Values towers;
        for (uint64_t height = 4; height > 0; --height) {
            Value tower = ops::transpose(graph, x, {1, 0});
            for (uint64_t floor = 0; floor < height; ++floor) {
                HostTensor const weights =
                    randomTensor(Type::kFloat32, {toInt(tower.dim(1)), 64}, block * 100 + height * 10 + floor);
                tower = graph.add(ops::Normalize{1, 1e-5}, {ops::matmul(graph, tower, constantOf(graph, weights))});
            }
            towers.push_back(tower);
        }
        x = ops::concat(graph, towers, 1);
    }
    graph.output(x, "y");
    for (char const* precision : {"fp32", "fp16"}) {
        std::string const plan =
            sharedHost().build(graph.raw(), {{{"backend", "cuda"}, {"precision", precision}, {"effort", "0"}}});
        Runner inOrder(plan, {{"backend", "cuda"}, {"cuda.branches", "false"}});
        Runner sideBySide(plan, {{"backend", "cuda"}, {"cuda.branches", "true"}});
        for (uint64_t seed = 0; seed < 30; ++seed) {
            Tensors const inputs = randomInputs(graph, seed);
            ASSERT_TRUE(sideBySide.run(inputs).at("y").bytes == inOrder.run(inputs).at("y").bytes)
                << precision << " " << seed;
        }
    }
}

} // namespace
} // namespace kiln::test
