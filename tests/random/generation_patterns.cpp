// The ops of text generation.
#include "tests/random/weaver.h"

#include <kiln/ops/checked.h>
#include <kiln/ops/fused_linear.h>
#include <kiln/ops/generation.h>
#include <kiln/ops/resume.h>
#include <kiln/sdk/program.h>

namespace kiln::test {
namespace {

Wire storedWeights(Weaver& weaver) {
    Wire const x = weaver.pick(2, 3, 1);
    Wire const weights = weaver.net.weights({weaver.between(1, 9), toInt(x.dim(-1))}, -0.5, 0.5);
    if (isMultipleOf(weights.dim(0), 3)) {
        ops::FusedLinear const normed{.normalizes = true, .epsilon = 1};
        return withTail(weaver, weaver.net.node(normed, {x, weights, weaver.net.weights({toInt(x.dim(-1))})}));
    }
    return withTail(weaver, weaver.net.node(ops::Linear(), {x, weights}));
}

/// One sequence, whose tokens fill two pages in turn.
Wire decoderStep(Weaver& weaver) {
    constexpr int64_t kFeatures = 8;
    Net& net = weaver.net;
    Dim const tokens = weaver.chance(50) ? weaver.dynamic : weaver.between(1, kMaxRandomLength);
    Wire const positions = net.positions(tokens).cast(Type::kInt32);
    Wire const cosines = net.in({tokens, kFeatures / 2});
    Wire const sines = net.in({tokens, kFeatures / 2});
    Wire const queries = net.node(ops::Rotary(), {net.in({tokens, 2, kFeatures}), cosines, sines});
    Wire const keys = net.in({tokens, 1, kFeatures});
    Wire const cache = net.in({2, 2, 1, 4, kFeatures});
    Wire const written = net.node(ops::CacheWrite(), {cache, keys, net.in({tokens, 1, kFeatures}), positions});
    net.out(net.node(ops::State(), {written, cache}));
    net.out(net.node(ops::Resume(), {keys.relu(), keys}).relu() * 2);
    Wire const pages = net.tensor(tensorOf(Type::kInt32, {1, 2}, {0, 1}));
    Wire const sequences = net.number(0, Type::kInt32).expand({tokens});
    return net.node(ops::PagedAttention{0.35, weaver.between(0, 3)}, {queries, written, pages, sequences, positions});
}

Wire greedyToken(Weaver& weaver) {
    Net& net = weaver.net;
    Dim const rows = weaver.length();
    auto const each = [&](double number, Type type) { return net.number(number, type).expand({rows}); };
    Values const inputs{weaver.exact({rows, 7}, 4), each(0, Type::kFloat32), each(0, Type::kInt32),
                        each(1, Type::kFloat32), each(5, Type::kInt64)};
    ProgramBuilder builder;
    int32_t const token = builder.input(0, Type::kInt32);
    Program const number = builder.finish(builder.cast(token, Type::kFloat32));
    Program const isKnown = builder.finish(builder.apply(Opcode::kLess, token, builder.integer(7, Type::kInt32)));
    return net.node(ops::CheckedPointwise{number, isKnown, "no such token", true}, {net.node(ops::Sample(), inputs)}) /
           8;
}

} // namespace

std::vector<Pattern> generationPatterns() { return {{storedWeights, 1}, {decoderStep, 1}, {greedyToken, 1}}; }

} // namespace kiln::test
