// Loops, conditionals, and the layers that are no arithmetic of ours.
#include "core/api/lower/rules.h"
#include "core/api/lower/site.h"
#include "core/api/plugins/stock.h"
#include "core/api/plugins/v2_ops.h"

#include <kiln/ops/control.h>
#include <kiln/ops/indexing.h>
#include <kiln/ops/pointwise.h>

#include <algorithm>

namespace kiln::api {

using namespace lowering;

namespace {

int64_t integerOf(LayerImpl const& layer, Field field) { return layer.valueOf(field).integer; }

Value scalarOperand(Scope& scope, LayerImpl const& layer, bool isCondition) {
    Value const value = scope.operand(*layer.inputs[0]);
    if (value.rank() != 0 || (isCondition ? value.type() != Type::kBool : !isInteger(value.type()))) {
        fail(layer.label(), " needs ", isCondition ? "a bool" : "an integer", " scalar, but has ", value.type(), " ",
             value.shape());
    }
    return value;
}

/// What an iterator gives in iteration `number`. Unless `checked`, that is zeros past its end.
Lowered iterated(Scope& scope, LayerImpl const& iterator, Value number, bool checked) {
    Lowered const whole = scope.get(*iterator.inputs[0]);
    auto const axis = static_cast<int64_t>(checkedIndex(integerOf(iterator, Field::kAxis), whole.value.rank(), "axis"));
    Graph const graph = scope.graph.named(iterator.name);
    if (integerOf(iterator, Field::kReverse) != 0) {
        // Past the end, a negative index would start from the end again.
        Term const length = scalarOf(graph, whole.value.dim(axis));
        number = emit(graph, where(number < length, length - 1 - number, length));
    }
    return {graph.add(ops::Gather{axis, checked}, {whole.value, number}), whole.type};
}

class LoopLowering {
public:
    LoopLowering(Scope& outer, Construct const& loop)
        : mOuter(outer), mLoop(loop), mGraph(outer.graph.named(loop.name)), mBody(mGraph.subgraph()),
          mRecurrences(loop.layersOf(LayerType::kRECURRENCE)) {
        for (LayerImpl const* const limit : loop.layersOf(LayerType::kTRIP_LIMIT)) {
            auto const kind = checkedEnum(static_cast<TripLimit>(integerOf(*limit, Field::kMode)), "trip limit");
            (kind == TripLimit::kCOUNT ? mCount : mWhile) = limit;
        }
        if (mCount == nullptr && mWhile == nullptr) {
            fail("loop '", loop.name, "' has no trip limit");
        }
    }

    void run() {
        Values initial;
        Values state;
        Value const number = mBody.input("iteration", Type::kInt64, {});
        for (LayerImpl const* const recurrence : mRecurrences) {
            Value const value = initial.emplace_back(mOuter.operand(*recurrence->inputs[0]));
            state.push_back(mBody.input(recurrence->name, value.type(), value.shape()));
        }
        Scope body = enter(mBody, &mCaptures, number, state, true);
        Values const next = nextState(body, state);
        Values results = next;
        results.insert(results.begin(), goesOn(mBody, &mCaptures, emit(mBody, Term(number) + 1), next));
        std::vector<LayerImpl const*> const exits = mLoop.layersOf(LayerType::kLOOP_OUTPUT);
        std::vector<size_t> places;
        for (LayerImpl const* const exit : exits) {
            places.push_back(kindOf(*exit) == LoopOutput::kLAST_VALUE ? recurrenceOf(*exit) : results.size() - 1);
            if (kindOf(*exit) != LoopOutput::kLAST_VALUE) {
                results.push_back(body.operand(*exit->inputs[0]));
            }
        }
        markOutputs(mBody, results);

        Value const limit = mCount != nullptr ? ops::cast(mGraph, scalarOperand(mOuter, *mCount, false), Type::kInt64)
                                              : scalarOf(mGraph, INT64_MAX);
        Values inputs{limit, goesOn(mGraph, nullptr, mGraph.scalar(0, Type::kInt64), initial)};
        inputs.insert(inputs.end(), initial.begin(), initial.end());
        inputs.insert(inputs.end(), mCaptures.outer().begin(), mCaptures.outer().end());
        Node const node = mGraph.addNode(ops::Loop{&mBody.raw(), std::ssize(state)}, inputs);
        for (size_t index = 0; index < exits.size(); ++index) {
            LayerImpl const& exit = *exits[index];
            mOuter.bind(exit.outputs[0], {arrange(exit, node.output(places[index])), body.get(*exit.inputs[0]).type});
        }
    }

private:
    static LoopOutput kindOf(LayerImpl const& exit) {
        return checkedEnum(static_cast<LoopOutput>(integerOf(exit, Field::kMode)), "kind of loop output");
    }

    size_t recurrenceOf(LayerImpl const& exit) const {
        auto const found = std::ranges::find(mRecurrences, exit.inputs[0]->producer);
        if (found == mRecurrences.end()) {
            fail(exit.label(), " is kLAST_VALUE, so its input must be a recurrence of its loop");
        }
        return found - mRecurrences.begin();
    }

    /// The start of an iteration. The condition, unlike the body, also sees the one after the last.
    Scope enter(Graph const& graph, Captures* captures, Value number, Values const& state, bool isBody) {
        Scope scope(mOuter, mLoop, graph, captures);
        for (size_t index = 0; index < state.size(); ++index) {
            scope.bind(mRecurrences[index]->outputs[0],
                       {state[index], mOuter.get(*mRecurrences[index]->inputs[0]).type});
        }
        for (LayerImpl const* const iterator : mLoop.layersOf(LayerType::kITERATOR)) {
            scope.bind(iterator->outputs[0], iterated(scope, *iterator, number, isBody));
        }
        return scope;
    }

    Values nextState(Scope& body, Values const& state) const {
        Values next;
        for (LayerImpl const* const recurrence : mRecurrences) {
            if (recurrence->input(1) == nullptr) {
                fail(recurrence->label(), " lacks input 1, its value for the next iteration");
            }
            Value const before = state[next.size()];
            Value const after = body.operand(*recurrence->inputs[1]);
            Dim same = before.type() == after.type() && before.rank() == after.rank() ? 1 : 0;
            for (int64_t axis = 0; same != 0 && axis < before.rank(); ++axis) {
                same = same * isEqual(before.dim(axis), after.dim(axis));
            }
            mBody.require(same, text(recurrence->label(), " starts as ", before.type(), " ", before.shape(),
                                     ", but becomes ", after.type(), " ", after.shape()));
            next.push_back(ops::reshape(mBody, after, before.shape()));
        }
        return next;
    }

    /// The API tests the condition at the start of an iteration, and the op at the end of the one before.
    Value goesOn(Graph const& graph, Captures* captures, Value number, Values const& state) {
        if (mWhile == nullptr) {
            return graph.scalar(1, Type::kBool);
        }
        Scope scope = enter(graph, captures, number, state, false);
        return scalarOperand(scope, *mWhile, true);
    }

    Value arrange(LayerImpl const& exit, Value value) {
        if (kindOf(exit) == LoopOutput::kLAST_VALUE) {
            return value;
        }
        Graph const graph = mGraph.named(exit.name);
        value = kindOf(exit) == LoopOutput::kREVERSE ? flip(graph, value, 0) : value;
        if (exit.input(1) != nullptr) {
            Dim const length = graph.readElements(ops::reshape(graph, mOuter.operand(*exit.inputs[1]), {}))[0];
            graph.require(isAtMost(value.dim(0), length), text(exit.label(), " is shorter than the loop's iterations"));
            value = padAxis(graph, value, 0, 0, length - value.dim(0));
        }
        return moveAxis(graph, value, 0,
                        static_cast<int64_t>(checkedIndex(integerOf(exit, Field::kAxis), value.rank(), "axis")));
    }

    Scope& mOuter;
    Construct const& mLoop;
    Graph mGraph;
    Graph mBody;
    Captures mCaptures{{mBody}};
    std::vector<LayerImpl const*> mRecurrences;
    LayerImpl const* mCount = nullptr;
    LayerImpl const* mWhile = nullptr;
};

void lowerConditional(Scope& outer, Construct const& conditional) {
    std::vector<LayerImpl const*> const conditions = conditional.layersOf(LayerType::kCONDITION);
    if (conditions.empty()) {
        fail("conditional '", conditional.name, "' has no condition");
    }
    Graph const graph = outer.graph.named(conditional.name);
    std::vector<Graph> const branches{graph.subgraph(), graph.subgraph()};
    Captures captures(branches);
    std::vector<LayerImpl const*> const exits = conditional.layersOf(LayerType::kCONDITIONAL_OUTPUT);
    std::vector<Type> types(exits.size());
    for (size_t branch = 0; branch < branches.size(); ++branch) {
        Scope scope(outer, conditional, branches[branch], &captures, branch);
        for (LayerImpl const* const entry : conditional.layersOf(LayerType::kCONDITIONAL_INPUT)) {
            scope.bind(entry->outputs[0], scope.get(*entry->inputs[0]));
        }
        Values results;
        for (LayerImpl const* const exit : exits) {
            types[results.size()] = scope.get(*exit->inputs[branch]).type;
            results.push_back(scope.operand(*exit->inputs[branch]));
        }
        markOutputs(branches[branch], results);
    }
    Values inputs = captures.outer();
    inputs.insert(inputs.begin(), scalarOperand(outer, *conditions[0], true));
    Node const node = graph.addNode(ops::If{&branches[0].raw(), &branches[1].raw()}, inputs);
    for (size_t index = 0; index < exits.size(); ++index) {
        outer.bind(exits[index]->outputs[0], {node.output(index), types[index]});
    }
}

} // namespace

void lowerBoundary(Scope& scope, LayerImpl const& layer) {
    if (layer.type == LayerType::kLOOP_OUTPUT) {
        LoopLowering(scope, *layer.construct).run();
    } else if (layer.type == LayerType::kCONDITIONAL_OUTPUT) {
        lowerConditional(scope, *layer.construct);
    } else if (!scope.lowering.isPreview()) {
        fail("the output of ", layer.label(), " is used outside of '", layer.construct->name,
             "'; pass it through an output layer");
    } else if (layer.type == LayerType::kITERATOR) {
        // A program may ask for shapes inside a construct that is not complete yet: it sees the first iteration.
        scope.bind(layer.outputs[0], iterated(scope, layer, scope.graph.scalar(0, Type::kInt64), false));
    } else {
        scope.bind(layer.outputs[0], scope.get(*layer.inputs[0]));
    }
}

Values rules::assertion(LayerSite& site) {
    if (site.input().type() != Type::kBool) {
        fail("its condition must be bool, but is ", site.input().type());
    }
    for (Dim const holds : site.elements(0)) {
        site.graph.require(holds, text("the assertion '", site.field(Field::kText).text, "' failed"));
    }
    return {};
}

Values rules::plugin(LayerSite& site) {
    size_t const number = site.layer.pluginNumber;
    IPluginV2& plugin = *site.layer.network.plugins[number];
    Values inputs = site.inputs();
    std::vector<Shape> shapeValues;
    for (size_t index = inputs.size() - site.layer.shapeInputCount; index < inputs.size(); ++index) {
        shapeValues.push_back(site.elements(index));
    }
    inputs.resize(inputs.size() - shapeValues.size());
    bool const keepsTypes = site.layer.network.isStronglyTyped() && StockPlugin::from(plugin) == nullptr;
    for (size_t index = 0; keepsTypes && index < inputs.size(); ++index) {
        inputs[index] = ops::cast(site.graph, inputs[index], site.typeOf(index));
    }
    site.givesExactTypes = keepsTypes;
    std::vector<Coding> codings;
    while (codings.size() < inputs.size()) {
        codings.push_back(site.codingOfInput(codings.size()));
    }
    PluginResults results = addPluginCall(site.graph, plugin, number, inputs, shapeValues, codings);
    site.codings = std::move(results.codings);
    return results.values;
}

} // namespace kiln::api
