// Opening the device and compiling for it. None of this needs a GPU.
#include "tests/core/fixtures.h"

#include <kiln/cuda.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>

#include <filesystem>
#include <fstream>
#include <thread>

namespace kiln::test {
namespace {

namespace fs = std::filesystem;

constexpr char const* kSource = R"(#include "prelude.cuh"
extern "C" __global__ void one(Float16* y) { *y = convert<Float16>(1); })";

std::string contentsOf(fs::path const& path) {
    std::ostringstream contents;
    contents << std::ifstream(path).rdbuf();
    return contents.str();
}

struct MemoryStore final : VCodeStore {
    std::map<std::string, std::string> entries;

    Span<char> find(char const* key) noexcept override { return entries.contains(key) ? entries[key] : Span<char>(); }
    Span<char> store(char const* key, Span<char> code) noexcept override {
        return entries[key].assign(code.begin(), code.end());
    }
};

class OfflineDevice : public testing::Test {
protected:
    ~OfflineDevice() override { fs::remove_all(mFolder); }

    cuda::VFunction* compile(Host const& host, char const* source = kSource, VCodeStore* code = nullptr) const {
        Checked checked;
        return checked(cuda::servicesOf(host.device(mSettings)).compile(source, "one", code, checked));
    }
    std::vector<fs::path> cachedFiles() const {
        std::error_code absent;
        return {fs::directory_iterator(mFolder, absent), fs::directory_iterator()};
    }

    fs::path mFolder = fs::temp_directory_path() / text("kiln-cuda-", getpid());
    Settings mSettings{{"backend", "cuda"}, {"cuda.offline", "sm_80"}, {"cuda.cache-dir", mFolder}, {"effort", "0"}};
};

TEST_F(OfflineDevice, DescribesItsTargetAndRefusesToRun) {
    VDevice& device = sharedHost().device(mSettings);
    EXPECT_FALSE(device.traits().canRun);
    EXPECT_EQ(cuda::servicesOf(device).properties()->architecture, 80);
    EXPECT_EQ(device.queryInterface(cuda::kServicesId, cuda::kServicesVersion + 1), nullptr);
    Checked checked;
    EXPECT_TRUE(failsWith("cuda.offline", [&] { checked(device.allocate(16, checked)); }));
}

TEST_F(OfflineDevice, NamesAWrongTarget) {
    for (char const* const target : {"sm_75", "hopper", "sm_90x"}) {
        mSettings["cuda.offline"] = target;
        EXPECT_TRUE(failsWith(text("cuda.offline is '", target, "'"), [&] { sharedHost().device(mSettings); }));
    }
}

TEST(CudaEmulation, RunsTheCodeOfAnOlderGpu) {
    KILN_SKIP_WITHOUT_GPU();
    if (cuda::servicesOf(sharedHost().device({{"backend", "cuda"}})).properties()->architecture == 80) {
        GTEST_SKIP() << "no architecture is older";
    }
    VDevice& device = sharedHost().device({{"backend", "cuda"}, {"cuda.emulate", "sm_80"}});
    EXPECT_EQ(cuda::servicesOf(device).properties()->architecture, 80);
    EXPECT_TRUE(device.traits().canRun);
    char const* const source = R"(static_assert(__CUDA_ARCH__ == 800); extern "C" __global__ void one() {})";
    Checked checked;
    EXPECT_TRUE(checked(checked(cuda::servicesOf(device).compile(source, "one", nullptr, checked))->load(0, checked)));
}

TEST_F(OfflineDevice, EmulatesOnlyOlderArchitectures) {
    mSettings["cuda.offline"] = "sm_90";
    mSettings["cuda.emulate"] = "sm_80";
    EXPECT_NE(compile(Host(), R"(static_assert(__CUDA_ARCH__ == 800); extern "C" __global__ void one() {})"), nullptr);
    for (char const* const target : {"sm_90", "sm_100"}) {
        mSettings["cuda.emulate"] = target;
        EXPECT_TRUE(failsWith("must be older", [&] { sharedHost().device(mSettings); }));
    }
}

TEST_F(OfflineDevice, ReportsWhatTheCompilerSays) {
    EXPECT_TRUE(failsWith("undeclaredName", [&] { compile(sharedHost(), "int x = undeclaredName;"); }));
}

TEST_F(OfflineDevice, GivesThreadsOneFunctionForOneSource) {
    Host const host;
    cuda::VFunction* functions[3] = {};
    {
        std::vector<std::jthread> threads;
        for (cuda::VFunction*& function : functions) {
            threads.emplace_back([&] { function = compile(host); });
        }
    }
    EXPECT_EQ(functions[0], functions[1]);
    EXPECT_EQ(functions[0], functions[2]);
    EXPECT_EQ(cachedFiles().size(), 1);
}

TEST_F(OfflineDevice, ReusesACachedFileUnlessItIsDamaged) {
    compile(Host());
    fs::path const file = cachedFiles().at(0);
    std::string const whole = contentsOf(file);
    fs::file_time_type const earlier = fs::last_write_time(file) - std::chrono::hours(1);
    fs::last_write_time(file, earlier);
    compile(Host());
    EXPECT_EQ(fs::last_write_time(file), earlier);

    fs::resize_file(file, whole.size() / 2);
    RecordingLog log;
    compile(Host({}, &log));
    EXPECT_EQ(occurrences(log.warnings, "rebuilding the cached kernel"), 1);
    EXPECT_EQ(contentsOf(file), whole);
}

TEST_F(OfflineDevice, DropsTheKernelsThatWereUsedLongestAgoAndNoOtherFile) {
    auto const compileNumber = [&](int number) {
        std::vector<fs::path> const before = cachedFiles();
        compile(Host(), text(kSource, " // ", number).c_str());
        std::vector<fs::path> added = cachedFiles();
        std::erase_if(added, [&](fs::path const& path) { return std::ranges::count(before, path) > 0; });
        return added.empty() ? fs::path() : added[0];
    };
    fs::path const first = compileNumber(1);
    fs::path const second = compileNumber(2);
    std::ofstream(mFolder / "notes-sm_80.txt") << std::string(1 << 20, 'x');
    mSettings["cuda.cache-limit"] = text(fs::file_size(first) * 5 / 2);
    compileNumber(1);
    fs::path const third = compileNumber(3);
    EXPECT_TRUE(fs::exists(first) && fs::exists(third) && fs::exists(mFolder / "notes-sm_80.txt"));
    EXPECT_FALSE(fs::exists(second));
}

TEST_F(OfflineDevice, CompilesNothingThatThePlanHolds) {
    MemoryStore plan;
    compile(Host(), kSource, &plan);
    ASSERT_EQ(plan.entries.size(), 1);
    fs::remove_all(mFolder);
    compile(Host(), kSource, &plan);
    EXPECT_TRUE(cachedFiles().empty());
}

TEST_F(OfflineDevice, WorksWithACacheThatCannotBeWritten) {
    mSettings["cuda.cache-dir"] = "/dev/null/cache";
    EXPECT_NE(compile(Host()), nullptr);
}

TEST_F(OfflineDevice, CompilesEqualLayersOnce) {
    Host const host;
    TestGraph const graph(host);
    Value x = graph.input("x", Type::kFloat32, {graph.symbol("n"), 96});
    for (uint64_t layer = 0; layer < 12; ++layer) {
        Value const bias = constantOf(graph, randomTensor(Type::kFloat32, {96}, layer));
        x = ops::softmax(graph, ops::compute(graph, Opcode::kAdd, {x, bias}), 1);
    }
    graph.output(x, "y");
    host.build(graph.raw(), {mSettings, {{{"x", {{1, 96}, {4, 96}, {9, 96}}}}}});
    EXPECT_EQ(cachedFiles().size(), 2);
}

TEST(Device, SaysWhyItDoesNotOpen) {
    char const* const reason = whyUnavailable("cuda").empty() ? "'cuda.device' is '99'" : "GPU";
    EXPECT_TRUE(failsWith(reason, [] { sharedHost().device({{"backend", "cuda"}, {"cuda.device", "99"}}); }));
}

TEST(Device, MapsNoCudaLibraryForTheCpu) {
    // This style starts the program anew, where no other test has opened the device.
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    auto const runOnCpu = [] {
        TestGraph const graph;
        graph.output(ops::softmax(graph, graph.input("x", Type::kFloat32, {3}), 0), "y");
        run(graph, randomInputs(graph));
        std::string const maps = contentsOf("/proc/self/maps");
        auto const has = [&](char const* name) { return maps.find(name) != std::string::npos; };
        std::_Exit(has("/cuda.so") && !has("/libcuda") && !has("/libnvrtc") && !has("/libcublas") ? 0 : 1);
    };
    EXPECT_EXIT(runOnCpu(), testing::ExitedWithCode(0), "");
}

} // namespace
} // namespace kiln::test
