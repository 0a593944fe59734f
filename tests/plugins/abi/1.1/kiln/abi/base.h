// The vocabulary of the binary interface. Nothing here holds an STL type or throws.
#pragma once

#include <cstddef>
#include <cstdint>

#define KILN_EXPORT __attribute__((visibility("default")))

namespace kiln {

constexpr uint32_t kAbiMajor = 1;
constexpr uint32_t kAbiMinor = 1;
constexpr int kMaxRank = 12;

/// A borrowed, read-only array.
template <typename T>
struct Span {
    T const* items;
    size_t count;

    Span() noexcept : items(nullptr), count(0) {}
    Span(T const* first, size_t length) noexcept : items(first), count(length) {}
    template <typename Container, typename = decltype(static_cast<T const*>(static_cast<Container*>(nullptr)->data()))>
    Span(Container const& container) noexcept : items(container.data()), count(container.size()) {}

    T const* data() const noexcept { return items; }
    size_t size() const noexcept { return count; }
    bool empty() const noexcept { return count == 0; }
    T const* begin() const noexcept { return items; }
    T const* end() const noexcept { return items + count; }
    T const& operator[](size_t index) const noexcept { return items[index]; }
    T const& back() const noexcept { return items[count - 1]; }
};

/// Element types. A bool is one byte, 0 or 1. kFloat8 is E4M3 without infinities.
enum class Type : int32_t { kFloat32, kFloat16, kBFloat16, kFloat64, kFloat8, kInt8, kUInt8, kInt32, kInt64, kBool };

enum class Severity : int32_t { kError, kWarning, kInfo, kVerbose };

/// Takes the reason for a failure. A method that reports to it returns null, false or zero.
class VErrorSink {
public:
    virtual void fail(char const* message) noexcept = 0;

protected:
    ~VErrorSink() = default;
};

/// Takes a result of any length, in one or more pieces.
class VByteSink {
public:
    virtual void write(void const* bytes, size_t count) noexcept = 0;

protected:
    ~VByteSink() = default;
};

/// Something that its maker frees when its one owner calls release().
class VObject {
public:
    virtual void release() noexcept = 0;
    /// An extension that lives as long as this object, or null.
    virtual void* queryInterface(char const* id, uint32_t version) noexcept = 0;

protected:
    ~VObject() = default;
};

/// A key of kiln.toml and its value as text. Tables join with a dot; a list has one item a line.
struct Setting {
    char const* key;
    char const* value;
};

/// The settings in force and the log. Safe to call from any thread.
class VEnvironment {
public:
    /// Null when the key is not set.
    virtual char const* setting(char const* key) const noexcept = 0;
    virtual void log(Severity severity, char const* message) const noexcept = 0;

protected:
    ~VEnvironment() = default;
};

} // namespace kiln
