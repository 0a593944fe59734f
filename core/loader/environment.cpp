#include "core/loader/environment.h"

#include <algorithm>
#include <charconv>
#include <sstream>

namespace kiln::core {

void Log::write(Severity severity, char const* message) {
    if (mSink != nullptr) {
        std::scoped_lock const lock(mMutex);
        mSink->write(severity, message);
    }
}

void Log::progress(char const* stage, size_t done, size_t total) {
    if (mSink != nullptr) {
        std::scoped_lock const lock(mMutex);
        mSink->progress(stage, done, total);
    }
}

Settings settingsOf(Span<Setting> given) {
    Settings settings;
    for (Setting const& setting : given) {
        settings[setting.key] = setting.value;
    }
    return settings;
}

bool matches(std::string const& pattern, std::string const& name) {
    return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : name == pattern;
}

std::vector<std::string> split(std::string const& whole, char separator) {
    std::vector<std::string> parts;
    std::istringstream stream(whole);
    for (std::string part; std::getline(stream, part, separator);) {
        if (!part.empty()) {
            parts.push_back(part);
        }
    }
    return parts;
}

char const* EnvironmentImpl::setting(char const* key) const noexcept {
    auto const found = mSettings.find(key);
    return found != mSettings.end() ? found->second.c_str() : nullptr;
}

EnvironmentImpl EnvironmentImpl::with(Settings changes) const {
    changes.insert(mSettings.begin(), mSettings.end());
    return {std::move(changes), mLog};
}

std::string EnvironmentImpl::value(std::string const& key, std::string const& otherwise) const {
    char const* const given = setting(key.c_str());
    return given != nullptr && *given != '\0' ? given : otherwise;
}

std::vector<std::string> EnvironmentImpl::list(std::string const& key) const { return split(value(key), '\n'); }

bool EnvironmentImpl::flag(std::string const& key, bool otherwise) const {
    std::string const given = value(key, otherwise ? "true" : "false");
    if (given != "true" && given != "false") {
        fail("the setting '", key, "' is '", given, "'; it must be true or false");
    }
    return given == "true";
}

int64_t EnvironmentImpl::integer(std::string const& key, int64_t otherwise, int64_t min, int64_t max) const {
    std::string const given = value(key, toText(otherwise));
    int64_t number = 0;
    auto const [end, status] = std::from_chars(given.data(), given.data() + given.size(), number);
    if (status != std::errc() || end != given.data() + given.size() || number < min || number > max) {
        fail("the setting '", key, "' is '", given, "'; it must be a whole number from ", min, " to ", max);
    }
    return number;
}

bool EnvironmentImpl::lists(std::string const& key, std::string const& name) const {
    return mSettings.contains(key) &&
           std::ranges::any_of(list(key), [&](std::string const& pattern) { return matches(pattern, name); });
}

} // namespace kiln::core
