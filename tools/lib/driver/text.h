// Lists and numbers as users type them.
#pragma once

#include <kiln/sdk/error.h>

#include <charconv>
#include <string_view>

namespace kiln::driver {

using Strings = std::vector<std::string>;

/// Cuts at any of `separators`. An empty text has no parts.
inline Strings split(std::string_view whole, std::string_view separators) {
    Strings parts;
    for (size_t start = 0; !whole.empty() && start <= whole.size();) {
        size_t const end = std::min(whole.find_first_of(separators, start), whole.size());
        parts.emplace_back(whole.substr(start, end - start));
        start = end + 1;
    }
    return parts;
}

inline std::string join(Strings const& parts, std::string_view separator) {
    std::string joined;
    for (size_t index = 0; index < parts.size(); ++index) {
        joined.append(index == 0 ? "" : separator).append(parts[index]);
    }
    return joined;
}

template <typename Number>
Number parseNumber(std::string_view digits) {
    Number number{};
    auto const [end, status] = std::from_chars(digits.begin(), digits.end(), number);
    if (status != std::errc() || end != digits.end()) {
        fail("'", std::string(digits), "' is not ", std::is_integral_v<Number> ? "a whole number" : "a number");
    }
    return number;
}

/// Runs `body`, and puts `subject` in front of the message of an Error that it throws.
template <typename Body>
auto about(std::string const& subject, Body const& body) {
    try {
        return body();
    } catch (Error const& error) {
        fail(subject, ": ", error.what());
    }
}

} // namespace kiln::driver
