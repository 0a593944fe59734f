// Random graphs. A recipe is a list of seeds; each weaves one pattern onto what the earlier ones made.
// Any part of a recipe is a recipe too, which is what lets a failure shrink.
#pragma once

#include "tests/rewrites/net.h"

#include <random>

namespace kiln::test {

using Recipe = std::vector<uint64_t>;

/// Dynamic axes run from 0 to this.
constexpr int64_t kMaxRandomLength = 5;

Recipe recipeOf(uint64_t seed);
void weave(Recipe const& recipe, Net& net);

/// What a pattern draws from. The order of draws must not depend on the compiler: one to an expression.
class Weaver {
public:
    /// The first input gives the dynamic length its value, whether or not another has it.
    explicit Weaver(Net& graph) : net(graph), dynamic(graph.in({graph.symbol("n")}).dim(0)) {}

    void weave(uint64_t seed);
    /// Makes outputs of the tensors that nothing uses.
    void finish();

    int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(mRandom() % (high - low + 1)); }
    bool chance(int percent) { return between(1, 100) <= percent; }
    template <typename Item>
    Item oneOf(std::initializer_list<Item> items) {
        return items.begin()[between(0, std::ssize(items) - 1)];
    }
    Ints permutation(int64_t rank);
    int64_t axisOf(Wire x) { return between(0, x.rank() - 1); }
    /// Often odd, sometimes dynamic or empty.
    Dim length();

    /// A float32 tensor made earlier, or a new input, whose last `fixedAxes` lengths are constant and not 0.
    Wire pick(int64_t minRank = 1, int64_t maxRank = 4, int64_t fixedAxes = 0);
    /// An earlier tensor or a new input of this shape, where there can be one; else constants that broadcast to it.
    Wire pickShaped(Shape const& shape);
    /// A new input times a power of two, which every back end computes to the same bits.
    Wire exact(Shape const& shape, double reach) { return net.in(shape)*reach; }
    /// Something to combine with `x`: a scalar, a row, channels, a tensor of its shape, or one that widens it.
    Wire operandFor(Wire x);
    /// Sometimes exports a value from the middle of a pattern, pins it, or offers it to later patterns.
    Wire twist(Wire x);
    /// Sometimes a number near `usual`, which a rewrite must not mistake for it.
    double mostly(double usual) { return chance(8) ? usual * 1.25 + 0.125 : usual; }

    Net& net;
    Dim const dynamic;

private:
    void offer(Wire x);

    std::mt19937_64 mRandom;
    std::vector<Wire> mTensors;
};

struct Pattern {
    Wire (*weave)(Weaver&);
    int weight;
};

/// What follows a convolution, a matmul or a norm, not always in the usual order.
Wire withTail(Weaver& weaver, Wire x);

// A pattern is continuous in the tensors that it picks, so that rounding cannot flip its result. What decides
// something, such as an order or a whole number, only gets inputs of the graph or Weaver::exact to decide on.
std::vector<Pattern> controlPatterns();
std::vector<Pattern> fusablePatterns();
std::vector<Pattern> generationPatterns();
std::vector<Pattern> imagePatterns();
std::vector<Pattern> indexingPatterns();
std::vector<Pattern> movementPatterns();
std::vector<Pattern> numberPatterns();

} // namespace kiln::test
