#include "tools/conformance/checker.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace kiln::test {
namespace {

bool isUnderTest(ChoicePoint const& point, std::string const& op) {
    // Core names its conversions after the values, so their names say nothing.
    return point.node->op == op && (op == kConvertOp || !std::string(point.node->name).starts_with(Scene::kStage));
}

void allowOnly(size_t chosen, size_t count, bool* allowed) {
    for (size_t index = 0; index < count; ++index) {
        allowed[index] = index == chosen;
    }
}

/// Notes who bids for the first node under test, and ends the build there.
class Probe final : public VSelector {
public:
    explicit Probe(std::string op) : mOp(std::move(op)) {}

    void select(ChoicePoint const& point, Span<Candidate> candidates, bool* allowed) noexcept override {
        bool const isReached = isUnderTest(point, mOp);
        allowOnly(isReached ? candidates.size() : 0, candidates.size(), allowed);
        for (Candidate const& candidate : isReached ? candidates : Span<Candidate>()) {
            bidders.insert(candidate.tactic);
        }
    }
    void report(ChoicePoint const& /*point*/, Candidate const& /*winner*/) noexcept override {}

    std::set<std::string> bidders;

private:
    std::string mOp;
};

/// Over a series of builds, forces each offer once. Other nodes take their first candidate, so nothing is timed.
class OfferWalk final : public VSelector {
public:
    /// Offers with the same key count as one, and those with an empty key are left out.
    using KeyOf = std::function<std::string(ChoicePoint const&, Span<Candidate>, size_t)>;

    OfferWalk(std::string op, KeyOf keyOf, std::set<std::string>& done)
        : mOp(std::move(op)), mKeyOf(std::move(keyOf)), mDone(done) {}

    void select(ChoicePoint const& point, Span<Candidate> candidates, bool* allowed) noexcept override {
        std::string& forced = mForced[point.name];
        size_t chosen = 0;
        for (size_t index = 0; index < candidates.size() && isUnderTest(point, mOp); ++index) {
            std::string const key = mKeyOf(point, candidates, index);
            std::string const label = text(candidates[index].tactic, "/", candidates[index].variant);
            bool const isNew = !key.empty() && !mDone.contains(key);
            if (isNew && forced.empty()) {
                forced = label;
                mDone.insert(key);
            } else if (isNew) {
                mHasMore = true;
            }
            chosen = label == forced ? index : chosen;
        }
        allowOnly(chosen, candidates.size(), allowed);
    }
    void report(ChoicePoint const& point, Candidate const& /*winner*/) noexcept override {
        bool const hasProgram =
            std::ranges::count(point.node->attributes, AttributeKind::kProgram, &Attribute::kind) > 0;
        mSteps.insert(text(point.node->op, hasProgram ? "+program" : ""));
    }

    std::set<std::string> const& steps() const { return mSteps; }

    std::vector<std::string> forced() const {
        std::vector<std::string> labels;
        for (auto const& [point, label] : mForced) {
            if (!label.empty()) {
                labels.push_back(label);
            }
        }
        return labels;
    }

    /// Whether another build is needed.
    bool advance() {
        mForced.clear();
        return std::exchange(mHasMore, false);
    }

private:
    std::string mOp;
    KeyOf mKeyOf;
    std::set<std::string>& mDone;
    std::map<std::string, std::string> mForced;
    std::set<std::string> mSteps;
    bool mHasMore = false;
};

/// Stands for an offer's source code. Each variant is compiled once for each pair of types. For the sake of the
/// generated parts, a tactic's first offer is also compiled for every case, in one of its precisions.
std::string kernelKey(Trial const& trial, ChoicePoint const& point, Span<Candidate> candidates, size_t index) {
    Candidate const& candidate = candidates[index];
    std::string key = text(candidate.tactic, "/", candidate.variant, " ", candidate.outputs[0].type);
    if (!candidate.inputs.empty()) {
        key += toText(candidate.inputs[0].type);
    }
    bool const isFirst = index == 0 || std::strcmp(candidates[index - 1].tactic, candidate.tactic) != 0;
    bool const isMainTrial = trial.precision == "fp16" || trial.scenario->precisions == Precisions::kFp32;
    return isFirst && isMainTrial ? text(key, trial.scenario->name, point.name) : key;
}

/// A scene's runs, and what they must give.
class Oracle {
public:
    Oracle(Host const& host, Scene const& scene, std::string const& precision)
        : mScene(scene), mInputs(scene.runs()), mTolerance(toleranceOf(precision)) {
        Runner reference(scene.graph(), {{{"reference", "true"}}, {scene.profile()}}, host);
        for (Tensors const& inputs : mInputs) {
            mExpected.push_back(reference.run(inputs));
        }
    }

    void verify(Runner& runner) const {
        for (size_t run = 0; run < mInputs.size(); ++run) {
            for (auto const& [name, actual] : runner.run(mInputs[run])) {
                HostTensor const& expected = mExpected[run].at(name);
                std::string const problem =
                    mScene.judge ? mScene.judge(actual)
                                 : difference(actual, expected, std::max(mTolerance, toleranceOf(expected.type)));
                if (!problem.empty()) {
                    fail("run ", run, ": '", name, "' ", problem);
                }
            }
        }
    }

private:
    Scene const& mScene;
    std::vector<Tensors> mInputs;
    std::vector<Tensors> mExpected;
    double mTolerance;
};

} // namespace

Inventory::Inventory(Host const& host) {
    StringSink json;
    host.raw().describePlugins(json);
    nlohmann::json const description = nlohmann::json::parse(json.bytes);
    for (nlohmann::json const& plugin : description.at("plugins")) {
        for (nlohmann::json const& backend : plugin.at("backends")) {
            backends.push_back(backend);
        }
        for (nlohmann::json const& tactic : plugin.at("tactics")) {
            tactics.push_back({tactic.at("name"), tactic.at("op"), tactic.at("device")});
        }
    }
}

std::vector<Trial> trialsOf(std::string const& op) {
    static std::vector<char const*> const kPrecisions[] = {
        {"fp32"}, {"fp32", "fp16"}, {"fp32", "tf32", "fp16", "bf16"}};
    std::vector<Trial> trials;
    for (Case const& scenario : casesByOp()[op]) {
        for (char const* precision : kPrecisions[static_cast<int>(scenario.precisions)]) {
            trials.push_back({op, &scenario, precision});
        }
    }
    return trials;
}

Checker::Checker(Host const& host, Settings settings, std::vector<TacticEntry> tactics)
    : mHost(host), mSettings(std::move(settings)), mTactics(std::move(tactics)), mDevice(host.device(mSettings)) {}

bool Checker::supports(std::string const& precision) const {
    if (precision == "tf32") {
        return !mDevice.traits().isHost;
    }
    return precision == "fp32" || mDevice.computesIn(precision == "fp16" ? Type::kFloat16 : Type::kBFloat16);
}

BuildOptions Checker::optionsFor(Trial const& trial, Scene const& scene, VSelector& selector) const {
    Settings settings = mSettings;
    settings.insert({{"precision", trial.precision}, {"effort", "3"}, {"timing", "false"}, {"disable-rewrites", "*"}});
    return {settings, {scene.profile()}, &selector};
}

std::set<std::string> Checker::bidders(Trial const& trial) const {
    Scene scene(mHost, trial.precision);
    trial.scenario->build(scene);
    Probe probe(trial.op);
    try {
        mHost.build(scene.graph().raw(), optionsFor(trial, scene, probe));
    } catch (Error const&) {
        if (probe.bidders.empty()) {
            throw;
        }
    }
    return probe.bidders;
}

Verdict Checker::check(Trial const& trial, bool isThorough) {
    Scene scene(mHost, trial.precision);
    trial.scenario->build(scene);
    std::unique_ptr<Oracle> const oracle = canRun() ? std::make_unique<Oracle>(mHost, scene, trial.precision) : nullptr;
    bool const takesAll = canRun() || isThorough;
    auto const keyOf = [&](ChoicePoint const& point, Span<Candidate> candidates, size_t index) -> std::string {
        if (std::ranges::count(mTactics, candidates[index].tactic, &TacticEntry::name) == 0) {
            return "";
        }
        return takesAll ? text(point.name, "/", candidates[index].tactic, "/", candidates[index].variant)
                        : kernelKey(trial, point, candidates, index);
    };
    std::set<std::string> tried;
    OfferWalk walk(trial.op, keyOf, takesAll ? tried : mCompiled);
    BuildOptions const options = optionsFor(trial, scene, walk);
    Verdict verdict;
    do {
        try {
            if (oracle != nullptr) {
                Runner runner(scene.graph(), options, mHost);
                oracle->verify(runner);
            } else {
                mHost.build(scene.graph().raw(), options);
            }
        } catch (Error const& error) {
            verdict.failures.push_back(text(walk.forced(), " ", error.what()));
        }
        std::ranges::copy(walk.forced(), std::back_inserter(verdict.offers));
    } while (walk.advance());
    verdict.steps = walk.steps();
    return verdict;
}

} // namespace kiln::test
