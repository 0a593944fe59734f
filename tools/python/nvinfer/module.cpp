// The module, and the conversions that its parts share.
#include "tools/python/nvinfer/callbacks.h"

#include <map>

namespace kiln::python {
namespace {

/// For a caster: null, with the error set, where `make` throws.
template <typename Make>
nb::handle released(Make const& make) noexcept {
    try {
        return make().release();
    } catch (nb::python_error& error) {
        error.restore();
        return {};
    }
}

} // namespace

nb::object inPackage(char const* module, char const* name) {
    // By the addresses of the literals. Finding them stays cheap, and possible while the interpreter ends.
    static std::map<std::pair<char const*, char const*>, nb::handle> found;
    if (!found.contains({module, name})) {
        nb::object item = nb::module_::import_((std::string(KILN_PACKAGE ".") + module).c_str()).attr(name);
        found[{module, name}] = item.release();
    }
    return nb::borrow(found[{module, name}]);
}

bool readEnum(nb::handle source, char const* name, int32_t& number) noexcept {
    try {
        return source.type().is(inPackage("_enums", name)) && nb::try_cast(source.attr("_value_"), number);
    } catch (nb::python_error const&) {
        return false;
    }
}

bool readWeights(nb::handle source, Weights& weights) noexcept {
    try {
        if (!nb::isinstance(source, inPackage("_values", "Weights"))) {
            return false;
        }
        weights = {nb::cast<DataType>(source.attr("dtype")), nb::cast<Address>(source.attr("_address")).pointer,
                   nb::cast<int64_t>(source.attr("size"))};
        return true;
    } catch (std::exception const&) {
        return false;
    }
}

nb::handle makeEnum(char const* name, int32_t number) noexcept {
    return released([&] { return inPackage("_enums", name)(number); });
}

nb::handle makeWeights(Weights const& weights) noexcept {
    return released(
        [&] { return inPackage("_values", "Weights")(weights.type, addressOf(weights.values), weights.count); });
}

nb::handle makeDims(Dims const& dims) noexcept {
    return released([&]() -> nb::object {
        nb::list lengths;
        for (int32_t axis = 0; axis < dims.nbDims; ++axis) {
            lengths.append(dims.d[axis]);
        }
        return dims.nbDims < 0 ? nb::none() : inPackage("_values", "Dims")(lengths);
    });
}

nb::object takeBytes(IHostMemory* memory) {
    std::unique_ptr<IHostMemory> const owned(memory);
    if (!owned) {
        return nb::none();
    }
    auto const size = static_cast<Py_ssize_t>(owned->size());
    return inPackage("_values", "IHostMemory")(
        nb::steal(PyMemoryView_FromMemory(static_cast<char*>(owned->data()), size, PyBUF_READ)));
}

void reportCallbackError() noexcept {
    try {
        try {
            throw;
        } catch (nb::cast_error const&) {
            PyErr_SetString(PyExc_TypeError, "a method that Kiln called gave a value of the wrong type");
            nb::raise_python_error();
        }
    } catch (std::exception& error) {
        if (Interruption::current() != nullptr) {
            Interruption::current()->keepCurrentException();
        } else if (auto* const raised = dynamic_cast<nb::python_error*>(&error)) {
            raised->discard_as_unraisable(KILN_PACKAGE);
        } else {
            PySys_FormatStderr("%s: %s\n", KILN_PACKAGE, error.what());
        }
    }
}

} // namespace kiln::python

NB_MODULE(_nvinfer, module) {
    using namespace kiln::python;
    // Scripts keep their engines and loggers in globals until the interpreter ends.
    nb::set_leak_warnings(false);
    module.attr("version") = nb::make_tuple(NV_TENSORRT_MAJOR, NV_TENSORRT_MINOR, NV_TENSORRT_PATCH, NV_TENSORRT_BUILD);
    bindCallbacks(module);
    bindEngine(module);
    bindContext(module);
    bindNetwork(module);
    bindRefitter(module);
    bindParser(module);
    bindBuilding(module);
    bindPlugins(module);
    bindVersion(module);
}
