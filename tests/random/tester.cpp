#include "tests/random/tester.h"

#include <kiln/ops/pointwise.h>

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

/// Numbers that FP16 holds, so that what the patterns decide on them stays exact.
Tensors heldByFloat16(Tensors inputs) {
    for (auto& [name, tensor] : inputs) {
        if (tensor.type == Type::kFloat32) {
            tensor = floatsOf(tensor.shape, tensorOf(Type::kFloat16, tensor.shape, tensor.reals()).reals());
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
    bool const isFloat16 = settings.at("precision") == "fp16";
    // A device that has FP16 uses it beside the 8 bits.
    if (hasOwnScales(net) && (isFloat16 ? seed % 4 < 2 : !mHost.device(settings).computesIn(Type::kFloat16))) {
        settings["precision"] = "int8";
    }
    Lottery lottery(seed);
    try {
        Runner reference(net, {{{"reference", "true"}}, profiles}, mHost);
        Runner optimized(net, {settings, profilesFor(net, seed), &lottery}, mHost);
        std::optional<Leeway> leeway;
        if (isFloat16) {
            leeway.emplace(recipe, profiles);
        }
        for (int64_t const length : Ints{3, 1, kMaxRandomLength, 0, 2}) {
            Tensors const drawn = randomInputs(net, 1, length);
            Tensors const inputs = leeway ? heldByFloat16(drawn) : drawn;
            Tensors const expected = reference.run(inputs);
            Tensors const actual = optimized.run(inputs);
            std::string const problem = leeway ? differenceBeyondNoise(leeway->forgive(actual, expected, inputs, tally),
                                                                       expected, toleranceOf(Type::kFloat16))
                                               : differenceBeyondNoise(actual, expected, kTolerance);
            if (!problem.empty()) {
                return text("in ", settings.at("precision"), " with n = ", length, ", ", problem, "\n",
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
