// What setPrecision and setOutputType do in a build.
#include "core/api/lower/lowering.h"

namespace kiln::api {

bool Lowering::admits(Type constraint, LayerImpl const& layer) {
    if (constraint == Type::kFloat32 || mPolicy->precisions.contains(constraint)) {
        return true;
    }
    std::string const problem =
        text(layer.label(), " is constrained to ", constraint, ", which the builder flags or the device do not allow");
    if (mPolicy->obeysConstraints) {
        fail(problem);
    }
    if (mWarnedOf.insert(constraint).second) {
        mPolicy->errors.warn(text(problem, "; such layers run in the build's own precision"));
    }
    return false;
}

void Lowering::constrain(LayerImpl const& layer, Graph const& graph, Values const& inputs, Values const& results,
                         Type implied) {
    if (isPreview()) {
        return;
    }
    for (size_t index = 0; index < results.size(); ++index) {
        std::optional<Type> const wanted = layer.wantedType(index);
        Type const given = results[index].type();
        if (wanted && isFloat(given) && (isFloat(*wanted) || *wanted == Type::kInt8)) {
            // An 8-bit build uses 8 bits wherever it can, and would leave a layer with a set type alone.
            if (*wanted == given || (admits(*wanted, layer) && sizeOf(*wanted) > 1)) {
                graph.raw().setStorage(results[index].info(), *wanted);
            }
        } else if (wanted && *wanted != given && (*wanted != Type::kInt32 || given != Type::kInt64)) {
            fail(layer.label(), " gives ", given, ", not ", *wanted, "; add a cast layer");
        }
    }
    std::optional<Type> const precision = mPolicy->precisions.contains(implied) ? implied : layer.precision;
    // Layers on integers have only their own type to compute in.
    if (!precision || results.empty() || !isFloat(results[0].type()) || !admits(*precision, layer) ||
        sizeOf(*precision) == 1) {
        return;
    }
    std::vector<ValueInfo const*> const given = infosOf(inputs);
    std::set<ValueInfo const*> seen(given.begin(), given.end());
    for (Values pending = results; !pending.empty();) {
        Value const value = pending.back();
        pending.pop_back();
        if (Node const node = value.producer(); node && seen.insert(value.info()).second) {
            graph.raw().setPrecision(node.info(), *precision);
            pending.insert(pending.end(), node.info()->inputs.begin(), node.info()->inputs.end());
        }
    }
}

} // namespace kiln::api
