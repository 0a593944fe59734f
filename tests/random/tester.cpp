#include "tests/random/tester.h"

#include "tests/random/batches.h"
#include "tests/random/rounding.h"

#include <kiln/ops/pointwise.h>

#include <nlohmann/json.hpp>

#include <algorithm>

namespace kiln::test {
namespace {

/// For FP32 through some dozens of ops. A wrong rewrite is off by far more.
constexpr double kTolerance = 1e-3;

/// Inputs and weights are about 1, so less than this is what rounding leaves of terms that cancel.
constexpr double kRoundingNoise = 1e-5;

std::string differenceBeyondNoise(Tensors actual, Tensors const& expected, double tolerance) {
    for (auto& [name, tensor] : actual) {
        HostTensor const& wanted = expected.at(name);
        for (int64_t index = 0; isFloat(tensor.type) && index < std::min(tensor.count(), wanted.count()); ++index) {
            if (std::abs(tensor.real(index)) + std::abs(wanted.real(index)) < kRoundingNoise) {
                storeElement(tensor.bytes.data(), tensor.type, index, wanted.real(index));
            }
        }
    }
    return difference(actual, expected, tolerance);
}

/// Numbers that the type holds, so that what the patterns decide on them stays exact.
Tensors heldBy(Type type, Tensors inputs) {
    for (auto& [name, tensor] : inputs) {
        if (tensor.type == Type::kFloat32) {
            tensor = floatsOf(tensor.shape, tensorOf(type, tensor.shape, tensor.reals()).reals());
        }
    }
    return inputs;
}

std::string listingOf(Graph const& graph) {
    std::map<ValueInfo const*, std::string> labels;
    auto const labelOf = [&](Value value) {
        if (value.isConstant() && !value.producer()) {
            return value.count() == 1 ? toText(value.real()) : text("constant", value.shape());
        }
        return value.isInput() ? text(value.name(), value.shape())
                               : labels.try_emplace(value.info(), text("%", labels.size())).first->second;
    };
    std::string listing;
    for (Node const node : graph.nodes()) {
        listing += text("  ", labelOf(node.output()), node.output().shape(), " = ", describe(node));
        for (Value const input : node.inputs()) {
            listing += " " + labelOf(input);
        }
        for (Attribute const& attribute : node.info()->attributes) {
            if (attribute.kind == AttributeKind::kDims) {
                listing += text(" ", attribute.name, "=", itemsOf<Dim>(attribute, attribute.kind));
            }
        }
        listing += "\n";
    }
    for (GraphOutput const& output : graph.raw().outputs()) {
        listing += text("  ", output.name, " = ", labelOf(output.value), "\n");
    }
    return listing;
}

/// Notes the tactics of a build. With an odd seed it also draws them, which reaches the layouts and conversions that
/// estimates avoid. A draw does not depend on the rest of the graph, so that a failure survives shrinking.
class Lottery final : public VSelector {
public:
    explicit Lottery(uint64_t seed) : mSeed(seed) {}

    void select(ChoicePoint const& point, Span<Candidate> candidates, bool* allowed) noexcept override {
        auto const ticketOf = [&](Candidate const& candidate) {
            return std::hash<std::string>()(
                text(mSeed, Node(point.node).op(), dimsOf(candidate.outputs[0]), candidate.tactic, candidate.variant));
        };
        Candidate const* const winner = std::ranges::min_element(candidates, {}, ticketOf);
        for (size_t index = 0; index < candidates.size(); ++index) {
            allowed[index] = mSeed % 2 == 0 || &candidates[index] == winner;
        }
    }
    void report(ChoicePoint const& /*point*/, Candidate const& winner) noexcept override {
        winners += text("  ", winner.tactic, " '", winner.variant, "' -> ", winner.outputs[0].layout,
                        dimsOf(winner.outputs[0]), "\n");
    }

    std::string winners;

private:
    uint64_t mSeed;
};

/// Whether an 8-bit build needs no calibration: some quantize node is sure to outlast the rewrites.
bool hasOwnScales(Graph const& graph) {
    return std::ranges::any_of(graph.nodes(), [](Node node) {
        return node.is<ops::Quantize>() && node.input().isInput() && node.input().count() != 0;
    });
}

/// Whether an 8-bit build has products to calibrate, and no scales from the graph.
bool suitsCalibration(Graph const& graph) {
    std::vector<Node> const nodes = graph.nodes();
    return std::ranges::any_of(nodes, isProduct) &&
           std::ranges::none_of(nodes, [](Node node) { return node.is<ops::Quantize>(); });
}

bool hasRanges(VEngine const& engine) {
    StringSink description;
    engine.describe(description);
    return !nlohmann::json::parse(description.bytes).at("ranges").empty();
}

/// Empty for FP32.
std::optional<Narrowing> narrowingOf(std::string const& precision) {
    static std::map<std::string, std::optional<Narrowing>> const kNarrowings{
        {"fp32", std::nullopt},
        {"fp16", Narrowing{Type::kFloat16, {}}},
        {"bf16", Narrowing{Type::kBFloat16, {}}},
        {"int8", Narrowing{Type::kFloat16, Type::kInt8}},
        {"fp8", Narrowing{Type::kFloat16, Type::kFloat8}}};
    return kNarrowings.at(precision);
}

/// In turn: tuned for the largest length; for a length of 1 and then at the larger ones, where the lottery draws
/// other kernels; and with no range at all.
std::vector<ShapeRanges> profilesFor(Graph const& graph, uint64_t seed) {
    ShapeRanges ranges = rangesOf(graph, 0, kMaxRandomLength);
    uint64_t const turn = seed / 4 % 3;
    for (auto& [input, range] : ranges) {
        range.opt = turn == 1 ? rangesOf(graph, 0, 1).at(input).max : range.opt;
    }
    return turn == 2 ? std::vector<ShapeRanges>() : std::vector{ranges};
}

} // namespace

std::string Tester::problemWith(Recipe const& recipe, uint64_t seed, Tally* tally) const {
    Net net(mHost);
    weave(recipe, net);
    std::vector<ShapeRanges> const profiles{rangesOf(net, 0, kMaxRandomLength)};
    Settings settings = mSettings;
    settings["selector-splits"] = "true";
    std::optional<Narrowing> const narrowing = narrowingOf(mSettings.at("precision"));
    bool const calibrates = narrowing && narrowing->factors;
    if (calibrates && !suitsCalibration(net)) {
        return "";
    }
    // A device that has FP16 uses it beside the 8 bits.
    if (hasOwnScales(net) && (narrowing ? narrowing->storage == Type::kFloat16 && seed % 4 < 2
                                        : !mHost.device(settings).computesIn(Type::kFloat16))) {
        settings["precision"] = "int8";
    }
    Ints const lengths{3, 1, kMaxRandomLength, 0, 2};
    std::vector<Tensors> inputs;
    for (int64_t const length : lengths) {
        inputs.push_back(heldBy(narrowing ? narrowing->storage : Type::kFloat32, randomInputs(net, 1, length)));
    }
    Lottery lottery(seed);
    Batches batches(inputs);
    try {
        std::optional<Leeway> leeway;
        if (narrowing) {
            leeway.emplace(recipe, profiles, *narrowing);
        }
        if (calibrates && !leeway->calibrate(inputs)) {
            return "";
        }
        Runner reference(net, {{{"reference", "true"}}, profiles}, mHost);
        BuildOptions options{settings, profilesFor(net, seed), &lottery};
        options.calibration = calibrates ? &batches : nullptr;
        Runner optimized(net, options, mHost);
        if (tally != nullptr && calibrates) {
            tally->calibrated += hasRanges(optimized.engine()) ? 1 : 0;
        }
        for (size_t run = 0; run < inputs.size(); ++run) {
            Tensors const expected = reference.run(inputs[run]);
            Tensors const actual = optimized.run(inputs[run]);
            std::string const problem =
                leeway ? differenceBeyondNoise(leeway->forgive(actual, expected, inputs[run], tally), expected,
                                               toleranceOf(narrowing->storage))
                       : differenceBeyondNoise(actual, expected, kTolerance);
            if (!problem.empty()) {
                return text("in ", settings.at("precision"), " with n = ", lengths[run], ", ", problem, "\n",
                            lottery.winners);
            }
        }
    } catch (std::exception const& error) {
        return text(error.what(), "\n", lottery.winners);
    }
    return "";
}

Recipe Tester::shrink(uint64_t seed) const {
    Recipe recipe = recipeOf(seed);
    for (size_t index = 0; index < recipe.size() && recipe.size() > 1;) {
        Recipe smaller = recipe;
        smaller.erase(smaller.begin() + static_cast<int64_t>(index));
        if (problemWith(smaller, seed).empty()) {
            ++index;
        } else {
            recipe = smaller;
            index = 0;
        }
    }
    return recipe;
}

std::optional<Failure> Tester::firstFailure(uint64_t first, uint64_t end) {
    for (uint64_t seed = first; seed < end; ++seed) {
        if (!problemWith(recipeOf(seed), seed, &mTally).empty()) {
            Recipe const recipe = shrink(seed);
            Net net(mHost);
            weave(recipe, net);
            return Failure{seed, recipe,
                           text("seed ", seed, ": ", problemWith(recipe, seed), "from\n", listingOf(net))};
        }
    }
    return {};
}

} // namespace kiln::test
