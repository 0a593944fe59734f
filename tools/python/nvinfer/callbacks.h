// Calling a script's methods from the library, through which no exception may pass.
#pragma once

#include "tools/python/nvinfer/bindings.h"

#include <cstring>

namespace kiln::python {

/// Gives the exception being handled to the runWithoutGil() around the call, which it ends, or else prints it.
void reportCallbackError() noexcept;

/// What `body` gives, or a zero after an exception. Once one is waiting to be raised, nothing more is called.
template <typename Body>
auto inPython(Body const& body) noexcept -> decltype(body()) {
    nb::gil_scoped_acquire const locked;
    try {
        if (Interruption::current() == nullptr || !Interruption::current()->hasException()) {
            return body();
        }
    } catch (...) {
        reportCallbackError();
    }
    return {};
}

/// For what gives memory back: it runs after an exception too, but not once the interpreter has ended.
template <typename Body>
bool cleanUpInPython(Body const& body) noexcept {
    if (!nb::is_alive()) {
        return false;
    }
    nb::gil_scoped_acquire const locked;
    nb::error_scope const pending;
    try {
        return body();
    } catch (...) {
        return reportCallbackError(), false;
    }
}

/// `body` gets the Python object that `self` lies in.
template <typename Interface, typename Body>
auto callPython(Interface const* self, Body const& body) noexcept {
    return inPython([&] { return body(nb::find(self)); });
}

/// Whether the method returned.
template <typename Interface, typename... Arguments>
bool tell(Interface const* self, char const* method, Arguments const&... arguments) noexcept {
    return callPython(self, [&](nb::handle object) { return object.attr(method)(arguments...).is_valid(); });
}

template <typename Result, typename Interface, typename... Arguments>
Result ask(Interface const* self, char const* method, Arguments const&... arguments) noexcept {
    return callPython(self, [&](nb::handle object) { return nb::cast<Result>(object.attr(method)(arguments...)); });
}

/// None stands for null.
template <typename Interface, typename... Arguments>
void* askAddress(Interface const* self, char const* method, Arguments const&... arguments) noexcept {
    return ask<std::optional<Address>>(self, method, arguments...).value_or(Address{}).pointer;
}

inline nb::object decode(char const* text) {
    return nb::steal(PyUnicode_DecodeUTF8(text, static_cast<Py_ssize_t>(std::strlen(text)), "replace"));
}

} // namespace kiln::python
