// Tensor formats. To core, a tensor in any of them is a row-major one of another shape.
#pragma once

#include "core/api/common/convert.h"

#include <kiln/sdk/graph.h>

namespace kiln::api {

struct FormatTraits {
    /// Stored in plans.
    char const* name;
    /// Channels are padded to a multiple of this; 0 for the DLA's formats.
    int64_t vector;
    /// Axes after the channels; 0 for kLINEAR, which has no channel axis.
    size_t spatialAxes;
    /// [..., spatial..., channels], instead of [..., channels / vector, spatial..., vector].
    bool channelsLast;

    size_t channelAxis(size_t rank) const { return rank - spatialAxes - 1; }
};

FormatTraits const& traitsOf(TensorFormat format);
TensorFormat formatNamed(std::string const& name);
/// All but kLINEAR need enough axes, and a constant number of channels.
bool suits(TensorFormat format, Span<Dim> shape);
/// 0 for kLINEAR.
int64_t channelsOf(TensorFormat format, Span<Dim> shape);

Shape packedShape(TensorFormat format, Shape shape);
Ints unpackedLengths(TensorFormat format, Span<int64_t> packed, int64_t channels);
/// In vectors.
Ints stridesOf(TensorFormat format, Ints lengths);

Value pack(Graph const& graph, Value value, TensorFormat format);
Value unpack(Graph const& graph, Value packed, TensorFormat format, int64_t channels);

/// Expands those that the batch shares, whose first axis is 1.
Values withOneBatch(Graph const& graph, Values values);
/// Saturates.
Value narrowToInt32(Graph const& graph, Value wide);

} // namespace kiln::api
