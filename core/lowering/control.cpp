#include "core/lowering/control.h"

#include "core/lowering/shapes.h"

#include <kiln/ops/control.h>
#include <kiln/ops/indexing.h>

namespace kiln::lowering {

Value Captures::inside(Value outer, size_t index) {
    Values& inner = mInner[outer.info()];
    inner.resize(mSubgraphs.size());
    if (inner[index]) {
        return inner[index];
    }
    if (outer.isConstant()) {
        inner[index] = mSubgraphs[index].named(outer.name()).constant(outer.type(), outer.shape(), outer.data());
    } else if (outer.hasElements()) {
        inner[index] = ops::literal(mSubgraphs[index], outer.elements(), toInts(outer.shape()), outer.type());
    } else {
        for (size_t each = 0; each < inner.size(); ++each) {
            inner[each] = mSubgraphs[each].input(text("capture", mOuter.size()), outer.type(), outer.shape());
        }
        mOuter.push_back(outer);
    }
    return inner[index];
}

void markOutputs(Graph const& subgraph, Values const& outputs) {
    for (size_t index = 0; index < outputs.size(); ++index) {
        subgraph.output(outputs[index], text("result", index));
    }
}

Value Iteration::element(Value outer, Value index, int64_t axis) const {
    return ops::gather(graph, captures.inside(outer), index, axis);
}

Values repeat(Graph const& graph, Dim count, Values const& state, LoopBody const& body) {
    Graph const subgraph = graph.subgraph();
    Captures captures({subgraph});
    Iteration iteration{subgraph, captures, subgraph.input("iteration", Type::kInt64, {})};
    for (Value const initial : state) {
        iteration.state.push_back(
            subgraph.input(text("state", iteration.state.size()), initial.type(), initial.shape()));
    }
    Values results = body(iteration);
    if (results.size() < state.size()) {
        fail("the body gives ", results.size(), " values for a state of ", state.size());
    }
    results.insert(results.begin(), subgraph.scalar(1, Type::kBool));
    markOutputs(subgraph, results);

    Values inputs{scalarOf(graph, count), graph.scalar(1, Type::kBool)};
    inputs.insert(inputs.end(), state.begin(), state.end());
    inputs.insert(inputs.end(), captures.outer().begin(), captures.outer().end());
    Values outputs = graph.addNode(ops::Loop{&subgraph.raw(), std::ssize(state)}, inputs).outputs();
    for (size_t index = state.size(); index < outputs.size(); ++index) {
        outputs[index] = ops::reshape(graph, outputs[index], joined({count}, part(outputs[index].shape(), 1)));
    }
    return outputs;
}

} // namespace kiln::lowering
