// What ONNX Runtime's values are, and where they lie.
#pragma once

#include "parsers/onnx/types.h"
#include "tools/onnxruntime/interface.h"

#include <kiln/sdk/array.h>

namespace kiln::ort {

inline std::string nameOf(ValueInfo const* value) {
    return value != nullptr ? get<char const*>(getValueInfoName, value) : "";
}

inline bool isConstant(ValueInfo const* value) { return get<bool>(valueInfoIsConstantInitializer, value); }

/// Null for what is no tensor.
inline TensorInfo const* tensorInfoOf(ValueInfo const* value) {
    TypeInfo const* type = nullptr;
    // A value without a type is an error to ONNX Runtime.
    hold<releaseStatus>(getValueInfoTypeInfo(value, &type));
    return type != nullptr ? get<TensorInfo const*>(castTypeInfoToTensorInfo, type) : nullptr;
}

inline Held<TensorInfo> tensorInfoOf(Value const* value) {
    return hold<releaseTensorTypeAndShapeInfo>(get<TensorInfo*>(getTensorTypeAndShape, value));
}

/// ONNX's number for it.
inline int32_t elementTypeOf(TensorInfo const* tensor) { return get<int32_t>(getTensorElementType, tensor); }

inline Ints shapeOf(TensorInfo const* tensor) {
    Ints shape(get<size_t>(getDimensionsCount, tensor));
    check(getDimensions(tensor, shape.data(), shape.size()));
    return shape;
}

/// 1.23 cannot tell a scalar from a tensor of unknown rank.
inline bool hasRank(TensorInfo const* tensor) {
    return !shapeOf(tensor).empty() || (release >= 24 && tensorTypeAndShapeHasShape(tensor));
}

inline Place placeOf(MemoryDevice const* memory) {
    return memoryDeviceGetDeviceType(memory) == DeviceType::kCpu ? Place::kHost : Place::kDevice;
}

/// For a tensor of one of Kiln's types.
inline TensorView viewOf(Value const* value) {
    Held<TensorInfo> const tensor = tensorInfoOf(value);
    return {parsers::onnx::dataType(elementTypeOf(tensor.get())).type.value(),
            const_cast<void*>(get<void const*>(getTensorData, value)), shapeOf(tensor.get()),
            placeOf(valueGetMemoryDevice(value))};
}

} // namespace kiln::ort
