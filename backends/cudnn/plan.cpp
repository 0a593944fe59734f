#include "backends/cudnn/plan.h"

namespace kiln::cudnn {
namespace {

/// The numbers of the graph's tensors. Those up to kScratch are also places in Plan::Addresses.
enum Slot : int64_t { kInput, kWeights, kOutput, kResidual, kBias, kScratch, kFirstVirtual };

constexpr size_t kMostSuggestions = 64;

/// cuDNN has no convolutions along a single axis.
Convolution withTwoAxesOrMore(Convolution convolution) {
    if (convolution.strides.size() == 1) {
        for (Ints* const dims : {&convolution.input, &convolution.weights, &convolution.output}) {
            dims->insert(dims->begin() + 2, 1);
        }
        convolution.strides = {1, convolution.strides[0]};
        convolution.dilations = {1, convolution.dilations[0]};
        convolution.pads = {0, convolution.pads[0]};
    }
    return convolution;
}

class GraphBuilder {
public:
    explicit GraphBuilder(Convolution const& convolution) : mConvolution(withTwoAxesOrMore(convolution)) {
        vendor::NativeEpilogue const& epilogue = convolution.epilogue;
        mStepsLeft = 1 + (epilogue.residual ? 1 : 0) + (epilogue.bias ? 1 : 0) + (epilogue.activation ? 1 : 0);
        Descriptor value = convolve();
        // The precompiled engines know the steps in this order only.
        if (epilogue.residual) {
            value = apply(CUDNN_POINTWISE_ADD, value, tensor(kResidual, mConvolution.output));
        }
        if (epilogue.bias) {
            Ints channels(mConvolution.output.size(), 1);
            channels[1] = mConvolution.output[1];
            value = apply(CUDNN_POINTWISE_ADD, value, tensor(kBias, channels));
        }
        if (epilogue.activation) {
            apply(CUDNN_POINTWISE_RELU_FWD, value, {});
        }
    }

    std::vector<Descriptor> const& operations() const { return mOperations; }

private:
    Descriptor tensor(int64_t slot, Ints const& dims) const {
        bool const isVirtual = slot >= kFirstVirtual;
        Type const type = isVirtual ? Type::kFloat32 : mConvolution.arithmetic.type;
        cudnnDataType_t const dataType = type == Type::kFloat32   ? CUDNN_DATA_FLOAT
                                         : type == Type::kFloat16 ? CUDNN_DATA_HALF
                                                                  : CUDNN_DATA_BFLOAT16;
        // Unlike denseStrides(), axes of length 1 keep a stride: cuDNN tells the layout by their order.
        Ints strides(dims.size(), 1);
        int64_t step = dims[1];
        for (size_t axis = dims.size() - 1; axis >= 2; --axis) {
            strides[axis] = std::exchange(step, step * dims[axis]);
        }
        strides[0] = step;
        return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
            .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, dataType)
            .set(CUDNN_ATTR_TENSOR_DIMENSIONS, dims)
            .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
            .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, Ints{slot + 1})
            .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Ints{16})
            .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, isVirtual)
            .finalize();
    }

    Descriptor nextResult() {
        --mStepsLeft;
        return tensor(mStepsLeft == 0 ? kOutput : kFirstVirtual + mStepsLeft, mConvolution.output);
    }

    Descriptor convolve() {
        Descriptor const window =
            Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
                .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
                .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Ints{std::ssize(mConvolution.strides)})
                .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, mConvolution.pads)
                .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, mConvolution.pads)
                .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, mConvolution.dilations)
                .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, mConvolution.strides)
                .finalize();
        Descriptor const input = tensor(kInput, mConvolution.input);
        Descriptor const weights = tensor(kWeights, mConvolution.weights);
        Descriptor result = nextResult();
        if (mConvolution.isTransposed) {
            mOperations.push_back(Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
                                      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, window)
                                      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, input)
                                      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, weights)
                                      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, result)
                                      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
                                      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, CUDNN_TYPE_FLOAT, 0.0F)
                                      .finalize());
        } else {
            mOperations.push_back(Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
                                      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window)
                                      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, input)
                                      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, weights)
                                      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, result)
                                      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
                                      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
                                      .finalize());
        }
        return result;
    }

    Descriptor apply(cudnnPointwiseMode_t mode, Descriptor const& first, std::optional<Descriptor> const& second) {
        Descriptor const function =
            Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
                .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                .set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, CUDNN_PROPAGATE_NAN)
                .finalize();
        Descriptor result = nextResult();
        Descriptor const operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
        operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function)
            .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, first)
            .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result);
        if (second) {
            operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *second);
        }
        mOperations.push_back(operation.finalize());
        return result;
    }

    Convolution mConvolution;
    int64_t mStepsLeft;
    std::vector<Descriptor> mOperations;
};

bool spoilsResult(cudnnBackendNumericalNote_t note, vendor::Arithmetic arithmetic) {
    switch (note) {
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return arithmetic.type == Type::kFloat32 && !arithmetic.usesTf32;
    case CUDNN_NUMERICAL_NOTE_WINOGRAD: return arithmetic.type != Type::kFloat32;
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13: return true;
    default: return false;
    }
}

/// No note tells of these faults. An engine's number differs between the plain and the fused convolution.
bool hidesOverflow(int64_t engine, Convolution const& convolution) {
    constexpr int64_t kFusedThatZeroesNan = 39;
    constexpr int64_t kFusedThatZeroesMinusInfinity = 32;
    constexpr int64_t kPlainThatZeroesMinusInfinity = 47;
    vendor::NativeEpilogue const& epilogue = convolution.epilogue;
    if (epilogue.activation) {
        return engine == kFusedThatZeroesNan;
    }
    bool const isFused = epilogue.bias || epilogue.residual;
    return convolution.arithmetic.type == Type::kFloat16 && !convolution.isTransposed &&
           engine == (isFused ? kFusedThatZeroesMinusInfinity : kPlainThatZeroesMinusInfinity);
}

/// Engines that compile at run time are left out: they would do so at every load and for every new shape.
bool isAcceptable(Descriptor const& configuration, Convolution const& convolution) {
    Descriptor const engine =
        configuration.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
    if (hidesOverflow(engine.get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64).at(0), convolution)) {
        return false;
    }
    auto const numerics = engine.get<cudnnBackendNumericalNote_t>(
        CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    auto const behaviours = engine.get<cudnnBackendBehaviorNote_t>(
        CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
    return std::ranges::none_of(numerics, [&](auto note) { return spoilsResult(note, convolution.arithmetic); }) &&
           std::ranges::count(behaviours, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
}

std::vector<Descriptor> suggestions(Descriptor const& graph, cudnnBackendHeurMode_t mode) {
    Descriptor const heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    if (!heuristic.tryFinalize()) {
        return {};
    }
    return heuristic.parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostSuggestions);
}

size_t scratchOf(Descriptor const& plan) {
    return plan.get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64).at(0);
}

} // namespace

std::shared_ptr<Plan> Plan::find(Convolution const& convolution, Site site, size_t rank, size_t scratchBytes) {
    cudnnHandle_t library = libraryOf(site);
    Descriptor const graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, library)
        .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, GraphBuilder(convolution).operations());
    if (!graph.tryFinalize()) {
        return nullptr;
    }
    for (cudnnBackendHeurMode_t const mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
        std::vector<Descriptor> usable;
        for (Descriptor const& configuration : suggestions(graph, mode)) {
            if (usable.size() > rank || !isAcceptable(configuration, convolution)) {
                continue;
            }
            Descriptor const plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
            plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, library)
                .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
            if (plan.tryFinalize() && scratchOf(plan) <= scratchBytes) {
                usable.push_back(plan);
            }
        }
        if (!usable.empty()) {
            return std::make_shared<Plan>(library, usable.back(), convolution.epilogue);
        }
    }
    return nullptr;
}

std::shared_ptr<Plan> Plan::require(Convolution const& convolution, Site site, size_t rank, size_t scratchBytes) {
    for (size_t const limit : {scratchBytes, SIZE_MAX}) {
        if (auto plan = find(convolution, site, rank, limit)) {
            return plan;
        }
    }
    fail("cuDNN has no engine for a ", convolution.arithmetic.type, " input of shape ", convolution.input,
         " with weights of shape ", convolution.weights);
}

Plan::Plan(cudnnHandle_t library, Descriptor plan, vendor::NativeEpilogue const& epilogue)
    : mLibrary(library), mPlan(std::move(plan)), mEpilogue(epilogue), mScratchBytes(scratchOf(mPlan)) {}

void Plan::launch(Run run, void const* input, void const* weights, void* output, void* scratch) {
    auto const operand = [&](std::optional<size_t> index) { return index ? run.in(*index) : nullptr; };
    Addresses const addresses{input, weights, output, operand(mEpilogue.residual), operand(mEpilogue.bias), scratch};
    if (addresses != mAddresses) {
        Ints numbers;
        std::vector<void const*> pointers;
        for (int64_t slot = kInput; slot < kScratch; ++slot) {
            if (addresses[slot] != nullptr) {
                numbers.push_back(slot + 1);
                pointers.push_back(addresses[slot]);
            }
        }
        mBinding = Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
                       .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, numbers)
                       .setItems(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers.size(),
                                 static_cast<void const*>(pointers.data()))
                       .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, scratch)
                       .finalize();
        mAddresses = addresses;
    }
    check(cudnnSetStream(mLibrary, static_cast<cudaStream_t>(run.stream())), "take the stream");
    check(cudnnBackendExecute(mLibrary, mPlan.raw(), mBinding->raw()), "convolve");
}

} // namespace kiln::cudnn
