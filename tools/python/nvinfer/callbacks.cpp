// The classes that scripts derive from. Each finds its Python object, and calls the method of that name.
#include "tools/python/nvinfer/callbacks.h"

#include <algorithm>

namespace kiln::python {
namespace {

class Logger final : public ILogger {
public:
    /// It may be called from any thread, so an error of its own is only printed.
    void log(Severity severity, char const* message) noexcept override {
        nb::gil_scoped_acquire const locked;
        try {
            nb::find<ILogger const*>(this).attr("log")(severity, decode(message));
        } catch (nb::python_error& error) {
            // Signal handlers run in whatever Python code comes next, which is often this.
            if (Interruption::current() != nullptr && !error.matches(PyExc_Exception)) {
                Interruption::current()->keepCurrentException();
            } else if (error.matches(PyExc_KeyboardInterrupt)) {
                PyErr_SetInterrupt();
            } else {
                error.discard_as_unraisable("ILogger.log");
            }
        }
    }
};

class Profiler final : public IProfiler {
public:
    void reportLayerTime(char const* layer, float milliseconds) noexcept override {
        callPython<IProfiler>(this, [&](nb::handle self) {
            return self.attr("report_layer_time")(decode(layer), milliseconds).is_valid();
        });
    }
};

template <typename Interface>
class Calibrator : public Interface {
public:
    int32_t getBatchSize() const noexcept override {
        return callPython(base(), [](nb::handle self) { return nb::cast<int32_t>(self.attr("get_batch_size")()); });
    }

    bool getBatch(void* bindings[], char const* names[], int32_t count) noexcept override {
        return callPython(base(), [&](nb::handle self) {
            nb::list wanted;
            for (int32_t index = 0; index < count; ++index) {
                wanted.append(decode(names[index]));
            }
            nb::object const batch = self.attr("get_batch")(wanted);
            size_t const given = batch.is_none() ? 0 : nb::len(batch);
            if (given != 0 && given != wanted.size()) {
                nb::raise("get_batch gave %zu addresses for %d inputs", given, count);
            }
            for (size_t index = 0; index < given; ++index) {
                bindings[index] = nb::cast<Address>(batch[index]).pointer;
            }
            return given != 0;
        });
    }

    void const* readCalibrationCache(size_t& size) noexcept override {
        mCache = callPython(base(), [](nb::handle self) {
            nb::object const cache = self.attr("read_calibration_cache")();
            return cache.is_none() ? std::string() : std::string(Bytes(cache).view());
        });
        size = mCache.size();
        return mCache.empty() ? nullptr : mCache.data();
    }

    void writeCalibrationCache(void const* cache, size_t size) noexcept override {
        callPython(base(), [&](nb::handle self) {
            return self.attr("write_calibration_cache")(inPackage("_values", "_CacheBytes")(nb::bytes(cache, size)))
                .is_valid();
        });
    }

    CalibrationAlgoType getAlgorithm() noexcept override {
        return callPython(base(),
                          [](nb::handle self) { return nb::cast<CalibrationAlgoType>(self.attr("get_algorithm")()); });
    }

#ifdef KILN_TENSORRT_10
    InterfaceInfo getInterfaceInfo() const noexcept override { return {"IInt8Calibrator", 1, 0}; }
#endif

protected:
    Interface const* base() const { return this; }

private:
    std::string mCache;
};

class LegacyCalibrator final : public Calibrator<IInt8LegacyCalibrator> {
public:
    double getQuantile() const noexcept override { return ask<double>(base(), "get_quantile"); }
    double getRegressionCutoff() const noexcept override { return ask<double>(base(), "get_regression_cutoff"); }
    // The library uses no cache of histograms.
    void const* readHistogramCache(size_t& /*size*/) noexcept override { return nullptr; }
    void writeHistogramCache(void const* /*cache*/, size_t /*size*/) noexcept override {}
};

class ErrorRecorder final : public IErrorRecorder {
public:
    int32_t getNbErrors() const noexcept override { return ask<int32_t>(base(), "num_errors"); }
    ErrorCode getErrorCode(int32_t index) const noexcept override {
        return ask<ErrorCode>(base(), "get_error_code", index);
    }
    ErrorDesc getErrorDesc(int32_t index) const noexcept override {
        mDescription = ask<std::string>(base(), "get_error_desc", index);
        return mDescription.c_str();
    }
    bool hasOverflowed() const noexcept override { return ask<bool>(base(), "has_overflowed"); }
    void clear() noexcept override { tell(base(), "clear"); }
    bool reportError(ErrorCode code, ErrorDesc description) noexcept override {
        return callPython(base(), [&](nb::handle self) {
            return nb::bool_(self.attr("report_error")(code, decode(description))).is(Py_True);
        });
    }
    // Python counts the references.
    RefCount incRefCount() noexcept override { return 1; }
    RefCount decRefCount() noexcept override { return 1; }

private:
    IErrorRecorder const* base() const { return this; }

    mutable std::string mDescription;
};

/// The package's base classes send a method that a script lacks to the one that it has.
class GpuAllocator final : public IGpuAllocator {
public:
    void* allocate(uint64_t size, uint64_t alignment, AllocatorFlags flags) noexcept override {
        return allocateAsync(size, alignment, flags, nullptr);
    }
    bool deallocate(void* memory) noexcept override { return deallocateAsync(memory, nullptr); }
    void* allocateAsync(uint64_t size, uint64_t alignment, AllocatorFlags flags, cudaStream_t stream) noexcept
        KILN_BY_VERSION(, override) {
        return askAddress<IGpuAllocator>(this, "allocate_async", size, alignment, flags, Address{stream});
    }
    bool deallocateAsync(void* memory, cudaStream_t stream) noexcept KILN_BY_VERSION(, override) {
        auto const release = [&] {
            return nb::find<IGpuAllocator const*>(this)
                .attr("deallocate_async")(Address{memory}, Address{stream})
                .is_valid();
        };
        return cleanUpInPython(release);
    }
#ifndef KILN_TENSORRT_10
    void free(void* memory) noexcept override { deallocate(memory); }
#endif
};

class OutputAllocator final : public IOutputAllocator {
public:
#ifdef KILN_TENSORRT_10
    void* reallocateOutputAsync(char const* name, void* current, uint64_t size, uint64_t alignment,
                                cudaStream_t stream) noexcept override {
        return askAddress<IOutputAllocator>(this, "reallocate_output_async", name, Address{current}, size, alignment,
                                            Address{stream});
    }
#else
    void* reallocateOutput(char const* name, void* current, uint64_t size, uint64_t alignment) noexcept override {
        return askAddress<IOutputAllocator>(this, "reallocate_output", name, Address{current}, size, alignment);
    }
#endif
    void notifyShape(char const* name, Dims const& dims) noexcept override {
        tell<IOutputAllocator>(this, "notify_shape", name, dims);
    }
};

/// A script gets copies, which it may keep.
class Selector final : public IAlgorithmSelector {
public:
    int32_t selectAlgorithms(IAlgorithmContext const& context, IAlgorithm const* const* choices, int32_t count,
                             int32_t* selection) noexcept override {
        return callPython<IAlgorithmSelector>(this, [&](nb::handle self) {
            nb::list copies;
            for (int32_t index = 0; index < count; ++index) {
                copies.append(copyOf(context, *choices[index]));
            }
            auto const chosen =
                nb::cast<std::vector<int32_t>>(nb::list(self.attr("select_algorithms")(copyOf(context), copies)));
            if (std::ssize(chosen) > count) {
                nb::raise("select_algorithms gave %zu indices for %d choices", chosen.size(), count);
            }
            std::ranges::copy(chosen, selection);
            return static_cast<int32_t>(chosen.size());
        });
    }

    void reportAlgorithms(IAlgorithmContext const* const* contexts, IAlgorithm const* const* winners,
                          int32_t count) noexcept override {
        callPython<IAlgorithmSelector>(this, [&](nb::handle self) {
            nb::list steps;
            nb::list algorithms;
            for (int32_t index = 0; index < count; ++index) {
                steps.append(copyOf(*contexts[index]));
                algorithms.append(copyOf(*contexts[index], *winners[index]));
            }
            return self.attr("report_algorithms")(steps, algorithms).is_valid();
        });
    }

private:
    static nb::object copyOf(IAlgorithmContext const& context) {
        nb::list shapes;
        for (int32_t index = 0; index < context.getNbInputs() + context.getNbOutputs(); ++index) {
            shapes.append(wholeRange([&](auto select) { return context.getDimensions(index, select); }));
        }
        return inPackage("_callbacks", "IAlgorithmContext")(decode(context.getName()), context.getNbInputs(),
                                                            context.getNbOutputs(), shapes);
    }

    static nb::object copyOf(IAlgorithmContext const& context, IAlgorithm const& algorithm) {
        nb::list tensors;
        for (int32_t index = 0; index < context.getNbInputs() + context.getNbOutputs(); ++index) {
            IAlgorithmIOInfo const& info = algorithm.getAlgorithmIOInfo(index);
            tensors.append(inPackage("_callbacks", "IAlgorithmIOInfo")(info.getTensorFormat(), info.getDataType(),
                                                                       info.getStrides(), info.getVectorizedDim(),
                                                                       info.getComponentsPerElement()));
        }
        IAlgorithmVariant const& variant = algorithm.getAlgorithmVariant();
        return inPackage("_callbacks", "IAlgorithm")(
            inPackage("_callbacks", "IAlgorithmVariant")(variant.getImplementation(), variant.getTactic()),
            algorithm.getTimingMSec(), algorithm.getWorkspaceSize(), tensors);
    }
};

} // namespace

void bindCallbacks(nb::module_& module) {
    nb::class_<IErrorRecorder, ErrorRecorder>(module, "ErrorRecorder").def(nb::init<>());
    nb::class_<IGpuAllocator, GpuAllocator>(module, "GpuAllocator").def(nb::init<>());
    nb::class_<IOutputAllocator, OutputAllocator>(module, "OutputAllocator").def(nb::init<>());
    nb::class_<IAlgorithmSelector, Selector>(module, "AlgorithmSelector").def(nb::init<>());
    nb::class_<ILogger, Logger>(module, "BaseLogger").def(nb::init<>());
    nb::class_<IProfiler, Profiler>(module, "BaseProfiler").def(nb::init<>());
    nb::class_<IInt8Calibrator, Calibrator<IInt8Calibrator>>(module, "Calibrator").def(nb::init<>());
    nb::class_<IInt8LegacyCalibrator, IInt8Calibrator, LegacyCalibrator>(module, "LegacyCalibrator").def(nb::init<>());
}

} // namespace kiln::python
