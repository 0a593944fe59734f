// What a program does with CUDA's own runtime around the API.
#include "tests/api/networks.h"

#include <cuda_runtime_api.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace kiln::test {
namespace {

class LateProfile : public testing::Test, public IProfiler {
protected:
    void SetUp() override {
        if (!isOnGpu()) {
            GTEST_SKIP() << "needs a GPU";
        }
        addSimilarity(mNet);
        mEngine = mNet.build();
        mContext.reset(mEngine->createExecutionContext());
        mContext->setProfiler(this);
        mContext->setEnqueueEmitsProfile(false);
        mContext->setInputShape("x", dims(kOnes.shape));
        mContext->setTensorAddress("x", mX.address());
        mContext->setTensorAddress("y", mY.address());
        ASSERT_EQ(cudaStreamCreate(&mStream), cudaSuccess);
        ASSERT_TRUE(mContext->enqueueV3(mStream));
        ASSERT_EQ(cudaStreamSynchronize(mStream), cudaSuccess);
    }
    void TearDown() override {
        if (mStream != nullptr) {
            cudaStreamDestroy(mStream);
        }
    }

    void reportLayerTime(char const* /*layer*/, float milliseconds) noexcept override {
        EXPECT_GT(milliseconds, 0);
        ++mReports;
    }

    Net mNet;
    std::unique_ptr<ICudaEngine> mEngine;
    Context mContext;
    DeviceBuffer mX{DataType::kFLOAT, kOnes.values};
    DeviceBuffer mY{DataType::kFLOAT, Numbers(kHalves.values.size())};
    cudaStream_t mStream = nullptr;
    int32_t mReports = 0;
};

TEST_F(LateProfile, AnEnqueueDoesNotWait) {
    // It holds the stream until the enqueue is back, or gives up.
    static std::atomic<bool> isBack;
    static std::atomic<bool> wasBackInTime;
    auto const hold = [](void* /*unused*/) {
        for (int tick = 0; tick < 5000 && !isBack; ++tick) {
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
        wasBackInTime = isBack.load();
    };
    ASSERT_EQ(cudaLaunchHostFunc(mStream, hold, nullptr), cudaSuccess);
    ASSERT_TRUE(mContext->enqueueV3(mStream));
    isBack = true;
    EXPECT_EQ(mReports, 0);
    ASSERT_TRUE(mContext->reportToProfiler());
    EXPECT_TRUE(wasBackInTime);
    EXPECT_EQ(mReports, mEngine->getNbLayers());
}

TEST_F(LateProfile, EachLaunchOfACapturedRunIsReported) {
    ASSERT_EQ(cudaStreamBeginCapture(mStream, cudaStreamCaptureModeGlobal), cudaSuccess);
    EXPECT_TRUE(mContext->enqueueV3(mStream));
    EXPECT_FALSE(mContext->reportToProfiler());
    EXPECT_TRUE(mNet.log.reported("being captured"));
    cudaGraph_t graph = nullptr;
    ASSERT_EQ(cudaStreamEndCapture(mStream, &graph), cudaSuccess);
    cudaGraphExec_t executable = nullptr;
    ASSERT_EQ(cudaGraphInstantiate(&executable, graph), cudaSuccess);
    for (int32_t launches = 1; launches <= 3; ++launches) {
        upload(mY.address(), DataType::kFLOAT, Numbers(kHalves.values.size()));
        ASSERT_EQ(cudaGraphLaunch(executable, mStream), cudaSuccess);
        ASSERT_TRUE(mContext->reportToProfiler());
        EXPECT_EQ(mReports, launches * mEngine->getNbLayers());
        EXPECT_TRUE(isNear({kHalves.shape, mY.read(DataType::kFLOAT, kHalves.values.size())}, kHalves));
    }
    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);
}

} // namespace
} // namespace kiln::test
