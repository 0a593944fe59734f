#include "core/api/lower/rules.h"
#include "core/api/lower/site.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/pointwise.h>

#include <algorithm>

namespace kiln::api {

using namespace lowering;

namespace {

Value permute(LayerSite const& site, Value value, Field field) {
    Ints const given = site.ints(field);
    Ints const unchanged = axesBetween(0, value.rank());
    Ints order = unchanged;
    for (int64_t axis = site.batchAxes; axis < value.rank(); ++axis) {
        order[axis] = given.at(axis - site.batchAxes) + site.batchAxes;
    }
    if (!std::ranges::is_permutation(order, unchanged)) {
        fail("the transpose ", given, " does not start with a permutation of ", value.rank() - site.batchAxes, " axes");
    }
    return order == unchanged ? value : ops::transpose(site.graph, value, order);
}

/// Slices one axis, with positions that may lie outside it.
Value sample(LayerSite& site, Value input, int64_t axis, ops::Slice const& slice, SampleMode mode) {
    Graph const& graph = site.graph;
    Dim const start = slice.starts[axis];
    Dim const size = slice.sizes[axis];
    Dim const last = start + (size - 1) * slice.steps[axis];
    if (isAtMost(0, minOf(start, last)) * isLess(maxOf(start, last), input.dim(axis)) == 1) {
        return ops::slice(graph, input, axis, start, size, slice.steps[axis]);
    }
    Value const wanted =
        emit(graph, ops::iota(graph, size) * scalarOf(graph, slice.steps[axis]) + scalarOf(graph, start));
    Term const top = scalarOf(graph, input.dim(axis) - 1);
    Term position = clamp(wanted, 0, top);
    if (mode == SampleMode::kWRAP) {
        position = apply(Opcode::kModulo, wanted, top + 1);
    } else if (mode == SampleMode::kREFLECT) {
        position = top - magnitude(apply(Opcode::kModulo, wanted, top * 2) - top);
    }
    Value const gathered = ops::gather(graph, input, emit(graph, position), axis);
    if (mode != SampleMode::kFILL) {
        return gathered;
    }
    Value const filler = site.hasInput(4) ? ops::reshape(graph, site.input(4), {}) : graph.scalar(0, input.type());
    Value const isInside = alongAxis(graph, emit(graph, equal(wanted, position)), gathered, axis);
    return emit(graph, where(isInside, gathered, filler));
}

/// From lists for some axes to lists for all.
ops::Slice forAllAxes(LayerSite& site, ops::Slice const& given) {
    Shape const shape = site.input().shape();
    Ints const axes = checkedAxes(toInts(site.list(Field::kSlicedAxes)), std::ssize(shape));
    if (given.starts.size() != axes.size() || given.sizes.size() != axes.size() || given.steps.size() != axes.size()) {
        fail("its start, size and stride need an entry for each of the axes ", axes);
    }
    ops::Slice whole{Shape(shape.size(), 0), shape, Shape(shape.size(), 1)};
    for (size_t index = 0; index < axes.size(); ++index) {
        whole.starts[axes[index]] = given.starts[index];
        whole.sizes[axes[index]] = given.sizes[index];
        whole.steps[axes[index]] = given.steps[index];
    }
    return whole;
}

Value linearSpace(Graph const& graph, Shape const& shape, Value start, Value steps) {
    if (steps.count() != std::ssize(shape)) {
        fail("it needs a step for each of the dimensions ", shape, "; give them as input 2");
    }
    Term sum = start;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
        Term const position = positions(graph, shape[axis], std::ssize(shape) - axis);
        sum = sum + position.as(start.type()) * pick(graph, flatten(graph, steps), 0, axis);
    }
    return emit(graph, sum);
}

} // namespace

Values rules::constant(LayerSite& site) {
    Shape const shape = joined(Shape(site.batchAxes, 1), site.list(Field::kDimensions));
    Weights const weights = site.field(Field::kConstant).weights;
    site.codings = {codingOf(weights.type)};
    return {site.constant(weights, shape, WeightsRole::kCONSTANT)};
}

Values rules::fill(LayerSite& site) {
    Graph const& graph = site.graph;
    Shape const shape = site.list(Field::kDimensions);
    auto const operation = site.choice<FillOperation>(Field::kOperation);
    bool const isStated = site.layer.has(Field::kType);
    Type const wanted =
        isStated ? toType(site.choice<DataType>(Field::kType)) : site.layer.wantedType(0).value_or(Type::kFloat32);
    Type const type = operation == FillOperation::kLINSPACE && isInteger(wanted) ? wanted : Type::kFloat32;
    site.showStatedType();
    auto const number = [&](size_t input, Field real, Field wide, Type own) {
        if (site.hasInput(input)) {
            return isStated ? ops::cast(graph, site.input(input), own) : site.input(input);
        }
        return site.layer.has(wide) ? scalarOf(graph, site.integer(wide), own) : graph.scalar(site.real(real), own);
    };
    Value const alpha = ops::reshape(graph, number(1, Field::kAlpha, Field::kWideAlpha, type), {});
    Value const beta = number(2, Field::kBeta, Field::kWideBeta, alpha.type());
    if (operation == FillOperation::kLINSPACE) {
        return {linearSpace(graph, shape, alpha, beta)};
    }
    bool const isNormal = operation == FillOperation::kRANDOM_NORMAL;
    // The layer's number is the seed, so that no two give the same noise.
    Term const noise = graph.add(ops::Random{shape, isNormal, site.layer.number}, {});
    Term const spread = ops::reshape(graph, beta, {});
    return {emit(graph, noise * (isNormal ? spread : spread - alpha) + alpha)};
}

Values rules::shape(LayerSite& site) {
    return {shapeOf(site.graph, site.input().shape(), kIsVersion10 ? Type::kInt64 : Type::kInt32)};
}

Values rules::concatenation(LayerSite& site) {
    Values const inputs = site.inputsOfOneRank();
    return {ops::concat(site.graph, site.batchAxes != 0 ? withOneBatch(site.graph, inputs) : inputs, site.axis())};
}

Values rules::shuffle(LayerSite& site) {
    Value result = permute(site, site.input(), Field::kFirstOrder);
    if (site.hasInput(1) || site.field(Field::kDimensions).dims.nbDims >= 0) {
        result = reshapeWithWildcards(site.graph, result, site.withBatch(site.list(Field::kDimensions)),
                                      site.integer(Field::kZeroIsPlaceholder) != 0);
    }
    return {permute(site, result, Field::kSecondOrder)};
}

Values rules::slice(LayerSite& site) {
    ops::Slice slice{joined(Shape(site.batchAxes, 0), site.list(Field::kStart)),
                     site.withBatch(site.list(Field::kDimensions)),
                     joined(Shape(site.batchAxes, 1), site.list(Field::kStride))};
    if (site.layer.has(Field::kSlicedAxes) || site.hasInput(5)) {
        slice = forAllAxes(site, slice);
    }
    Value result = site.input();
    for (Shape const* const list : {&slice.starts, &slice.sizes, &slice.steps}) {
        if (std::ssize(*list) != result.rank()) {
            fail("its start, size and stride need an entry for each of ", site.rank(), " dimensions, but one is ",
                 part(*list, site.batchAxes));
        }
    }
    auto const mode = site.choice<SampleMode>(Field::kMode);
    if (mode == SampleMode::kSTRICT_BOUNDS) {
        return {site.graph.add(slice, {result})};
    }
    for (int64_t axis = site.batchAxes; axis < result.rank(); ++axis) {
        result = sample(site, result, axis, slice, mode);
    }
    return {result};
}

} // namespace kiln::api
