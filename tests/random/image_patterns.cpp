// Windows with all their attributes, and resampling.
#include "tests/random/weaver.h"

#include <kiln/ops/fused_conv.h>
#include <kiln/ops/inverted_bottleneck.h>
#include <kiln/ops/product_pair.h>
#include <kiln/ops/sampling.h>

namespace kiln::test {
namespace {

using ops::Interpolation;

Wire pool(Weaver& weaver) {
    Wire const x = weaver.pick(4, 4, 3);
    int64_t const before = weaver.between(1, 2);
    bool const averages = weaver.chance(50);
    Wire const padded = x.pad(before, 1, averages || weaver.chance(50) ? weaver.mostly(0) : -INFINITY);
    int64_t const stride = weaver.between(1, 2);
    return padded.pool(averages, 3, stride, weaver.between(0, 1)).apply(Opcode::kMax, -9);
}

/// With one to three spatial axes, each long enough for the widest window.
Wire image(Weaver& weaver, int64_t channels) {
    Shape shape{weaver.length(), channels};
    for (int64_t axes = weaver.oneOf({1, 2, 2, 3}); axes > 0; --axes) {
        shape.push_back(weaver.between(5, 7));
    }
    return weaver.net.in(shape);
}

template <typename Schema>
void drawSteps(Weaver& weaver, Wire x, Schema& schema) {
    for (int64_t axis = 2; axis < x.rank(); ++axis) {
        schema.strides.push_back(weaver.oneOf({1, 1, 2, 3}));
        schema.dilations.push_back(weaver.oneOf({1, 1, 2}));
        schema.padsBefore.push_back(weaver.between(0, 1));
        schema.padsAfter.push_back(weaver.between(0, 1));
    }
}

Wire unevenPool(Weaver& weaver) {
    Wire const x = image(weaver, weaver.oneOf({1, 3, 8}));
    ops::Pool pool{weaver.oneOf({ops::Pooling::kMax, ops::Pooling::kAverage}),
                   Ints(x.rank() - 2, weaver.between(2, 3))};
    drawSteps(weaver, x, pool);
    pool.roundsUp = weaver.chance(40);
    pool.countsPadding = pool.kind == ops::Pooling::kAverage && weaver.chance(50);
    pool.givesIndices = pool.kind == ops::Pooling::kMax && weaver.chance(40);
    Node const node = weaver.net.addNode(pool, {x});
    if (pool.givesIndices) {
        weaver.net.out(node.output(1));
    }
    return {weaver.net, node.output()};
}

Wire unevenConvolution(Weaver& weaver) {
    Net& net = weaver.net;
    ops::Deconv steps;
    steps.groups = weaver.oneOf({1, 1, 2, 3});
    int64_t const from = weaver.oneOf({1, 3, 4});
    int64_t const to = weaver.oneOf({1, 2, 8});
    Wire const x = image(weaver, steps.groups * from);
    drawSteps(weaver, x, steps);
    bool const isTransposed = weaver.chance(40);
    Ints shape = isTransposed ? Ints{steps.groups * from, to} : Ints{steps.groups * to, from};
    while (std::ssize(shape) < x.rank()) {
        shape.push_back(weaver.between(1, 3));
    }
    Values const operands{x, net.weights(shape, -0.3, 0.3)};
    return withTail(weaver, isTransposed ? net.node(steps, operands) : net.node<ops::Conv>(steps, operands));
}

Wire fusedProducts(Weaver& weaver) {
    Net& net = weaver.net;
    int64_t const channels = weaver.oneOf({3, 8, 16});
    Wire const x = net.in({weaver.length(), channels, weaver.between(3, 7), 6});
    Wire const weights = net.weights({24, channels, 1, 1}, -0.3, 0.3);
    ProgramBuilder builder;
    Program const relu = builder.finish(builder.apply(Opcode::kRelu, builder.input(0, Type::kFloat32)));
    if (weaver.chance(40)) {
        return net.node(ops::ProductPair{true, relu}, {x, weights, net.weights({8, 24, 1, 1}, -0.3, 0.3)});
    }
    if (weaver.chance(40)) {
        int64_t const side = weaver.oneOf({3, 5});
        int64_t const stride = weaver.between(1, 2);
        ops::Conv const window{{stride, stride}, {1, 1}, {side / 2, 1}, {side / 2, side / 2}, 24, relu};
        Values inputs{x, weights, net.weights({24, 1, side, side}, -0.3, 0.3)};
        if (weaver.chance(50)) {
            inputs.push_back(net.weights({8, 24, 1, 1}, -0.3, 0.3));
        }
        return withTail(weaver, net.node(ops::InvertedBottleneck{window, relu, inputs.size() > 3}, inputs));
    }
    ops::FusedConv fused{{{1, 1}, {1, 1}, {0, 0}, {0, 0}}, relu};
    if (weaver.chance(50)) {
        fused = {fused, relu, {3, 2}, {2, 2}, {1, 0}, {1, 1}, weaver.chance(50)};
    }
    return withTail(weaver, net.node(fused, {x, weights}));
}

Wire resized(Weaver& weaver) {
    using enum ops::Mapping;
    using enum ops::Rounding;
    Wire const x = weaver.pick(4, 4, 3);
    return weaver.net.node(
        ops::Resize{.sizes = {x.dim(0), x.dim(1), x.dim(2) * 2, weaver.between(1, 9)},
                    .interpolation =
                        weaver.oneOf({Interpolation::kNearest, Interpolation::kLinear, Interpolation::kCubic}),
                    .mapping = weaver.oneOf({kHalfPixel, kPytorchHalfPixel, kAlignCorners, kAsymmetric}),
                    .rounding = weaver.oneOf({kHalfDown, kHalfUp, kFloor, kCeil})},
        {x});
}

Wire sampled(Weaver& weaver) {
    using enum ops::Border;
    Net& net = weaver.net;
    Wire const x = weaver.pick(4, 4, 4);
    if (weaver.chance(60)) {
        ops::GridSample const sampling{weaver.oneOf({Interpolation::kLinear, Interpolation::kCubic}),
                                       weaver.oneOf({kZeros, kClamp, kReflect}), weaver.chance(50)};
        return net.node(sampling, {x, weaver.exact({x.dim(0), 2, 3, 2}, 2)});
    }
    return net.node(
        ops::RoiAlign{2, 2, weaver.between(0, 2), 1, weaver.chance(30), weaver.chance(50)},
        {x, net.tensor(floatsOf({1, 4}, {0.2, 0.1, 1.3, 0.9})), net.tensor(integersOf(Type::kInt64, {1}, {0}))});
}

} // namespace

std::vector<Pattern> imagePatterns() {
    return {{pool, 3}, {unevenPool, 1}, {unevenConvolution, 2}, {resized, 1}, {sampled, 1}, {fusedProducts, 1}};
}

} // namespace kiln::test
