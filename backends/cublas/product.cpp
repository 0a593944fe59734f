// cuBLASLt is column-major, so it is given the transposed product: right' x left' = result'.
#include "backends/cublas/product.h"

namespace kiln::cublas {
namespace {

constexpr int64_t kDeviceAlignment = 16;

struct Library {
    Library() {
        cublasLtHandle_t created = nullptr;
        check(cublasLtCreate(&created), "start");
        handle.reset(created);
    }

    cuda::Owner<cublasLtHandle_t, cublasLtDestroy> handle;
};

cudaDataType dataType(Type type) {
    if (type == Type::kFloat8) {
        return CUDA_R_8F_E4M3;
    }
    return type == Type::kFloat32 ? CUDA_R_32F : type == Type::kFloat16 ? CUDA_R_16F : CUDA_R_16BF;
}

cublasLtEpilogue_t epilogueOf(vendor::NativeEpilogue const& epilogue) {
    if (!epilogue.activation) {
        return epilogue.bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
    }
    if (epilogue.activation == Opcode::kRelu) {
        return epilogue.bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    }
    return epilogue.bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
}

} // namespace

void check(cublasStatus_t status, char const* action) {
    if (status != CUBLAS_STATUS_SUCCESS) {
        fail("cuBLASLt could not ", action, ": ", cublasLtGetStatusString(status));
    }
}

template <typename Value>
void LtProduct::set(cublasLtMatmulDescAttributes_t attribute, Value value) const {
    check(cublasLtMatmulDescSetAttribute(mOperation.get(), attribute, static_cast<void const*>(&value), sizeof(Value)),
          "describe a product");
}

LtProduct::LtProduct(Gemm const& gemm, Site site)
    : mGemm(gemm), mLibrary(site.state<Library>("cublas.library").handle.get()) {
    cublasLtMatmulDesc_t operation = nullptr;
    check(cublasLtMatmulDescCreate(
              &operation, gemm.arithmetic.usesTf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F),
          "describe a product");
    mOperation.reset(operation);
    set(CUBLASLT_MATMUL_DESC_TRANSA, gemm.right.isRowMajor ? CUBLAS_OP_N : CUBLAS_OP_T);
    set(CUBLASLT_MATMUL_DESC_TRANSB, gemm.left.isRowMajor ? CUBLAS_OP_N : CUBLAS_OP_T);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogueOf(gemm.epilogue));
    if (gemm.epilogue.bias) {
        // The search looks at the alignment of this address, and launch() sets the real one.
        set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, reinterpret_cast<void const*>(kDeviceAlignment));
    }
    mLeft = describe(gemm.left, gemm.arithmetic.type, gemm.batch.strides.left);
    mRight = describe(gemm.right, gemm.arithmetic.type, gemm.batch.strides.right);
    mResult = describe({gemm.left.rows, gemm.right.columns, true, gemm.right.columns}, gemm.resultType,
                       gemm.batch.strides.result);
    if (gemm.arithmetic.type == Type::kFloat8) {
        set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, int8_t{1});
    }
}

LtProduct::MatrixLayout LtProduct::describe(Matrix const& matrix, Type type, int64_t batchStride) const {
    auto const count = static_cast<int32_t>(mGemm.batch.length);
    if (count != mGemm.batch.length) {
        fail("cuBLASLt cannot multiply a batch of ", mGemm.batch.length, " matrices");
    }
    char const* const action = "describe a matrix";
    cublasLtMatrixLayout_t layout = nullptr;
    check(cublasLtMatrixLayoutCreate(&layout, dataType(type), matrix.isRowMajor ? matrix.columns : matrix.rows,
                                     matrix.isRowMajor ? matrix.rows : matrix.columns, matrix.pitch),
          action);
    MatrixLayout owned(layout);
    check(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count), action);
    check(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &batchStride,
                                           sizeof batchStride),
          action);
    return owned;
}

std::vector<Algorithm> LtProduct::suggestions(size_t most, size_t scratchBytes) const {
    char const* const action = "search for algorithms";
    cublasLtMatmulPreferenceOpaque_t wishes;
    check(cublasLtMatmulPreferenceInit(&wishes), action);
    auto const wish = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
        check(cublasLtMatmulPreferenceSetAttribute(&wishes, attribute, &value, sizeof value), action);
    };
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, scratchBytes);
    // The other schemes round partial sums to the result's type.
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    auto const bytes = [](int64_t elements, Type type) { return static_cast<uint32_t>(elements * sizeOf(type)); };
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, bytes(mGemm.alignments.right, mGemm.arithmetic.type));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, bytes(mGemm.alignments.left, mGemm.arithmetic.type));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, bytes(mGemm.alignments.result, mGemm.resultType));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, bytes(mGemm.alignments.result, mGemm.resultType));

    std::vector<Algorithm> found(most);
    int count = 0;
    cublasStatus_t const status =
        cublasLtMatmulAlgoGetHeuristic(mLibrary, mOperation.get(), mRight.get(), mLeft.get(), mResult.get(),
                                       mResult.get(), &wishes, static_cast<int>(most), found.data(), &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) {
        return {};
    }
    check(status, action);
    found.resize(count);
    return found;
}

std::optional<Algorithm> LtProduct::adopt(Algorithm const& algorithm) const {
    Algorithm adopted{};
    if (cublasLtMatmulAlgoCheck(mLibrary, mOperation.get(), mRight.get(), mLeft.get(), mResult.get(), mResult.get(),
                                &algorithm.algo, &adopted) != CUBLAS_STATUS_SUCCESS) {
        return {};
    }
    adopted.algo = algorithm.algo;
    return adopted;
}

void LtProduct::launch(Algorithm const& algorithm, float sumScale, vendor::Addresses const& addresses,
                       cudaStream_t stream) const {
    if (mGemm.epilogue.bias) {
        set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, addresses.bias);
    }
    float const beta = mGemm.epilogue.residual ? 1 : 0;
    check(cublasLtMatmul(mLibrary, mOperation.get(), &sumScale, addresses.weights, mRight.get(), addresses.input,
                         mLeft.get(), &beta, mGemm.epilogue.residual ? addresses.residual : addresses.result,
                         mResult.get(), addresses.result, mResult.get(), &algorithm.algo, addresses.scratch,
                         algorithm.workspaceSize, stream),
          "multiply");
}

} // namespace kiln::cublas
