// One matmul at known shapes, as cuBLASLt runs it.
#pragma once

#include "backends/cublas/batches.h"
#include "backends/cuda/owner.h"
#include "backends/vendor/choice.h"
#include "backends/vendor/epilogue.h"

#include <cublasLt.h>

namespace kiln::cublas {

/// activation(sumScale * sum + residual + bias).
struct LibraryEpilogue : vendor::NativeEpilogue {
    float sumScale = 1;
};

class Product {
public:
    struct Request {
        Batches batches;
        vendor::Arithmetic arithmetic;
        Type resultType;
        LibraryEpilogue epilogue;
        /// Elements from an aligned address to each tensor.
        Steps offsets;
    };

    Product(Request request, Site site);

    /// Takes the library's suggestion number `rank`, or its last. False when it has none, or its epilogue is unfit.
    bool choose(size_t rank, size_t scratchBytes);
    size_t scratchBytes() const { return mAlgorithm.workspaceSize; }
    void launch(Run run, void* result, void* scratch) const;

private:
    using MatrixLayout = cuda::Owner<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

    MatrixLayout describe(Matrix const& matrix, Type type, int64_t batchStride) const;
    template <typename Value>
    void set(cublasLtMatmulDescAttributes_t attribute, Value value) const;
    uint32_t alignmentOf(int64_t Steps::* tensor, Type type) const;

    Request mRequest;
    cublasLtHandle_t mLibrary;
    cuda::Owner<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> mOperation;
    MatrixLayout mLeft;
    MatrixLayout mRight;
    MatrixLayout mResult;
    cublasLtMatmulHeuristicResult_t mAlgorithm{};
};

} // namespace kiln::cublas
