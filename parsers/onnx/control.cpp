// If, Loop and Scan.
#include "parsers/common/import.h"
#include "parsers/common/scope.h"
#include "parsers/onnx/operators.h"

#include <kiln/ops/control.h>

#include <algorithm>

namespace kiln::parsers::onnx {

namespace {

SourceGraph const& graphAttribute(Call const& call, char const* name) {
    SourceAttribute const& attribute = call.attribute(name);
    if (!attribute.graph) {
        fail("attribute '", name, "' must be a graph");
    }
    return *attribute.graph;
}

Values concatenated(Values front, Values const& back) {
    front.insert(front.end(), back.begin(), back.end());
    return front;
}

bool isSameKind(Value left, Value right) { return left.type() == right.type() && left.rank() == right.rank(); }

char const* branchName(bool condition) { return condition ? "then_branch" : "else_branch"; }

Operands takeBranch(Call const& call, bool condition) {
    return Scope::inlined(call.scope()).call(graphAttribute(call, branchName(condition)), {});
}

/// One node cannot hold both branches, so the engine gets one, and refuses the runs that need the other.
Operands settleBranch(Call const& call, bool usable, std::string const& reason) {
    Import& import = call.scope().import();
    if (Value const known = import.bind(call, call[0])) {
        return takeBranch(call, known.real() != 0);
    }
    std::string const message =
        text("the engine has only the ", branchName(usable), " of If '", call.node().name, "', since ", reason);
    call.require(isEqual(call.dim(0), usable ? 1 : 0), message);
    import.warn(message);
    return takeBranch(call, usable);
}

Operands ifElse(Call const& call) {
    Value const condition = ops::reshape(call, call[0], {});
    if (Value const known = call.evaluate(condition)) {
        return takeBranch(call, known.real() != 0);
    }
    std::vector<Graph> const branches{call.subgraph(), call.subgraph()};
    Captures captures(branches);
    Values results[2];
    for (size_t const index : {0, 1}) {
        try {
            Scope scope = Scope::nested(call.scope(), branches[index], captures, index);
            results[index] = scope.callWithTensors(graphAttribute(call, branchName(index == 0)), {});
        } catch (Unsupported const&) {
            throw;
        } catch (Error const& error) {
            return settleBranch(call, index != 0, text("the other fails: ", error.what()));
        }
        markOutputs(branches[index], results[index]);
    }
    if (!std::ranges::equal(results[0], results[1], isSameKind)) {
        return settleBranch(call, true, "the other gives results of another rank or type");
    }
    ops::If const schema{&branches[0].raw(), &branches[1].raw()};
    return operandsOf(call.addNode(schema, concatenated({condition}, captures.outer())).outputs());
}

/// One try at a Loop's body, for carried values of certain shapes.
class LoopBodyAttempt {
public:
    /// `varying` has, for each carried value, the axes whose length changes.
    LoopBodyAttempt(Call const& call, Values const& initial, std::vector<Ints> const& varying)
        : graph(call.subgraph()), captures({graph}) {
        SourceGraph const& source = graphAttribute(call, "body");
        Values arguments{graph.input("iteration", Type::kInt64, {}), graph.scalar(1, Type::kBool)};
        for (size_t index = 0; index < 2 && index < source.inputs.size(); ++index) {
            auto const& declared = source.inputs[index].shape;
            arguments[index] = withRank(graph, arguments[index], declared ? std::ssize(*declared) : 0);
        }
        for (size_t index = 0; index < initial.size(); ++index) {
            Shape shape = initial[index].shape();
            for (int64_t const axis : varying[index]) {
                shape[axis] = graph.symbol();
            }
            mCarried.push_back(graph.input(text("carried", index), initial[index].type(), shape));
        }
        results =
            Scope::nested(call.scope(), graph, captures).callWithTensors(source, concatenated(arguments, mCarried));
        if (results.size() <= initial.size()) {
            fail("the body has ", results.size(), " outputs for a condition and ", initial.size(), " carried values");
        }
        results[0] = call.hasInput(1) ? ops::reshape(graph, results[0], {}) : graph.scalar(1, Type::kBool);
    }

    /// Adds the axes that this try found to change. False when there are none.
    bool addChanges(std::vector<Ints>& varying) const {
        bool found = false;
        for (size_t index = 0; index < mCarried.size(); ++index) {
            Value const before = mCarried[index];
            Value const after = results[index + 1];
            if (!isSameKind(before, after)) {
                unsupported("carried value ", index, " changes from ", before.type(), before.shape(), " to ",
                            after.type(), after.shape());
            }
            for (int64_t axis = 0; axis < before.rank(); ++axis) {
                if (before.dim(axis) != after.dim(axis) && std::ranges::count(varying[index], axis) == 0) {
                    varying[index].push_back(axis);
                    found = true;
                }
            }
        }
        return found;
    }

    Graph graph;
    Captures captures;
    Values results;

private:
    Values mCarried;
};

Values loop(Call const& call) {
    Values const initial = call.inputs(2);
    std::vector<Ints> varying(initial.size());
    LoopBodyAttempt body(call, initial, varying);
    while (body.addChanges(varying)) {
        body = LoopBodyAttempt(call, initial, varying);
    }
    markOutputs(body.graph, body.results);
    Values const controls{call.hasInput(0) ? scalarInput(call, 0, 0, Type::kInt64) : scalarOf(call, INT64_MAX),
                          scalarInput(call, 1, 1, Type::kBool)};
    ops::Loop const schema{&body.graph.raw(), std::ssize(initial)};
    return call.addNode(schema, concatenated(concatenated(controls, initial), body.captures.outer())).outputs();
}

int64_t entry(Call const& call, char const* name, size_t index) {
    Ints const list = call.integers(name);
    if (!list.empty() && index >= list.size()) {
        fail("attribute '", name, "' has too few entries");
    }
    return list.empty() ? 0 : list[index];
}

/// Scans `inputs`, which are values of `scope`.
Values scanIn(Scope& scope, Call const& call, Values const& inputs) {
    Graph const graph = scope.graph().named(call.node().name);
    int64_t const scanned = call.positive("num_scan_inputs");
    if (scanned > std::ssize(inputs)) {
        fail("attribute 'num_scan_inputs' is more than its ", inputs.size(), " inputs");
    }
    Values const state(inputs.begin(), inputs.end() - scanned);
    Values sequences(inputs.end() - scanned, inputs.end());
    for (size_t index = 0; index < sequences.size(); ++index) {
        Value& sequence = sequences[index];
        sequence = moveAxis(graph, sequence, entry(call, "scan_input_axes", index), 0);
        if (entry(call, call.opset() < 9 ? "directions" : "scan_input_directions", index) != 0) {
            sequence = flip(graph, sequence, 0);
        }
        graph.require(isEqual(sequence.dim(0), sequences[0].dim(0)), "the scanned inputs must have one length");
    }
    Values outputs = repeat(graph, sequences[0].dim(0), state, [&](Iteration const& step) {
        Values arguments = step.state;
        for (Value const sequence : sequences) {
            arguments.push_back(step.element(sequence, step.number));
        }
        return Scope::nested(scope, step.graph, step.captures).callWithTensors(graphAttribute(call, "body"), arguments);
    });
    for (size_t index = 0; state.size() + index < outputs.size(); ++index) {
        Value& output = outputs[state.size() + index];
        output = entry(call, "scan_output_directions", index) != 0 ? flip(graph, output, 0) : output;
        output = moveAxis(graph, output, 0, entry(call, "scan_output_axes", index));
    }
    return outputs;
}

Values scan(Call const& call) {
    if (call.opset() >= 9) {
        return scanIn(call.scope(), call, call.inputs());
    }
    if (call.hasInput(0)) {
        unsupported("input 0, the sequences' lengths, is not supported");
    }
    // In opset 8 every input has a batch axis in front.
    return repeat(call, call[1].dim(0), {}, [&](Iteration const& step) {
        Values inputs = call.inputs(1);
        for (Value& input : inputs) {
            input = step.element(input, step.number);
        }
        Scope scope = Scope::nested(call.scope(), step.graph, step.captures);
        return scanIn(scope, call, inputs);
    });
}

constexpr Rule kRules[] = {
    {"If", ifElse, "else_branch then_branch",
     "Where the branches differ in rank, or one cannot take the input shapes, the engine has one and refuses runs that "
     "need the other"},
    {"Loop", loop, "body", "Carried values are tensors, and keep their rank"},
    {"Scan", scan,
     "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
     "No sequence lengths"},
};

} // namespace

Rules controlRules() { return kRules; }

} // namespace kiln::parsers::onnx
