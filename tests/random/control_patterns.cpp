// Branches, loops, and sizes that only the run tells.
#include "tests/random/weaver.h"

#include <kiln/ops/control.h>
#include <kiln/ops/indexing.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/recurrent.h>
#include <kiln/ops/sampling.h>

namespace kiln::test {
namespace {

using enum Opcode;
using ops::Reduction;

Wire sizedByData(Weaver& weaver) {
    Net& net = weaver.net;
    if (weaver.chance(30)) {
        return net.node(ops::Nms(), {net.in({1, 6, 4}), net.in({1, 2, 6}), net.number(3, Type::kInt64),
                                     net.number(0.25), net.number(0)});
    }
    Wire const found = net.node(ops::NonZero(), {net.in({weaver.length()}, Type::kBool)});
    return weaver.pick(1, 2).gather(found.reshape({found.dim(1)})).relu().reduce(Reduction::kSum, {0});
}

Wire slicedByData(Weaver& weaver) {
    Net& net = weaver.net;
    Wire const x = weaver.pick(1, 3, 3);
    Wire const drawn = (weaver.exact({}, 4).apply(kAbs) * weaver.oneOf({1, 2})).cast(Type::kInt64);
    Dim const length = minOf(maxOf(net.readElements(drawn)[0], 0), x.dim(0));
    return x.slice(0, 0, length).apply(kTanh).reduce(Reduction::kSum, {0});
}

Wire controlFlow(Weaver& weaver) {
    Net& net = weaver.net;
    Wire const x = weaver.pick();
    bool const loops = weaver.chance(40);
    bool const stacks = loops && weaver.chance(40);
    auto const body = [&](Opcode opcode) {
        Graph const graph = net.subgraph();
        if (loops) {
            graph.input("iteration", Type::kInt64, {});
            graph.output(graph.scalar(1, Type::kBool), "again");
        }
        Value const halved =
            ops::compute(graph, kMultiply, {graph.input("x", x.type(), x.shape()), graph.scalar(0.5, x.type())});
        graph.output(ops::compute(graph, opcode, {halved}), "y");
        if (stacks) {
            graph.output(halved, "each");
        }
        return &graph.raw();
    };
    Wire const condition = weaver.chance(50) ? net.in({}, Type::kBool) : net.number(weaver.chance(50), Type::kBool);
    if (!loops) {
        return net.node(ops::If{body(kTanh), body(kRelu)}, {condition, x});
    }
    Node const loop = net.addNode(ops::Loop{body(kSin), 1}, {net.number(2, Type::kInt64), condition, x});
    if (stacks) {
        net.out(loop.output(1));
    }
    return {net, loop.output()};
}

Wire recurrent(Weaver& weaver) {
    Net& net = weaver.net;
    ops::Recurrent const layer{static_cast<ops::RecurrentCell>(weaver.between(0, 3)), weaver.chance(50)};
    Dim const steps = weaver.length();
    Dim const batch = weaver.length();
    int64_t const units = weaver.between(1, 4);
    int64_t const width = layer.gates() * units;
    std::vector<Wire> inputs{net.in({steps, batch, width}), net.in({units, width}) * 0.25, net.in({width})};
    for (size_t state = 0; state < layer.states(); ++state) {
        inputs.push_back(net.in({batch, units}));
    }
    if (weaver.chance(40)) {
        inputs.push_back(net.in({batch}, Type::kInt32));
    }
    Node const node = net.addNode(layer, Values(inputs.begin(), inputs.end()));
    return {net, node.output(weaver.between(0, static_cast<int64_t>(layer.states())))};
}

} // namespace

std::vector<Pattern> controlPatterns() {
    return {{sizedByData, 1}, {slicedByData, 1}, {controlFlow, 2}, {recurrent, 1}};
}

} // namespace kiln::test
