// Products with more tiles than the GPU has room for, which the largest tiles and the persistent loops need. They
// would cost the shared suite too long on the CPU.
#include "tests/support/support.h"
#include "tools/conformance/checker.h"

#include <kiln/ops/fused_conv.h>
#include <kiln/ops/normed_matmul.h>
#include <kiln/ops/product_pair.h>
#include <kiln/ops/quantized.h>

namespace kiln::test {
namespace {

using enum Opcode;

/// Checks every offer of the tactic. `variant` is part of the name of one that must be among them.
void expectRight(std::string const& op, std::string const& tactic, std::string const& variant,
                 std::function<void(Scene&)> build, Settings settings = {}) {
    settings["backend"] = "cuda";
    settings.emplace("precision", "fp16");
    Case const scenario{"large", std::move(build)};
    Checker checker(sharedHost(), settings, {{text("cuda.", op, tactic.empty() ? "" : ".", tactic), op, "cuda"}});
    Verdict const verdict = checker.check({op, &scenario, settings["precision"]});
    EXPECT_EQ(verdict.failures, std::vector<std::string>());
    EXPECT_NE(toText(verdict.offers).find(variant), std::string::npos) << toText(verdict.offers);
}

auto linear(int64_t rows, int64_t depth, int64_t columns) {
    return [=](Scene& s) {
        s.test(ops::MatMul{chain({kAdd, kAdd, kRelu})},
               {s.input({rows, depth}), s.weights({depth, columns}), s.weights({columns}), s.input({rows, columns})});
    };
}

ops::Conv padded(int64_t stride, int64_t pad, Program epilogue = {}) {
    return {{stride, stride}, {1, 1}, {pad, pad}, {pad, pad}, 1, std::move(epilogue)};
}

auto sliding(int64_t channels, std::array<int64_t, 2> window, ops::Conv const& conv, int64_t filters = 40) {
    return [=](Scene& s) {
        s.test(conv, {s.input({9, channels, 47, s.varying(11, 45, 50)}, Lying::kChannelsLast),
                      s.weights({filters, channels, window[0], window[1]})});
    };
}

TEST(CudaLargeProduct, CompilesForHopper) {
    expectRight("matmul", "tiled", "wgmma-128x128-teams", linear(4700, 200, 512), {{"cuda.offline", "sm_90"}});
}

TEST(CudaLargeProduct, CompilesForAmpere) {
    expectRight("matmul", "tiled", "mma-128x128", linear(4700, 200, 512), {{"cuda.offline", "sm_80"}});
}

TEST(CudaLargeProduct, CompilesInFloat32) {
    for (char const* const precision : {"fp32", "tf32"}) {
        for (char const* const target : {"sm_80", "sm_90"}) {
            expectRight("matmul", "tiled", "128x128", linear(4700, 200, 512),
                        {{"cuda.offline", target}, {"precision", precision}});
        }
    }
}

TEST(CudaLargeProduct, CompilesWithWideIndices) {
    auto const build = [](Scene& s) {
        s.test(padded(2, 1), {s.input({s.varying(1, 1, 1 << 19), 8, 64, 8}), s.weights({32, 8, 3, 3})});
    };
    expectRight("conv", "tiled", "wgmma", build, {{"cuda.offline", "sm_90"}});
}

TEST(CudaLargeProduct, Deep) {
    KILN_SKIP_WITHOUT_GPU();
    expectRight("matmul", "tiled", "128x128-split2", linear(1030, 520, 392));
}

TEST(CudaLargeProduct, DeepAndNarrow) {
    KILN_SKIP_WITHOUT_GPU();
    expectRight("matmul", "tiled", "128x96-split4", linear(1030, 520, 184));
}

TEST(CudaLargeProduct, ManyRows) {
    KILN_SKIP_WITHOUT_GPU();
    expectRight("matmul", "tiled", "128x128", linear(17100, 136, 136));
}

TEST(CudaLargeProduct, RowsBeyondTheCache) {
    KILN_SKIP_WITHOUT_GPU();
    expectRight("matmul", "tiled", "64x32", linear(16500, 520, 8));
}

TEST(CudaLargeProduct, ManyColumns) {
    KILN_SKIP_WITHOUT_GPU();
    expectRight("matmul", "tiled", "128x128", linear(130, 72, 17101));
}

TEST(CudaLargeProduct, LiveWeights) {
    KILN_SKIP_WITHOUT_GPU();
    expectRight("matmul", "tiled", "128x128-teams", [](Scene& s) {
        s.test(ops::MatMul{}, {s.input({17100, 136}), s.input({136, 160}, Lying::kTransposed)});
    });
}

TEST(CudaLargeProduct, Batches) {
    KILN_SKIP_WITHOUT_GPU();
    expectRight("matmul", "batched", "128x128-teams", [](Scene& s) {
        s.test(ops::MatMul{chain({kAdd})},
               {s.input({35, 200, 72}), s.input({35, 72, 136}, Lying::kTransposed), s.input({35, 200, 136})});
    });
}

TEST(CudaLargeProduct, TransposedBatches) {
    KILN_SKIP_WITHOUT_GPU();
    expectRight("matmul", "batched", "128x128-teams", [](Scene& s) {
        s.test(ops::MatMul{}, {s.input({35, 200, 100}, Lying::kTransposed), s.input({35, 100, 136})});
    });
}

TEST(CudaLargeProduct, Windows) {
    KILN_SKIP_WITHOUT_GPU();
    expectRight("conv", "tiled", "128x64", [](Scene& s) {
        s.test(padded(1, 1, chain({kAdd, kRelu})), {s.input({s.varying(1, 10, 11), 32, 61, 59}, Lying::kChannelsLast),
                                                    s.weights({40, 32, 3, 3}), s.weights({40, 1, 1})});
    });
}

TEST(CudaLargeProduct, CompilesSlidingWindows) {
    expectRight("conv", "tiled", "slide", sliding(32, {3, 3}, padded(1, 1)), {{"cuda.offline", "sm_90"}});
}

TEST(CudaLargeProduct, SlidesOverTwoSteps) {
    KILN_SKIP_WITHOUT_GPU();
    expectRight("conv", "tiled", "128x128-teams2x1-slide", sliding(104, {2, 3}, padded(1, 0), 72));
}

TEST(CudaLargeProduct, SlidesWithDilationAndUnevenPads) {
    KILN_SKIP_WITHOUT_GPU();
    expectRight("conv", "tiled", "slide", sliding(16, {3, 5}, {{2, 1}, {1, 3}, {1, 2}, {0, 7}}));
}

TEST(CudaLargeProduct, SlidesOverMorePaddingThanItReaches) {
    KILN_SKIP_WITHOUT_GPU();
    expectRight("conv", "tiled", "slide", sliding(24, {1, 2}, {{1, 1}, {1, 1}, {0, 4}, {0, 3}}),
                {{"precision", "tf32"}});
}

TEST(CudaLargeProduct, SlidesWithLiveWeights) {
    KILN_SKIP_WITHOUT_GPU();
    expectRight("conv", "tiled", "slide", [](Scene& s) {
        s.test(padded(1, 1),
               {s.input({5, 64, 45, 47}, Lying::kChannelsLast), s.input({32, 64, 3, 3}, Lying::kChannelsLast)});
    });
}

TEST(CudaLargeProduct, SlidesAlongOneAxisAndThree) {
    KILN_SKIP_WITHOUT_GPU();
    expectRight("conv", "tiled", "slide", [](Scene& s) {
        s.test(ops::Conv{{1}, {2}, {2}, {2}}, {s.input({7, 16, 1500}, Lying::kChannelsLast), s.weights({24, 16, 3})});
    });
    expectRight("conv", "tiled", "slide", [](Scene& s) {
        s.test(ops::Conv{{1, 1, 1}, {1, 1, 1}, {1, 0, 1}, {1, 0, 1}},
               {s.input({3, 16, 9, 20, 21}, Lying::kChannelsLast), s.weights({24, 16, 3, 2, 3})});
    });
}

TEST(CudaLargeProduct, DeepInFloat32) {
    KILN_SKIP_WITHOUT_GPU();
    expectRight("matmul", "tiled", "128x128-split2", linear(1030, 260, 392), {{"precision", "fp32"}});
    expectRight("matmul", "tiled", "128x64-split4", linear(1030, 260, 120), {{"precision", "fp32"}});
}

TEST(CudaLargeProduct, ManyRowsInFloat32) {
    KILN_SKIP_WITHOUT_GPU();
    expectRight("matmul", "tiled", "64x128-teams", linear(17100, 168, 136), {{"precision", "fp32"}});
}

TEST(CudaLargeProduct, ManyRowsInTf32) {
    KILN_SKIP_WITHOUT_GPU();
    expectRight("matmul", "tiled", "128x128", linear(17100, 68, 136), {{"precision", "tf32"}});
}

TEST(CudaLargeProduct, Int8Windows) {
    KILN_SKIP_WITHOUT_GPU();
    expectRight("quantizedConv", "tiled", "128x64", [](Scene& s) {
        constexpr Bounds kSmall{-9, 9};
        s.test(ops::QuantizedConv{padded(1, 1)}, {s.input(Type::kInt8, {10, 64, 61, 59}, kSmall, Lying::kChannelsLast),
                                                  s.weights({48, 64, 3, 3}, Type::kInt8, kSmall)});
    });
}

TEST(CudaLargeProduct, Groups) {
    KILN_SKIP_WITHOUT_GPU();
    expectRight("conv", "tiled", "128x32", [](Scene& s) {
        ops::Conv conv = padded(1, 1);
        conv.groups = 6;
        s.test(conv, {s.input({9, 144, 29, 27}, Lying::kChannelsLast), s.weights({144, 24, 3, 3})});
    });
}

TEST(CudaLargeProduct, Prologue) {
    KILN_SKIP_WITHOUT_GPU();
    expectRight("fusedConv", "tiled", "128x128", [](Scene& s) {
        s.test(
            ops::FusedConv{padded(1, 0), chain({kMultiply, kRelu})},
            {s.input({11, 136, 61, 59}, Lying::kChannelsLast), s.weights({72, 136, 1, 1}), s.input({11, 136, 1, 1})});
    });
}

TEST(CudaLargeProduct, PooledStem) {
    KILN_SKIP_WITHOUT_GPU();
    expectRight("fusedConv", "stem", "pool", [](Scene& s) {
        s.test(ops::FusedConv{padded(2, 1), {}, {3, 3}, {2, 2}, {1, 1}, {1, 1}},
               {s.input({31, 3, 230, 130}), s.weights({16, 3, 3, 3})});
    });
}

/// The wider one's weights pass through a ring.
TEST(CudaLargeProduct, Pairs) {
    KILN_SKIP_WITHOUT_GPU();
    for (auto const& [rows, wide] : {std::pair{130000, 72}, {26000, 1032}}) {
        expectRight("productPair", "", "", [&](Scene& s) {
            s.test(ops::ProductPair{false, chain({kAdd}), {}, true},
                   {s.input({rows, 16}), s.weights({16, wide}), s.input({rows, 1}), s.weights({wide, 8})});
        });
    }
}

/// Warpgroups take several tiles, and then one with a slice of the columns.
TEST(CudaLargeProduct, Normed) {
    KILN_SKIP_WITHOUT_GPU();
    for (auto const& [rows, depth, columns] : {std::tuple{35000, 8, 72}, {4000, 24, 584}}) {
        expectRight("normedMatmul", "", "", [&](Scene& s) {
            s.test(ops::NormedMatMul{{{1, 1e-5}}}, {s.input({rows, depth}), s.weights({depth, columns})});
        });
    }
}

TEST(CudaLargeProduct, Stem) {
    KILN_SKIP_WITHOUT_GPU();
    expectRight("conv", "stem", "stem",
                [](Scene& s) { s.test(padded(2, 2), {s.input({7, 3, 230, 190}), s.weights({24, 3, 5, 5})}); });
}

} // namespace
} // namespace kiln::test
