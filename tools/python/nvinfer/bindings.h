// What the parts of tensorkiln._nvinfer share: how shapes, addresses and plans look in Python.
#pragma once

#include "tools/python/interruption.h"

#include <NvInfer.h>
#include <nanobind/nanobind.h>

#include <string_view>
#include <vector>

namespace kiln::python {

namespace nb = nanobind;
using namespace nb::literals;
using namespace nvinfer1;

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
/// The result holds the object that made it, and with that the logger.
using HoldsMaker = nb::keep_alive<0, 1>;
constexpr auto kOwnedByParent = nb::rv_policy::reference_internal;

/// A device pointer, a stream or an event: anything that int() takes, as PyCUDA's allocations.
struct Address {
    void* pointer;

    operator cudaStream_t() const { return static_cast<cudaStream_t>(pointer); }
};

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

/// A class of _tensorrt_values.py.
nb::object valueClass(char const* name);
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

/// Takes members only. nanobind's own caster takes anything with __index__, and so the members of every other enum.
template <typename Enum>
    requires std::is_enum_v<Enum>
struct type_caster<Enum, enable_if_t<std::is_enum_v<Enum>>> {
    NB_TYPE_CASTER(Enum, const_name<Enum>())

    bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
        bool const isMember = source.type().is(type<Enum>());
        value = static_cast<Enum>(isMember ? PyLong_AsLong(getattr(source, "value", handle()).ptr()) : 0);
        return isMember;
    }
    static handle from_cpp(Enum member, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
        return PyObject_CallFunction(type<Enum>().ptr(), "i", static_cast<int>(member));
    }
};

/// From any sequence, and to a Dims, or to None for "no answer".
template <>
struct type_caster<nvinfer1::Dims> {
    NB_TYPE_CASTER(nvinfer1::Dims, const_name("collections.abc.Sequence[int]"))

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
        try {
            list lengths;
            for (int32_t axis = 0; axis < dims.nbDims; ++axis) {
                lengths.append(dims.d[axis]);
            }
            return dims.nbDims < 0 ? none().release() : kiln::python::valueClass("Dims")(lengths).release();
        } catch (python_error& error) {
            error.restore();
            return {};
        }
    }
};

} // namespace nanobind::detail
