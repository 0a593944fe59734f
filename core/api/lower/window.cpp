#include "core/api/lower/rules.h"
#include "core/api/lower/site.h"
#include "core/lowering/layers.h"

#include <kiln/ops/window.h>

namespace kiln::api {

using namespace lowering;

namespace {

/// A sliding window over [..., C, spatial...], whose leading axes are one batch to the ops.
class Geometry {
public:
    explicit Geometry(LayerSite& site)
        : window(site.ints(Field::kWindow)), strides(perAxis(site, Field::kStride, "strides")),
          dilations(perAxis(site, Field::kDilation, "dilations")), mode(site.choice<PaddingMode>(Field::kMode)),
          pads{toShape(perAxis(site, Field::kPrePadding, "paddings")),
               toShape(perAxis(site, Field::kPostPadding, "paddings"))} {
        site.requireRankOfAtLeast(std::ssize(window) + 1);
        int64_t const channelAxis = site.input().rank() - std::ssize(window) - 1;
        mLeading = part(site.input().shape(), 0, channelAxis);
        image = mergeAxes(site.graph, site.input(), 0, channelAxis);
        lengths = part(image.shape(), 2);
    }

    bool isSame() const { return mode == PaddingMode::kSAME_UPPER || mode == PaddingMode::kSAME_LOWER; }
    bool roundsUp() const { return mode == PaddingMode::kEXPLICIT_ROUND_UP || mode == PaddingMode::kCAFFE_ROUND_UP; }
    int64_t extent(size_t axis) const { return (window[axis] - 1) * dilations[axis] + 1; }
    void padToSame() { pads = samePadding(lengths, window, strides, dilations, mode == PaddingMode::kSAME_UPPER); }
    /// How far the last window starts from the first, before rounding.
    Dim travel(size_t axis) const { return lengths[axis] + pads.before[axis] + pads.after[axis] - extent(axis); }
    /// Pads the end until a last, partial window fits.
    void padToRoundUp() {
        for (size_t axis = 0; axis < window.size(); ++axis) {
            pads.after[axis] = pads.after[axis] + floorMod(-travel(axis), strides[axis]);
        }
    }
    /// Makes the padding part of the image, as zeros.
    void padImage(Graph const& graph) {
        Shape const none(window.size(), 0);
        image = graph.add(ops::Pad{joined({0, 0}, pads.before), joined({0, 0}, pads.after)},
                          {image, graph.scalar(0, image.type())});
        lengths = part(image.shape(), 2);
        pads = {none, none};
    }
    Value restore(Graph const& graph, Value result) const {
        return ops::reshape(graph, result, joined(mLeading, part(result.shape(), 1)));
    }

    Ints const window;
    Ints const strides;
    Ints const dilations;
    PaddingMode const mode;
    Padding pads;
    Value image;
    Shape lengths;

private:
    Ints perAxis(LayerSite const& site, Field field, char const* what) const {
        Ints numbers = site.ints(field);
        if (numbers.size() != window.size()) {
            fail("the ", what, " ", numbers, " do not have an entry for each axis of the window ", window);
        }
        return numbers;
    }

    Shape mLeading;
};

/// The weights of a field, or the optional input that stands in for them.
Value filterOperand(LayerSite& site, Field field, size_t input, Shape const& shape, WeightsRole role) {
    if (!site.hasInput(input)) {
        return site.weights(field, shape, role);
    }
    if (site.field(field).weights.count != 0) {
        fail("it has both weights and input ", input, " for them");
    }
    return ops::reshape(site.graph, site.input(input), shape);
}

template <typename Schema>
Values filter(LayerSite& site, Geometry const& geometry, bool isTransposed) {
    Schema schema;
    static_cast<ops::Conv&>(schema) = {geometry.strides, geometry.dilations, geometry.pads.before, geometry.pads.after,
                                       site.integer(Field::kGroups)};
    Dim const channels = geometry.image.dim(1);
    int64_t const maps = site.integer(Field::kCount);
    if (schema.groups < 1 || maps < 1 || maps % schema.groups != 0 || !isMultipleOf(channels, schema.groups)) {
        fail(schema.groups, " groups do not divide its ", channels, " channels and ", maps, " output maps");
    }
    Shape const head =
        isTransposed ? Shape{channels, maps / schema.groups} : Shape{maps, floorDiv(channels, schema.groups)};
    Value const kernel =
        filterOperand(site, Field::kKernel, 1, joined(head, toShape(geometry.window)), WeightsRole::kKERNEL);
    if (!kernel) {
        fail("it has no kernel weights");
    }
    Value const bias = filterOperand(site, Field::kBias, 2, {maps}, WeightsRole::kBIAS);
    Value const sums = site.graph.add(schema, {geometry.image, kernel});
    return {geometry.restore(site.graph, bias ? scaleAndShift(site.graph, sums, {}, bias) : sums)};
}

Value pool(LayerSite& site, Geometry geometry, ops::Pooling kind) {
    bool countsPadding = kind == ops::Pooling::kAverage && site.integer(Field::kExcludesOutside) == 0;
    auto const add = [&](bool roundsUp) {
        return site.graph.add(ops::Pool{kind, geometry.window, geometry.strides, geometry.dilations,
                                        geometry.pads.before, geometry.pads.after, roundsUp, countsPadding},
                              {geometry.image});
    };
    Value result = add(geometry.roundsUp());
    for (size_t axis = 0; axis < geometry.window.size(); ++axis) {
        auto const position = static_cast<int64_t>(axis) + 2;
        Dim const length = result.dim(position);
        if (geometry.mode == PaddingMode::kEXPLICIT_ROUND_UP &&
            length != ceilDiv(geometry.travel(axis), geometry.strides[axis]) + 1) {
            // Unlike Caffe and the op, this mode keeps a last window that lies wholly past the data.
            if (std::exchange(countsPadding, false)) {
                // An average counts the layer's own padding, but never the overhang.
                geometry.padImage(site.graph);
            }
            geometry.padToRoundUp();
            return add(false);
        }
        if (geometry.mode == PaddingMode::kCAFFE_ROUND_DOWN) {
            Dim const isPast =
                isAtMost(geometry.lengths[axis] + geometry.pads.before[axis], (length - 1) * geometry.strides[axis]);
            result = sliceBetween(site.graph, result, position, 0, length - isPast);
        }
    }
    return result;
}

} // namespace

Values rules::convolution(LayerSite& site) {
    Geometry geometry(site);
    if (geometry.isSame()) {
        geometry.padToSame();
    } else if (geometry.mode == PaddingMode::kCAFFE_ROUND_DOWN || geometry.mode == PaddingMode::kCAFFE_ROUND_UP) {
        geometry.pads.after = geometry.pads.before;
    }
    if (geometry.roundsUp()) {
        geometry.padToRoundUp();
    }
    return filter<ops::Conv>(site, geometry, false);
}

Values rules::deconvolution(LayerSite& site) {
    Geometry geometry(site);
    if (geometry.isSame()) {
        Shape totals;
        for (size_t axis = 0; axis < geometry.window.size(); ++axis) {
            totals.push_back(maxOf(geometry.extent(axis) - geometry.strides[axis], 0));
        }
        geometry.pads = halve(totals, geometry.mode == PaddingMode::kSAME_UPPER);
    }
    return filter<ops::Deconv>(site, geometry, true);
}

Values rules::pooling(LayerSite& site) {
    Geometry geometry(site);
    if (geometry.isSame()) {
        geometry.padToSame();
    }
    auto const type = site.choice<PoolingType>(Field::kOperation);
    Value result = pool(site, geometry, type == PoolingType::kAVERAGE ? ops::Pooling::kAverage : ops::Pooling::kMax);
    if (type == PoolingType::kMAX_AVERAGE_BLEND) {
        double const share = site.real(Field::kAlpha);
        result =
            emit(site.graph, Term(result) * (1 - share) + Term(pool(site, geometry, ops::Pooling::kAverage)) * share);
    }
    return {geometry.restore(site.graph, result)};
}

Values rules::localResponse(LayerSite& site) {
    site.requireRankOfAtLeast(3);
    Value const image = mergeAxes(site.graph, site.input(), 0, site.input().rank() - 3);
    Value const result =
        normalizeAcrossChannels(site.graph, image, site.integer(Field::kCount), site.real(Field::kAlpha),
                                site.real(Field::kBeta), site.real(Field::kEpsilon));
    return {ops::reshape(site.graph, result, site.input().shape())};
}

Values rules::padding(LayerSite& site) {
    Shape const before = site.list(Field::kPrePadding);
    Shape const after = site.list(Field::kPostPadding);
    if (before.size() != after.size()) {
        fail("the paddings ", before, " and ", after, " differ in length");
    }
    site.requireRankOfAtLeast(std::ssize(before));
    Value const input = site.input();
    Shape const none(input.shape().size() - before.size());
    return {site.graph.add(ops::Pad{joined(none, before), joined(none, after)},
                           {input, site.graph.scalar(0, input.type())})};
}

} // namespace kiln::api
