// Branches and loops within CUDA graphs.
#include "backends/cuda/handles.h"
#include "tests/rewrites/net.h"
#include "tests/support/support.h"

#include <kiln/ops/control.h>
#include <kiln/ops/indexing.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/window.h>

namespace kiln::test {
namespace {

using enum Opcode;

Settings const kOnCuda{{"backend", "cuda"}, {"disable-plugins", "cudnn"}};
Settings const kWithVendors{{"backend", "cuda"}, {"disable-tactics", "cuda.matmul*\ncuda.conv.*"}};

Value isPositive(Graph const& graph, Value x) {
    Value const sum = ops::reduce(graph, x, ops::Reduction::kSum, {0, 1});
    return ops::reshape(graph, ops::compute(graph, kLess, {graph.scalar(0, Type::kFloat32), sum}), {});
}

/// One of two products of x [rows, 8], by the sign of its sum.
Value branchOn(Graph const& graph, Value x) {
    Graph const bodies[] = {graph.subgraph(), graph.subgraph()};
    for (uint64_t seed = 0; Graph const& body : bodies) {
        Value const weights = constantOf(body, randomTensor(Type::kFloat32, {8, 8}, ++seed));
        Value const product = ops::matmul(body, body.input("x", x.type(), x.shape()), weights);
        body.output(
            ops::compute(body, kSin, {ops::compute(body, kMultiply, {product, body.scalar(0.3, Type::kFloat32)})}),
            "y");
    }
    return graph.add(ops::If{&bodies[0].raw(), &bodies[1].raw()}, {isPositive(graph, x), x});
}

/// For each row, a branch on the state with that row added. It gives the last state and the stack of all.
void addScan(Net& net) {
    Wire const x = net.in({net.symbol("rows"), 8}) * 2;
    Graph const body = net.subgraph();
    Value const iteration = body.input("iteration", Type::kInt64, {});
    Value const state = body.input("state", Type::kFloat32, x.shape());
    Value const row = ops::gather(body, body.input("x", Type::kFloat32, x.shape()), iteration, 0);
    body.output(body.scalar(1, Type::kBool), "condition");
    body.output(branchOn(body, ops::compute(body, kAdd, {state, row})), "next");
    body.output(state, "stacked");
    Values const inputs{ops::literal(net, {x.dim(0)}, {}, Type::kInt64), net.number(1, Type::kBool), x, x};
    for (Value const output : net.addNode(ops::Loop{&body.raw(), 1}, inputs).outputs()) {
        net.out(Wire(net, output) + 1);
    }
}

/// While the sum is positive, at most six times, a little is taken off.
void addWhile(Net& net) {
    Wire const x = net.in({net.symbol("rows"), 8}) + 0.1;
    Graph const body = net.subgraph();
    body.input("iteration", Type::kInt64, {});
    Value const next = ops::compute(
        body, kSubtract, {body.input("state", Type::kFloat32, x.shape()), body.scalar(0.04, Type::kFloat32)});
    body.output(isPositive(body, next), "condition");
    body.output(next, "next");
    net.out(net.node(ops::Loop{&body.raw(), 1}, {net.number(6, Type::kInt64), isPositive(net, x), x}).softmax());
}

/// Two that may run side by side.
void addBranches(Net& net) {
    Wire const x = net.in({net.symbol("rows"), 8});
    net.out(Wire(net, branchOn(net, x.apply(kNegate))).softmax() + Wire(net, branchOn(net, x.apply(kTanh))));
}

/// The first branch fits only an even number of rows, and is taken only then.
void addBranchOnShape(Net& net) {
    Wire const x = net.in({net.symbol("rows"), 8});
    Graph const even = net.subgraph();
    Value const pairs = ops::reshape(even, even.input("x", x.type(), x.shape()), {floorDiv(x.dim(0), 2), 16});
    even.output(ops::reshape(even, ops::softmax(even, pairs, 1), x.shape()), "y");
    Graph const odd = net.subgraph();
    odd.output(ops::compute(odd, kSin, {odd.input("x", x.type(), x.shape())}), "y");
    Value const isEven = ops::literal(net, {isEqual(floorMod(x.dim(0), 2), 0)}, {}, Type::kBool);
    net.out(net.node(ops::If{&even.raw(), &odd.raw()}, {isEven, x}));
}

void addBranchWithConvolution(Net& net) {
    Wire const x = net.in({net.symbol("rows"), 8});
    Graph const bodies[] = {net.subgraph(), net.subgraph()};
    for (uint64_t seed = 0; Graph const& body : bodies) {
        Value const image = ops::reshape(body, body.input("x", x.type(), x.shape()), {x.dim(0), 2, 2, 2});
        Value const weights = constantOf(body, randomTensor(Type::kFloat32, {4, 2, 1, 1}, ++seed));
        body.output(body.add(ops::Conv{{1, 1}, {1, 1}, {0, 0}, {0, 0}}, {image, weights}), "y");
    }
    net.out(net.node(ops::If{&bodies[0].raw(), &bodies[1].raw()}, {isPositive(net, x), x}));
}

Tensors rowsOf(int64_t rows, uint64_t seed) { return {{"x0", randomTensor(Type::kFloat32, {rows, 8}, seed)}}; }

class CudaControl : public testing::TestWithParam<void (*)(Net&)> {
protected:
    void SetUp() override { GetParam()(mNet); }

    Net mNet;
};

TEST_P(CudaControl, CompilesForAmpere) {
    Settings const offline{{"backend", "cuda"}, {"cuda.offline", "sm_80"}, {"effort", "0"}};
    EXPECT_FALSE(sharedHost().build(mNet.raw(), {offline}).empty());
}

/// Larger shapes move the memory of the bodies, to which the graphs of the smaller ones point.
TEST_P(CudaControl, FollowsDataAndShapesThroughReplays) {
    KILN_SKIP_WITHOUT_GPU();
    for (auto [settings, branches] : {std::pair(kOnCuda, "false"), {kOnCuda, "true"}, {kWithVendors, "true"}}) {
        settings["cuda.branches"] = branches;
        Runner runner(mNet, {settings, {rangesOf(mNet, 0, 40)}});
        uint64_t seed = 0;
        for (int64_t const rows : {3, 4, 40, 0, 3}) {
            for (int time = 0; time < 7; ++time) {
                Tensors const inputs = rowsOf(rows, ++seed);
                ASSERT_TRUE(isClose(runner.run(inputs), runReference(mNet, inputs), 1e-3)) << rows << " " << time;
            }
        }
    }
}

/// A wait for the GPU would fail the capture.
TEST_P(CudaControl, JoinsTheCallersGraph) {
    KILN_SKIP_WITHOUT_GPU();
    Owned<VEngine> const engine =
        sharedHost().load(sharedHost().build(mNet.raw(), {kOnCuda, {rangesOf(mNet, 0, 40)}}), kOnCuda);
    Checked checked;
    Owned<VContext> const context(checked(engine->createContext(true, checked)));
    std::vector<cuda::Owner<void*, cudaFree>> blocks;
    for (size_t binding = 0; binding < engine->bindingCount(); ++binding) {
        void* block = nullptr;
        ASSERT_EQ(cudaMalloc(&block, 4096), cudaSuccess);
        blocks.emplace_back(block);
        checked(context->setAddress(binding, blocks.back().get(), checked));
    }
    checked(context->setInputShape(0, Ints{5, 8}, checked));
    cuda::Stream const stream = cuda::makeStream();
    auto const upload = [&](HostTensor const& tensor) {
        cudaMemcpyAsync(blocks[0].get(), tensor.bytes.data(), tensor.bytes.size(), cudaMemcpyDefault, stream.get());
    };
    upload(rowsOf(5, 0).at("x0"));
    checked(context->enqueue(stream.get(), checked));
    cudaGraph_t graph = nullptr;
    ASSERT_EQ(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal), cudaSuccess);
    checked(context->enqueue(stream.get(), checked));
    ASSERT_EQ(cudaStreamEndCapture(stream.get(), &graph), cudaSuccess);
    cuda::Executable const executable = cuda::instantiate(cuda::Recording(graph));
    for (uint64_t seed = 1; seed <= 12; ++seed) {
        Tensors const inputs = rowsOf(5, seed);
        HostTensor const expected = runReference(mNet, inputs).at("y0");
        HostTensor actual = expected;
        upload(inputs.at("x0"));
        cuda::launch(executable, stream.get());
        ASSERT_EQ(cudaStreamSynchronize(stream.get()), cudaSuccess);
        ASSERT_EQ(cudaMemcpy(actual.bytes.data(), blocks[1].get(), actual.bytes.size(), cudaMemcpyDefault),
                  cudaSuccess);
        EXPECT_TRUE(isClose(actual, expected, 1e-3)) << seed;
    }
}

INSTANTIATE_TEST_SUITE_P(, CudaControl,
                         testing::Values(addScan, addWhile, addBranches, addBranchOnShape, addBranchWithConvolution));

} // namespace
} // namespace kiln::test
