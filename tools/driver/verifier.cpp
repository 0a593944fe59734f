#include "tools/driver/verifier.h"

#include "tools/driver/runner.h"

#include <algorithm>
#include <set>

namespace kiln::driver {
namespace {

Settings referenceSettings() { return {{"reference", "true"}, {"precision", "fp32"}}; }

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

/// The nodes that depend on an input, with their places in running order.
std::map<NodeInfo const*, size_t> positionsOfVariableNodes(VGraph const& graph) {
    std::map<NodeInfo const*, size_t> positions;
    for (NodeInfo const* node : graph.nodes()) {
        if (std::ranges::any_of(node->inputs, [&](ValueInfo const* input) {
                return input->isInput || positions.contains(input->producer);
            })) {
            positions.emplace(node, positions.size());
        }
    }
    return positions;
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
    std::map<std::string, Difference> differences;
    for (auto const& [name, expected] : mExpected) {
        differences[name] = compare(outputs.at(name), expected, {mTolerance});
    }
    return differences;
}

void Verifier::traceReference() {
    if (!mTrace.empty()) {
        return;
    }
    ParsedModel const parsed = parse(mBench, mModel);
    for (Value const input : parsed.graph->inputs()) {
        if (input.type() == Type::kFloat32 && mModel.inputs.contains(input.name())) {
            mFloat32Inputs.push_back(input.name());
        }
    }
    auto const positions = positionsOfVariableNodes(*parsed.graph);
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

std::vector<Overflow> Verifier::findOverflows() {
    traceReference();
    std::vector<Overflow> overflows;
    auto const check = [&](std::string const& name, Array const& values) {
        double const magnitude = largestMagnitude(values);
        if (magnitude > kLargestHalf && std::ranges::count(mModel.keptInFp32, name) == 0) {
            overflows.push_back({name, magnitude});
        }
    };
    for (std::string const& name : mFloat32Inputs) {
        check(name, mModel.inputs.at(name));
    }
    for (Traced const& tensor : mTraced) {
        if (Array const& values = mTrace.at(tensor.name); values.type == Type::kFloat32) {
            check(tensor.name, values);
        }
    }
    return overflows;
}

} // namespace kiln::driver
