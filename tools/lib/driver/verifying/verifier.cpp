#include "tools/lib/driver/verifying/verifier.h"

#include "tools/lib/driver/building/tensor_names.h"
#include "tools/lib/driver/running/inference.h"

#include <algorithm>
#include <set>

namespace kiln::driver {
namespace {

Settings referenceSettings() { return {{"reference", "true"}, {"precision", "fp32"}}; }

Strings namesOf(Arrays const& arrays) {
    Strings names;
    std::ranges::transform(arrays, std::back_inserter(names), &Arrays::value_type::first);
    return names;
}

/// The least index below `count` at which `holds` turns true; `count` when it never does.
template <typename Predicate>
size_t bisect(size_t count, Predicate const& holds) {
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t const middle = low + (high - low) / 2;
        if (holds(middle)) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

} // namespace

Verifier::Verifier(Workbench const& bench, Model model, double tolerance)
    : mBench(bench), mModel(std::move(model)), mTolerance(tolerance) {
    mExpected = buildAndRun({}, referenceSettings());
}

Arrays Verifier::buildAndRun(Strings extraOutputs, Settings const& settings) const {
    std::erase_if(extraOutputs, [&](std::string const& name) { return mExpected.contains(name); });
    return infer(*buildEngine(mBench, mModel, parse(mBench, mModel, extraOutputs), settings), mModel.inputs);
}

std::map<std::string, Difference> Verifier::compareOutputs(Arrays const& outputs) const {
    if (namesOf(outputs) != namesOf(mExpected)) {
        fail("the plan's outputs are ", namesOf(outputs), ", but the model's are ", namesOf(mExpected),
             "; give the --output flags that it was built with");
    }
    std::map<std::string, Difference> differences;
    for (auto const& [name, expected] : mExpected) {
        Array const& found = outputs.at(name);
        // A plan of the TensorRT API gives INT64 as INT32.
        bool const isNarrowed = found.type == Type::kInt32 && expected.type == Type::kInt64;
        differences[name] = compare(isNarrowed ? convert(found, expected.type) : found, expected, {mTolerance});
    }
    return differences;
}

void Verifier::traceReference() {
    ParsedModel const parsed = parse(mBench, mModel);
    mTraced.clear();
    std::map<NodeInfo const*, size_t> positions;
    for (Node const node : variableNodes(*parsed.graph)) {
        positions.emplace(node.info(), positions.size());
    }
    std::set<ValueInfo const*> seen;
    Strings names;
    for (auto const& [name, value] : parsed.tensors) {
        auto const made = positions.find(value.producer().info());
        if (made == positions.end() || value.hasElements() || !seen.insert(value.info()).second) {
            continue;
        }
        size_t lastUse = value.isOutput() ? positions.size() : made->second;
        for (Node const user : value.users()) {
            lastUse = std::max(lastUse, positions.contains(user.info()) ? positions.at(user.info()) : 0);
        }
        mTraced.push_back({name, value.producer().name(), made->second, lastUse});
        names.push_back(name);
    }
    std::ranges::stable_sort(mTraced, {}, &Traced::madeAt);
    mTrace = buildAndRun(names, referenceSettings());
}

std::optional<Divergence> Verifier::probe(size_t position) const {
    std::vector<Traced const*> alive;
    Strings names;
    for (Traced const& tensor : mTraced) {
        if (tensor.madeAt == position || (tensor.madeAt < position && position < tensor.lastUsedAt)) {
            alive.push_back(&tensor);
            names.push_back(tensor.name);
        }
    }
    Arrays const found = buildAndRun(names, {});
    for (Traced const* tensor : alive) {
        Difference difference =
            compare(found.at(tensor->name), mTrace.at(tensor->name), {mTolerance, /*allowsClampedMasks=*/true});
        if (!difference.fault.empty()) {
            return Divergence{tensor->layer, tensor->name, std::move(difference)};
        }
    }
    return {};
}

std::optional<Divergence> Verifier::findFirstDivergence() {
    traceReference();
    std::optional<Divergence> earliest;
    bisect(mTraced.size(), [&](size_t index) {
        std::optional<Divergence> const divergence = probe(mTraced[index].madeAt);
        earliest = divergence ? divergence : earliest;
        return divergence.has_value();
    });
    return earliest;
}

bool Verifier::isRightWithout(char const* key, Strings names) const {
    names.push_back(mBench.setting(key));
    try {
        return std::ranges::all_of(compareOutputs(buildAndRun({}, {{key, join(names, "\n")}})),
                                   [](auto const& output) { return output.second.fault.empty(); });
    } catch (Error const& error) {
        mBench.log(Severity::kVerbose, text("no result with more in ", key, ": ", error.what()));
        return false;
    }
}

std::optional<std::string> Verifier::findFaultyTactic(Strings const& tactics) const {
    auto const faulty = std::ranges::find_if(
        tactics, [&](std::string const& name) { return isRightWithout("disable-tactics", {name}); });
    return faulty != tactics.end() ? std::optional(*faulty) : std::nullopt;
}

std::optional<std::string> Verifier::findFaultyRewrite(Strings const& rewrites) const {
    size_t const suspect = bisect(rewrites.size(), [&](size_t last) {
        return isRightWithout("disable-rewrites", {rewrites.begin(), rewrites.begin() + std::ptrdiff_t(last) + 1});
    });
    bool const isConfirmed = suspect < rewrites.size() && isRightWithout("disable-rewrites", {rewrites[suspect]});
    return isConfirmed ? std::optional(rewrites[suspect]) : std::nullopt;
}

std::vector<Peak> Verifier::findOverflows() const {
    std::vector<Peak> peaks = measurePeaks(mBench, mModel, referenceSettings());
    std::erase_if(peaks, [](Peak const& peak) { return peak.magnitude <= kLargestHalf; });
    return peaks;
}

} // namespace kiln::driver
