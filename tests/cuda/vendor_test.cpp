// The inputs on which kernels of cuBLASLt and cuDNN go wrong, through every variant of their tactics.
#include "backends/cuda/handles.h"
#include "backends/cuda/kernel_cache.h"
#include "backends/vendor/rig.h"
#include "tests/support/support.h"
#include "tools/conformance/checker.h"

#include <kiln/ops/quantized.h>

#include <fstream>
#include <sstream>

namespace kiln::test {
namespace {

namespace fs = std::filesystem;
using enum Opcode;

bool hasCudnn() { return std::ranges::count(Inventory(sharedHost()).tactics, "cudnn.conv", &TacticEntry::name) > 0; }

#define KILN_SKIP_WITHOUT_CUDNN()                                                                                      \
    KILN_SKIP_WITHOUT_GPU();                                                                                           \
    if (!hasCudnn()) {                                                                                                 \
        GTEST_SKIP() << "no cuDNN";                                                                                    \
    }                                                                                                                  \
    static_cast<void>(0)

/// Checks every offer of the tactic against the reference.
void expectRight(std::string const& tactic, std::string const& precision, std::function<void(Scene&)> build,
                 Settings settings = {}) {
    std::string const op = tactic.substr(tactic.find('.') + 1);
    settings["backend"] = "cuda";
    Case const scenario{"vendor", std::move(build)};
    Verdict const verdict = Checker(sharedHost(), settings, {{tactic, op, "cuda"}}).check({op, &scenario, precision});
    EXPECT_EQ(verdict.failures, std::vector<std::string>()) << precision;
    EXPECT_FALSE(verdict.offers.empty());
}

HostTensor filled(Type type, Ints const& shape, double value) { return randomTensor(type, shape, 1, value, value); }

/// Ones, but for a NaN and both infinities, each far from the others.
HostTensor withOddElements(Ints const& shape) {
    HostTensor tensor = filled(Type::kFloat32, shape, 1);
    int64_t const count = tensor.count();
    storeElement(tensor.bytes.data(), tensor.type, count / 7, NAN);
    storeElement(tensor.bytes.data(), tensor.type, count / 2 + 30, INFINITY);
    storeElement(tensor.bytes.data(), tensor.type, count - 17, -INFINITY);
    return tensor;
}

/// Weights that no type rounds to 0.
Value positive(Scene& s, Ints const& shape) { return s.weights(shape, Type::kFloat32, {0.5, 1}); }

ops::Conv window(int64_t stride, int64_t groups, Program epilogue = {}) {
    return {{stride, stride}, {1, 1}, {1, 1}, {1, 1}, groups, std::move(epilogue)};
}

TEST(CudaVendor, KeepsTheTailOfADeepSum) {
    KILN_SKIP_WITHOUT_GPU();
    for (Ints const& sizes : {Ints{1, 8, 11528}, Ints{32, 32, 11528}, Ints{32, 32, 46088}}) {
        HostTensor tail = filled(Type::kFloat16, {sizes[2], sizes[1]}, 0);
        for (int64_t index = tail.count() - 8 * sizes[1]; index < tail.count(); ++index) {
            storeElement(tail.bytes.data(), tail.type, index, 1);
        }
        expectRight("cublas.matmul", "fp16", [&](Scene& s) {
            s.test(ops::MatMul{}, {s.given(filled(Type::kFloat16, {sizes[0], sizes[2]}, 1)), s.given(tail)});
        });
    }
}

/// One plan multiplies matrices of each of the sizes: count, rows, columns and depth.
void expectExactProducts(Type type, Ints const& least, Ints const& usual, Ints const& most,
                         std::vector<Ints> const& sizes) {
    TestGraph const graph;
    Shape dims;
    for (size_t index = 0; index < 4; ++index) {
        dims.push_back(least[index] == most[index] ? Dim(most[index]) : graph.symbol(text("n", index)));
    }
    auto const left = [](auto const& all) { return std::vector{all[0], all[1], all[3]}; };
    auto const right = [](auto const& all) { return std::vector{all[0], all[3], all[2]}; };
    graph.output(ops::matmul(graph, graph.input("a", type, left(dims)), graph.input("b", type, right(dims))), "y");
    ShapeRanges const profile{{"a", {left(least), left(usual), left(most)}},
                              {"b", {right(least), right(usual), right(most)}}};
    Runner runner(graph, {{{"backend", "cuda"}, {"disable-tactics", "cuda.matmul.*"}}, {profile}});
    for (Ints const& size : sizes) {
        // Only the first term and the last count.
        HostTensor ends = filled(type, right(size), 0);
        for (int64_t index = 0; index < ends.count(); ++index) {
            int64_t const term = index / size[2] % size[3];
            storeElement(ends.bytes.data(), type, index, (term == 0 ? 1 : 0) + (term == size[3] - 1 ? 2 : 0));
        }
        EXPECT_TRUE(isClose(runner.run({{"a", filled(type, left(size), 1)}, {"b", ends}}).at("y"),
                            filled(type, {size[0], size[1], size[2]}, 3), 0))
            << toText(size);
    }
}

TEST(CudaVendor, KeepsTheTailAtEveryDepthOfARange) {
    KILN_SKIP_WITHOUT_GPU();
    std::vector<Ints> sizes{{1, 32, 32, 1}, {1, 32, 32, 46088}};
    for (int64_t splits = 2; splits <= 40; ++splits) {
        sizes.push_back({1, 32, 32, 640 * splits + 8});
    }
    expectExactProducts(Type::kFloat16, {1, 32, 32, 1}, {1, 32, 32, 8192}, {1, 32, 32, 50000}, sizes);
}

TEST(CudaVendor, ReusesAlgorithmsOverARange) {
    KILN_SKIP_WITHOUT_GPU();
    std::vector<Ints> rows;
    std::vector<Ints> lengths;
    for (int64_t length = 1; length <= 600; length += 1 + length / 6) {
        rows.push_back({1, length, 32, 11528});
        lengths.push_back({1 + length % 3, length, length, length});
    }
    for (Type const type : {Type::kFloat16, Type::kFloat32}) {
        expectExactProducts(type, {1, 1, 32, 11528}, {1, 64, 32, 11528}, {1, 600, 32, 11528}, rows);
        expectExactProducts(type, {1, 1, 1, 1}, {2, 77, 77, 77}, {3, 600, 600, 600}, lengths);
    }
}

TEST(CudaVendor, CarriesNanThroughTheReluOfAProduct) {
    KILN_SKIP_WITHOUT_GPU();
    for (char const* const precision : {"fp32", "tf32", "fp16"}) {
        for (int64_t const depth : {64, 67}) {
            expectRight("cublas.matmul", precision, [&](Scene& s) {
                s.test(ops::MatMul{chain({kAdd, kRelu})},
                       {s.given(withOddElements({200, depth})), positive(s, {depth, 96}), s.weights({96})});
            });
        }
    }
}

TEST(CudaVendor, KeepsOddInputsInsideTheirWindows) {
    KILN_SKIP_WITHOUT_CUDNN();
    for (char const* const precision : {"fp32", "fp16"}) {
        for (int64_t const groups : {1, 8}) {
            expectRight("cudnn.conv", precision, [&](Scene& s) {
                s.test(window(1, groups, chain({kAdd, kRelu})),
                       {s.given(withOddElements({2, 32, 14, 14})), positive(s, {32, 32 / groups, 3, 3}),
                        s.weights({32, 1, 1})});
            });
            expectRight("cudnn.deconv", precision, [&](Scene& s) {
                s.test(ops::Deconv{window(2, groups)},
                       {s.given(withOddElements({2, 32, 14, 14})), positive(s, {32, 32 / groups, 3, 3})});
            });
        }
    }
}

TEST(CudaVendor, GivesASeparateEpilogueTheSumsOfAConvolutionInFp32) {
    KILN_SKIP_WITHOUT_CUDNN();
    auto const operands = [](Scene& s) {
        return Values{s.input(Type::kFloat32, {2, 16, 9, 9}, {100, 200}),
                      s.weights({16, 16, 3, 3}, Type::kFloat32, {100, 200}),
                      s.weights({16, 1, 1}, Type::kFloat32, {1e-3, 2e-3})};
    };
    expectRight("cudnn.conv", "fp16", [&](Scene& s) { s.test(window(1, 1, chain({kMultiply})), operands(s)); });
    expectRight("cudnn.deconv", "fp16",
                [&](Scene& s) { s.test(ops::Deconv{window(2, 1, chain({kMultiply}))}, operands(s)); });
}

/// The verdicts in a folder of compiled kernels whose records hold `words`, by their files' names.
std::map<std::string, std::string> verdictsWith(fs::path const& folder, std::string const& words) {
    std::map<std::string, std::string> records;
    for (fs::path const& path : fs::directory_iterator(folder)) {
        std::ostringstream file;
        file << std::ifstream(path).rdbuf();
        if (path.filename().string().starts_with("verdict-") && file.view().find(words) != std::string::npos) {
            records[path.filename()] = cuda::decodeCachedKernel(file.view());
        }
    }
    return records;
}

TEST(CudaVendor, ScalesFloat8SumsBeforeItNarrowsThemWhenTheEpilogueIsRefused) {
    KILN_SKIP_WITHOUT_GPU();
    if (!sharedHost().device({{"backend", "cuda"}}).computesIn(Type::kFloat8)) {
        GTEST_SKIP() << "no FP8";
    }
    auto const build = [](Scene& s) {
        Program const scaled{{.opcode = kInput, .type = Type::kFloat32},
                             {.opcode = kConstant, .type = Type::kFloat32, .real = 0x1p-16},
                             {.opcode = kMultiply, .type = Type::kFloat32, .operands = {0, 1}},
                             {.opcode = kRelu, .type = Type::kFloat32, .operands = {2}}};
        s.test(ops::QuantizedMatMul{{scaled}},
               {s.input(Type::kFloat8, {64, 128}, {100, 400}), s.weights({128, 64}, Type::kFloat8, {100, 400})});
    };
    fs::path const folder = fs::temp_directory_path() / text("kiln-refusals-", getpid());
    fs::create_directories(folder / "refusing");
    expectRight("cublas.quantizedMatmul", "fp16", build, {{"cuda.cache-dir", folder}});
    auto const fused = verdictsWith(folder, " relu");
    EXPECT_FALSE(fused.empty());
    for (auto const& [name, record] : fused) {
        std::ofstream(folder / "refusing" / name)
            << cuda::encodeCachedKernel(record.substr(0, record.find('\n')) + "\nrefused: by a test");
    }
    expectRight("cublas.quantizedMatmul", "fp16", build, {{"cuda.cache-dir", folder / "refusing"}});
    EXPECT_EQ(verdictsWith(folder / "refusing", " relu"), verdictsWith(folder / "refusing", "by a test"));
    EXPECT_FALSE(verdictsWith(folder / "refusing", "to float32").empty());
    fs::remove_all(folder);
}

TEST(CudaVendor, ProbesWhileAStreamIsBeingCaptured) {
    KILN_SKIP_WITHOUT_GPU();
    cuda::Stream const stream = cuda::makeStream();
    vendor::Sums const sums{Type::kFloat32, Type::kFloat32, {},        1,         1, 1, 1, 1,
                            {{{0, 0}}},     {1, 1, 1},      {1, 1, 1}, {1, 1, 1}, 0};
    auto const clear = [](vendor::Addresses const& addresses, cudaStream_t own) {
        cuda::check(cudaMemsetAsync(addresses.result, 0, sizeof(float), own), "clear a result");
    };
    ASSERT_EQ(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal), cudaSuccess);
    EXPECT_EQ(vendor::faultOnGpu(sums, 0, clear), "with ordinary operands it gives 0.000000 for 2.000000");
    cudaGraph_t graph = nullptr;
    ASSERT_EQ(cudaStreamEndCapture(stream.get(), &graph), cudaSuccess);
    cuda::Recording const recording(graph);
    size_t nodes = 1;
    EXPECT_EQ(cudaGraphGetNodes(graph, nullptr, &nodes), cudaSuccess);
    EXPECT_EQ(nodes, 0);
}

} // namespace
} // namespace kiln::test
