// Whole networks, thin, spelled as their exporters spell them.
#include "tests/rewrites/fixture.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>

#include <cfloat>

namespace kiln::test {
namespace {

using enum Opcode;

constexpr int64_t kHeads = 2;
constexpr int64_t kHeadSize = 8;
constexpr int64_t kWidth = kHeads * kHeadSize;

std::string const kLinear = "matmul{add(#0, #1)}";
std::string const kLinearGelu = "matmul{gelu(add(#0, #1))}";
std::string const kResidualNorm = "{add(#0, #1)}normalize{add(multiply(#0, #1), #2)}";
std::string const kEmbeddingNorm = "{add(#0, #1)}gatherNormalize{add(multiply(#0, #1), #2)}";
Steps const kEncoderLayer{kLinear, "attention", kLinear, kResidualNorm, kLinearGelu, kLinear, kResidualNorm};

Wire withGainAndBias(Wire x) {
    Wire const gained = x * x.net().weights({kWidth});
    return gained + x.net().weights({kWidth});
}

Wire splitHeads(Wire x) { return x.reshape({x.dim(0), x.dim(1), kHeads, kHeadSize}); }
Wire joinHeads(Wire x) { return x.transpose({0, 2, 1, 3}).reshape({x.dim(0), x.dim(2), kWidth}); }

/// PyTorch's scaled_dot_product_attention, on [B, H, L, D].
Wire dotProductAttention(Wire q, Wire k, Wire v, Wire mask = {}) {
    Wire const keys = k.reshape({k.dim(0) * kHeads, k.dim(2), kHeadSize})
                          .transpose({0, 2, 1})
                          .reshape({k.dim(0), kHeads, kHeadSize, k.dim(2)});
    Wire const scores = (q * 0.5946).matmul(keys * 0.5946);
    if (!mask) {
        return scores.softmax().matmul(v);
    }
    Wire const weights = (scores + mask).softmax();
    return weights.apply(kIsNan).select(q.net().number(0), weights).matmul(v);
}

class Networks : public Rewrites {
protected:
    void TearDown() override { EXPECT_LE(100 * arenaBytes, 115 * liveBytes); }

    Wire embeddings(Dim items, Dim tokens) {
        Wire const words = net.weights({2, kWidth}).gather(net.in({items, tokens}, Type::kInt64));
        Wire const positions =
            net.tensor(integersOf(Type::kInt64, {1, 8}, {0, 1, 2, 3, 4, 5, 6, 7})).slice(1, 0, tokens);
        return words + net.weights({8, kWidth}).gather(positions);
    }

    void writeOldBert(Dim items, Dim tokens) {
        auto const layerNorm = [](Wire x) {
            Wire const deviation = x - x.reduce(ops::Reduction::kMean, {2});
            Wire const variance = deviation.apply(kPower, 2).reduce(ops::Reduction::kMean, {2});
            return withGainAndBias(deviation / (variance + 1e-12).apply(kSqrt));
        };
        Wire x = layerNorm(embeddings(items, tokens));
        Wire const visible = net.in({items, tokens}, Type::kInt64).reshape({items, 1, 1, tokens}).cast(Type::kFloat32);
        Wire const mask = (net.number(1) - visible) * -FLT_MAX;
        for (int layer = 0; layer < 2; ++layer) {
            Wire const q = splitHeads(x.linear(kWidth)).transpose({0, 2, 1, 3});
            Wire const k = splitHeads(x.linear(kWidth)).transpose({0, 2, 3, 1});
            Wire const v = splitHeads(x.linear(kWidth)).transpose({0, 2, 1, 3});
            x = layerNorm(joinHeads((q.matmul(k) / 2.828 + mask).softmax().matmul(v)).linear(kWidth) + x);
            Wire const inner = x.linear(4 * kWidth);
            x = layerNorm((inner * ((inner / 1.4142135).apply(kErf) + 1) * 0.5).linear(kWidth) + x);
        }
        net.out(x);
    }

    void writeNewBert(Dim items, Dim tokens) {
        Wire x = withGainAndBias(embeddings(items, tokens).normalize());
        auto const column = [&](Wire index) {
            return index.expand({items, 1, 1, tokens}).reshape({items, 1, 1, tokens, 1});
        };
        Wire const indices = net.node(ops::Concat{4}, {column(net.positions(items, 4)), column(net.positions(tokens))});
        Wire const visible =
            net.node(ops::GatherNd(), {net.in({items, tokens}, Type::kInt64).cast(Type::kBool), indices});
        Wire const everywhere = net.number(1, Type::kBool).expand({1, 1, tokens, 1});
        Wire const mask = everywhere.apply(kAnd, visible).select(net.number(0), net.number(-FLT_MAX));
        for (int layer = 0; layer < 2; ++layer) {
            auto const project = [&] { return splitHeads(x.linear(kWidth)).transpose({0, 2, 1, 3}); };
            Wire const mixed = joinHeads(dotProductAttention(project(), project(), project(), mask));
            x = withGainAndBias((mixed.linear(kWidth) + x).normalize());
            x = withGainAndBias((x.linear(4 * kWidth).apply(kGelu).linear(kWidth) + x).normalize());
        }
        net.out(x);
    }

    void expectFusedBert(std::string const& mask) {
        Steps expected = withBlocks({kEmbeddingNorm}, kEncoderLayer, 2);
        expected.insert(expected.begin() + 2, mask);
        EXPECT_EQ(work({{"precision", "fp16"}}), expected);

        Node const attention = find("attention");
        EXPECT_EQ(attention.input(3).shape(), (Shape{attention.input().dim(0), 1, 1, attention.input(1).dim(1)}));
        EXPECT_TRUE(attention.input(3).info()->hasStorage);
        EXPECT_FALSE(attention.output().info()->hasStorage);
        for (size_t operand = 0; operand < 3; ++operand) {
            Node const slice = attention.input(operand).producer().input().producer();
            ASSERT_TRUE(slice.is<ops::Slice>());
            EXPECT_EQ(slice.input().producer(), find("matmul"));
        }
        EXPECT_THROW(find("transpose"), Error);
    }
};

std::string const kOldMask = "{multiply(subtract(1, float32(#0)), -3.40282e+38)}";
std::string const kNewMask = "{select(bool(#0), 0, -3.40282e+38)}";

TEST_F(Networks, BertOfOldExporters) {
    writeOldBert(batch, length);
    expectFusedBert(kOldMask);
}

TEST_F(Networks, BertOfNewExporters) {
    writeNewBert(batch, length);
    expectFusedBert(kNewMask);
}

TEST_F(Networks, BertOfOneSentence) {
    writeNewBert(1, 7);
    expectFusedBert(kNewMask);
}

TEST_F(Networks, BertOfAFixedBatch) {
    writeNewBert(20, 7);
    expectFusedBert(kNewMask);
}

TEST_F(Networks, AFullyMaskedSentenceSurvivesSixteenBitsOnCuda) {
    KILN_SKIP_WITHOUT_GPU();
    writeOldBert(2, 4);
    Tensors inputs = randomInputs(net);
    inputs["x1"] = integersOf(Type::kInt64, {2, 4}, {1, 1, 0, 0, 0, 0, 0, 0});
    for (std::string const precision : {"fp16", "bf16"}) {
        for (std::string const disabled : {"", "recognize-attention"}) {
            Settings const settings{{"backend", "cuda"}, {"precision", precision}, {"disable-rewrites", disabled}};
            // The tolerance is for one op, and errors add up like a random walk over these sixteen.
            EXPECT_TRUE(isClose(run(net, inputs, settings), runReference(net, inputs), 4 * toleranceOf(precision)))
                << precision << " " << disabled;
        }
    }
}

TEST_F(Networks, VisionTransformer) {
    Wire const patches = net.in({batch, 3, 6, 6}).conv(kWidth, 3, 3).reshape({batch, kWidth, 4}).transpose({0, 2, 1});
    Wire x = net.node(ops::Concat{1}, {net.weights({1, 1, kWidth}).expand({batch, 1, 1}), patches});
    x = x + net.weights({1, 5, kWidth});
    for (int layer = 0; layer < 2; ++layer) {
        Wire const packed = withGainAndBias(x.normalize()).linear(3 * kWidth);
        Wire const parts = packed.reshape({batch, 5, 3, kHeads, kHeadSize}).transpose({2, 0, 3, 1, 4});
        auto const part = [&](int64_t index) {
            return parts.slice(0, index, 1).reshape({batch, kHeads, 5, kHeadSize});
        };
        x = x + joinHeads(dotProductAttention(part(0), part(1), part(2))).linear(kWidth);
        x = x + withGainAndBias(x.normalize()).linear(4 * kWidth).apply(kGelu).linear(kWidth);
    }
    net.out(withGainAndBias(x.normalize()).gather(net.number(0, Type::kInt64), 1).linear(10));
    Steps expected = withBlocks({"conv", "concat", kResidualNorm}, kEncoderLayer, 2);
    expected.push_back(kLinear);
    EXPECT_EQ(work(), expected);
}

TEST_F(Networks, ResNet50) {
    Wire x = net.in({batch, 3, 32, 32}).conv(2, 7, 2).batchNorm().relu().pool(false, 3, 2, 1);
    for (int64_t width = 2; int const blocks : {3, 4, 6, 3}) {
        for (int block = 0; block < blocks; ++block) {
            int64_t const stride = block == 0 && width > 2 ? 2 : 1;
            Wire const narrow = x.conv(width, 1).batchNorm().relu().conv(width, 3, stride).batchNorm().relu();
            Wire const wide = narrow.conv(4 * width, 1).batchNorm();
            x = (wide + (block == 0 ? x.conv(4 * width, 1, stride).batchNorm() : x)).relu();
        }
        ++width;
    }
    net.out(x.reduce(ops::Reduction::kMean, {2, 3}).reshape({batch, x.dim(1)}).linear(10));
    std::map<std::string, int> counts;
    for (std::string const& step : work()) {
        ++counts[step];
    }
    EXPECT_EQ(counts, (std::map<std::string, int>{{"conv{add(#0, #1)}", 4},
                                                  {"conv{relu(add(#0, #1))}", 33},
                                                  {"conv{relu(add(add(#0, #1), #2))}", 16},
                                                  {"pool", 1},
                                                  {"reduce", 1},
                                                  {kLinear, 1}}));
}

} // namespace
} // namespace kiln::test
