// The classes that scripts derive from. Each finds its Python object, and calls the method of that name.
#include "tools/python/nvinfer/bindings.h"

#include <cstring>
#include <string>

namespace kiln::python {
namespace {

/// Gives a zero after an exception, which ends the runWithoutGil() around it. Nothing more is called until then.
template <typename Interface, typename Body>
auto callPython(Interface const* self, Body const& body) noexcept -> decltype(body(nb::handle())) {
    nb::gil_scoped_acquire const locked;
    Interruption* const interruption = Interruption::current();
    try {
        if (interruption == nullptr || !interruption->hasException()) {
            return body(nb::find(self));
        }
    } catch (...) {
        if (interruption != nullptr) {
            interruption->keepCurrentException();
        }
    }
    return {};
}

nb::object decode(char const* text) {
    return nb::steal(PyUnicode_DecodeUTF8(text, static_cast<Py_ssize_t>(std::strlen(text)), "replace"));
}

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

class Calibrator final : public IInt8Calibrator {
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
            return self.attr("write_calibration_cache")(nb::bytes(cache, size)).is_valid();
        });
    }

    CalibrationAlgoType getAlgorithm() noexcept override {
        return callPython(base(),
                          [](nb::handle self) { return nb::cast<CalibrationAlgoType>(self.attr("get_algorithm")()); });
    }

private:
    IInt8Calibrator const* base() const { return this; }

    std::string mCache;
};

} // namespace

void bindCallbacks(nb::module_& module) {
    nb::class_<ILogger, Logger>(module, "ILogger").def(nb::init<>());
    nb::class_<IProfiler, Profiler>(module, "IProfiler").def(nb::init<>());
    nb::class_<IInt8Calibrator, Calibrator>(module, "IInt8Calibrator").def(nb::init<>());
}

} // namespace kiln::python
