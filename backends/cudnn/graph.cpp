#include "backends/cudnn/graph.h"

namespace kiln::cudnn {
namespace {

/// The numbers of the graph's tensors.
enum Slot : int64_t { kInput = 1, kWeights, kOutput, kResidual, kBias, kFirstVirtual };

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
            .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, Ints{slot})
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

} // namespace

std::optional<Descriptor> graphOf(Convolution const& convolution, cudnnHandle_t library) {
    Descriptor const graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, library)
        .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, GraphBuilder(convolution).operations());
    return graph.tryFinalize() ? std::optional(graph) : std::nullopt;
}

Descriptor bindingOf(vendor::Addresses const& addresses, vendor::NativeEpilogue const& epilogue) {
    Ints slots{kInput, kWeights, kOutput};
    std::vector<void const*> pointers{addresses.input, addresses.weights, addresses.result};
    if (epilogue.residual) {
        slots.push_back(kResidual);
        pointers.push_back(addresses.residual);
    }
    if (epilogue.bias) {
        slots.push_back(kBias);
        pointers.push_back(addresses.bias);
    }
    return Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
        .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, slots)
        .setItems(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers.size(),
                  static_cast<void const*>(pointers.data()))
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, addresses.scratch)
        .finalize();
}

} // namespace kiln::cudnn
