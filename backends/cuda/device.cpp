// The "cuda" back end: finds the GPU, and gives its memory, queues and services.
#include "backends/cuda/compiler.h"
#include "backends/cuda/pointwise.h"
#include "backends/cuda/queue.h"
#include "backends/cuda/status.h"

#include <kiln/sdk/manifest.h>

#include <charconv>

namespace kiln::cuda {
namespace {

constexpr int kOldestArchitecture = 80;
/// Its kernels run on no newer GPU.
constexpr int kFirstWithOwnInstructions = 90;

struct Gpu {
    std::string name;
    Properties properties;
    double bytesPerMicrosecond;
    double clocksPerMicrosecond;
    Code code = Code::kCubin;
};

/// -1 unless all of `digits` is a number.
int parseNumber(std::string_view digits) {
    int number = -1;
    auto const [end, status] = std::from_chars(digits.begin(), digits.end(), number);
    return status == std::errc() && end == digits.end() ? number : -1;
}

/// The largest GPU of the architecture stands in for it.
Gpu absentGpu(Environment settings, char const* key) {
    std::string const target = settings.setting(key);
    int const architecture = target.starts_with("sm_") ? parseNumber(target.substr(3)) : -1;
    if (architecture < kOldestArchitecture) {
        fail("the setting ", key, " is '", target, "'; expected sm_80 or a newer architecture, such as sm_90");
    }
    if (architecture == 80) {
        return {"offline", {sizeof(Properties), -1, architecture, 108, 163 * 1024}, 2.0e6, 1410};
    }
    if (architecture / 10 == 9 || architecture / 10 == 10) {
        return {"offline", {sizeof(Properties), -1, architecture, 132, 227 * 1024}, 3.35e6, 1980};
    }
    return {"offline", {sizeof(Properties), -1, architecture, 84, 99 * 1024}, 1.0e6, 1800};
}

int chooseOrdinal(Environment settings) {
    int count = 0;
    if (cudaError_t const status = cudaGetDeviceCount(&count); status != cudaSuccess) {
        int driver = 0;
        cudaDriverGetVersion(&driver);
        fail("no usable NVIDIA GPU: ", driver == 0 ? "no driver is installed" : cudaGetErrorString(status));
    }
    int current = 0;
    check(cudaGetDevice(&current), "tell the current GPU");
    return static_cast<int>(settings.integer("cuda.device", current, 0, count - 1));
}

Gpu presentGpu(int ordinal) {
    cudaDeviceProp found{};
    check(cudaGetDeviceProperties(&found, ordinal), "read the GPU's properties");
    std::string const name = found.name;
    int const architecture = found.major * 10 + found.minor;
    if (architecture < kOldestArchitecture) {
        fail("the GPU '", name, "' is sm_", architecture, "; Kiln needs sm_80 or newer");
    }
    auto const megahertz = [&](cudaDeviceAttr clock) {
        int kilohertz = 0;
        check(cudaDeviceGetAttribute(&kilohertz, clock, ordinal), "read the GPU's clocks");
        return kilohertz / 1000.0;
    };
    return {name,
            {sizeof(Properties), ordinal, architecture, found.multiProcessorCount,
             static_cast<uint32_t>(found.sharedMemPerBlockOptin)},
            2 * megahertz(cudaDevAttrMemoryClockRate) * found.memoryBusWidth / 8,
            megahertz(cudaDevAttrClockRate)};
}

/// The GPU gets only the instructions and the shared memory of an older one.
Gpu emulating(Gpu gpu, Properties const& older) {
    if (older.architecture >= gpu.properties.architecture || older.architecture >= kFirstWithOwnInstructions) {
        fail("the setting cuda.emulate is sm_", older.architecture, "; it must be older than sm_",
             kFirstWithOwnInstructions, " and than the GPU '", gpu.name, "', which is sm_",
             gpu.properties.architecture);
    }
    gpu.properties.architecture = older.architecture;
    gpu.properties.sharedBytes = std::min(gpu.properties.sharedBytes, older.sharedBytes);
    gpu.code = Code::kPtx;
    return gpu;
}

Gpu chooseGpu(Environment settings) {
    Gpu gpu = settings.setting("cuda.offline").empty() ? presentGpu(chooseOrdinal(settings))
                                                       : absentGpu(settings, "cuda.offline");
    if (settings.setting("cuda.emulate").empty()) {
        return gpu;
    }
    return emulating(std::move(gpu), absentGpu(settings, "cuda.emulate").properties);
}

/// Of FP16 tensor cores.
double flopsPerMultiprocessorClock(int architecture) {
    if (architecture / 10 == 9 || architecture / 10 == 10) {
        return 4096;
    }
    return architecture == 80 ? 2048 : 1024;
}

Branching branchingOf(Environment settings) {
    constexpr char const* kKey = "cuda.branches";
    if (settings.setting(kKey).empty()) {
        return Branching::kWhereFaster;
    }
    return settings.flag(kKey) ? Branching::kAlways : Branching::kNever;
}

class Device final : public Implements<VDevice>, public VServices {
public:
    Device(Gpu gpu, VEnvironment const& environment)
        : mGpu(std::move(gpu)), mIdentity(text(mGpu.name, ", sm_", mGpu.properties.architecture)),
          mBranching(branchingOf(Environment(environment))), mCompiler(mGpu.properties, mGpu.code, environment) {}

    void* queryInterface(char const* id, uint32_t version) noexcept override {
        bool const isServices = std::string_view(id) == kServicesId && version <= kServicesVersion;
        return isServices ? static_cast<VServices*>(this) : nullptr;
    }

    DeviceTraits traits() const noexcept override {
        Properties const& gpu = mGpu.properties;
        double const flops =
            gpu.multiprocessors * mGpu.clocksPerMicrosecond * flopsPerMultiprocessorClock(gpu.architecture);
        return {mIdentity.c_str(), kVectorBytes, false, gpu.ordinal >= 0, mGpu.bytesPerMicrosecond, flops, 1.5};
    }

    bool computesIn(Type type) const noexcept override {
        return type == Type::kFloat32 || type == Type::kFloat16 || type == Type::kBFloat16 || type == Type::kInt8 ||
               (type == Type::kFloat8 && mGpu.properties.architecture >= 89);
    }

    void* allocate(size_t bytes, VErrorSink& error) noexcept override {
        return guard(error, [&] {
            activateGpu(mGpu.properties.ordinal);
            void* block = nullptr;
            check(cudaMalloc(&block, std::max<size_t>(bytes, 1)), text("allocate ", bytes, " bytes").c_str());
            return block;
        });
    }

    void free(void* block) noexcept override { cudaFree(block); }

    VQueue* createQueue(VErrorSink& error) noexcept override {
        return guard(error, [&] { return makeQueue(mGpu.properties.ordinal, mBranching).release(); });
    }

    Properties const* properties() const noexcept override { return &mGpu.properties; }

    bool activate(VErrorSink& error) const noexcept override {
        return guard(error, [&] { return activateGpu(mGpu.properties.ordinal), true; });
    }

    VFunction* compile(char const* source, char const* entry, VCodeStore* code, VErrorSink& error) noexcept override {
        return guard(error, [&] { return mCompiler.compile(source, entry, code); });
    }

    VKernel* createEpilogue(Problem const& problem, Epilogue const& epilogue, VErrorSink& error) noexcept override {
        return guard(error,
                     [&] { return new detail::KernelAdapter(kernelOf({epilogueDispatch(Task(problem), epilogue)})); });
    }

private:
    Gpu mGpu;
    std::string mIdentity;
    Branching mBranching;
    Compiler mCompiler;
};

class Backend final : public Implements<VBackend> {
public:
    char const* name() const noexcept override { return "cuda"; }
    int32_t priority() const noexcept override { return 100; }

    VDevice* open(VEnvironment const& environment, VErrorSink& error) const noexcept override {
        return guard(error, [&] { return new Device(chooseGpu(Environment(environment)), environment); });
    }
};

} // namespace

KILN_REGISTER(registry) { registry.raw().addBackend(new Backend); }

} // namespace kiln::cuda

KILN_DESCRIBED_PLUGIN("cuda", manifest) {
    manifest.option("cuda.branches", kiln::OptionKind::kFlag);
    manifest.option("cuda.cache-dir", kiln::OptionKind::kPath);
    manifest.option("cuda.cache-limit", kiln::OptionKind::kInteger);
    manifest.option("cuda.device", kiln::OptionKind::kInteger);
    manifest.option("cuda.emulate", kiln::OptionKind::kText);
    manifest.option("cuda.offline", kiln::OptionKind::kText);
}
