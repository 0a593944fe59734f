// Streams, recorded launches and timing, with a kernel that counts its runs.
#include "tests/support/support.h"

#include <kiln/abi/events.h>
#include <kiln/cuda.h>

#include <cuda_runtime_api.h>

namespace kiln::test {
namespace {

/// It dawdles between its read and its write, so a launch that overtook it would lose a count.
constexpr char const* kCounterSource = R"(#include "prelude.cuh"
extern "C" __global__ void count(int volatile* counter) {
    beginKernel();
    int const seen = *counter;
    __nanosleep(5000);
    *counter = seen + 1;
})";

constexpr int kKernels = 3;

/// As work, it launches the counter kKernels times.
class CudaQueue : public testing::Test, public VWork {
public:
    bool launch(VErrorSink& error) noexcept override {
        ++mHostLaunches;
        return guard(error, [&] {
            void const* const arguments[] = {static_cast<void const*>(&mCounter)};
            for (int kernel = 0; kernel < kKernels; ++kernel) {
                mOk(mFunction->launch({{1, 1, 1}, 1, 0, {1, 1, 1}, true}, arguments, mQueue->stream(), mOk));
            }
            mAfterwards();
            return true;
        });
    }

protected:
    void SetUp() override {
        KILN_SKIP_WITHOUT_GPU();
        mDevice = &sharedHost().device({{"backend", "cuda"}});
        mQueue.reset(mOk(mDevice->createQueue(mOk)));
        mFunction = mOk(cuda::servicesOf(*mDevice).compile(kCounterSource, "count", nullptr, mOk));
        mOk(mFunction->load(0, mOk));
        mCounter = mOk(mDevice->allocate(sizeof(int), mOk));
        int const zero = 0;
        mOk(mQueue->copy(mCounter, &zero, sizeof zero, Direction::kToDevice, mOk));
    }

    void TearDown() override {
        if (mCounter != nullptr) {
            mDevice->free(mCounter);
        }
    }

    void replay(uint64_t key, int times = 1) {
        for (int time = 0; time < times; ++time) {
            mOk(mQueue->replay(key, *this, mOk));
        }
    }

    int kernelRuns() {
        int count = -1;
        mOk(mQueue->copy(&count, mCounter, sizeof count, Direction::kToHost, mOk));
        return count;
    }

    Checked mOk;
    VDevice* mDevice = nullptr;
    Owned<VQueue> mQueue;
    cuda::VFunction* mFunction = nullptr;
    void* mCounter = nullptr;
    int mHostLaunches = 0;
    std::function<void()> mAfterwards = [] {};
};

TEST_F(CudaQueue, LaunchesOnceThenRecordsThenReplays) {
    replay(7, 10);
    EXPECT_EQ(mHostLaunches, 2);
    EXPECT_EQ(kernelRuns(), 10 * kKernels);
}

TEST_F(CudaQueue, ReplaysOnTheDefaultStream) {
    mOk(mQueue->useStream(nullptr, mOk));
    replay(0, 5);
    EXPECT_EQ(mQueue->stream(), nullptr);
    EXPECT_EQ(mHostLaunches, 2);
    EXPECT_EQ(kernelRuns(), 5 * kKernels);
}

TEST_F(CudaQueue, KeepsABusyKeyWhileOthersComeAndGo) {
    constexpr int kOthers = 100;
    for (uint64_t other = 1; other <= kOthers; ++other) {
        replay(0);
        replay(other, 2);
    }
    EXPECT_EQ(mHostLaunches, 2 + 2 * kOthers);
    replay(1);
    EXPECT_EQ(mHostLaunches, 3 + 2 * kOthers);
    EXPECT_EQ(kernelRuns(), (3 * kOthers + 1) * kKernels);
}

TEST_F(CudaQueue, JoinsTheCallersCapture) {
    replay(1, 2);
    auto* const stream = static_cast<cudaStream_t>(mQueue->stream());
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
    replay(1);
    replay(2, 2);
    ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
    EXPECT_EQ(kernelRuns(), 2 * kKernels);

    ASSERT_EQ(cudaGraphInstantiate(&executable, graph), cudaSuccess);
    ASSERT_EQ(cudaGraphLaunch(executable, stream), cudaSuccess);
    EXPECT_EQ(kernelRuns(), 5 * kKernels);
    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);
}

TEST_F(CudaQueue, LaunchesDirectlyWhatCannotBeRecorded) {
    mAfterwards = [&] { mOk(mQueue->synchronize(mOk)); };
    replay(1, 4);
    EXPECT_EQ(kernelRuns(), 4 * kKernels);
}

TEST_F(CudaQueue, ReportsAFailureAndCarriesOn) {
    replay(1);
    mAfterwards = [] { fail("the work broke"); };
    EXPECT_TRUE(failsWith("the work broke", [&] { replay(1); }));
    EXPECT_EQ(mQueue->stream(), mQueue->ownStream());
    mAfterwards = [] {};
    int const before = kernelRuns();
    replay(2, 3);
    EXPECT_EQ(kernelRuns(), before + 3 * kKernels);
}

TEST_F(CudaQueue, CountsLaunchesWithoutRunningThem) {
    EXPECT_EQ(mOk(mQueue->countLaunches(*this, mOk)), kKernels);
    EXPECT_EQ(kernelRuns(), 0);
}

TEST_F(CudaQueue, RepeatsWorkForMeasuringOnlyWhenAllowed) {
    EXPECT_GT(mOk(mQueue->measure(*this, false, mOk)), 0);
    EXPECT_EQ(kernelRuns(), kKernels);
    EXPECT_GT(mOk(mQueue->measure(*this, true, mOk)), 0);
    EXPECT_GT(kernelRuns(), 3 * kKernels);
}

TEST_F(CudaQueue, RecordsAnEventAfterItsWork) {
    cudaEvent_t event = nullptr;
    ASSERT_EQ(cudaEventCreate(&event), cudaSuccess);
    replay(1, 200);
    mOk(static_cast<VEvents*>(mQueue->queryInterface(kEventsId, 1))->record(event, mOk));
    ASSERT_EQ(cudaEventSynchronize(event), cudaSuccess);
    mOk(mQueue->useStream(nullptr, mOk));
    EXPECT_EQ(kernelRuns(), 200 * kKernels);
    cudaEventDestroy(event);
}

} // namespace
} // namespace kiln::test
