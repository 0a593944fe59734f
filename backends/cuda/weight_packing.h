// Lays constant weights out as the gemm_*.cuh kernels keep them in shared memory, so that they load as plain bytes.
#pragma once

#include <kiln/sdk/graph.h>

namespace kiln::cuda {

/// A constant as depth x columns.
struct WeightMatrix {
    Value value;
    int64_t columns;
    int64_t columnStride;
    int64_t depthStride;
};

/// The layout [tile of columns][step][column][stepBytes], with each step's columns as swizzled() rows.
struct Packing {
    int tileColumns;
    int stepBytes;
    /// For each element of the padded depth, its place along the matrix's depth; -1 for a zero.
    Ints depth;
};

/// Columns are permuted to give each lane `run` neighbours, as gemm_epilogue.cuh describes. `type` is the weights'
/// own, or a 16-bit float.
std::vector<char> packWeights(WeightMatrix const& matrix, Type type, Packing const& packing, int run);

} // namespace kiln::cuda
