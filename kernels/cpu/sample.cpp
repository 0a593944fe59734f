#include "kernels/cpu/sample.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numbers>

namespace kiln::cpu {
namespace {

uint64_t splitMix(uint64_t seed, uint64_t number) {
    uint64_t state = seed + (number + 1) * 0x9e3779b97f4a7c15U;
    state = (state ^ state >> 30U) * 0xbf58476d1ce4e5b9U;
    state = (state ^ state >> 27U) * 0x94d049bb133111ebU;
    return state ^ state >> 31U;
}

/// The least logit that top-k and top-p keep.
float leastKept(std::span<float const> logits, float largest, Sampling const& sampling, float* kept) {
    auto const weightOf = [&](double logit) { return std::exp((logit - largest) / sampling.temperature); };
    float* end = std::copy_if(logits.begin(), logits.end(), kept, [](float logit) { return logit > -INFINITY; });
    float least = -INFINITY;
    auto const dropBelow = [&](double bound) {
        end = std::remove_if(kept, end, [&](float logit) { return logit < bound; });
    };
    if (sampling.topK > 0 && sampling.topK < end - kept) {
        std::nth_element(kept, kept + sampling.topK - 1, end, std::greater());
        least = kept[sampling.topK - 1];
        dropBelow(least);
    }
    if (sampling.topP < 1) {
        double total = 0;
        std::for_each(kept, end, [&](float logit) { total += weightOf(logit); });
        // All the tokens below this weight together have less than what top-p leaves out.
        double const negligible = std::min((1 - sampling.topP) * total / static_cast<double>(2 * (end - kept)), 0.5);
        dropBelow(largest + std::log(negligible) * sampling.temperature);
        std::sort(kept, end, std::greater());
        double above = 0;
        do {
            least = *kept++;
            above += weightOf(least);
        } while (kept < end && above < sampling.topP * total);
    }
    return least;
}

} // namespace

int32_t drawToken(std::span<float const> logits, Sampling const& sampling, float* scratch) {
    size_t chosen = 0;
    float largest = -INFINITY;
    for (size_t token = 0; token < logits.size(); ++token) {
        if (logits[token] > largest) {
            largest = logits[token];
            chosen = token;
        }
    }
    if (sampling.temperature > 0 && std::isfinite(largest)) {
        float const least = leastKept(logits, largest, sampling, scratch);
        double best = -INFINITY;
        for (size_t token = 0; token < logits.size(); ++token) {
            if (logits[token] >= least) {
                double const score = (static_cast<double>(logits[token]) - largest) / sampling.temperature;
                uint64_t const bits = splitMix(sampling.seed, token);
                // The noise is below -log(1 - u), which the leading ones of u bound.
                if (score + std::numbers::ln2 * (std::countl_one(bits) + 1) > best) {
                    double const drawn =
                        score - std::log(-std::log((static_cast<double>(bits >> 41U) + 0.5) * 0x1p-23));
                    chosen = drawn > best ? token : chosen;
                    best = std::max(best, drawn);
                }
            }
        }
    }
    return static_cast<int32_t>(chosen);
}

} // namespace kiln::cpu
