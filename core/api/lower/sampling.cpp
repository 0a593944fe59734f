#include "core/api/lower/rules.h"
#include "core/api/lower/site.h"

#include <kiln/ops/sampling.h>

#include <cmath>

namespace kiln::api {
namespace {

/// The scale as the simplest fraction that rounds to it, so that 10 x 0.7 is 7.
Dim scaledLength(Dim length, float scale) {
    if (!(scale > 0 && scale < 1e6F)) {
        fail("the scale ", scale, " must be positive, and below a million");
    }
    constexpr int64_t kFinest = 1 << 12;
    for (int64_t divisor = 1; divisor <= kFinest; ++divisor) {
        double const dividend = std::round(static_cast<double>(scale) * static_cast<double>(divisor));
        if (static_cast<float>(dividend / static_cast<double>(divisor)) == scale) {
            return floorDiv(length * static_cast<int64_t>(dividend), divisor);
        }
    }
    return floorDiv(length * std::llround(std::ldexp(scale, 24)), int64_t{1} << 24);
}

ops::Interpolation interpolationOf(LayerSite const& site) {
    constexpr ops::Interpolation kKinds[] = {ops::Interpolation::kNearest, ops::Interpolation::kLinear,
                                             ops::Interpolation::kCubic};
    return kKinds[static_cast<int>(site.choice<InterpolationMode>(Field::kOperation))];
}

} // namespace

Values rules::resize(LayerSite& site) {
    constexpr ops::Mapping kMappings[] = {ops::Mapping::kAlignCorners, ops::Mapping::kAsymmetric,
                                          ops::Mapping::kHalfPixel};
    constexpr ops::Rounding kRoundings[] = {ops::Rounding::kHalfUp, ops::Rounding::kHalfDown, ops::Rounding::kFloor,
                                            ops::Rounding::kCeil};
    Value const input = site.input();
    ops::Resize schema{.interpolation = interpolationOf(site),
                       .mapping =
                           kMappings[static_cast<int>(site.choice<ResizeCoordinateTransformation>(Field::kMapping))],
                       .rounding = kRoundings[static_cast<int>(site.choice<ResizeRoundMode>(Field::kRounding))],
                       .cubicCoefficient = site.real(Field::kAlpha),
                       .excludesOutside = site.integer(Field::kExcludesOutside) != 0};
    // The other mappings take the first element for a single pixel anyway.
    if (schema.mapping == ops::Mapping::kHalfPixel &&
        site.choice<ResizeSelector>(Field::kSelector) == ResizeSelector::kUPPER) {
        schema.mapping = ops::Mapping::kPytorchHalfPixel;
    }
    if (site.hasInput(1) || site.layer.has(Field::kDimensions)) {
        schema.sizes = site.withBatch(site.list(Field::kDimensions));
        return {site.graph.add(schema, {input})};
    }
    Weights const given = site.field(Field::kScales).weights;
    if (given.count != site.rank()) {
        fail("it needs output dimensions, or a scale for each of its input's ", site.rank(), " dimensions");
    }
    // Unlike in ONNX, the scales only give the lengths: coordinates map by the ratio of those.
    for (int64_t axis = 0; axis < input.rank(); ++axis) {
        float const scale = axis < site.batchAxes ? 1 : static_cast<float const*>(given.values)[axis - site.batchAxes];
        schema.sizes.push_back(scaledLength(input.dim(axis), scale));
    }
    return {site.graph.add(schema, {input})};
}

Values rules::gridSample(LayerSite& site) {
    auto const mode = site.choice<SampleMode>(Field::kMode);
    ops::Border const border = mode == SampleMode::kFILL    ? ops::Border::kZeros
                               : mode == SampleMode::kCLAMP ? ops::Border::kClamp
                                                            : ops::Border::kReflect;
    return {site.graph.add(ops::GridSample{interpolationOf(site), border, site.integer(Field::kAlignsCorners) != 0},
                           site.inputsOfOneRank())};
}

} // namespace kiln::api
