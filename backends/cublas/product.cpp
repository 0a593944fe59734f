// cuBLASLt is column-major, so it is given the transposed product: right' x left' = result'.
#include "backends/cublas/product.h"

#include <numeric>

namespace kiln::cublas {
namespace {

constexpr int64_t kDeviceAlignment = 16;

void check(cublasStatus_t status, char const* action) {
    if (status != CUBLAS_STATUS_SUCCESS) {
        fail("cuBLASLt could not ", action, ": ", cublasLtGetStatusString(status));
    }
}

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

/// The ReLU of some kernel families turns NaN into 0, and no attribute tells which. These were seen to keep it.
bool reluKeepsNan(cublasLtMatmulAlgo_t const& algorithm) {
    constexpr int32_t kFamilies[] = {11, 13, 14, 16, 41, 42, 43, 55, 56, 63, 66};
    int32_t family = 0;
    check(cublasLtMatmulAlgoConfigGetAttribute(&algorithm, CUBLASLT_ALGO_CONFIG_ID, &family, sizeof family, nullptr),
          "identify an algorithm");
    return std::ranges::count(kFamilies, family) > 0;
}

template <typename Byte>
Byte* advance(Byte* start, int64_t elements, Type type) {
    return start + elements * static_cast<int64_t>(sizeOf(type));
}

} // namespace

template <typename Value>
void Product::set(cublasLtMatmulDescAttributes_t attribute, Value value) const {
    check(cublasLtMatmulDescSetAttribute(mOperation.get(), attribute, static_cast<void const*>(&value), sizeof(Value)),
          "describe a product");
}

Product::Product(Request request, Site site)
    : mRequest(std::move(request)), mLibrary(site.state<Library>("cublas.library").handle.get()) {
    Batches const& batches = mRequest.batches;
    cublasLtMatmulDesc_t operation = nullptr;
    check(cublasLtMatmulDescCreate(
              &operation, mRequest.arithmetic.usesTf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F),
          "describe a product");
    mOperation.reset(operation);
    set(CUBLASLT_MATMUL_DESC_TRANSA, batches.right.isRowMajor ? CUBLAS_OP_N : CUBLAS_OP_T);
    set(CUBLASLT_MATMUL_DESC_TRANSB, batches.left.isRowMajor ? CUBLAS_OP_N : CUBLAS_OP_T);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogueOf(mRequest.epilogue));
    if (mRequest.epilogue.bias) {
        // The search looks at the alignment of this address, and launch() sets the real one.
        set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, reinterpret_cast<void const*>(kDeviceAlignment));
    }
    mLeft = describe(batches.left, mRequest.arithmetic.type, batches.inner.strides.left);
    mRight = describe(batches.right, mRequest.arithmetic.type, batches.inner.strides.right);
    mResult = describe({batches.left.rows, batches.right.columns, true, batches.right.columns}, mRequest.resultType,
                       batches.inner.strides.result);
    if (mRequest.arithmetic.type == Type::kFloat8) {
        set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, int8_t{1});
    }
}

Product::MatrixLayout Product::describe(Matrix const& matrix, Type type, int64_t batchStride) const {
    auto const count = static_cast<int32_t>(mRequest.batches.inner.length);
    if (count != mRequest.batches.inner.length) {
        fail("cuBLASLt cannot multiply a batch of ", mRequest.batches.inner.length, " matrices");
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

uint32_t Product::alignmentOf(int64_t Steps::* tensor, Type type) const {
    int64_t elements = std::gcd(mRequest.offsets.*tensor, mRequest.batches.inner.strides.*tensor);
    for (BatchAxis const& axis : mRequest.batches.outer) {
        elements = std::gcd(elements, axis.strides.*tensor);
    }
    return static_cast<uint32_t>(std::gcd(elements * static_cast<int64_t>(sizeOf(type)), kDeviceAlignment));
}

bool Product::choose(size_t rank, size_t scratchBytes) {
    char const* const action = "search for algorithms";
    cublasLtMatmulPreferenceOpaque_t wishes;
    check(cublasLtMatmulPreferenceInit(&wishes), action);
    auto const wish = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
        check(cublasLtMatmulPreferenceSetAttribute(&wishes, attribute, &value, sizeof value), action);
    };
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, scratchBytes);
    // The other schemes round partial sums to the result's type.
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignmentOf(&Steps::right, mRequest.arithmetic.type));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignmentOf(&Steps::left, mRequest.arithmetic.type));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignmentOf(&Steps::result, mRequest.resultType));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignmentOf(&Steps::result, mRequest.resultType));

    std::vector<cublasLtMatmulHeuristicResult_t> found(rank + 1);
    int count = 0;
    cublasStatus_t const status =
        cublasLtMatmulAlgoGetHeuristic(mLibrary, mOperation.get(), mRight.get(), mLeft.get(), mResult.get(),
                                       mResult.get(), &wishes, static_cast<int>(found.size()), found.data(), &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) {
        return false;
    }
    check(status, action);
    if (count == 0) {
        return false;
    }
    mAlgorithm = found[count - 1];
    return mRequest.epilogue.activation != Opcode::kRelu || reluKeepsNan(mAlgorithm.algo);
}

void Product::launch(Run run, void* result, void* scratch) const {
    auto const& [batches, arithmetic, resultType, epilogue, offsets] = mRequest;
    if (epilogue.bias) {
        set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, run.in(*epilogue.bias));
    }
    float const alpha = epilogue.sumScale;
    float const beta = epilogue.residual ? 1 : 0;
    auto const* const addend = static_cast<char const*>(epilogue.residual ? run.in(*epilogue.residual) : result);
    for (int64_t call = 0; call < batches.callCount(); ++call) {
        Steps const at = batches.offsetsOf(call);
        check(cublasLtMatmul(mLibrary, mOperation.get(), &alpha, advance(run.in<char>(1), at.right, arithmetic.type),
                             mRight.get(), advance(run.in<char>(0), at.left, arithmetic.type), mLeft.get(), &beta,
                             advance(addend, at.result, resultType), mResult.get(),
                             advance(static_cast<char*>(result), at.result, resultType), mResult.get(),
                             &mAlgorithm.algo, scratch, scratchBytes(), static_cast<cudaStream_t>(run.stream())),
              "multiply");
    }
}

} // namespace kiln::cublas
