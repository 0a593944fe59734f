// One call of cuBLASLt's product, apart from its addresses. Nothing here needs the library or a GPU.
#pragma once

#include "backends/cublas/batches.h"
#include "backends/vendor/probe.h"
#include "backends/vendor/variant.h"

#include <array>

namespace kiln::cublas {

template <typename Number>
struct Extents {
    Number count;
    Number rows;
    Number columns;
    Number depth;

    bool operator==(Extents const&) const = default;
};

using Sizes = Extents<int64_t>;
using Ranges = Extents<DimRange>;

struct Gemm {
    /// `offsets` lead from an aligned address to each tensor.
    Gemm(Batches const& batches, Steps offsets, vendor::Arithmetic arithmetic, Type resultType,
         vendor::NativeEpilogue const& epilogue);

    vendor::Arithmetic arithmetic;
    Type resultType;
    vendor::NativeEpilogue epilogue;
    Matrix left;
    Matrix right;
    BatchAxis batch;
    /// The largest power of two, of up to 16 bytes, that divides the start and the length of every line.
    Steps alignments;

    Sizes sizes() const { return {batch.length, left.rows, right.columns, left.columns}; }
    /// What, beside types and the epilogue, could lead the library to other code for the same algorithm.
    std::array<int64_t, 8> form() const;
    /// The types, the epilogue and the form.
    std::string description() const;

    /// The operands' lines get gaps between them. Their alignments stay, as far as their new lengths allow.
    Gemm resized(Sizes sizes) const;
    vendor::Sums sums() const;
};

/// Small products of the same form, on which an algorithm that splits its sums `splits` ways shows its faults.
/// A constant depth is kept. One that varies is replaced by those that are hardest to share out.
std::vector<Gemm> specimensOf(Gemm const& gemm, bool depthVaries, int64_t splits);

/// Products spread over the ranges, a factor apart, so that any other has one of its form nearby.
std::vector<Gemm> landmarksOf(Gemm const& optimum, Ranges const& ranges);

/// The largest factor between a size of one and that of the other. Very large sizes count as equal.
double distanceBetween(Sizes one, Sizes other);

} // namespace kiln::cublas
