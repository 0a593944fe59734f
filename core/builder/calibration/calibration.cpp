#include "core/builder/calibration/calibration.h"

#include "core/builder/calibration/error_budget.h"
#include "core/builder/calibration/measure.h"
#include "core/builder/calibration/origin.h"
#include "core/builder/rewrite_driver.h"
#include "core/graph/copy.h"

namespace kiln::core {
namespace {

constexpr char const* kDefaultAlgorithm = "mse";

Questions survey(Target const& target, GraphImpl const& graph) {
    Findings const nothing;
    Ranges ranges(*target.eightBitType(), nothing);
    applyRewrites(*copyGraph(graph), target, Phase::kCalibrate, Phase::kQuantize, &ranges);
    return ranges.questions;
}

std::vector<std::string> missingFrom(Findings const& findings, Questions const& questions) {
    std::vector<std::string> missing;
    for (auto const& [name, names] : questions.ranges) {
        if (std::ranges::none_of(names, [&](std::string const& one) { return findings.ranges.contains(one); })) {
            missing.push_back(name);
        }
    }
    return missing;
}

class Calibration {
public:
    Calibration(Bench const& bench, GraphImpl const& graph, Questions const& questions)
        : mBench(bench), mSource(*bench.request.calibration), mEnvironment(bench.target.environment()), mGraph(graph),
          mQuestions(questions) {
        char const* const preferred = mSource.algorithm();
        mChosenName = mEnvironment.value("calibration.algorithm", preferred != nullptr ? preferred : "");
    }

    /// Empty when the source has no ranges, no cache and no data.
    std::optional<Findings> run() const {
        VCalibrationAlgorithm const& algorithm = findAlgorithm();
        Findings given;
        for (TensorRange const& range : mSource.ranges()) {
            given.ranges[range.tensor] = range.range;
        }
        std::optional<Findings> findings = fromCacheOrData(algorithm);
        if (!findings) {
            return given.ranges.empty() ? std::nullopt : std::optional(given);
        }
        for (auto const& [name, range] : given.ranges) {
            findings->ranges[name] = range;
            std::erase_if(findings->channelPeaks, [&, tensor = name](auto const& entry) {
                return entry.first == tensor || entry.first.starts_with(tensor + " [axis ");
            });
            findings->rootMeanSquares.erase(name);
        }
        return findings;
    }

private:
    VCalibrationAlgorithm const& findAlgorithm() const {
        std::vector<std::string> names;
        for (VCalibrationAlgorithm const* algorithm : mBench.platform->catalog().calibrators()) {
            if (names.emplace_back(algorithm->name()) == (mChosenName.empty() ? kDefaultAlgorithm : mChosenName)) {
                return *algorithm;
            }
        }
        fail("there is no calibrator '", mChosenName.empty() ? kDefaultAlgorithm : mChosenName, "'; there are ", names);
    }

    /// With its options, so that changing one makes a cache stale.
    std::string titleOf(VCalibrationAlgorithm const& algorithm) const {
        std::string title = algorithm.title();
        for (char const* option : algorithm.options()) {
            if (std::string const value = mEnvironment.value(text("calibration.options.", option).c_str());
                !value.empty()) {
                title += text(" ", option, "=", value);
            }
        }
        return title;
    }

    std::optional<CalibrationCache> readCache() const {
        Checked checked;
        Span<char> const bytes = checked(mSource.readCache(checked));
        std::string_view const file(bytes.data(), bytes.size());
        try {
            return file.empty() ? std::nullopt : std::optional(parseCalibrationCache(file));
        } catch (DamagedCache const& damage) {
            if (!mSource.hasData()) {
                throw;
            }
            mEnvironment.say(Severity::kWarning, "rebuilding the calibration cache: ", damage.what());
            // A slip in an edit must not cost the other scales.
            if (VCalibrationOrigin* const describer = describerOf(mSource);
                describer != nullptr && file.find(": ") != std::string_view::npos) {
                describer->keepOldCache();
            }
            return {};
        }
    }

    /// Why the cache cannot be this network's, to follow "the calibration cache". Empty when it can.
    std::string foreignness(Findings const& cached) const {
        std::vector<std::string> const missing = missingFrom(cached, mQuestions);
        if (2 * missing.size() > mQuestions.ranges.size()) {
            return text("is from another network: it lacks ", missing.size(), " of the ", mQuestions.ranges.size(),
                        " tensors that need a range, such as '", missing[0], "'");
        }
        auto const isListed = [&](ValueInfo const* value) { return cached.ranges.contains(value->name); };
        return std::ranges::any_of(mGraph.computedValues(), isListed)
                   ? ""
                   : "is from another network: it has none of this one's tensors";
    }

    /// Why the cache must not be used, in the same form.
    std::string objectionTo(CalibrationCache const& cache, Origin const& origin) const {
        std::string const foreign = foreignness(cache.findings);
        std::string conflict = foreign.empty() ? conflictBetween(cache.origin, origin) : foreign;
        if (!conflict.empty()) {
            return conflict;
        }
        if (cache.checksum == Checksum::kWrong) {
            return "has changed since it was written (to keep an edit, delete its line '[kiln checksum ...]: 0')";
        }
        if (!origin.data.empty() && cache.origin.data != origin.data) {
            return cache.origin.data.empty() ? "does not say what data it was made from" : "was made from other data";
        }
        if (!origin.data.empty() && cache.origin.network != origin.network) {
            return "was made with other layers or shapes";
        }
        auto const isKnown = [&](std::string const& key) { return cache.findings.channelPeaks.contains(key); };
        return origin.data.empty() || std::ranges::all_of(mQuestions.channelPeaks, isKnown)
                   ? ""
                   : "lacks the peaks of some channels";
    }

    /// Whether the cache holds what this source's data would not give again.
    bool isPrecious(CalibrationCache const& cache, Origin const& origin) const {
        return cache.checksum != Checksum::kRight || !foreignness(cache.findings).empty() ||
               (cache.origin.data.empty() && !origin.data.empty());
    }

    /// Empty without data.
    std::optional<Findings> makeCache(VCalibrationAlgorithm const& algorithm, Origin const& origin) const {
        std::optional<Findings> const measured = measure(algorithm);
        if (!measured) {
            return {};
        }
        std::string const file = formatCalibrationCache({titleOf(algorithm), *measured, origin});
        Checked checked;
        checked(mSource.writeCache(file, checked));
        // A later build from the cache then gives the same engine.
        return parseCalibrationCache(file).findings;
    }

    std::optional<Findings> fromCacheOrData(VCalibrationAlgorithm const& algorithm) const {
        std::optional<CalibrationCache> const cache = readCache();
        if (!cache) {
            return mSource.hasData() ? makeCache(algorithm, originOf(mBench)) : std::nullopt;
        }
        Origin const origin = originOf(mBench);
        std::string const objection = objectionTo(*cache, origin);
        std::string const title = titleOf(algorithm);
        if (objection.empty() && (mChosenName.empty() || cache->algorithm.empty() || cache->algorithm == title)) {
            return cache->findings;
        }
        VCalibrationOrigin* const describer = describerOf(mSource);
        bool const mustStay = isPrecious(*cache, origin);
        if (mustStay && describer != nullptr) {
            describer->keepOldCache();
        }
        // A program that keeps no copy loses only what Kiln wrote, or what it asks to have from another algorithm.
        bool const mayReplace = cache->checksum == Checksum::kRight || describer != nullptr || objection.empty();
        if (std::optional<Findings> made = mayReplace ? makeCache(algorithm, origin) : std::nullopt) {
            if (!objection.empty()) {
                mEnvironment.say(mustStay ? Severity::kWarning : Severity::kInfo, "the calibration cache ", objection,
                                 ", so it was made again");
            }
            return made;
        }
        if (!objection.empty()) {
            fail("the calibration cache ", objection, "; ", mayReplace ? "give data" : "remove it",
                 " to calibrate again");
        }
        mEnvironment.say(Severity::kWarning, "the calibration cache was made by ", cache->algorithm, ", not by ", title,
                         "; it is used, as there is no data to calibrate on");
        return cache->findings;
    }

    std::optional<Findings> measure(VCalibrationAlgorithm const& algorithm) const {
        if (!mSource.hasData()) {
            return {};
        }
        if (!mBench.target.traits().canRun) {
            fail("calibration data cannot be run on a device that only compiles; write a calibration cache on the "
                 "CPU, and give that");
        }
        return measureRanges(mBench, mGraph, mQuestions, algorithm);
    }

    Bench const& mBench;
    VCalibrationSource& mSource;
    EnvironmentImpl const& mEnvironment;
    GraphImpl const& mGraph;
    Questions const& mQuestions;
    std::string mChosenName;
};

} // namespace

void nameTensorsUniquely(GraphImpl& graph) {
    std::map<std::string, size_t> uses;
    std::vector<ValueInfo const*> values = graph.computedValues();
    std::reverse(values.begin() + static_cast<ptrdiff_t>(graph.inputs().size()), values.end());
    for (ValueInfo const* value : values) {
        for (size_t use = ++uses[value->name]; use > 1; use = ++uses[value->name]) {
            implOf(value).rename(text(value->name, "#", use));
        }
    }
}

std::optional<Findings> calibrate(Bench const& bench, GraphImpl const& graph) {
    EnvironmentImpl const& environment = bench.target.environment();
    std::optional<double> const limit = errorLimit(environment);
    Questions const questions = survey(bench.target, graph);
    if (questions.modelHasScales) {
        if (limit) {
            fail("max-error cannot be met for a model that has its own quantize nodes");
        }
        environment.say(Severity::kInfo, "the model has its own quantize nodes, so nothing is calibrated");
        return {};
    }
    std::optional<Findings> findings =
        bench.request.calibration != nullptr ? Calibration(bench, graph, questions).run() : std::nullopt;
    if (!findings) {
        fail("the precision ", bench.target.precision(),
             " needs calibration data, a calibration cache, ranges for the tensors, or a model with quantize nodes");
    }
    std::erase_if(findings->ranges, [](auto const& entry) { return entry.second == 0; });
    if (!environment.flag("calibration.correct-bias", true)) {
        findings->channelMeans.clear();
    }
    if (std::vector<std::string> const missing = missingFrom(*findings, questions); !missing.empty()) {
        environment.say(Severity::kWarning, "no range is known for ", missing.size(), " tensor(s), such as '",
                        missing[0], "'; they stay in float");
    }
    if (limit) {
        meetErrorLimit(bench, graph, questions.layers, *limit, *findings);
    }
    return findings;
}

} // namespace kiln::core
