// The "cpu" back end: host memory, and a queue whose work is done when a launch returns.
#include "backends/cpu/support/threads.h"
#include "kernels/cpu/parallel.h"

#include <kiln/sdk/manifest.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <optional>

#include <sys/mman.h>

namespace kiln::cpu {
namespace {

/// Nothing if the work fails.
std::optional<double> millisecondsOf(VWork& work, VErrorSink& error) {
    auto const start = std::chrono::steady_clock::now();
    if (!work.launch(error)) {
        return std::nullopt;
    }
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

/// The fastest of a few runs, since other processes only ever add time; more runs until a second one confirms it.
double fastestOfRepeats(VWork& work, VErrorSink& error) {
    constexpr int kLeastRuns = 3;
    constexpr int kMostRuns = 20;
    constexpr double kAgreement = 1.05;
    // Runs that end before a sleeping worker is back agree with each other, and are all slow.
    constexpr double kLeastMilliseconds = 2;
    constexpr double kMostMilliseconds = 200;
    double fastest = INFINITY;
    double second = INFINITY;
    double total = 0;
    for (int runs = 0; runs < kMostRuns; ++runs) {
        bool const isConfirmed = total >= kLeastMilliseconds && second <= fastest * kAgreement;
        if (runs >= kLeastRuns && (isConfirmed || total > kMostMilliseconds)) {
            break;
        }
        std::optional<double> const elapsed = millisecondsOf(work, error);
        if (!elapsed) {
            return 0;
        }
        second = std::min(second, std::max(fastest, *elapsed));
        fastest = std::min(fastest, *elapsed);
        total += *elapsed;
    }
    return fastest;
}

class Queue final : public Implements<VQueue> {
public:
    explicit Queue(int threads) : mThreads(threads) {}

    bool useStream(void* /*stream*/, VErrorSink& /*error*/) noexcept override { return true; }
    void* ownStream() noexcept override { return nullptr; }
    void* stream() noexcept override { return nullptr; }
    bool copy(void* to, void const* from, size_t bytes, Direction /*direction*/,
              VErrorSink& /*error*/) noexcept override {
        if (bytes != 0) {
            std::memmove(to, from, bytes);
        }
        return true;
    }
    bool synchronize(VErrorSink& /*error*/) noexcept override { return true; }
    int64_t countLaunches(VWork& /*work*/, VErrorSink& /*error*/) noexcept override { return -1; }

    bool replay(uint64_t key, VWork& work, VErrorSink& error) noexcept override {
        std::optional<uint64_t>& serial = mSerialKeys[key % mSerialKeys.size()];
        if (serial == key) {
            return work.launch(error);
        }
        bool succeeded = false;
        int64_t const jobs = withStandingTeam(mThreads, [&] { succeeded = work.launch(error); });
        if (jobs == 0) {
            serial = key;
        }
        return succeeded;
    }

    /// Repeats have a standing team, as replays do.
    double measure(VWork& work, bool repeatable, VErrorSink& error) noexcept override {
        if (!repeatable) {
            return millisecondsOf(work, error).value_or(0);
        }
        double fastest = 0;
        withStandingTeam(mThreads, [&] { fastest = fastestOfRepeats(work, error); });
        return fastest;
    }

private:
    int mThreads;
    /// Work that had nothing to share out, and is not worth waking a team for.
    std::array<std::optional<uint64_t>, 16> mSerialKeys;
};

std::string processorName() {
    std::ifstream info("/proc/cpuinfo");
    for (std::string line; std::getline(info, line);) {
        if (line.starts_with("model name")) {
            return line.substr(std::min(line.find(':') + 2, line.size()));
        }
    }
    return "CPU";
}

class Device final : public Implements<VDevice> {
public:
    explicit Device(Environment settings)
        : mThreads(threadCount(settings)), mEmulatesFloat8(settings.flag("cpu.emulate-fp8")),
          mEmulatesHalves(settings.flag("emulate-16-bit")), mIdentity(text(processorName(), ", threads: ", mThreads)) {}

    /// Estimates only rank offers, so the figures are those of a typical core.
    DeviceTraits traits() const noexcept override {
        return {.identity = mIdentity.c_str(),
                .alignment = 8,
                .isHost = true,
                .canRun = true,
                .bytesPerMicrosecond = 2e4 * mThreads,
                .flopsPerMicrosecond = 1e5 * mThreads,
                .launchMicroseconds = 1};
    }
    bool computesIn(Type type) const noexcept override {
        return type == Type::kFloat32 || type == Type::kInt8 || (type == Type::kFloat8 && mEmulatesFloat8) ||
               (isFloat(type) && sizeOf(type) == 2 && mEmulatesHalves);
    }

    void* allocate(size_t bytes, VErrorSink& error) noexcept override {
        constexpr size_t kHugePage = size_t{2} << 20U;
        void* block = nullptr;
        if (posix_memalign(&block, bytes >= kHugePage ? kHugePage : 256, std::max<size_t>(bytes, 1)) != 0) {
            error.fail(text("out of host memory: ", bytes, " bytes were asked for").c_str());
            return nullptr;
        }
        if (bytes >= kHugePage) {
            // Only advice: huge pages spare TLB misses and spread evenly over the L2 cache.
            madvise(block, bytes, MADV_HUGEPAGE);
        }
        return block;
    }
    void free(void* block) noexcept override { std::free(block); }
    VQueue* createQueue(VErrorSink& error) noexcept override {
        return guard(error, [&] { return new Queue(mThreads); });
    }

private:
    int mThreads;
    bool mEmulatesFloat8;
    bool mEmulatesHalves;
    std::string mIdentity;
};

class Backend final : public Implements<VBackend> {
public:
    char const* name() const noexcept override { return "cpu"; }
    int32_t priority() const noexcept override { return 0; }
    VDevice* open(VEnvironment const& environment, VErrorSink& error) const noexcept override {
        return guard(error, [&] { return new Device(Environment(environment)); });
    }
};

} // namespace

KILN_REGISTER(registry) { registry.raw().addBackend(new Backend); }

} // namespace kiln::cpu

KILN_DESCRIBED_PLUGIN("cpu", manifest) { manifest.option("cpu.emulate-fp8", kiln::OptionKind::kFlag); }
