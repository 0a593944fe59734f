// A product as cuBLASLt knows it.
#pragma once

#include "backends/cublas/gemm.h"
#include "backends/cuda/owner.h"
#include "backends/vendor/rig.h"

#include <cublasLt.h>

namespace kiln::cublas {

/// With the scratch memory that it needs for one product.
using Algorithm = cublasLtMatmulHeuristicResult_t;

/// `action` completes "could not ...".
void check(cublasStatus_t status, char const* action);

class LtProduct {
public:
    /// It is for the site's context alone.
    LtProduct(Gemm const& gemm, Site site);

    Gemm const& gemm() const { return mGemm; }
    /// Up to `most`, the best first.
    std::vector<Algorithm> suggestions(size_t most, size_t scratchBytes) const;
    /// An algorithm of another product, if it can run this one too.
    std::optional<Algorithm> adopt(Algorithm const& algorithm) const;
    /// activation(sumScale * sum + residual + bias).
    void launch(Algorithm const& algorithm, float sumScale, vendor::Addresses const& addresses,
                cudaStream_t stream) const;

private:
    using MatrixLayout = cuda::Owner<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

    MatrixLayout describe(Matrix const& matrix, Type type, int64_t batchStride) const;
    template <typename Value>
    void set(cublasLtMatmulDescAttributes_t attribute, Value value) const;

    Gemm mGemm;
    cublasLtHandle_t mLibrary;
    cuda::Owner<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> mOperation;
    MatrixLayout mLeft;
    MatrixLayout mRight;
    MatrixLayout mResult;
};

} // namespace kiln::cublas
