#include "tools/conformance/plugin_check.h"

#include "tools/conformance/checker.h"
#include "tools/conformance/guarded_memory.h"
#include "tools/conformance/specimen.h"

#include <algorithm>
#include <cfenv>
#include <cmath>

namespace kiln::test {
namespace {

using enum Finding::Outcome;

constexpr char const* kAskForSample = "add one to the plugin's manifest";

void throwFailures(Verdict const& verdict) {
    if (!verdict.failures.empty()) {
        fail(verdict.failures.front());
    }
}

/// Magnitudes that thin out up to 4.
Ints taperingCounts(int64_t weight) {
    Ints counts(kHistogramBins);
    for (int step = 0; step <= 1000; ++step) {
        counts[bitCast<uint32_t>(static_cast<float>(step) / 250) >> kHistogramShift] += weight * (1001 - step);
    }
    return counts;
}

class PluginCheck {
public:
    PluginCheck(Specimen const& plugin, std::function<void(Finding const&)> const& report)
        : mPlugin(plugin), mReport(report) {}

    void run() {
        for (auto const& backend : mPlugin.backends) {
            check(text("back end ", backend->name()), [&] { checkBackend(backend->name()); });
        }
        for (Specimen::Sample const& sample : mPlugin.samples) {
            check("sample " + sample.name, [&] { checkSample(sample); });
        }
        for (auto const& op : mPlugin.ops) {
            check(text("op ", op->name()), [&] { requireSampleWith(op->name()); });
        }
        for (auto const& rewrite : mPlugin.rewrites) {
            check(text("rewrite ", rewrite->name()), [&] { requireSampleChangedBy(rewrite->name()); });
        }
        for (auto const& tactic : mPlugin.tactics) {
            check(text("tactic ", tactic->name()),
                  [&] { checkTactic({tactic->name(), tactic->op(), tactic->device()}); });
        }
        for (auto const& algorithm : mPlugin.calibrators) {
            check(text("calibrator ", algorithm->name()), [&] { checkCalibrator(*algorithm); });
        }
    }

private:
    /// `body` throws, or may leave another outcome than a plain pass in mFinding.
    void check(std::string subject, std::function<void()> const& body) {
        mFinding = {kPassed, std::move(subject), ""};
        try {
            body();
        } catch (Error const& error) {
            mFinding = {kFailed, mFinding.subject, error.what()};
        }
        mReport(mFinding);
    }

    Host const& host() const { return mPlugin.host(); }

    void checkBackend(std::string const& backend) const {
        VDevice& device = host().device({{"backend", backend}});
        Checked checked;
        Owned<VQueue> const queue(checked(device.createQueue(checked)));
        GuardedMemory memory(device);
        std::vector<char> const sent = randomTensor(Type::kInt8, {1001}, 1, -99, 99).bytes;
        std::vector<char> received(sent.size());
        DeviceBlock const first = allocateBlock(memory, sent.size());
        DeviceBlock const second = allocateBlock(memory, sent.size());
        checked(queue->copy(first.get(), sent.data(), sent.size(), Direction::kToDevice, checked));
        checked(queue->copy(second.get(), first.get(), sent.size(), Direction::kWithinDevice, checked));
        checked(queue->copy(received.data(), second.get(), sent.size(), Direction::kToHost, checked));
        memory.check();
        if (received != sent) {
            fail("bytes that were copied to it, within it and back have changed");
        }
        if ((reinterpret_cast<uintptr_t>(first.get()) | reinterpret_cast<uintptr_t>(second.get())) % 256 != 0) {
            fail("its blocks are not aligned to 256 bytes");
        }
    }

    /// On the CPU: the reference writes all of each output and nothing else, and rewrites keep its results.
    void checkSample(Specimen::Sample const& sample) const {
        Case const scenario = sample.asCase();
        Scene scene(host(), "fp32");
        scenario.build(scene);
        Runner reference(scene.graph(), {{{"reference", "true"}}, {scene.profile()}}, host());
        for (auto const& [name, output] : reference.run(scene.runs().back())) {
            if (isFloat(output.type) && GuardedMemory::holdsPoison(output.bytes, sizeOf(output.type))) {
                fail("the reference leaves a part of the output '", name, "' unwritten");
            }
        }
        throwFailures(
            Checker(host(), {{"backend", "cpu"}, {"disable-rewrites", ""}}, {}).check({"", &scenario, "fp32"}));
    }

    static std::vector<std::string> opsOf(VGraph const& graph) {
        std::vector<std::string> ops;
        std::ranges::transform(graph.nodes(), std::back_inserter(ops), &NodeInfo::op);
        return ops;
    }

    Owned<VGraph> optimized(Specimen::Sample const& sample, std::string const& disabled) const {
        return host().optimize(*sample.graph,
                               {{{"backend", "cpu"}, {"disable-rewrites", disabled}}, {sample.profile()}});
    }

    /// A fused op only appears once the rewrites have run.
    void requireSampleWith(std::string const& op) const {
        if (std::ranges::none_of(mPlugin.samples, [&](Specimen::Sample const& sample) {
                return std::ranges::count(opsOf(*sample.graph), op) > 0 ||
                       std::ranges::count(opsOf(*optimized(sample, "")), op) > 0;
            })) {
            fail("no sample has it; ", kAskForSample);
        }
    }

    void requireSampleChangedBy(std::string const& rewrite) const {
        auto const saved = [&](Specimen::Sample const& sample, std::string const& disabled) {
            StringSink bytes;
            Checked checked;
            checked(host().raw().saveGraph(*optimized(sample, disabled), bytes, checked));
            return bytes.bytes;
        };
        if (std::ranges::all_of(mPlugin.samples, [&](Specimen::Sample const& sample) {
                return saved(sample, "") == saved(sample, rewrite);
            })) {
            fail("it changes no sample; ", kAskForSample);
        }
    }

    /// Empty when the device is not here. Without a GPU, CUDA code can still be compiled.
    Settings settingsFor(std::string const& device) {
        Settings settings{{"backend", device == "*" ? "cpu" : device}};
        try {
            host().device(settings);
            return settings;
        } catch (Error const& error) {
            mFinding = {kSkipped, mFinding.subject, error.what()};
        }
        try {
            settings["cuda.offline"] = "sm_90";
            host().device(settings);
            mFinding.detail = "there is no GPU, so it was only compiled";
            return settings;
        } catch (Error const&) {
            return {};
        }
    }

    /// Forces each offer that the tactic makes, and gives the number of trials with one.
    static size_t runTrials(Checker checker, std::vector<Trial> const& trials) {
        size_t count = 0;
        for (Trial const& trial : trials) {
            try {
                if (checker.supports(trial.precision) && checker.bidders(trial).contains(checker.tactics()[0].name)) {
                    throwFailures(checker.check(trial));
                    ++count;
                }
            } catch (Error const& error) {
                fail("case '", trial.scenario->name, "' in ", trial.precision, ": ", error.what());
            }
        }
        return count;
    }

    void checkTactic(TacticEntry const& tactic) {
        Settings settings = settingsFor(tactic.device);
        if (settings.empty()) {
            return;
        }
        size_t count = runTrials({host(), settings, {tactic}}, trialsOf(tactic.op));
        settings["disable-rewrites"] = "";
        for (Specimen::Sample const& sample : mPlugin.samples) {
            Case const scenario = sample.asCase();
            count += runTrials({host(), settings, {tactic}},
                               {{tactic.op, &scenario, "fp32"}, {tactic.op, &scenario, "fp16"}});
        }
        if (count == 0) {
            fail("it makes no offer for any case or sample of '", tactic.op, "'; ", kAskForSample);
        }
        if (mFinding.outcome == kPassed) {
            mFinding.detail = text("cases: ", count);
        }
    }

    void checkCalibrator(VCalibrationAlgorithm const& algorithm) const {
        auto const rangeOf = [&](Ints const& counts, Type target) {
            Checked checked;
            double const range =
                checked(algorithm.range({sizeof(Statistics), counts, 4, target}, *host().raw().environment(), checked));
            // With a larger one, all of them would round to zero.
            if (!(range > 0 && range < 4 * 256)) {
                fail("it gives the range ", range, " for magnitudes up to 4");
            }
            return range;
        };
        Ints constant(kHistogramBins);
        constant[bitCast<uint32_t>(4.0F) >> kHistogramShift] = 1;
        Ints outlier = constant;
        outlier[bitCast<uint32_t>(0.01F) >> kHistogramShift] = 1 << 30;
        for (Type const target : {Type::kInt8, Type::kFloat8}) {
            rangeOf(constant, target);
            // Scaling by a power of two changes no rounding.
            if (rangeOf(taperingCounts(1), target) != rangeOf(taperingCounts(1024), target)) {
                fail("its range changes when all counts are multiplied by one number");
            }
            // A min() or max() hides a NaN, and leaves a range that is valid but has nothing to do with the counts.
            std::feclearexcept(FE_INVALID);
            double const ofOutlier = rangeOf(outlier, target);
            if (std::fetestexcept(FE_INVALID) != 0 && ofOutlier == rangeOf(constant, target)) {
                fail("it computes NaN on the way, and its range does not depend on the counts; if it multiplies "
                     "empty bins by binStart(), compile it again with this release's headers");
            }
        }
    }

    Specimen const& mPlugin;
    std::function<void(Finding const&)> const& mReport;
    Finding mFinding{};
};

} // namespace

void checkPlugin(std::string const& path, Settings settings, std::function<void(Finding const&)> const& report) {
    Specimen const plugin(path, std::move(settings));
    if (plugin.ops.empty() && plugin.rewrites.empty() && plugin.tactics.empty() && plugin.backends.empty() &&
        plugin.calibrators.empty()) {
        fail("it registers nothing");
    }
    PluginCheck(plugin, report).run();
}

} // namespace kiln::test
