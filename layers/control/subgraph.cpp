#include "layers/control/subgraph.h"

#include "layers/common/rules.h"
#include "layers/control/storage.h"

namespace kiln::layers {

Values outputsOf(VGraph const& graph) {
    Values outputs;
    for (GraphOutput const& output : graph.outputs()) {
        outputs.emplace_back(output.value);
    }
    return outputs;
}

void expectAlike(Value value, Value model, char const* role) {
    expectType(value, model.type(), role);
    expectRank(value, model.rank(), role);
}

void checkArguments(VGraph const* graph, size_t skipped, Values const& arguments, char const* role) {
    if (graph == nullptr) {
        fail(role, " is missing");
    }
    if (graph->inputs().size() != skipped + arguments.size()) {
        fail(role, " takes ", graph->inputs().size(), " inputs, but gets ", skipped + arguments.size());
    }
    for (size_t index = 0; index < arguments.size(); ++index) {
        Value const parameter = graph->inputs()[skipped + index];
        Value const argument = arguments[index];
        expectAlike(argument, parameter, "an argument of the subgraph");
        for (int64_t axis = 0; axis < parameter.rank(); ++axis) {
            if (isEqual(parameter.dim(axis), argument.dim(axis)) == 0) {
                fail(role, " takes the shape ", parameter.shape(), ", but gets ", argument.shape());
            }
        }
    }
}

Values inputsFrom(Node node, size_t first) { return {node.info()->inputs.begin() + first, node.info()->inputs.end()}; }

void deliver(Node node, Run run, Tensors const& results) {
    for (Dim const symbol : node.symbols()) {
        int64_t length = 0;
        for (size_t index = 0; index < results.size(); ++index) {
            for (int axis = 0; axis < results[index].shape.rank; ++axis) {
                length = node.output(index).dim(axis) == symbol ? results[index].shape.dims[axis] : length;
            }
        }
        run.resolve(symbol, length);
    }
    for (size_t index = 0; index < results.size(); ++index) {
        if (dimsOf(results[index].shape) != dimsOf(run.output(index))) {
            fail("output ", index, " has the shape ", dimsOf(results[index].shape), " instead of ",
                 dimsOf(run.output(index)));
        }
        Storage(run).copy(run.out(index), results[index].data, bytesOf(results[index].shape));
    }
}

} // namespace kiln::layers
