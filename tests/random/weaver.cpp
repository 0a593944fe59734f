#include "tests/random/weaver.h"

#include <algorithm>

namespace kiln::test {
namespace {

constexpr int64_t kMaxElements = 4096;

/// Each pattern as often as its weight says.
std::vector<Pattern> urnOfPatterns() {
    std::vector<Pattern> urn;
    for (std::vector<Pattern> const& patterns :
         {controlPatterns(), fusablePatterns(), generationPatterns(), imagePatterns(), indexingPatterns(),
          movementPatterns(), numberPatterns()}) {
        for (Pattern const& pattern : patterns) {
            urn.insert(urn.end(), pattern.weight, pattern);
        }
    }
    return urn;
}

bool isFixed(Dim dim) { return dim.isConstant() && dim != 0; }

} // namespace

Recipe recipeOf(uint64_t seed) {
    std::mt19937_64 random(seed);
    Recipe recipe(1 + random() % 7);
    std::ranges::generate(recipe, std::ref(random));
    return recipe;
}

void weave(Recipe const& recipe, Net& net) {
    Weaver weaver(net);
    for (uint64_t const seed : recipe) {
        weaver.weave(seed);
    }
    weaver.finish();
}

void Weaver::weave(uint64_t seed) {
    static std::vector<Pattern> const kUrn = urnOfPatterns();
    mRandom.seed(seed);
    Wire const result = kUrn[between(0, std::ssize(kUrn) - 1)].weave(*this);
    offer(result);
    if (mTensors.empty() || mTensors.back() != result || chance(10)) {
        net.out(result);
    }
}

void Weaver::finish() {
    for (Wire const tensor : mTensors) {
        if (!tensor.isOutput() && (tensor.users().empty() || tensor == mTensors.back())) {
            net.out(tensor);
        }
    }
}

void Weaver::offer(Wire x) {
    int64_t largest = 1;
    for (Dim const dim : x.shape()) {
        largest *= dim.isConstant() ? std::max<int64_t>(dim.value, 1) : 2 * kMaxRandomLength;
    }
    if (x.type() == Type::kFloat32 && largest <= kMaxElements) {
        mTensors.push_back(x);
    }
}

Ints Weaver::permutation(int64_t rank) {
    Ints order;
    for (int64_t axis = 0; axis < rank; ++axis) {
        order.insert(order.begin() + between(0, axis), axis);
    }
    return order;
}

Dim Weaver::length() {
    if (chance(20)) {
        return dynamic;
    }
    return chance(2) ? 0 : oneOf({1, 2, 3, 3, 4, 5, 8});
}

Wire Weaver::pick(int64_t minRank, int64_t maxRank, int64_t fixedAxes) {
    for (size_t index = mTensors.size(); index-- > 0;) {
        Shape const shape = mTensors[index].shape();
        int64_t const rank = std::ssize(shape);
        if (rank >= minRank && rank <= maxRank &&
            std::all_of(shape.end() - std::min(fixedAxes, rank), shape.end(), isFixed) && chance(80)) {
            return mTensors[index];
        }
    }
    Shape shape(between(minRank, maxRank));
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
        shape[axis] = axis < std::ssize(shape) - fixedAxes ? length() : Dim(oneOf({1, 3, 4, 5, 7, 8, 16}));
    }
    Wire const input = net.in(shape);
    offer(input);
    return input;
}

Wire Weaver::pickShaped(Shape const& shape) {
    for (Wire const tensor : mTensors) {
        if (tensor.shape() == shape && chance(50)) {
            return tensor;
        }
    }
    Shape given = shape;
    std::ranges::replace_if(given, [&](Dim dim) { return !dim.isConstant() && dim != dynamic; }, 1);
    return net.in(given);
}

Wire Weaver::operandFor(Wire x) {
    Shape shape = x.shape();
    int64_t const kind = between(0, 9);
    if (kind < 2) {
        return net.number(oneOf({0.0, 1.0, -1.0, 0.5, 2.0}));
    }
    if (kind < 5) {
        return pickShaped(shape);
    }
    int64_t const kept = oneOf<int64_t>({1, x.rank() - 1, between(0, x.rank())});
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
        if (shape[axis] == 1 && chance(15)) {
            shape[axis] = 3;
        } else if (axis != kept && chance(85)) {
            shape[axis] = 1;
        }
    }
    while (!shape.empty() && shape[0] == 1 && chance(70)) {
        shape.erase(shape.begin());
    }
    return isStatic(shape) && chance(75) ? net.weights(toInts(shape)) : pickShaped(shape);
}

Wire Weaver::twist(Wire x) {
    int64_t const kind = between(0, 99);
    if (kind < 3) {
        net.out(x);
    } else if (kind < 8) {
        offer(x);
    } else if (kind == 8 && x.type() == Type::kFloat32 && x.producer()) {
        net.raw().setStorage(x.info(), Type::kFloat32);
    }
    return x;
}

} // namespace kiln::test
