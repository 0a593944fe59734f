// The fusions around products that only a GPU gets.
#include "tests/random/batches.h"
#include "tests/rewrites/fixture.h"

#include <kiln/ops/window.h>

namespace kiln::test {
namespace {

using enum Opcode;
using GpuProducts = Rewrites;

Wire halved(Wire x) { return x.pool(false, 3, 2, 1); }

TEST_F(GpuProducts, APixelsConvolutionTakesItsPrologue) {
    Wire const x = net.in({2, 16, 5, 5}).pool(true, 2, 1);
    net.out(x.batchNorm().relu().conv(8, 1).relu());
    net.out((x * net.in({2, 16, 1, 1})).conv(8, 1) + net.in({2, 8, 4, 4}));
    EXPECT_EQ(opsOnGpu(), (Steps{"pool", "fusedConv", "fusedConv"}));
    EXPECT_EQ(std::ranges::count(nodes(), "fusedConv"), 0);
}

TEST_F(GpuProducts, APrologueIsNotRepeatedOrRoundedEarly) {
    Wire const given = net.in({2, 16, 5, 5});
    Wire const x = given.pool(true, 2, 1);
    net.out(x.relu().conv(8, 3));
    net.out(x.apply(kAbs).conv(8, 1, 2));
    net.out(x.apply(kSin).conv(8, 1, 1, 2));
    net.out((x * net.in({4, 4})).conv(8, 1));
    net.out(given.apply(kTanh).conv(8, 1));
    Wire const shared = x.apply(kSigmoid);
    net.out(shared.conv(8, 1));
    net.out(shared);
    EXPECT_EQ(std::ranges::count(opsOnGpu(), "fusedConv"), 0);
}

TEST_F(GpuProducts, AStemTakesItsNormalisationAndItsPool) {
    Wire const bytes = net.in({2, 3, 13, 15}, Type::kUInt8);
    net.out(halved((bytes.cast(Type::kFloat32) / 255 - net.weights({3, 1, 1})).conv(8, 7, 2).batchNorm().relu()));
    net.out(net.in({2, 1, 8, 8}).conv(4, 3).pool(false, 2, 2));
    EXPECT_EQ(opsOnGpu(), (Steps{"fusedConv", "fusedConv"}));
}

TEST_F(GpuProducts, APoolDoesNotOvertakeWhatChangesTheOrder) {
    auto const stem = [&] { return net.in({2, 3, 8, 8}).conv(8, 3); };
    net.out(halved(stem().apply(kGelu)));
    net.out(halved(stem().relu() * net.weights({8, 1, 1}, -1, -0.5)));
    net.out(halved(stem() + net.weights({8, 8})));
    net.out(halved(net.weights({8, 1, 1}) - stem().relu()));
    net.out(stem().pool(true, 2, 2));
    net.out(stem().pool(false, 3, 1));
    Wire const shared = stem();
    net.out(halved(shared));
    net.out(shared);
    EXPECT_EQ(std::ranges::count(opsOnGpu(), "pool"), 7);
}

TEST_F(GpuProducts, ProductsAroundAWideTensorPairUp) {
    Wire const wide = (net.in({1, 8, 80, 80}).conv(24, 1) + net.in({1, 24, 80, 80})).relu();
    net.out(wide.conv(8, 1).relu());
    net.out(wide.pool(true, 2, 2));
    net.out(net.in({6400, 8}).linear(24).apply(kGelu).linear(8));
    EXPECT_EQ(opsOnGpu(), (Steps{"productPair", "pool", "productPair"}));
    EXPECT_EQ(std::ranges::count(opsOnGpu("fp32"), "productPair"), 0);
}

TEST_F(GpuProducts, APairGivesOnlyThePixelsThatAShortcutReads) {
    Wire const wide = net.in({1, 8, 81, 80}).conv(24, 1).relu();
    net.out(wide.conv(8, 1));
    net.out(net.node(ops::Conv{{2, 3}, {1, 1}, {0, 0}, {0, 0}}, {wide, net.weights({16, 24, 1, 1}, -0.3, 0.3)}));
    EXPECT_EQ(opsOnGpu(), (Steps{"productPair", "conv"}));
}

TEST_F(GpuProducts, OtherProductsStayApart) {
    net.out(net.in({64, 8}).linear(24).relu().linear(8));
    net.out(net.in({6400, 24}).linear(8).relu().linear(24));
    net.out(net.in({1, 8, 80, 80}).conv(24, 3).relu().conv(8, 1));
    Wire const wide = net.in({6400, 8}).linear(24).relu();
    net.out(wide.linear(8) * wide.reduce(ops::Reduction::kMax, {1}));
    EXPECT_EQ(std::ranges::count(opsOnGpu(), "productPair"), 0);
}

TEST_F(GpuProducts, ANormOfManyShortRowsJoinsItsMatmul) {
    Wire const sum = net.in({2, 512, 64}) + net.in({2, 512, 64});
    Wire const normal = sum.normalize() * net.weights({64});
    net.out(normal.reshape({1024, 64}).linear(24).relu());
    net.out(normal + sum);
    net.out(net.in({1024, 2, 32}).normalize(1).reshape({1024, 64}).linear(8));
    EXPECT_EQ(opsOnGpu(), (Steps{"normedMatmul", "pointwise", "normedMatmul"}));
    EXPECT_EQ(std::ranges::count(opsOnGpu("fp32"), "normedMatmul"), 0);
}

TEST_F(GpuProducts, OtherNormsStayApart) {
    net.out(net.in({64, 64}).normalize().linear(24));
    net.out(net.in({1024, 192}).normalize().linear(8));
    net.out(net.in({1024, 128}).normalize().reshape({2048, 64}).linear(8));
    net.out(net.in({1024, 64}).normalize().matmul(net.in({64, 24})));
    Wire const normal = net.in({1024, 64}).normalize();
    net.out(normal.linear(64) * normal);
    EXPECT_EQ(std::ranges::count(opsOnGpu(), "normedMatmul"), 0);
}

TEST_F(GpuProducts, AnInvertedBottleneckIsOneNode) {
    Wire const x = net.in({2, 8, 20, 20});
    net.out(x.conv(32, 1).relu().conv(32, 3, 1, 32).relu().conv(8, 1) + x);
    Wire const filtered = x.conv(24, 1).apply(kGelu).conv(24, 5, 2, 24);
    net.out(filtered);
    net.out(filtered.conv(8, 1));
    EXPECT_EQ(opsOnGpu(), (Steps{"invertedBottleneck", "invertedBottleneck", "conv"}));
    EXPECT_EQ(std::ranges::count(opsOnGpu("fp32"), "invertedBottleneck"), 0);
}

TEST_F(GpuProducts, SeparableConvolutionsJoinTheOneBefore) {
    net.out(net.in({2, 8, 20, 20}).conv(16, 1).conv(16, 3, 1, 16).relu().conv(16, 1).relu().conv(16, 3, 1, 16));
    EXPECT_EQ(opsOnGpu(), (Steps{"invertedBottleneck", "invertedBottleneck"}));
}

TEST_F(GpuProducts, OtherDepthwiseConvolutionsStayApart) {
    Wire const x = net.in({2, 8, 20, 20});
    net.out(x.conv(16, 3).conv(16, 3, 1, 16));
    net.out(x.conv(16, 1).conv(16, 7, 1, 16));
    net.out(x.conv(16, 1).conv(16, 3, 3, 16));
    net.out(x.conv(16, 1).conv(32, 3, 1, 16));
    Wire const shared = x.conv(16, 1);
    net.out(shared.conv(16, 3, 1, 16) + shared);
    // With more weights than results, it would not have to compete with its parts.
    net.out(net.in({1, 64, 4, 4}).conv(128, 1).conv(128, 3, 1, 128));
    EXPECT_EQ(std::ranges::count(opsOnGpu(), "invertedBottleneck"), 0);
}

TEST_F(GpuProducts, ADepthwiseConvolutionInInt8KeepsItsSmallChannels) {
    constexpr int64_t kChannels = 8;
    constexpr int64_t kPixels = 144;
    Wire const gains = net.tensor(floatsOf({kChannels, 1, 1}, {0.05, 1, 0.2, 4, 0.5, 2, 0.1, 3}));
    auto const uneven = [&] { return net.in({1, 4, 12, 12}).conv(kChannels, 3) * gains; };
    net.out(uneven().conv(kChannels, 3, 1, kChannels));
    net.out(uneven().relu().conv(kChannels, 3, 1, kChannels));

    // The CPU calibrates, since the GPU need not be there.
    std::vector<Tensors> const data{randomInputs(net, 1)};
    Batches batches(data);
    BuildOptions options{{{"backend", "cpu"}, {"precision", "int8"}}};
    options.calibration = &batches;
    sharedHost().optimize(net.raw(), options);
    options.settings["backend"] = "cuda";
    options.settings["cuda.offline"] = "sm_90";
    optimized = sharedHost().optimize(net.raw(), options);
    ASSERT_EQ(std::ranges::count(Graph(*optimized).nodes(), std::string("quantizedConv"), &Node::op), 2);

    Tensors const rounded = runReference(Graph(*optimized), data[0]);
    for (auto const& [name, exact] : runReference(net, data[0])) {
        for (int64_t channel = 0; channel < kChannels; ++channel) {
            double error = 0;
            double size = 0;
            for (int64_t index = channel * kPixels; index < (channel + 1) * kPixels; ++index) {
                error = std::hypot(error, rounded.at(name).real(index) - exact.real(index));
                size = std::hypot(size, exact.real(index));
            }
            EXPECT_LT(error, 0.03 * size) << name << ", channel " << channel;
        }
    }
}

} // namespace
} // namespace kiln::test
