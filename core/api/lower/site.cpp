#include "core/api/lower/site.h"

#include "core/api/network/kinds.h"

namespace kiln::api {

LayerSite::LayerSite(Scope& scope, LayerImpl const& source, std::vector<Lowered> inputs)
    : layer(source), graph(scope.graph.named(source.name)), batchAxes(source.network.batchAxes()),
      mLowering(scope.lowering), mInputs(std::move(inputs)) {}

Value LayerSite::input(size_t index) {
    if (!hasInput(index)) {
        fail("input ", index, " is missing");
    }
    return mInputs[index].value = operandOf(graph, mInputs[index]);
}

Values LayerSite::inputs() {
    Values all;
    while (all.size() < mInputs.size()) {
        all.push_back(input(all.size()));
    }
    return all;
}

Values LayerSite::inputsOfOneRank() {
    Values all = inputs();
    for (Value const value : all) {
        if (value.rank() != all[0].rank()) {
            fail("its inputs must have the same number of dimensions, but have ",
                 lowering::part(all[0].shape(), batchAxes), " and ", lowering::part(value.shape(), batchAxes));
        }
    }
    return all;
}

int64_t LayerSite::rank() const { return mInputs.at(0).value.rank() - batchAxes; }

void LayerSite::requireRankOfAtLeast(int64_t least) const {
    if (rank() < least) {
        fail("its input needs at least ", least, " dimensions, but has ",
             lowering::part(mInputs[0].value.shape(), batchAxes));
    }
}

Shape LayerSite::elements(size_t index) {
    if (batchAxes != 0) {
        fail("a shape tensor as input ", index, " needs a network that was created with kEXPLICIT_BATCH");
    }
    Value const value = input(index);
    if (isFloat(value.type()) || value.rank() > 1) {
        fail("input ", index, " must be an integer tensor of at most one axis, but is ", value.type(), " ",
             value.shape());
    }
    return graph.readElements(value);
}

Shape LayerSite::list(Field name) {
    std::optional<size_t> const slot = inputFor(layer.type, name);
    return slot && hasInput(*slot) ? elements(*slot) : toShape(ints(name));
}

int64_t LayerSite::axis(Field name) const {
    return static_cast<int64_t>(checkedIndex(integer(name), rank(), "axis")) + batchAxes;
}

Ints LayerSite::axes() const {
    Ints found;
    for (int64_t bit = 0, mask = integer(Field::kAxes); mask >> bit != 0; ++bit) {
        if ((mask >> bit & 1) != 0) {
            found.push_back(static_cast<int64_t>(checkedIndex(bit, rank(), "axis")) + batchAxes);
        }
    }
    return found;
}

int64_t LayerSite::onlyAxis() const {
    Ints const found = axes();
    if (found.size() != 1) {
        fail("its mask of axes must have exactly one bit, but is ", integer(Field::kAxes));
    }
    return found[0];
}

Shape LayerSite::withBatch(Shape const& shape) {
    return lowering::joined(lowering::part(input().shape(), 0, batchAxes), shape);
}

Value LayerSite::constant(Weights const& weights, Shape const& shape, WeightsRole role) const {
    if (!isStatic(shape)) {
        fail("its weights would have the shape ", shape, ", which must be known at build time");
    }
    if (volume(shape) != weights.count) {
        fail("it needs ", volume(shape), " weights, of shape ", shape, ", but has ", weights.count);
    }
    Coding const coding = codingOf(weights.type);
    // With an owner, even one that holds nothing, the graph borrows the program's memory.
    Value const value = coding == Coding::kPlain
                            ? graph.constant(toType(weights.type), shape, weights.values, new Implements<VObject>)
                            : graph.constant(heldType(weights.type), shape, widened(weights));
    auto const name = layer.network.weightNames.find({weights.values, weights.count});
    mLowering.noteWeights(graph, value, layer, role, name != layer.network.weightNames.end() ? name->second : "",
                          coding);
    return value;
}

void LayerSite::showStatedType() {
    if (layer.has(Field::kType) && isFloat(toType(choice<DataType>(Field::kType)))) {
        shownType = toType(choice<DataType>(Field::kType));
    }
}

Value LayerSite::weights(Field name, Shape const& shape, WeightsRole role) const {
    Weights const given = field(name).weights;
    return given.count == 0 ? Value() : operandOf(graph, {constant(given, shape, role), toType(given.type)});
}

} // namespace kiln::api
