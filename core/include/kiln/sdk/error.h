// Exceptions inside a library, an error sink at its boundary.
#pragma once

#include <kiln/abi/base.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace kiln {

class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

inline std::string toText(std::string text) { return text; }
inline std::string toText(char const* text) { return text; }
inline std::string toText(char letter) { return {letter}; }
template <typename Number>
typename std::enable_if<std::is_arithmetic<Number>::value, std::string>::type toText(Number number) {
    return std::to_string(number);
}

template <typename Item>
std::string toText(Span<Item> items) {
    std::string joined;
    for (Item const& item : items) {
        joined += (joined.empty() ? "" : ", ") + toText(item);
    }
    return "[" + joined + "]";
}
template <typename Item>
std::string toText(std::vector<Item> const& items) {
    return toText(Span<Item>(items));
}

/// Joins anything that has a toText().
template <typename... Parts>
std::string text(Parts const&... parts) {
    std::string joined;
    int const inOrder[] = {0, (joined += toText(parts), 0)...};
    static_cast<void>(inOrder);
    return joined;
}

template <typename... Parts>
[[noreturn]] __attribute__((cold, noinline)) void fail(Parts const&... parts) {
    throw Error(text(parts...));
}

/// Runs `body` on this side of the boundary: what it throws goes to `error`.
template <typename Body>
auto guard(VErrorSink& error, Body const& body) noexcept -> decltype(body()) {
    try {
        return body();
    } catch (std::bad_alloc const&) {
        error.fail("out of host memory");
    } catch (std::exception const& exception) {
        error.fail(exception.what());
    } catch (...) {
        error.fail("an unknown exception was thrown");
    }
    return {};
}

/// Calls across the boundary: `Checked checked; auto result = checked(object->method(checked));`
class Checked final : public VErrorSink {
public:
    void fail(char const* message) noexcept override {
        mFailed = true;
        mMessage = message;
    }

    template <typename Result>
    Result operator()(Result result) {
        if (mFailed) {
            mFailed = false;
            throw Error(mMessage);
        }
        return result;
    }

private:
    bool mFailed = false;
    std::string mMessage;
};

class StringSink final : public VByteSink {
public:
    void write(void const* data, size_t count) noexcept override {
        bytes.append(static_cast<char const*>(data), count);
    }

    std::string bytes;
};

struct Releaser {
    void operator()(VObject* object) const noexcept { object->release(); }
};

template <typename Interface>
using Owned = std::unique_ptr<Interface, Releaser>;

/// The base for implementing an interface that derives from VObject.
template <typename Interface>
class Implements : public Interface {
public:
    Implements() = default;
    Implements(Implements const&) = delete;
    Implements& operator=(Implements const&) = delete;
    virtual ~Implements() = default;

    void release() noexcept override { delete this; }
    void* queryInterface(char const* /*id*/, uint32_t /*version*/) noexcept override { return nullptr; }
};

/// Any C++ value as a VObject.
template <typename Held>
class Holder final : public Implements<VObject> {
public:
    template <typename... Arguments>
    explicit Holder(Arguments&&... arguments) : held(std::forward<Arguments>(arguments)...) {}

    Held held;
};

} // namespace kiln
