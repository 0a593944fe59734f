// The matrix product under matmul, convolution and attention.
//
// A is row-major and read in place. B is packed in panels [columns / width][depth][width], two vectors wide.
// A tile of 6 rows by one panel is summed in 12 registers. One slice of a panel stays in the L1 cache while all
// the rows of a block pass it from L2, and the next slice is prefetched meanwhile, so that even weights that come
// from main memory leave it bound by the FMA units.
#pragma once

#include "kernels/cpu/result.h"

namespace kiln::cpu {

int64_t panelWidth();

/// The floats that packed B takes.
inline int64_t packedSize(int64_t depth, int64_t columns) { return depth * roundUp(columns, panelWidth()); }

/// Packs `depth` rows of B, at `to`, into panels that hold `panelDepth` rows each.
void packPanels(void const* from, Plane source, int64_t depth, int64_t columns, float* to, int64_t panelDepth);

struct FloatProduct {
    float const* a;
    int64_t aRowStride;
    float const* panels;
    int64_t panelDepth;
    int64_t rows;
    int64_t columns;
    /// At most `panelDepth`.
    int64_t depth;
};

/// One block, on the calling thread.
void multiply(FloatProduct const& product, Destination const& destination);

/// Cuts equal products into blocks that suit the L2 cache and keep the threads busy.
/// Blocks with the same rows are neighbours.
class Blocking {
public:
    static constexpr int64_t kMaxRows = 144;

    struct Block {
        int64_t product;
        Range rows;
        /// The first is a multiple of the panel width.
        Range columns;
    };

    Blocking(int64_t products, int64_t rows, int64_t columns, int64_t depth, int threads);

    int64_t count() const { return mProducts * mRowBlocks * mColumnBlocks; }
    int64_t mostRows() const { return divideUp(mRows, mRowBlocks); }
    Block at(int64_t index) const;

private:
    int64_t mProducts;
    int64_t mRows;
    int64_t mColumns;
    int64_t mPanelWidth = panelWidth();
    int64_t mRowBlocks;
    int64_t mColumnBlocks;
};

} // namespace kiln::cpu
