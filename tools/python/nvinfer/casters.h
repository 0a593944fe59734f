// How addresses, enums, shapes and weights look in Python. Their classes are written there.
#pragma once

#include <NvOnnxParser.h>
#include <nanobind/nanobind.h>

#define KILN_PACKAGE KILN_BY_VERSION("tensorkiln.tensorrt", "tensorkiln.tensorrt10")

namespace kiln::python {

namespace nb = nanobind;

/// A class or function of one of the package's modules.
nb::object inPackage(char const* module, char const* name);

/// A device pointer, a stream or an event: anything that int() takes, as PyCUDA's allocations.
struct Address {
    void* pointer;

    operator cudaStream_t() const { return static_cast<cudaStream_t>(pointer); }
};

inline Address addressOf(void const* pointer) { return {const_cast<void*>(pointer)}; }

// The casters' bodies. They give false, or null with an error set.
bool readEnum(nb::handle source, char const* name, int32_t& number) noexcept;
bool readWeights(nb::handle source, nvinfer1::Weights& weights) noexcept;
nb::handle makeEnum(char const* name, int32_t number) noexcept;
nb::handle makeWeights(nvinfer1::Weights const& weights) noexcept;
nb::handle makeDims(nvinfer1::Dims const& dims) noexcept;

} // namespace kiln::python

namespace nanobind::detail {

template <>
struct type_caster<kiln::python::Address> {
    NB_TYPE_CASTER(kiln::python::Address, const_name("typing.SupportsInt"))

    bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
        object const number = steal(PyNumber_Check(source.ptr()) != 0 ? PyNumber_Long(source.ptr()) : nullptr);
        value.pointer = number.is_valid() ? PyLong_AsVoidPtr(number.ptr()) : nullptr;
        bool const isNumber = number.is_valid() && PyErr_Occurred() == nullptr;
        PyErr_Clear();
        return isNumber;
    }
    static handle from_cpp(kiln::python::Address address, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
        return PyLong_FromVoidPtr(address.pointer);
    }
};

/// From any sequence, and to a Dims, or to None for "no answer".
template <>
struct type_caster<nvinfer1::Dims> {
    NB_TYPE_CASTER(nvinfer1::Dims, io_name("collections.abc.Sequence[int]", KILN_PACKAGE ".Dims"))

    bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
        object const lengths = steal(PySequence_Tuple(source.ptr()));
        PyErr_Clear();
        value.nbDims = lengths.is_valid() ? static_cast<int32_t>(PyTuple_Size(lengths.ptr())) : -1;
        bool fits = value.nbDims >= 0 && value.nbDims <= nvinfer1::Dims::MAX_DIMS;
        for (int32_t axis = 0; fits && axis < value.nbDims; ++axis) {
            fits = try_cast(handle(PyTuple_GetItem(lengths.ptr(), axis)), value.d[axis]);
        }
        return fits;
    }
    static handle from_cpp(nvinfer1::Dims const& dims, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
        return kiln::python::makeDims(dims);
    }
};

/// Borrows the elements, so the Python side holds the object.
template <>
struct type_caster<nvinfer1::Weights> {
    NB_TYPE_CASTER(nvinfer1::Weights, const_name(KILN_PACKAGE ".Weights"))

    bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
        return kiln::python::readWeights(source, value);
    }
    static handle from_cpp(nvinfer1::Weights const& weights, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
        return kiln::python::makeWeights(weights);
    }
};

#define KILN_NAMED_ENUM(Enum, name)                                                                                    \
    template <>                                                                                                        \
    struct type_caster<Enum> {                                                                                         \
        NB_TYPE_CASTER(Enum, const_name(KILN_PACKAGE "." name))                                                        \
        bool from_python(handle source, uint32_t, cleanup_list*) noexcept {                                            \
            int32_t number = 0;                                                                                        \
            bool const isMember = kiln::python::readEnum(source, name, number);                                        \
            value = static_cast<Value>(number);                                                                        \
            return isMember;                                                                                           \
        }                                                                                                              \
        static handle from_cpp(Value member, rv_policy, cleanup_list*) noexcept {                                      \
            return kiln::python::makeEnum(name, static_cast<int32_t>(member));                                         \
        }                                                                                                              \
    }
#define KILN_ENUM(Enum) KILN_NAMED_ENUM(nvinfer1::Enum, #Enum)

KILN_NAMED_ENUM(nvinfer1::ErrorCode, "ErrorCodeTRT");
KILN_NAMED_ENUM(nvinfer1::ILogger::Severity, "Severity");
KILN_NAMED_ENUM(nvonnxparser::ErrorCode, "ErrorCode");
KILN_NAMED_ENUM(nvonnxparser::OnnxParserFlag, "OnnxParserFlag");
KILN_ENUM(BuilderFlag);
KILN_ENUM(CalibrationAlgoType);
KILN_ENUM(DataType);
KILN_ENUM(DeviceType);
KILN_ENUM(EngineCapability);
KILN_ENUM(HardwareCompatibilityLevel);
KILN_ENUM(LayerInformationFormat);
KILN_ENUM(LayerType);
KILN_ENUM(LoopOutput);
KILN_ENUM(MemoryPoolType);
KILN_ENUM(PreviewFeature);
KILN_ENUM(ProfilingVerbosity);
KILN_ENUM(QuantizationFlag);
KILN_ENUM(RNNGateType);
KILN_ENUM(TensorFormat);
KILN_ENUM(TensorIOMode);
KILN_ENUM(TensorLocation);
KILN_ENUM(TripLimit);
KILN_ENUM(WeightsRole);
#ifdef KILN_TENSORRT_10
KILN_ENUM(EngineStat);
KILN_ENUM(ExecutionContextAllocationStrategy);
KILN_ENUM(PluginCapabilityType);
KILN_ENUM(RuntimePlatform);
KILN_ENUM(SerializationFlag);
KILN_ENUM(TensorRTPhase);
KILN_ENUM(TilingOptimizationLevel);
#endif

} // namespace nanobind::detail
