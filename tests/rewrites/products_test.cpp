// The fusions around products that only a GPU gets.
#include "tests/rewrites/fixture.h"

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

TEST_F(GpuProducts, OtherProductsStayApart) {
    net.out(net.in({64, 8}).linear(24).relu().linear(8));
    net.out(net.in({6400, 24}).linear(8).relu().linear(24));
    net.out(net.in({1, 8, 80, 80}).conv(24, 3).relu().conv(8, 1));
    Wire const wide = net.in({6400, 8}).linear(24).relu();
    net.out(wide.linear(8) * wide.reduce(ops::Reduction::kMax, {1}));
    EXPECT_EQ(std::ranges::count(opsOnGpu(), "productPair"), 0);
}

} // namespace
} // namespace kiln::test
