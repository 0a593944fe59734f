#include "tests/random/tester.h"

namespace kiln::test {
namespace {

/// For FP32 through some dozens of ops. A wrong rewrite is off by far more.
constexpr double kTolerance = 1e-3;

/// Inputs and weights are about 1, so less than this is what rounding leaves of terms that cancel.
constexpr double kRoundingNoise = 1e-5;

std::string differenceBeyondNoise(Tensors actual, Tensors const& expected) {
    for (auto& [name, tensor] : actual) {
        HostTensor const& wanted = expected.at(name);
        for (int64_t index = 0; isFloat(tensor.type) && index < std::min(tensor.count(), wanted.count()); ++index) {
            if (std::abs(tensor.real(index)) + std::abs(wanted.real(index)) < kRoundingNoise) {
                storeElement(tensor.bytes.data(), tensor.type, index, wanted.real(index));
            }
        }
    }
    return difference(actual, expected, kTolerance);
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

} // namespace

std::string Tester::problemWith(Recipe const& recipe) const {
    Net net(mHost);
    weave(recipe, net);
    std::vector<ShapeRanges> const profiles{rangesOf(net, 0, kMaxRandomLength)};
    try {
        Runner reference(net, {{{"reference", "true"}}, profiles}, mHost);
        Runner optimized(net, {mSettings, profiles}, mHost);
        for (int64_t const length : Ints{3, 1, kMaxRandomLength, 0}) {
            Tensors const inputs = randomInputs(net, 1, length);
            std::string const problem = differenceBeyondNoise(optimized.run(inputs), reference.run(inputs));
            if (!problem.empty()) {
                return text("with n = ", length, ", ", problem);
            }
        }
    } catch (std::exception const& error) {
        return error.what();
    }
    return "";
}

Recipe Tester::shrink(Recipe recipe) const {
    for (size_t index = 0; index < recipe.size() && recipe.size() > 1;) {
        Recipe smaller = recipe;
        smaller.erase(smaller.begin() + static_cast<int64_t>(index));
        if (problemWith(smaller).empty()) {
            ++index;
        } else {
            recipe = smaller;
            index = 0;
        }
    }
    return recipe;
}

std::optional<Failure> Tester::firstFailure(uint64_t first, uint64_t end) const {
    for (uint64_t seed = first; seed < end; ++seed) {
        if (!problemWith(recipeOf(seed)).empty()) {
            Recipe const recipe = shrink(recipeOf(seed));
            Net net(mHost);
            weave(recipe, net);
            return Failure{seed, recipe, text("seed ", seed, ": ", problemWith(recipe), "\n", listingOf(net))};
        }
    }
    return {};
}

} // namespace kiln::test
