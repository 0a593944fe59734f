#include "tests/random/leeway.h"

#include "tests/random/rounding.h"

namespace kiln::test {
namespace {

constexpr int kRuns = 16;
/// An engine rounds other sums and weights than the graph has, and a test compares millions of elements.
constexpr double kMargin = 3;
/// Of an element's magnitude plus the mean one.
constexpr double kVagueShare = 0.1;

Runner roundedReference(Recipe const& recipe, std::vector<ShapeRanges> const& profiles, Narrowing narrowing) {
    static Host const kHost = [] {
        Host host;
        installRounding(host);
        return host;
    }();
    Net net(kHost);
    weave(recipe, net);
    if (narrowing.factors) {
        roundProductsByLot(net, *narrowing.factors);
    }
    roundByLot(net, narrowing.storage);
    return {net, {{{"reference", "true"}}, profiles}, kHost};
}

/// Infinite between a number and one that is not finite, unless they are alike.
double distance(double left, double right) {
    if (left == right || (std::isnan(left) && std::isnan(right))) {
        return 0;
    }
    return std::isfinite(left - right) ? std::abs(left - right) : INFINITY;
}

double meanMagnitude(Reals numbers) {
    std::erase_if(numbers, [](double number) { return !std::isfinite(number); });
    double mean = 0;
    for (double const number : numbers) {
        mean += std::abs(number) / static_cast<double>(numbers.size());
    }
    return mean;
}

} // namespace

Leeway::Leeway(Recipe const& recipe, std::vector<ShapeRanges> const& profiles, Narrowing narrowing)
    : mRounded(roundedReference(recipe, profiles, narrowing)) {}

bool Leeway::calibrate(std::vector<Tensors> const& batches) try {
    for (Tensors const& batch : batches) {
        mRounded.run(batch);
    }
    return true;
} catch (Error const& error) {
    if (std::string_view(error.what()).find("8 bits cannot hold") == std::string_view::npos) {
        throw;
    }
    return false;
}

std::map<std::string, Reals> Leeway::spreads(Tensors const& expected, Tensors const& inputs) {
    std::map<std::string, Reals> spreads;
    for (int run = 0; run < kRuns; ++run) {
        for (auto const& [name, strayed] : mRounded.run(inputs)) {
            HostTensor const& wanted = expected.at(name);
            if (strayed.shape != wanted.shape) {
                fail("a pattern lets rounding decide the shape of '", name, "'");
            }
            Reals& spread = spreads.try_emplace(name, wanted.count()).first->second;
            for (int64_t index = 0; index < wanted.count(); ++index) {
                spread[index] = std::max(spread[index], distance(strayed.real(index), wanted.real(index)));
            }
        }
    }
    return spreads;
}

Tensors Leeway::forgive(Tensors actual, Tensors const& expected, Tensors const& inputs, Tally* tally) {
    for (auto const& [name, spread] : spreads(expected, inputs)) {
        HostTensor& found = actual.at(name);
        HostTensor const& wanted = expected.at(name);
        if (found.type != wanted.type || found.shape != wanted.shape) {
            continue;
        }
        // An element may happen to stay in all the runs, as one does that a ReLU just hides.
        double const shared = isFloat(wanted.type) ? meanMagnitude(spread) : 0;
        double const typical = meanMagnitude(wanted.reals());
        for (int64_t index = 0; index < wanted.count(); ++index) {
            double const leeway = kMargin * (spread[index] + shared);
            if (leeway > 0 && distance(found.real(index), wanted.real(index)) <= leeway) {
                storeElement(found.bytes.data(), found.type, index, wanted.real(index));
            }
            if (tally != nullptr) {
                ++tally->compared;
                tally->vague += std::isinf(leeway) || leeway > kVagueShare * (std::abs(wanted.real(index)) + typical);
            }
        }
    }
    return actual;
}

} // namespace kiln::test
