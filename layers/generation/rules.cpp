#include "layers/generation/rules.h"

namespace kiln::layers {
namespace {

void expectCodes(Value weights, WeightRows const& rows) {
    if ((rows.bits != 4 && rows.bits != 8) || (rows.float8 && (rows.bits != 8 || rows.group != rows.depth))) {
        fail("weights have 4 or 8 bits, and float8 ones have 8 bits and no groups");
    }
    if (rows.group <= 0 || rows.group % WeightRows::kBlock != 0 || rows.depth % rows.group != 0) {
        fail("a group of ", rows.group, " weights must be a multiple of 32 that divides the depth, ", rows.depth);
    }
    expectType(weights, Type::kUInt8, "the weights");
    if (!weights.isConstant() || weights.dim(1) != rows.bytes()) {
        fail("the weights must be a constant with ", rows.bytes(), " bytes in a row, but are ", weights.shape());
    }
}

} // namespace

void expectCache(Value cache) {
    expectNarrowFloat(cache, "the cache");
    expectRank(cache, 5, "the cache");
    expectWithin(toInt(cache.dim(1)), 2, 2, "axis 1 of the cache");
    for (int64_t axis = 2; axis < 5; ++axis) {
        expectWithin(toInt(cache.dim(axis)), 1, 1 << 16, "the heads, tokens and features of a page");
    }
}

void requireAngles(Inference result, Value table, Dim tokens, Dim features) {
    expectType(table, Type::kFloat32, "the cosines and sines");
    expectRank(table, 2, "the cosines and sines");
    requireEqual(result, table.dim(0), tokens, "the tokens of the angles and of the heads");
    requireEqual(result, table.dim(1) * 2, features, "twice the angles and the features of a head");
}

Shape requireProduct(Inference result, ops::Linear const& linear, Value input, Value weights) {
    expectNarrowFloat(input, "the input");
    expectAtLeastRank(input, 2, "the input");
    expectRank(weights, 2, "the weights");
    int64_t const depth = toInt(input.dim(-1));
    expectWithin(depth, 1, 1 << 30, "the depth");
    if (linear.bits != 0 || linear.float8 || linear.group != 0) {
        expectCodes(weights, linear.rowsOf(depth));
    } else {
        expectNarrowFloat(weights, "the weights");
        requireEqual(result, weights.dim(1), depth, "the depths of the weights and of the input");
    }
    return joined(axesOf(input, 0, input.rank() - 1), {toInt(weights.dim(0))});
}

} // namespace kiln::layers
