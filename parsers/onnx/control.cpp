// If, Loop and Scan.
#include "parsers/common/import.h"
#include "parsers/common/scope.h"
#include "parsers/onnx/operators.h"
#include "parsers/onnx/sequences.h"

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

Fork::Question questionOf(Call const& call) {
    return call[0].hasElements() ? Fork::Question{call.dim(0), nullptr} : Fork::Question{0, &call.node()};
}

/// For branches that one node cannot hold.
Operands takeKnownBranch(Call const& call, Value condition, bool usual) {
    if (Value const known = call.scope().import().bind(call, condition)) {
        return takeBranch(call, known.real() != 0);
    }
    auto const taking = [&](bool holds) { return text("If '", call.node().name, "' takes its ", branchName(holds)); };
    throw Fork{questionOf(call),
               condition,
               usual,
               {taking(false), taking(true)},
               "that gives results of another rank or type"};
}

/// A constant of the file among them has its value.
Operands resultsOf(Scope scope, SourceGraph const& source, Operands const& arguments) {
    scope.call(source, arguments);
    Operands results;
    for (std::string const& name : source.outputs) {
        results.push_back(scope.find(name).isSequence() ? scope.find(name) : Operand{scope.value(name)});
    }
    return results;
}

/// One for each of the operands, which may be followed by others.
class Carriers {
public:
    explicit Carriers(Operands const& operands) : mCarriers(operands.begin(), operands.end()) {}

    bool widenFor(Operands const& own, Operands const& others) {
        bool changed = false;
        for (size_t index = 0; index < mCarriers.size(); ++index) {
            changed = mCarriers[index].widenFor(own[index], others[index]) || changed;
        }
        return changed;
    }

    /// The operands without a carrier must be tensors.
    Values flatten(Graph const& graph, Operands const& operands) const {
        Values tensors;
        for (size_t index = 0; index < operands.size(); ++index) {
            if (index >= mCarriers.size() && operands[index].isSequence()) {
                unsupported("a sequence cannot be stacked over the iterations");
            }
            Carrier const carrier = index < mCarriers.size() ? mCarriers[index] : Carrier(operands[index]);
            std::ranges::copy(carrier.flatten(graph, operands[index]), std::back_inserter(tensors));
        }
        return tensors;
    }

    Operands rebuild(Values const& tensors) const {
        Operands operands;
        auto next = tensors.begin();
        for (Carrier const& carrier : mCarriers) {
            operands.push_back(carrier.rebuild(next));
        }
        std::transform(next, tensors.end(), std::back_inserter(operands), [](Value value) { return Operand{value}; });
        return operands;
    }

    std::vector<Ints> growingAxes() const {
        std::vector<Ints> axes;
        for (Carrier const& carrier : mCarriers) {
            std::ranges::copy(carrier.growingAxes(), std::back_inserter(axes));
        }
        return axes;
    }

private:
    std::vector<Carrier> mCarriers;
};

Operands ifElse(Call const& call) {
    Value const condition = ops::reshape(call, call[0], {});
    if (Value const known = call.evaluate(condition)) {
        return takeBranch(call, known.real() != 0);
    }
    if (std::optional<bool> const answer = call.scope().answerTo(questionOf(call))) {
        return takeBranch(call, *answer);
    }
    std::vector<Graph> const branches{call.subgraph(), call.subgraph()};
    Captures captures(branches);
    Operands results[2];
    for (size_t const index : {0, 1}) {
        try {
            results[index] = resultsOf(Scope::nested(call.scope(), branches[index], captures, index),
                                       graphAttribute(call, branchName(index == 0)), {});
        } catch (Unsupported const&) {
            throw;
        } catch (Error const&) {
            return takeKnownBranch(call, condition, index != 0);
        }
    }
    if (results[0].size() != results[1].size()) {
        fail("its branches give ", results[0].size(), " and ", results[1].size(), " outputs");
    }
    Carriers carriers(results[0]);
    carriers.widenFor(results[0], results[1]);
    Values const ifTrue = carriers.flatten(branches[0], results[0]);
    Values const ifFalse = carriers.flatten(branches[1], results[1]);
    if (!std::ranges::equal(ifTrue, ifFalse, isSameKind)) {
        return takeKnownBranch(call, condition, true);
    }
    markOutputs(branches[0], ifTrue);
    markOutputs(branches[1], ifFalse);
    ops::If const schema{&branches[0].raw(), &branches[1].raw()};
    return carriers.rebuild(
        ifTrue.empty() ? Values() : call.addNode(schema, concatenated({condition}, captures.outer())).outputs());
}

/// One try at a Loop's body, for carried tensors of certain shapes.
class LoopBodyAttempt {
public:
    /// `varying` has, for each carried tensor, the axes whose length changes.
    LoopBodyAttempt(Call const& call, Carriers const& carriers, Values const& initial, std::vector<Ints> const& varying)
        : graph(call.subgraph()), captures({graph}) {
        SourceGraph const& source = graphAttribute(call, "body");
        Values controls{graph.input("iteration", Type::kInt64, {}), graph.scalar(1, Type::kBool)};
        for (size_t index = 0; index < 2 && index < source.inputs.size(); ++index) {
            auto const& declared = source.inputs[index].shape;
            controls[index] = withRank(graph, controls[index], declared ? std::ssize(*declared) : 0);
        }
        for (size_t index = 0; index < initial.size(); ++index) {
            Shape shape = initial[index].shape();
            for (int64_t const axis : varying[index]) {
                shape[axis] = graph.symbol();
            }
            mCarried.push_back(graph.input(text("carried", index), initial[index].type(), shape));
        }
        Operands const state = carriers.rebuild(mCarried);
        Operands arguments = operandsOf(controls);
        arguments.insert(arguments.end(), state.begin(), state.end());
        results = resultsOf(Scope::nested(call.scope(), graph, captures), source, arguments);
        if (results.size() <= state.size() || results[0].isSequence()) {
            fail("the body has ", results.size(), " outputs for a condition and ", state.size(), " carried values");
        }
        condition = call.hasInput(1) ? ops::reshape(graph, results[0].value, {}) : graph.scalar(1, Type::kBool);
        results.erase(results.begin());
    }

    /// Adds the axes that change on the way to the tensors `next`. False when there are none.
    bool addChanges(Values const& next, std::vector<Ints>& varying) const {
        bool found = false;
        for (size_t index = 0; index < mCarried.size(); ++index) {
            Value const before = mCarried[index];
            Value const after = next[index];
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
    Value condition;
    /// The next state, then what is stacked.
    Operands results;

private:
    Values mCarried;
};

/// The body is lowered until it is known which sequences must be packed, and which lengths change.
Operands loop(Call const& call) {
    Operands initial;
    for (size_t index = 2; index < call.inputCount(); ++index) {
        initial.push_back(call.operand(index).isSequence() ? call.operand(index) : Operand{call[index]});
    }
    Carriers carriers(initial);
    for (std::vector<Ints> varying = carriers.growingAxes();;) {
        Values const carried = carriers.flatten(call, initial);
        LoopBodyAttempt const body(call, carriers, carried, varying);
        if (carriers.widenFor(initial, body.results)) {
            varying = carriers.growingAxes();
            continue;
        }
        Values const next = carriers.flatten(body.graph, body.results);
        if (body.addChanges(next, varying)) {
            continue;
        }
        markOutputs(body.graph, concatenated({body.condition}, next));
        Values const controls{call.hasInput(0) ? scalarInput(call, 0, 0, Type::kInt64) : scalarOf(call, INT64_MAX),
                              scalarInput(call, 1, 1, Type::kBool)};
        ops::Loop const schema{&body.graph.raw(), std::ssize(carried)};
        return carriers.rebuild(
            call.addNode(schema, concatenated(concatenated(controls, carried), body.captures.outer())).outputs());
    }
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
    {"If", ifElse, "else_branch then_branch", "[Its rank may vary](models.md#ranks-that-vary)"},
    {"Loop", loop, "body", "Carried tensors keep their rank"},
    {"Scan", scan,
     "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
     "No sequence lengths"},
};

} // namespace

Rules controlRules() { return kRules; }

} // namespace kiln::parsers::onnx
