#include "core/api/v10/unfused_tensors.h"

#include <algorithm>

namespace kiln::api {
namespace {

int64_t channelBlockOf(TensorShape const& shape) {
    return shape.layout == Layout::kBlocked16 ? 16 : shape.layout == Layout::kBlocked8 ? 8 : 1;
}

/// Where the element lies that has this number in row-major order.
int64_t offsetOf(TensorShape const& shape, int64_t element) {
    int64_t const block = channelBlockOf(shape);
    int64_t offset = 0;
    int64_t blockedStride = block;
    for (int32_t axis = shape.rank - 1; axis >= 0; --axis) {
        int64_t const position = std::exchange(element, element / shape.dims[axis]) % shape.dims[axis];
        int64_t const inBlock = axis == 1 ? block : 1;
        offset += position / inBlock * (block > 1 ? blockedStride : shape.strides[axis]) + position % inBlock;
        blockedStride *= (shape.dims[axis] + inBlock - 1) / inBlock;
    }
    return offset;
}

bool isRowMajor(TensorShape const& shape) {
    return channelBlockOf(shape) == 1 &&
           kiln::stridesOf(shape) == kiln::stridesOf(linearShape(shape.type, dimsOf(shape)));
}

} // namespace

bool UnfusedTensors::observe(char const* name, Tensor const& tensor, bool isOnDevice, VErrorSink& error) noexcept {
    TensorShape const& shape = tensor.shape;
    // A marked tensor has its own switch, and the API has no way to describe the others.
    if (std::ranges::count(mEngine.debugTensors(), name, &IOTensor::name) > 0 || shape.type == Type::kFloat64 ||
        shape.rank > Dims::MAX_DIMS) {
        return true;
    }
    return guard(error, [&] {
        std::shared_ptr<void> const copy = isOnDevice && isRowMajor(shape) ? nullptr : denseCopyOf(tensor, isOnDevice);
        if (!mListener.processDebugTensor(copy ? copy.get() : tensor.data, TensorLocation::kDEVICE,
                                          toDataType(shape.type), toDims(dimsOf(shape)), name,
                                          static_cast<cudaStream_t>(mQueue.stream()))) {
            fail("the debug listener failed for '", name, "'");
        }
        // The listener may have queued work that reads the copy.
        Checked checked;
        return checked(mQueue.synchronize(checked));
    });
}

std::shared_ptr<void> UnfusedTensors::denseCopyOf(Tensor const& tensor, bool isOnDevice) const {
    size_t const elementBytes = sizeOf(tensor.shape.type);
    int64_t const count = volume(tensor.shape);
    // A step's output has no negative stride, so its last element lies last.
    std::vector<char> lying((offsetOf(tensor.shape, count - 1) + 1) * elementBytes);
    Checked checked;
    if (isOnDevice) {
        checked(mQueue.copy(lying.data(), tensor.data, lying.size(), Direction::kToHost, checked) &&
                mQueue.synchronize(checked));
    } else {
        std::memcpy(lying.data(), tensor.data, lying.size());
    }
    std::vector<char> dense(bytesOf(tensor.shape));
    for (int64_t element = 0; element < count; ++element) {
        std::memcpy(&dense[element * elementBytes], &lying[offsetOf(tensor.shape, element) * elementBytes],
                    elementBytes);
    }
    std::shared_ptr<void> block = mEngine.allocate(dense.size());
    checked(mQueue.copy(block.get(), dense.data(), dense.size(), Direction::kToDevice, checked) &&
            mQueue.synchronize(checked));
    return block;
}

} // namespace kiln::api
