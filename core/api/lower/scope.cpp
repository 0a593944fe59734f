#include "core/api/lower/site.h"
#include "core/api/network/kinds.h"
#include "core/lowering/checks.h"
#include "core/lowering/inner_values.h"

#include <kiln/ops/pointwise.h>

#include <algorithm>

namespace kiln::api {
namespace {

/// A loop or conditional lowers those before it by recursion.
constexpr size_t kMaxChainedConstructs = 1000;

/// Float8 is only ever dequantized.
bool isComputable(Type type) { return isFloat(type) && type != Type::kFloat8; }

/// That of the floating inputs where they agree.
Type floatTypeOf(std::vector<Lowered> const& inputs) {
    std::set<Type> types;
    for (Lowered const& input : inputs) {
        if (input.value && isComputable(input.type) && input.coding == Coding::kPlain) {
            types.insert(input.type);
        }
    }
    return types.size() == 1 ? *types.begin() : Type::kFloat32;
}

/// The coding that a layer passes on because it only moves its elements about.
Coding movedCoding(LayerImpl const& layer, std::vector<Lowered> const& inputs, Value result) {
    using enum LayerType;
    constexpr LayerType kMoving[] = {kIDENTITY,
                                     kSHUFFLE,
                                     kSLICE,
                                     kGATHER,
                                     kCONCATENATION,
                                     KILN_BY_VERSION(kSHUFFLE, kSQUEEZE),
                                     KILN_BY_VERSION(kSHUFFLE, kUNSQUEEZE)};
    if (std::ranges::count(kMoving, layer.type) == 0 || result.type() != inputs[0].type) {
        return Coding::kPlain;
    }
    auto const differs = [&](Lowered const& input) { return input.coding != inputs[0].coding; };
    return layer.type == kCONCATENATION && std::ranges::any_of(inputs, differs) ? Coding::kPlain : inputs[0].coding;
}

/// What a layer's outputs follow from. A recurrence's second input is left out, as it leads in a circle.
std::vector<TensorImpl const*> sourcesOf(LayerImpl const& layer) {
    if (isEntry(layer.type)) {
        return {layer.inputs[0]};
    }
    std::vector<TensorImpl const*> sources;
    for (LayerImpl const* const each : layer.withItsBoundary()) {
        std::ranges::copy_if(each->inputs, std::back_inserter(sources), [](auto* input) { return input != nullptr; });
    }
    return sources;
}

} // namespace

Value operandOf(Graph const& graph, Lowered const& lowered) {
    if (lowered.value.type() == Type::kInt64 && lowered.type == Type::kInt32) {
        return lowering::narrowOperand(graph, lowered.value);
    }
    return ops::cast(graph, lowered.value, isComputable(lowered.type) ? Type::kFloat32 : lowered.type);
}

Scope::Scope(Scope& parent, Construct const& construct, Graph target, lowering::Captures* captures, size_t branch)
    : lowering(parent.lowering), graph(std::move(target)), mParent(&parent), mConstruct(&construct),
      mCaptures(captures), mBranch(branch) {}

void Scope::bind(TensorImpl const& tensor, Lowered lowered) {
    mValues[&tensor] = lowered;
    lowering.noteLowered(tensor, lowered.value);
}

Lowered Scope::get(TensorImpl const& tensor) {
    if (auto const known = mValues.find(&tensor); known != mValues.end()) {
        return known->second;
    }
    if (mParent != nullptr && !isInside(tensor)) {
        Lowered outer = mParent->get(tensor);
        outer.value = mCaptures != nullptr ? mCaptures->inside(outer.value, mBranch) : outer.value;
        return mValues[&tensor] = outer;
    }
    if (tensor.producer != nullptr) {
        lower(*tensor.producer);
    }
    if (!mValues.contains(&tensor)) {
        fail("tensor '", tensor.name, "' is used, but was removed, or its layer no longer gives it");
    }
    return mValues.at(&tensor);
}

void Scope::lower(LayerImpl const& last) {
    // Layers and their next inputs. A chain of layers may be too long for recursion.
    std::vector<std::pair<LayerImpl const*, size_t>> path;
    auto const start = [&](LayerImpl const& layer) {
        if (!mStarted.insert(&layer).second) {
            fail(layer.label(), " depends on its own output");
        }
        if (layer.imported != nullptr) {
            copyImported(*layer.imported);
        } else if (layer.aliasIn != nullptr && layer.aliasIn->isResized()) {
            // What changed nothing at the model's own shapes may do so at others.
            copyImported(*layer.aliasIn);
        } else if (layer.construct != nullptr) {
            if (++lowering.openConstructs > kMaxChainedConstructs) {
                fail(layer.label(), " is over the limit of ", kMaxChainedConstructs,
                     " loops and conditionals that each depend on the one before");
            }
            lowerBoundary(*this, layer);
            --lowering.openConstructs;
        } else {
            return void(path.emplace_back(&layer, 0));
        }
        mStarted.erase(&layer);
    };
    for (start(last); !path.empty();) {
        auto& [layer, next] = path.back();
        if (next == layer->inputs.size()) {
            applyRule(*layer);
            mStarted.erase(layer);
            path.pop_back();
        } else if (TensorImpl const* const input = layer->inputs[next++]; input != nullptr) {
            bool const isOwn = input->producer != nullptr && (mParent == nullptr || isInside(*input));
            if (isOwn && !mValues.contains(input)) {
                start(*input->producer);
            } else {
                get(*input);
            }
        }
    }
}

void Scope::applyRule(LayerImpl const& layer) {
    std::vector<Lowered> inputs;
    Values given;
    for (TensorImpl const* const input : layer.inputs) {
        given.push_back(inputs.emplace_back(input != nullptr ? get(*input) : Lowered()).value);
    }
    LayerSite site(*this, layer, inputs);
    Values results;
    try {
        results = layer.kind.rule(site);
    } catch (Error const& error) {
        fail(layer.label(), ": ", error.what());
    }
    for (size_t index = 0; index < results.size(); ++index) {
        // Calibration caches know tensors by name.
        if (results[index].producer() && std::ranges::count(given, results[index]) == 0) {
            graph.raw().setName(results[index].info(), layer.outputs[index].name.c_str());
        }
        Coding const coding =
            index < site.codings.size() ? site.codings[index] : movedCoding(layer, inputs, results[index]);
        bool const inherits =
            results[index].type() == Type::kFloat32 && !site.givesExactTypes && coding == Coding::kPlain;
        bind(layer.outputs[index],
             {results[index], inherits ? site.shownType.value_or(floatTypeOf(inputs)) : results[index].type(), coding});
    }
    kiln::lowering::markInnerValues(graph, given, results);
    // A strongly typed network computes in the types that its tensors show.
    bool const followsTypes = layer.network.isStronglyTyped() && !site.givesExactTypes;
    lowering.constrain(layer, graph, given, results, followsTypes ? floatTypeOf(inputs) : Type::kFloat32);
}

bool Scope::isInside(TensorImpl const& tensor) {
    // Each tensor is met twice: before its sources, and after them.
    for (std::vector pending(mInside.contains(&tensor) ? 0 : 1, &tensor); !pending.empty();) {
        LayerImpl const* const layer = pending.back()->producer;
        bool const isBoundary = layer != nullptr && layer->construct == mConstruct;
        auto const sources = layer != nullptr && !isBoundary ? sourcesOf(*layer) : std::vector<TensorImpl const*>();
        if (auto const [known, isNew] = mInside.try_emplace(pending.back(), false); isNew) {
            std::ranges::copy_if(sources, std::back_inserter(pending),
                                 [&](TensorImpl const* source) { return !mInside.contains(source); });
        } else {
            known->second = isBoundary ? isEntry(layer->type)
                                       : std::ranges::any_of(sources, [&](auto* source) { return mInside.at(source); });
            pending.pop_back();
        }
    }
    return mInside.at(&tensor);
}

} // namespace kiln::api
