// tensorkiln._nvinfer: the TensorRT classes under their Python names.
#include "tools/python/nvinfer/bindings.h"

#include <NvInferPlugin.h>
#include <NvOnnxParser.h>

#include <memory>
#include <string>

namespace kiln::python {
namespace {

/// `names` are in the order of their values, which count from 0.
template <typename Enum>
nb::enum_<Enum> bindEnum(nb::handle scope, char const* name, std::initializer_list<char const*> names) {
    nb::enum_<Enum> bound(scope, name);
    int32_t value = 0;
    for (char const* member : names) {
        bound.value(member, static_cast<Enum>(value++));
    }
    return bound;
}

/// One given to enum_::value would be a member of its own, and unequal.
void addAliases(nb::handle type, std::initializer_list<std::pair<char const*, char const*>> aliases) {
    for (auto const& [alias, member] : aliases) {
        nb::setattr(type, alias, nb::getattr(type, member));
    }
}

void bindEnums(nb::module_& module) {
    bindEnum<DataType>(module, "DataType", {"FLOAT", "HALF", "INT8", "INT32", "BOOL", "UINT8", "FP8", "BF16", "INT64"});
    bindEnum<BuilderFlag>(module, "BuilderFlag",
                          {"FP16", "INT8", "DEBUG", "GPU_FALLBACK", "STRICT_TYPES", "REFIT", "DISABLE_TIMING_CACHE",
                           "TF32", "SPARSE_WEIGHTS", "SAFETY_SCOPE", "OBEY_PRECISION_CONSTRAINTS",
                           "PREFER_PRECISION_CONSTRAINTS", "DIRECT_IO", "REJECT_EMPTY_ALGORITHMS",
                           "ENABLE_TACTIC_HEURISTIC", "VERSION_COMPATIBLE", "EXCLUDE_LEAN_RUNTIME", "FP8", "BF16"});
    bindEnum<CalibrationAlgoType>(
        module, "CalibrationAlgoType",
        {"LEGACY_CALIBRATION", "ENTROPY_CALIBRATION", "ENTROPY_CALIBRATION_2", "MINMAX_CALIBRATION"});
    bindEnum<DeviceType>(module, "DeviceType", {"GPU", "DLA"});
    addAliases(bindEnum<EngineCapability>(module, "EngineCapability", {"STANDARD", "SAFETY", "DLA_STANDALONE"}),
               {{"DEFAULT", "STANDARD"}, {"SAFE_GPU", "SAFETY"}, {"SAFE_DLA", "DLA_STANDALONE"}});
    bindEnum<HardwareCompatibilityLevel>(module, "HardwareCompatibilityLevel", {"NONE", "AMPERE_PLUS"});
    bindEnum<LayerInformationFormat>(module, "LayerInformationFormat", {"ONELINE", "JSON"});
    bindEnum<LayerType>(module, "LayerType",
                        // clang-format off
        {"CONVOLUTION", "FULLY_CONNECTED", "ACTIVATION", "POOLING", "LRN", "SCALE", "SOFTMAX", "DECONVOLUTION",
         "CONCATENATION", "ELEMENTWISE", "PLUGIN", "UNARY", "PADDING", "SHUFFLE", "REDUCE", "TOPK", "GATHER",
         "MATRIX_MULTIPLY", "RAGGED_SOFTMAX", "CONSTANT", "RNN_V2", "IDENTITY", "PLUGIN_V2", "SLICE", "SHAPE",
         "PARAMETRIC_RELU", "RESIZE", "TRIP_LIMIT", "RECURRENCE", "ITERATOR", "LOOP_OUTPUT", "SELECT", "FILL",
         "QUANTIZE", "DEQUANTIZE", "CONDITION", "CONDITIONAL_INPUT", "CONDITIONAL_OUTPUT", "SCATTER", "EINSUM",
         "ASSERTION", "ONE_HOT", "NON_ZERO", "GRID_SAMPLE", "NMS", "REVERSE_SEQUENCE", "NORMALIZATION", "CAST"});
    // clang-format on
    bindEnum<MemoryPoolType>(module, "MemoryPoolType",
                             {"WORKSPACE", "DLA_MANAGED_SRAM", "DLA_LOCAL_DRAM", "DLA_GLOBAL_DRAM", "TACTIC_DRAM"});
    bindEnum<NetworkDefinitionCreationFlag>(module, "NetworkDefinitionCreationFlag",
                                            {"EXPLICIT_BATCH", "EXPLICIT_PRECISION"});
    bindEnum<nvonnxparser::ErrorCode>(module, "ErrorCode",
                                      {"SUCCESS", "INTERNAL_ERROR", "MEM_ALLOC_FAILED", "MODEL_DESERIALIZE_FAILED",
                                       "INVALID_VALUE", "INVALID_GRAPH", "INVALID_NODE", "UNSUPPORTED_GRAPH",
                                       "UNSUPPORTED_NODE"});
    bindEnum<nvonnxparser::OnnxParserFlag>(module, "OnnxParserFlag", {"NATIVE_INSTANCENORM", "KEEP_INT64"});
    bindEnum<PreviewFeature>(
        module, "PreviewFeature",
        {"FASTER_DYNAMIC_SHAPES_0805", "DISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805", "PROFILE_SHARING_0806"});
    addAliases(bindEnum<ProfilingVerbosity>(module, "ProfilingVerbosity", {"LAYER_NAMES_ONLY", "NONE", "DETAILED"}),
               {{"DEFAULT", "LAYER_NAMES_ONLY"}, {"VERBOSE", "DETAILED"}});
    bindEnum<QuantizationFlag>(module, "QuantizationFlag", {"CALIBRATE_BEFORE_FUSION"});
    bindEnum<TacticSource>(module, "TacticSource",
                           {"CUBLAS", "CUBLAS_LT", "CUDNN", "EDGE_MASK_CONVOLUTIONS", "JIT_CONVOLUTIONS"});
    bindEnum<TempfileControlFlag>(module, "TempfileControlFlag", {"ALLOW_IN_MEMORY_FILES", "ALLOW_TEMPORARY_FILES"});
    bindEnum<TensorFormat>(module, "TensorFormat",
                           {"LINEAR", "CHW2", "HWC8", "CHW4", "CHW16", "CHW32", "DHWC8", "CDHW32", "HWC", "DLA_LINEAR",
                            "DLA_HWC4", "HWC16", "DHWC"});
    bindEnum<TensorIOMode>(module, "TensorIOMode", {"NONE", "INPUT", "OUTPUT"});
    bindEnum<TensorLocation>(module, "TensorLocation", {"DEVICE", "HOST"});
    bindEnum<ILogger::Severity>(module.attr("ILogger"), "Severity",
                                {"INTERNAL_ERROR", "ERROR", "WARNING", "INFO", "VERBOSE"})
        .export_values();
}

} // namespace

nb::object valueClass(char const* name) { return nb::module_::import_("tensorkiln._tensorrt_values").attr(name); }

nb::object takeBytes(IHostMemory* memory) {
    std::unique_ptr<IHostMemory> const owned(memory);
    if (!owned) {
        return nb::none();
    }
    auto const size = static_cast<Py_ssize_t>(owned->size());
    return valueClass("IHostMemory")(
        nb::steal(PyMemoryView_FromMemory(static_cast<char*>(owned->data()), size, PyBUF_READ)));
}

} // namespace kiln::python

NB_MODULE(_nvinfer, module) {
    using namespace kiln::python;
    // Scripts keep their engines and loggers in globals until the interpreter ends.
    nb::set_leak_warnings(false);
    std::string const version = std::to_string(NV_TENSORRT_MAJOR) + "." + std::to_string(NV_TENSORRT_MINOR) + "." +
                                std::to_string(NV_TENSORRT_PATCH);
    module.attr("api_version") = version.c_str();
    bindCallbacks(module);
    bindEnums(module);
    bindEngine(module);
    bindContext(module);
    bindNetwork(module);
    bindBuilding(module);
    module.def(
        "init_libnvinfer_plugins",
        [](ILogger* logger, char const* space) {
            nb::find(logger).inc_ref(); // The global registry keeps it for good.
            return initLibNvInferPlugins(logger, space);
        },
        "logger"_a.none(), "namespace"_a);
}
