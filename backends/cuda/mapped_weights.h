// Weights that are no constants cannot be packed ahead of time. On sm_90, TMA reads them where they lie, and puts their
// columns in the packed order on the way.
#pragma once

#include "backends/cuda/tensor_map.h"
#include "backends/cuda/tiled.h"

namespace kiln::cuda {

/// Whether a tensor map can describe the product's weights, once they are in formatForMapping().
bool canMapWeights(TiledProduct const& product);

/// As they lie if each column is contiguous and aligned, or else in the dense layout that makes it so.
Format formatForMapping(Product const& product);

/// For tiles of `tile.columns` columns, at a context's shapes.
using WeightMapping = std::function<RowMapper(Shapes)>;
WeightMapping mappingOfWeights(TiledProduct const& product, WarpTile const& tile);

} // namespace kiln::cuda
