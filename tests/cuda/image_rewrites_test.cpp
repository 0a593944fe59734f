// The rewrites that act only for CUDA. The references show that they keep a graph's meaning, so no GPU is needed.
#include "tests/rewrites/net.h"
#include "tests/support/support.h"

#include <algorithm>

namespace kiln::test {
namespace {

using enum Opcode;

class CudaImageRewrites : public testing::Test {
protected:
    /// In the rewritten graph, which must give what the written one gives.
    int64_t countOf(std::string const& op) const {
        Owned<VGraph> const rewritten =
            sharedHost().optimize(net.raw(), {{{"backend", "cuda"}, {"cuda.offline", "sm_90"}}, {rangesOf(net, 1, 6)}});
        Tensors const inputs = randomInputs(net, 1, 5);
        EXPECT_TRUE(isClose(runReference(Graph(*rewritten), inputs), runReference(net, inputs)));
        return std::ranges::count(Graph(*rewritten).nodes(), op, &Node::op);
    }

    Net net;
    Dim batch = net.symbol("batch");
    Dim length = net.symbol("length");
};

TEST_F(CudaImageRewrites, AGroupNormTakesGainsOfGroupsAndOfChannels) {
    Wire const image = net.in({batch, 6, length, 4});
    Wire const normal = image.reshape({batch, 2, length * 12}).normalize() * net.weights({2, 1});
    net.out((normal.reshape(image.shape()) * net.weights({6, 1, 1}) + image).relu());
    EXPECT_EQ(countOf("groupNormalize"), 1);
    EXPECT_EQ(countOf("pointwise"), 0);
}

TEST_F(CudaImageRewrites, GroupsThatCutAChannelStayAPlainNorm) {
    net.out(net.in({batch, 6, 2, 4}).reshape({batch, 4, 12}).normalize());
    EXPECT_EQ(countOf("groupNormalize"), 0);
}

TEST_F(CudaImageRewrites, AnExcitationMayHaveConvolutionsOrMatMuls) {
    Wire const x = net.in({batch, 12, length, 3});
    Wire const gate = x.reduce(ops::Reduction::kMean, {2, 3}).conv(4, 1).batchNorm().relu().conv(12, 1).apply(kSigmoid);
    Wire const y = gate * x;
    Wire const means = y.reduce(ops::Reduction::kMean, {2, 3}).reshape({batch, 12});
    net.out((y * means.linear(5).relu().linear(12).apply(kSigmoid).reshape(gate.shape()) + x).relu());
    EXPECT_EQ(countOf("excite"), 2);
    EXPECT_EQ(countOf("pointwise"), 0);
}

TEST_F(CudaImageRewrites, OtherGatesStayApart) {
    auto const gateOf = [](Wire pooled) { return pooled.conv(4, 1).relu().conv(12, 1).apply(kSigmoid); };
    Wire const x = net.in({batch, 12, 4, 3});
    net.out(x * gateOf(x.reduce(ops::Reduction::kMax, {2, 3})));
    net.out(x * gateOf(x.reduce(ops::Reduction::kMean, {3})));
    net.out(x * gateOf(net.in(x.shape()).reduce(ops::Reduction::kMean, {2, 3})));
    Wire const exported = gateOf(x.reduce(ops::Reduction::kMean, {2, 3}));
    net.out(exported);
    net.out(x * exported);
    EXPECT_EQ(countOf("excite"), 0);
}

TEST_F(CudaImageRewrites, TheMasksOfWindowsAreNotCopiedForEachImage) {
    Wire const heads = net.in({batch, 4, 2, 5, 8}).reshape({batch * 4, 2, 5, 8});
    Wire const scores = heads.matmul(heads.transpose({0, 1, 3, 2})) + net.weights({2, 5, 5});
    Wire const masked = scores.reshape({batch, 4, 2, 5, 5}) + net.weights({4, 1, 5, 5});
    net.out(masked.reshape(scores.shape()).softmax().matmul(heads));
    EXPECT_EQ(countOf("repeatedMaskAttention"), 1);
}

} // namespace
} // namespace kiln::test
