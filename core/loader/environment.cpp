#include "core/loader/environment.h"

#include <algorithm>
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

std::vector<std::string> EnvironmentImpl::list(char const* key) const { return split(value(key), '\n'); }

bool EnvironmentImpl::lists(char const* key, std::string const& name) const {
    return mSettings.contains(key) &&
           std::ranges::any_of(list(key), [&](std::string const& pattern) { return matches(pattern, name); });
}

} // namespace kiln::core
