// Settings and the log, behind VEnvironment.
#pragma once

#include <kiln/sdk/environment.h>
#include <kiln/sdk/host.h>

#include <mutex>

namespace kiln::core {

/// Keeps calls to the program's log from overlapping.
class Log {
public:
    explicit Log(VLog* sink) : mSink(sink) {}

    void write(Severity severity, char const* message);
    void progress(char const* stage, size_t done, size_t total);

private:
    VLog* mSink;
    std::mutex mMutex;
};

Settings settingsOf(Span<Setting> given);

class EnvironmentImpl final : public VEnvironment {
public:
    EnvironmentImpl(Settings settings, std::shared_ptr<Log> log)
        : mSettings(std::move(settings)), mLog(std::move(log)) {}

    char const* setting(char const* key) const noexcept override;
    void log(Severity severity, char const* message) const noexcept override { mLog->write(severity, message); }

    /// The same, with `changes` winning.
    EnvironmentImpl with(Settings changes) const;

    Settings const& all() const { return mSettings; }
    std::string value(char const* key, char const* otherwise = "") const {
        return Environment(*this).setting(key, otherwise);
    }
    bool flag(char const* key, bool otherwise = false) const { return Environment(*this).flag(key, otherwise); }
    int64_t integer(char const* key, int64_t otherwise, int64_t min, int64_t max) const {
        return Environment(*this).integer(key, otherwise, min, max);
    }
    std::vector<std::string> list(char const* key) const;
    /// Whether an item of the list under `key` matches `name`.
    bool lists(char const* key, std::string const& name) const;

    template <typename... Parts>
    void say(Severity severity, Parts const&... message) const {
        log(severity, text(message...).c_str());
    }
    void progress(char const* stage, size_t done, size_t total) const { mLog->progress(stage, done, total); }

private:
    Settings mSettings;
    std::shared_ptr<Log> mLog;
};

/// Whether `pattern` is `name`, or a start of it followed by "*".
bool matches(std::string const& pattern, std::string const& name);

/// The parts of `whole` between separators, without the empty ones.
std::vector<std::string> split(std::string const& whole, char separator);

} // namespace kiln::core
