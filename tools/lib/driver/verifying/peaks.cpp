#include "tools/lib/driver/verifying/peaks.h"

#include "tools/lib/driver/building/tensor_names.h"
#include "tools/lib/driver/running/inference.h"
#include "tools/lib/driver/verifying/compare.h"

#include <kiln/ops/control.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>

#include <algorithm>
#include <cmath>

namespace kiln::driver {
namespace {

/// Scalars, each under the name of the tensor that it measures.
using Gauges = std::vector<NamedValue>;

bool mayOverflow(Value value) { return value.type() == Type::kFloat32 && !value.info()->hasStorage; }

/// largestMagnitude(), as nodes.
Value addGauge(Graph const& graph, Value value) {
    ProgramBuilder builder;
    auto const number = [&](double constant) { return builder.constant(constant, Type::kFloat32); };
    int32_t const element = builder.input(0, Type::kFloat32);
    int32_t const isOrdinary = builder.apply(Opcode::kAnd, builder.apply(Opcode::kLess, number(kHighestMask), element),
                                             builder.apply(Opcode::kLess, element, number(INFINITY)));
    int32_t const size = builder.apply(Opcode::kSelect, isOrdinary, builder.apply(Opcode::kAbs, element), number(0));
    Value const sizes = ops::reshape(graph, ops::pointwise(graph, builder.finish(size), {value}), {value.count()});
    return ops::reshape(graph, ops::reduce(graph, sizes, ops::Reduction::kMax, {0}), {});
}

Graph copyAsSubgraph(Graph const& parent, VGraph const& source) {
    Graph const copy = parent.subgraph();
    Values inputs;
    for (Value const input : source.inputs()) {
        inputs.push_back(copy.input(input.name(), input.type(), input.shape()));
    }
    for (Value const output : copy.addCopyOf(source, inputs)) {
        copy.output(output, "result");
    }
    return copy;
}

Gauges addGauges(Graph const& graph, TensorNames const& names);

/// A node cannot get further outputs, so a twin runs beside it, whose subgraphs also give their gauges.
Gauges addTwin(Graph const& graph, Node node, TensorNames const& names) {
    std::vector<Graph> copies;
    for (VGraph const* subgraph : subgraphsOf(node)) {
        copies.push_back(copyAsSubgraph(graph, *subgraph));
    }
    Gauges gauges;
    for (Graph const& measured : copies) {
        for (NamedValue const& gauge : addGauges(measured, names)) {
            gauges.push_back(gauge);
            for (Graph const& copy : copies) {
                copy.output(&copy == &measured ? gauge.value : copy.scalar(0, Type::kFloat32), "peak");
            }
        }
    }
    Node const twin = node.is<ops::If>()
                          ? graph.addNode(ops::If{&copies[0].raw(), &copies[1].raw()}, node.inputs())
                          : graph.addNode(ops::Loop{&copies[0].raw(), node.as<ops::Loop>().carried}, node.inputs());
    for (size_t index = 0; index < gauges.size(); ++index) {
        gauges[index].value = addGauge(graph, twin.output(node.outputCount() + index)); // A loop stacks them.
    }
    return gauges;
}

Gauges addGauges(Graph const& graph, TensorNames const& names) {
    Gauges gauges;
    for (Node const node : variableNodes(graph.raw())) {
        if (!subgraphsOf(node).empty()) {
            std::ranges::copy(addTwin(graph, node, names), std::back_inserter(gauges));
        }
        for (Value const output : node.outputs()) {
            if (mayOverflow(output) && !names.of(output).empty()) {
                gauges.push_back({names.of(output), addGauge(graph, output)});
            }
        }
    }
    return gauges;
}

} // namespace

std::vector<Peak> measurePeaks(Workbench const& bench, Model const& model, Settings const& settings) {
    ParsedModel parsed = parse(bench, model);
    Graph const graph(*parsed.graph);
    std::vector<Peak> peaks;
    std::map<std::string, size_t> places;
    auto const note = [&](std::string const& tensor, Array const& values) {
        auto const [place, isNew] = places.try_emplace(tensor, peaks.size());
        Peak& peak = isNew ? peaks.emplace_back(tensor) : peaks[place->second];
        peak.magnitude = std::max(peak.magnitude, largestMagnitude(values));
    };
    for (Value const input : graph.raw().inputs()) {
        if (mayOverflow(input) && model.inputs.contains(input.name())) {
            note(input.name(), model.inputs.at(input.name()));
        }
    }

    // No flag can name a tensor with a line break, and no exporter writes one.
    auto const outputName = [](size_t index) { return text("\npeak ", index); };
    Gauges const gauges = addGauges(graph, TensorNames(parsed));
    for (size_t index = 0; index < gauges.size(); ++index) {
        graph.output(gauges[index].value, outputName(index));
    }
    Arrays const outputs = infer(*buildEngine(bench, model, std::move(parsed), settings), model.inputs);
    for (size_t index = 0; index < gauges.size(); ++index) {
        note(gauges[index].name, outputs.at(outputName(index)));
    }
    return peaks;
}

} // namespace kiln::driver
