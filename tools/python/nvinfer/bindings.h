// What the parts of _nvinfer share. That is the native half of tensorkiln.tensorrt, and of tensorrt10 when compiled for
// it.
#pragma once

#include "tools/python/interruption.h"
#include "tools/python/nvinfer/casters.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <string_view>
#include <vector>

namespace kiln::python {

using namespace nb::literals;
using namespace nvinfer1;

/// The result holds the object that made it, and with that the logger.
using HoldsMaker = nb::keep_alive<0, 1>;
using HoldsArgument = nb::keep_alive<1, 2>;
constexpr auto kOwnedByParent = nb::rv_policy::reference_internal;

/// The bytes of any object with the buffer protocol.
class Bytes {
public:
    explicit Bytes(nb::handle object) {
        if (PyObject_GetBuffer(object.ptr(), &mView, PyBUF_SIMPLE) != 0) {
            nb::raise_python_error();
        }
    }
    Bytes(Bytes const&) = delete;
    Bytes& operator=(Bytes const&) = delete;
    ~Bytes() { PyBuffer_Release(&mView); }

    std::string_view view() const { return {static_cast<char const*>(mView.buf), static_cast<size_t>(mView.len)}; }

private:
    Py_buffer mView{};
};

/// A copy, or None. It deletes `memory`.
nb::object takeBytes(IHostMemory* memory);

/// For a long call. What a signal handler or a callback raises stops it, and is raised in place of its result.
template <typename Work>
auto runWithoutGil(Work const& work) {
    return interruptibly([&] {
        nb::gil_scoped_release const unlocked;
        return work();
    });
}

/// How many values a shape tensor holds. Raises for any other binding.
size_t shapeValueCount(ICudaEngine const& engine, int32_t binding);

/// The library cannot tell how long a list of addresses is.
std::vector<void*> pointersFor(IExecutionContext const& context, std::vector<Address> const& bindings);

/// `registry` as the package's IPluginRegistry, which holds `owner`.
nb::object registryObject(IPluginRegistry& registry, nb::handle owner = {});

/// A property whose value is an object of the script's, which the library borrows.
template <typename Class, typename Get, typename Set>
void defineCallback(Class& bound, char const* name, Get get, Set set) {
    bound.def_prop_rw(name, get, set, nb::for_getter(nb::rv_policy::reference), nb::for_setter(nb::arg("value").none()),
                      nb::for_setter(HoldsArgument()));
}

template <typename Type>
nb::class_<Type> classWithRecorder(nb::module_& module, char const* name) {
    nb::class_<Type> bound(module, name);
    defineCallback(bound, "error_recorder", &Type::getErrorRecorder, &Type::setErrorRecorder);
    return bound;
}

/// For adding to a class that another file has bound.
template <typename Type>
nb::class_<Type> boundClass() {
    return nb::borrow<nb::class_<Type>>(nb::type<Type>());
}

/// `method` of the builder, without the GIL. The caller owns the result.
template <typename Result>
Result* buildWith(Result* (IBuilder::*method)(INetworkDefinition&, IBuilderConfig&) noexcept, IBuilder& builder,
                  INetworkDefinition& network, IBuilderConfig& config) {
    return runWithoutGil([&] { return std::unique_ptr<Result>((builder.*method)(network, config)); }).release();
}

/// The three results of `get` for a profile's smallest, tuned and largest case.
template <typename Get>
auto wholeRange(Get const& get) {
    return std::vector{get(OptProfileSelector::kMIN), get(OptProfileSelector::kOPT), get(OptProfileSelector::kMAX)};
}

void bindCallbacks(nb::module_& module);
void bindNetwork(nb::module_& module);
void bindBuilding(nb::module_& module);
void bindEngine(nb::module_& module);
void bindContext(nb::module_& module);
void bindParser(nb::module_& module);
void bindRefitter(nb::module_& module);
void bindPlugins(nb::module_& module);
void bindOlderParsers(nb::module_& module);
/// What only this version has.
void bindVersion(nb::module_& module);

} // namespace kiln::python
