// A plugin's view of the settings and the log.
#pragma once

#include <kiln/sdk/error.h>

#include <locale>
#include <sstream>

namespace kiln {

class Environment {
public:
    explicit Environment(VEnvironment const& environment) : mEnvironment(&environment) {}

    /// Here and below, a setting that is empty counts as not given.
    std::string setting(char const* key, char const* otherwise = "") const {
        char const* const value = mEnvironment->setting(key);
        return value != nullptr && *value != '\0' ? value : otherwise;
    }
    bool flag(char const* key, bool otherwise = false) const {
        std::string const given = setting(key, otherwise ? "true" : "false");
        if (given != "true" && given != "false") {
            refuse(key, "true or false");
        }
        return given == "true";
    }
    int64_t integer(char const* key, int64_t otherwise, int64_t min, int64_t max) const {
        int64_t found = otherwise;
        if (!read(key, found) || found < min || found > max) {
            refuse(key, text("a whole number from ", min, " to ", max));
        }
        return found;
    }
    double number(char const* key, double otherwise) const {
        double found = otherwise;
        if (!read(key, found)) {
            refuse(key, "a number");
        }
        return found;
    }

    template <typename... Parts>
    void log(Severity severity, Parts const&... message) const {
        mEnvironment->log(severity, text(message...).c_str());
    }

private:
    /// Leaves `found` as it is when the setting is not given.
    template <typename Number>
    bool read(char const* key, Number& found) const {
        std::istringstream stream(setting(key));
        // The program's own locale may write numbers with a comma.
        stream.imbue(std::locale::classic());
        return stream.str().empty() || (stream >> found && stream.eof());
    }
    [[noreturn]] void refuse(char const* key, std::string const& expected) const {
        fail("the setting '", key, "' is '", setting(key), "'; it must be ", expected);
    }

    VEnvironment const* mEnvironment;
};

} // namespace kiln
