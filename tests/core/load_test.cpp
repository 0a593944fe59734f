// One engine under the load of a service.
#include "tests/core/heap.h"
#include "tests/rewrites/net.h"
#include "tests/support/support.h"
#include "tools/benchmarks/timers/metered_memory.h"

#include <kiln/ops/matmul.h>

#include <mutex>
#include <numeric>
#include <thread>

namespace kiln::test {
namespace {

constexpr int kThreads = 16;
/// More than a context keeps launchers for.
constexpr int64_t kLargestBatch = 12;

struct Case {
    HostTensor input;
    HostTensor output;
};

/// A context with a stream and buffers of its own.
class Client {
public:
    Client(VEngine const& engine, Case const& largest) : mDevice(*engine.device()) {
        mContext.reset(mChecked(engine.createContext(true, mChecked)));
        for (size_t binding = 0; binding < 2; ++binding) {
            size_t const bytes = (binding == 0 ? largest.input : largest.output).bytes.size();
            mBuffers[binding] = mChecked(mDevice.allocate(bytes, mChecked));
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

    std::vector<char> answer(Case const& asked) {
        VQueue& queue = *mContext->queue();
        HostTensor const& x = asked.input;
        std::vector<char> y(asked.output.bytes.size());
        mChecked(queue.copy(mBuffers[0], x.bytes.data(), x.bytes.size(), Direction::kToDevice, mChecked));
        mChecked(mContext->setInputShape(0, x.shape, mChecked));
        mChecked(mContext->enqueue(queue.ownStream(), mChecked));
        mChecked(queue.copy(y.data(), mBuffers[1], y.size(), Direction::kToHost, mChecked));
        return y;
    }

private:
    VDevice& mDevice;
    Checked mChecked;
    Owned<VContext> mContext;
    std::array<void*, 2> mBuffers{};
};

/// Has the steps that pack weights, take a workspace or keep something in the context.
void addNetwork(Net& net, int64_t side) {
    Dim const batch = net.symbol("batch");
    Wire const features = net.in({batch, 3, side, side}).conv(8, 3).relu().pool(false, 2, 2);
    Dim const length = features.dim(2) * features.dim(3);
    Wire const tokens = features.reshape({batch, 8, length}).transpose({0, 2, 1}).normalize();
    Wire const heads = tokens.linear(8).reshape({batch, length, 1, 8});
    Wire const mixed = net.node(ops::Attention{0.35}, {heads, heads, heads}).reshape(tokens.shape());
    net.out((mixed + tokens).reduce(ops::Reduction::kMean, {1}).linear(5).softmax());
}

/// Each case has the output that one thread alone gets.
std::vector<Case> casesFor(Net const& net, VEngine const& engine) {
    std::vector<Case> cases;
    for (int64_t batch = 1; batch <= kLargestBatch; ++batch) {
        Tensors const inputs = randomInputs(net, batch, batch);
        HostTensor const reference = runReference(net, inputs).at("y0");
        Case& made = cases.emplace_back(Case{inputs.at("x0"), reference});
        made.output.bytes = Client(engine, made).answer(made);
        EXPECT_TRUE(isClose(made.output, reference));
    }
    return cases;
}

void serve(Settings settings, int64_t side, size_t inferences) {
    Net net;
    addNetwork(net, side);
    settings["effort"] = "0";
    MeteredMemory memory(sharedHost().device(settings));
    Owned<VEngine> const engine = sharedHost().load(
        sharedHost().build(net.raw(), {settings, {rangesOf(net, 1, kLargestBatch)}}), settings, &memory);
    std::vector<Case> const cases = casesFor(net, *engine);

    std::atomic<size_t> agreements = 0;
    std::array<std::optional<Client>, kThreads> clients;
    auto const serveHalf = [&](size_t thread) {
        Client& client = clients[thread] ? *clients[thread] : clients[thread].emplace(*engine, cases.back());
        for (size_t run = 0; run < inferences / kThreads / 2; ++run) {
            // A shape stays for a few runs, so that launches are recorded and replayed too.
            Case const& asked = cases[(run / 5 * 7 + thread) % cases.size()];
            // Relaxed, as any order between the threads would hide races from a sanitizer.
            agreements.fetch_add(client.answer(asked) == asked.output.bytes ? 1 : 0, std::memory_order_relaxed);
        }
    };
    std::vector<size_t> heapAtHalves(2);
    std::array<size_t, 2> deviceAtHalves{};
    std::vector<std::jthread> threads;
    for (size_t half = 0; half < 2; ++half) {
        for (size_t thread = 0; thread < kThreads; ++thread) {
            threads.emplace_back(serveHalf, thread);
        }
        // The heap counts a living thread's cache of free blocks as used, and that may hold 230 KiB.
        threads.clear();
        deviceAtHalves[half] = memory.bytes();
        heapAtHalves[half] = heapBytes();
    }
    EXPECT_EQ(agreements, inferences);
    testing::Test::RecordProperty("heap_bytes", text(heapAtHalves));
    // A leak of 8 bytes in each of 50,000 inferences would be twice this.
    EXPECT_GT(heapAtHalves[0], 0);
    EXPECT_LT(heapAtHalves[1], heapAtHalves[0] + 200'000);
    EXPECT_GT(deviceAtHalves[0], 0);
    EXPECT_EQ(deviceAtHalves[1], deviceAtHalves[0]);
}

/// One context, no ranges, and no shape twice.
void serveNewShapes(Settings settings, int layers) {
    constexpr int64_t kSide = 48;
    constexpr int64_t kCalls = 100'000;
    Net net;
    Wire value = net.in({net.symbol("planes"), net.symbol("rows"), net.symbol("columns")});
    for (int layer = 0; layer < layers; ++layer) {
        value = value - value.reduce(ops::Reduction::kMax, {layer % 3});
    }
    net.out(value.reduce(ops::Reduction::kMin, {0, 1, 2}));
    settings["effort"] = "0";
    MeteredMemory memory(sharedHost().device(settings));
    Owned<VEngine> const engine = sharedHost().load(sharedHost().build(net.raw(), {settings}), settings, &memory);
    Case asked{floatsOf({kSide, kSide, kSide}, std::vector<double>(kSide * kSide * kSide)), floatsOf({1, 1}, {0})};
    Client client(*engine, asked);
    client.answer(asked);
    std::vector<size_t> bytesAtHalves;
    bytesAtHalves.reserve(4);
    int64_t agreements = 0;
    for (int64_t call = 0; call < kCalls; ++call) {
        // All is 0 but the first element, which is then all that is left.
        asked.input.shape = {2 + call / (kSide - 1) / (kSide - 1), 2 + call / (kSide - 1) % (kSide - 1),
                             2 + call % (kSide - 1)};
        asked.input.bytes.resize(sizeof(float));
        storeElement(asked.input.bytes.data(), Type::kFloat32, 0, -1 - call);
        agreements += client.answer(asked) == floatsOf({1, 1}, {static_cast<double>(-1 - call)}).bytes ? 1 : 0;
        if ((call + 1) % (kCalls / 2) == 0) {
            bytesAtHalves.insert(bytesAtHalves.end(), {heapBytes(), memory.bytes()});
        }
    }
    EXPECT_EQ(agreements, kCalls);
    testing::Test::RecordProperty("heap_and_device_bytes", text(bytesAtHalves));
    EXPECT_LT(bytesAtHalves[2], bytesAtHalves[0] + 200'000);
    EXPECT_EQ(bytesAtHalves[3], bytesAtHalves[1]);
}

TEST(Load, EverNewShapesKeepMemoryFlatOnTheCpu) { serveNewShapes({{"backend", "cpu"}, {"threads", "1"}}, 3); }

TEST(Load, EverNewShapesKeepMemoryFlatOnCuda) {
    KILN_SKIP_WITHOUT_GPU();
    serveNewShapes({{"backend", "cuda"}}, 3);
}

TEST(Load, EverNewShapesKeepMemoryFlatInUpdatedGraphs) {
    KILN_SKIP_WITHOUT_GPU();
    serveNewShapes({{"backend", "cuda"}}, 33);
}

TEST(Load, ManyContextsOnTheCpuAgreeWithOneInFlatMemory) { serve({{"backend", "cpu"}, {"threads", "1"}}, 4, 100'000); }

TEST(Load, ManyContextsOnTheCpuMayEachHaveATeam) { serve({{"backend", "cpu"}, {"threads", "2"}}, 20, 320); }

TEST(Load, ManyContextsOnCudaStreamsAgreeWithOneInFlatMemory) {
    KILN_SKIP_WITHOUT_GPU();
    serve({{"backend", "cuda"}}, 4, 100'000);
}

} // namespace
} // namespace kiln::test
