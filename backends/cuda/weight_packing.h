// Lays constant weights out as the gemm_*.cuh kernels keep them in shared memory, so that they load as plain bytes.
#pragma once

#include <kiln/sdk/graph.h>
#include <kiln/sdk/run.h>

namespace kiln::cuda {

/// A constant as depth x columns.
struct WeightMatrix {
    Value value;
    int64_t columns;
    int64_t columnStride;
    int64_t depthStride;
    /// Each group's columns are padded by themselves.
    int64_t groups = 1;
};

/// The layout [tile of columns][step][panel][column][stepBytes], with each panel's columns as swizzled() rows.
struct Packing {
    /// Tells the orders of `depth` apart.
    std::string name;
    /// 0 for one tile with all the columns, from which a kernel may cut tiles of any width.
    int tileColumns;
    int stepBytes;
    /// For each element of the padded depth, its place along the matrix's depth; -1 for a zero.
    Ints depth;
};

/// For rows that lie in registers, where a lane holds 16 neighbouring bytes of each 64, and gives them to the tensor
/// cores as 4 bytes of each 16.
Packing packingForHeldRows(int64_t depth, int elementBytes, int stepBytes);

/// Columns are permuted to give each lane `run` neighbours, as gemm_epilogue.cuh describes. `type` is the weights'
/// own, or a 16-bit float. FP32 weights are rounded to TF32, and a second panel holds their corrections.
struct PackedWeights {
    WeightMatrix matrix;
    Type type;
    Packing packing;
    int run;
    int panels;

    /// Equal where the bytes are, for one constant.
    std::string form() const;
    /// Of a group, with its padding.
    int64_t groupColumns() const;
    /// Of a tile, with its padding.
    int64_t tileColumns() const;
    /// As a WeightLoader: packs and uploads them, unless another kernel of the engine has.
    std::shared_ptr<void> operator()(Site site) const;
};

} // namespace kiln::cuda
