// One engine under the load of a service.
#include "tests/core/fixtures.h"

#include <barrier>
#include <thread>

namespace kiln::test {
namespace {

constexpr int kThreads = 16;
constexpr int kInferences = 100'000;
/// More than a context keeps launchers for.
constexpr int64_t kLargestBatch = 12;

/// A context with a stream and buffers of its own.
class Client {
public:
    explicit Client(VEngine const& engine) : mDevice(*engine.device()), mContext(contextOf(engine)) {
        for (size_t binding = 0; binding < 2; ++binding) {
            mBuffers[binding] = mChecked(mDevice.allocate(kLargestBatch * 8 * sizeof(float), mChecked));
            mChecked(mContext->setAddress(binding, mBuffers[binding], mChecked));
        }
    }
    Client(Client const&) = delete;
    Client& operator=(Client const&) = delete;
    ~Client() {
        for (void* buffer : mBuffers) {
            mDevice.free(buffer);
        }
    }

    std::vector<char> classify(HostTensor const& x) {
        VQueue& queue = *mContext->queue();
        std::vector<char> y(static_cast<size_t>(x.shape[0]) * 5 * sizeof(float));
        mChecked(queue.copy(mBuffers[0], x.bytes.data(), x.bytes.size(), Direction::kToDevice, mChecked));
        mChecked(mContext->setInputShape(0, x.shape, mChecked));
        mChecked(mContext->enqueue(queue.ownStream(), mChecked));
        mChecked(queue.copy(y.data(), mBuffers[1], y.size(), Direction::kToHost, mChecked));
        return y;
    }

private:
    VDevice& mDevice;
    Owned<VContext> mContext;
    std::array<void*, 2> mBuffers{};
    Checked mChecked;
};

void serve(std::string const& backend) {
    TestGraph graph;
    addClassifier(graph);
    BuildOptions const options = batchesUpTo(kLargestBatch, {{"backend", backend}});
    Owned<VEngine> const engine = sharedHost().load(sharedHost().build(graph.raw(), options), options.settings);
    std::vector<std::pair<HostTensor, std::vector<char>>> cases;
    for (int64_t batch = 1; batch <= kLargestBatch; ++batch) {
        Tensors const inputs = randomInputs(graph, batch, batch);
        cases.emplace_back(inputs.at("x"), Client(*engine).classify(inputs.at("x")));
        ASSERT_TRUE(isClose({Type::kFloat32, {batch, 5}, cases.back().second}, runReference(graph, inputs).at("y")));
    }

    std::atomic<int> mismatches = 0;
    std::vector<size_t> heapAtHalves;
    heapAtHalves.reserve(2);
    std::barrier halves(kThreads, [&]() noexcept { heapAtHalves.push_back(heapBytes()); });
    std::vector<std::jthread> threads;
    for (size_t thread = 0; thread < kThreads; ++thread) {
        threads.emplace_back([&, thread] {
            Client client(*engine);
            for (int half = 0; half < 2; ++half) {
                for (size_t run = 0; run < kInferences / kThreads / 2; ++run) {
                    // A shape stays for a few runs, so that launches are recorded and replayed too.
                    auto const& [x, y] = cases[(run / 5 * 7 + thread) % cases.size()];
                    mismatches += client.classify(x) == y ? 0 : 1;
                }
                halves.arrive_and_wait();
            }
        });
    }
    threads.clear();
    EXPECT_EQ(mismatches, 0);
    // The least that a leak in each inference would take is 32 bytes.
    EXPECT_LT(heapAtHalves[1], heapAtHalves[0] + size_t{kInferences} / 2 * 4);
}

TEST(Load, ManyContextsOnTheCpuAgreeWithOneInFlatMemory) { serve("cpu"); }

TEST(Load, ManyContextsOnCudaStreamsAgreeWithOneInFlatMemory) {
    KILN_SKIP_WITHOUT_GPU();
    serve("cuda");
}

} // namespace
} // namespace kiln::test
