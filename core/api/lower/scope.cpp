#include "core/api/lower/site.h"
#include "core/api/network/kinds.h"

#include <kiln/ops/pointwise.h>

#include <algorithm>

namespace kiln::api {
namespace {

/// Float8 is only ever dequantized.
bool isComputable(Type type) { return isFloat(type) && type != Type::kFloat8; }

/// That of the floating inputs where they agree.
Type floatTypeOf(std::vector<Lowered> const& inputs) {
    std::set<Type> types;
    for (Lowered const& input : inputs) {
        if (input.value && isComputable(input.type)) {
            types.insert(input.type);
        }
    }
    return types.size() == 1 ? *types.begin() : Type::kFloat32;
}

} // namespace

Value operandOf(Graph const& graph, Lowered const& lowered) {
    if (lowered.value.type() == Type::kInt64 && lowered.type == Type::kInt32) {
        return narrowToInt32(graph, lowered.value);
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
        Lowered const outer = mParent->get(tensor);
        return mValues[&tensor] = {mCaptures != nullptr ? mCaptures->inside(outer.value, mBranch) : outer.value,
                                   outer.type};
    }
    if (tensor.producer != nullptr) {
        lower(*tensor.producer);
    }
    if (!mValues.contains(&tensor)) {
        fail("tensor '", tensor.name, "' is used, but was removed, or its layer no longer gives it");
    }
    return mValues.at(&tensor);
}

void Scope::lower(LayerImpl const& layer) {
    if (!mStarted.insert(&layer).second) {
        fail(layer.label(), " depends on its own output");
    }
    if (layer.imported != nullptr) {
        copyImported(*layer.imported);
    } else if (layer.aliasIn != nullptr && layer.aliasIn->isResized()) {
        // What changed nothing at the model's own shapes may do so at others.
        copyImported(*layer.aliasIn);
    } else if (layer.construct != nullptr) {
        lowerBoundary(*this, layer);
    } else {
        // First, so that only small frames pile up in a long chain of layers.
        for (TensorImpl const* const input : layer.inputs) {
            if (input != nullptr) {
                get(*input);
            }
        }
        applyRule(layer);
    }
}

[[gnu::noinline]] void Scope::applyRule(LayerImpl const& layer) {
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
        bool const inherits = results[index].type() == Type::kFloat32 && !site.givesExactTypes;
        // Calibration caches know tensors by name.
        if (results[index].producer() && std::ranges::count(given, results[index]) == 0) {
            graph.raw().setName(results[index].info(), layer.outputs[index].name.c_str());
        }
        bind(layer.outputs[index], {results[index], inherits ? floatTypeOf(inputs) : results[index].type()});
    }
    lowering.constrain(layer, graph, given, results);
}

bool Scope::isInside(TensorImpl const& tensor) {
    LayerImpl const* const layer = tensor.producer;
    auto const [known, isNew] = mInside.try_emplace(&tensor, false);
    if (!isNew || layer == nullptr) {
        return known->second;
    }
    auto const takesFromInside = [this](LayerImpl const* user) {
        return std::ranges::any_of(user->inputs,
                                   [this](TensorImpl const* input) { return input != nullptr && isInside(*input); });
    };
    if (layer->construct == nullptr) {
        return known->second = takesFromInside(layer);
    }
    if (layer->construct == mConstruct) {
        return known->second = isEntry(layer->type);
    }
    // A recurrence's second input is left out, as it leads in a circle.
    return known->second = isEntry(layer->type) ? isInside(*layer->inputs[0])
                                                : std::ranges::any_of(layer->construct->boundary, takesFromInside);
}

} // namespace kiln::api
