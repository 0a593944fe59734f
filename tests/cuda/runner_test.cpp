// The SDK's runner with a program's own GPU memory and streams.
#include "tests/support/support.h"

#include <cuda_runtime_api.h>
#include <kiln/ops/pointwise.h>
#include <kiln/sdk/runner.h>

#include <atomic>
#include <thread>

namespace kiln::test {
namespace {

using Floats = std::vector<float>;

class CudaRunner : public testing::Test {
protected:
    static constexpr int64_t kMost = 4096;

    void SetUp() override {
        KILN_SKIP_WITHOUT_GPU();
        TestGraph const graph;
        graph.output(ops::compute(graph, Opcode::kNegate, {graph.input("x", Type::kFloat32, {graph.symbol("n")})}),
                     "y");
        BuildOptions const options{{{"backend", "cuda"}, {"effort", "0"}}, {{{"x", {{1}, {64}, {kMost}}}}}};
        runner.emplace(sharedHost().load(sharedHost().build(graph.raw(), options)));
        ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
        ASSERT_EQ(cudaMalloc(reinterpret_cast<void**>(&memory), 2 * kMost * sizeof(float)), cudaSuccess);
        Floats const twos(2 * kMost, 2);
        cudaMemcpy(memory, twos.data(), twos.size() * sizeof(float), cudaMemcpyHostToDevice);
        cudaDeviceSynchronize();
        runner->useStream(stream);
    }
    void TearDown() override {
        if (runner) {
            runner.reset();
            cudaFree(memory);
            cudaStreamDestroy(stream);
        }
    }

    void negate(int64_t from, int64_t to, int64_t length) {
        runner->setInput("x", {memory + from, {length}, Place::kDevice});
        runner->setOutput("y", {memory + to, {length}, Place::kDevice});
        runner->enqueue();
    }
    Floats read(int64_t first, int64_t length) const {
        Floats found(length);
        cudaStreamSynchronize(stream);
        cudaMemcpy(found.data(), memory + first, found.size() * sizeof(float), cudaMemcpyDeviceToHost);
        return found;
    }

    std::optional<kiln::Runner> runner;
    cudaStream_t stream = nullptr;
    float* memory = nullptr;
};

TEST_F(CudaRunner, TakesTensorsOnEitherSideAtAnyAddress) {
    negate(1, kMost + 3, 2);
    EXPECT_EQ(read(kMost + 2, 4), (Floats{2, -2, -2, 2}));
    Floats y(3);
    runner->setOutput("y", {y, {3}});
    runner->run({{"x", {Floats{1, 2, 3}, {3}}}});
    EXPECT_EQ(y, (Floats{-1, -2, -3}));
}

TEST_F(CudaRunner, NewShapesAndAddressesDoNotWaitForTheStream) {
    negate(0, kMost, 64);
    // The stream is held until the calls have returned, or else until the deadline.
    struct Gate {
        std::atomic<bool> isOpen = false;
        std::atomic<bool> hasPassed = false;
    } gate;
    auto const hold = [](void* opaque) {
        Gate& held = *static_cast<Gate*>(opaque);
        for (int round = 0; round < 2000 && !held.isOpen; ++round) {
            std::this_thread::sleep_for(std::chrono::milliseconds(5));
        }
        held.hasPassed = true;
    };
    ASSERT_EQ(cudaLaunchHostFunc(stream, hold, &gate), cudaSuccess);
    for (int64_t call = 1; call <= 7; ++call) {
        negate(4 * call, kMost + 4 * call, 100 * call);
    }
    EXPECT_FALSE(gate.hasPassed);
    gate.isOpen = true;
    EXPECT_EQ(read(kMost, 728), Floats(728, -2));
}

TEST_F(CudaRunner, FeedsAResultBackWithoutLeavingTheGpu) {
    runner->copyInput("x", {Floats(kMost, 5), {kMost}});
    for (int call = 0; call < 5; ++call) {
        runner->enqueue();
        runner->setInput("x", runner->outputView("y"));
        runner->useStream(call % 2 == 0 ? nullptr : stream);
    }
    EXPECT_EQ(runner->output("y").reals(), std::vector<double>(kMost, -5));
}

} // namespace
} // namespace kiln::test
