#include "backends/cuda/mapped_weights.h"

namespace kiln::cuda {
namespace {

bool isImage(Product const& product) { return product.layout == Layout::kChannelsLast; }

/// By columns and depth. A convolution's depth runs through the channels of one tap after the other.
Space spaceOfWeights(Product const& product) {
    Shape const shape = product.task.input(1).shape();
    int64_t const last = std::ssize(shape) - 1;
    if (!isImage(product)) {
        return {shape, {{last}, axesBetween(0, last)}};
    }
    Ints depth = axesBetween(2, last + 1);
    depth.push_back(1);
    return {shape, {{0}, depth}};
}

Dim columnStride(Product const& product) {
    return stretchesOf(inputOf(product.task, 1), spaceOfWeights(product), 0).front().stride;
}

} // namespace

bool canMapWeights(TiledProduct const& product) {
    // The map's five axes leave none for the taps, so a step must not reach into the next tap.
    bool const hasWholeSteps =
        product.taps() == 1 || product.channels() * product.elementBytes() % product.stepBytes() == 0;
    constexpr int kNarrowestBand = 8;
    return product.groups == 1 && hasWholeSteps && product.columns() % kNarrowestBand == 0 &&
           isFloat(product.element) && product.elementBytes() > 1 && !product.isCorrected() &&
           product.unfoldedBytes == 0;
}

Format formatForMapping(Product const& product) {
    Operand const weights = inputOf(product.task, 1);
    Space const space = spaceOfWeights(product);
    bool const liesWell = weights.type == product.element && stretchesOf(weights, space, 1).size() == 1 &&
                          contiguousWidth(weights, space) >= vectorWidth(weights.type) &&
                          rangeOf(columnStride(product)).min > 0;
    return {product.element, liesWell           ? Layout::kStrided
                             : isImage(product) ? Layout::kChannelsLast
                                                : Layout::kTransposed};
}

WeightMapping mappingOfWeights(TiledProduct const& product, WarpTile const& tile) {
    PermutedColumns const matrix{.element = product.element,
                                 .columns = product.columns(),
                                 .depth = product.taps() * product.channels(),
                                 .run = product.runOf(tile),
                                 .boxColumns = tile.columns,
                                 .boxBytes = product.stepBytes()};
    return
        [matrix, stride = columnStride(product)](Shapes shapes) { return RowMapper(matrix, shapes.evaluate(stride)); };
}

} // namespace kiln::cuda
