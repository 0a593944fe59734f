// GPTQ (Frantar et al., 2022): the weights of a row are rounded in turn, and each makes up for the errors of those
// before it, as far as their inputs vary together in the calibration data.
//
// With the inputs' moments H = UᵀU, errors e of a row cost |Ue|². Term k of that holds only the errors from k on. So
// weights are rounded from the last to the first, each to the level that comes nearest to cancelling its term.
#include "calibrators/common/rounding.h"
#include "calibrators/common/triangle.h"

#include <kiln/abi/moments.h>
#include <kiln/sdk/manifest.h>

#include <numeric>

KILN_DESCRIBED_PLUGIN("gptq", manifest) { manifest.option("gptq.damping", kiln::OptionKind::kNumber); }

namespace kiln::calibrators {
namespace {

constexpr double kDefaultDamping = 0.4;

/// What the data says of a product's inputs.
struct Inputs {
    Inputs(Span<float> moments, int64_t depth, float damping, int threads)
        : energies(depth), order(depth), factor(depth * depth) {
        for (int64_t index = 0; index < depth; ++index) {
            energies[index] = moments[index * depth + index];
        }
        // An input that the data left at zero may not be zero later. A massive one must not hide all the others.
        float const largest = std::ranges::max(energies);
        std::vector<float> seen = energies;
        std::erase_if(seen, [&](float energy) { return energy <= largest * 1e-30F; });
        std::ranges::sort(seen);
        float const usual = seen.empty() ? 1 : seen[seen.size() / 2];
        std::vector<float> sizes(depth);
        for (int64_t index = 0; index < depth; ++index) {
            energies[index] = energies[index] / usual + damping;
            sizes[index] = std::sqrt(energies[index]) * std::sqrt(usual);
        }
        std::iota(order.begin(), order.end(), 0);
        std::ranges::stable_sort(order, {}, [&](int64_t index) { return energies[index]; });

        // As correlations, the moments suit float32 however the inputs differ in size.
        for (int64_t row = 0; row < depth; ++row) {
            for (int64_t column = 0; column <= row; ++column) {
                factor[row * depth + column] = row == column ? 1 + damping
                                                             : moments[order[row] * depth + order[column]] /
                                                                   sizes[order[row]] / sizes[order[column]];
            }
        }
        factorInPlace(factor, depth, damping, threads);
        for (int64_t row = 0; row < depth; ++row) {
            float const own = factor[row * depth + row] * sizes[order[row]];
            for (int64_t column = row + 1; column < depth; ++column) {
                factor[row * depth + column] *= sizes[order[column]] / own;
            }
        }
    }

    /// The sums of their squares, over the median of those.
    std::vector<float> energies;
    /// By rising energy, so that the strongest are rounded first and the most weights can make up for them.
    std::vector<int64_t> order;
    /// U in that order, with each row over its diagonal.
    std::vector<float> factor;
};

/// Levels that leave out the extremes lie closer together.
Levels bestLevels(WeightRows const& rows, std::span<float const> weights, float const* energies) {
    constexpr int kTries = 8;
    constexpr float kShrinkStep = 0.03F;
    Levels best(rows, weights);
    float least = INFINITY;
    for (int attempt = 0; attempt < kTries && rows.bits == 4; ++attempt) {
        Levels const levels(rows, weights, 1 - kShrinkStep * static_cast<float>(attempt));
        if (float const error = levels.squaredError(weights, energies); error < least) {
            least = error;
            best = levels;
        }
    }
    return best;
}

/// At most kLanes rows.
void roundRows(WeightRows const& rows, Inputs const& inputs, std::span<float const> weights, uint8_t* bytes) {
    int64_t const depth = rows.depth;
    int64_t const count = std::ssize(weights) / depth;
    int64_t const groups = rows.groups();
    int64_t const rowBytes = rows.bytes();
    std::vector<Levels> levels;
    for (int64_t number = 0; number < count * groups; ++number) {
        levels.push_back(bestLevels(rows, weights.subspan(number * rows.group, rows.group),
                                    &inputs.energies[number % groups * rows.group]));
        levels.back().store(rows, bytes + number / groups * rowBytes, number % groups);
    }
    std::vector<Lanes> errors(depth);
    for (int64_t turn = depth - 1; turn >= 0; --turn) {
        Lanes const owed =
            weightedSum(inputs.factor.data() + turn * depth + turn + 1, errors.data() + turn + 1, depth - turn - 1);
        int64_t const index = inputs.order[turn];
        int64_t const group = index / rows.group;
        for (int64_t row = 0; row < count; ++row) {
            Levels const& own = levels[row * groups + group];
            float const weight = weights[row * depth + index];
            uint8_t const code = own.nearestCode(weight + owed[row]);
            rows.setCode(bytes + row * rowBytes, index, code);
            errors[turn][row] = weight - own.weightOf(code);
        }
    }
}

bool roundByData(Node node, Graph const& graph, Environment environment) {
    std::optional<ops::Linear> const form = wantedForm(node, environment, "gptq");
    if (!form) {
        return false;
    }
    double const damping = environment.number("gptq.damping", kDefaultDamping);
    if (damping < 1e-4 || damping > 100) {
        fail("the setting 'gptq.damping' is ", damping, "; it must be from 0.0001 to 100");
    }
    auto* const data = static_cast<VMoments*>(graph.raw().queryInterface(kMomentsId, 1));
    Checked checked;
    Span<float> const moments = data != nullptr ? checked(data->ofInput(*node.info(), checked)) : Span<float>();
    if (moments.empty()) {
        environment.log(Severity::kWarning, "the weights of '", node.name(), "' are rounded to nearest, as its input ",
                        data != nullptr ? "is not in the first profile's graph" : "lies in a branch or a loop",
                        ", where no data is watched");
        return replaceWithNearest(node, graph, environment, *form);
    }
    WeightRows const rows = form->rowsOf(toInt(node.input().dim(-1)));
    Inputs const inputs(moments, rows.depth, static_cast<float>(damping), threadsFor(environment));
    return replaceWithRounded(node, graph, environment, *form, [&](std::span<float const> weights, uint8_t* bytes) {
        roundRows(rows, inputs, weights, bytes);
    });
}

KILN_REGISTER(registry) { registry.addRewrite("round-weights-gptq", ops::Linear::op(), kLearnPhase, roundByData); }

} // namespace
} // namespace kiln::calibrators
