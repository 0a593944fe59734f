// Lines as scripts expect them: "[12/31/2025-23:59:59] [I] text".
#pragma once

#include "tools/lib/console/console.h"

#include <NvInfer.h>

#include <array>
#include <ctime>

namespace kiln::trtexec {

using Level = nvinfer1::ILogger::Severity;

/// Warnings and errors go to standard error.
inline void say(Level level, std::string const& message) {
    std::time_t const now = std::time(nullptr);
    std::tm parts{};
    std::array<char, 32> stamp{};
    std::strftime(stamp.data(), stamp.size(), "%m/%d/%Y-%H:%M:%S", localtime_r(&now, &parts));
    std::FILE* const stream = level <= Level::kWARNING ? stderr : stdout;
    std::fprintf(stream, "[%s] [%c] %s\n", stamp.data(), "FEWIV"[static_cast<int>(level)],
                 command::printable(message).c_str());
    std::fflush(stream);
}

inline void inform(std::string const& message) { say(Level::kINFO, message); }
inline void warn(std::string const& message) { say(Level::kWARNING, message); }

class Logger final : public nvinfer1::ILogger {
public:
    explicit Logger(bool isVerbose) : mIsVerbose(isVerbose) {}

    void log(Level level, char const* message) noexcept override {
        if (mIsVerbose || level != Level::kVERBOSE) {
            say(level, text("[TRT] ", message));
        }
    }

private:
    bool mIsVerbose;
};

/// For the result of a call that has logged its own reason.
template <typename Object>
std::unique_ptr<Object> required(Object* object, char const* failure) {
    if (object == nullptr) {
        fail(failure);
    }
    return std::unique_ptr<Object>(object);
}

} // namespace kiln::trtexec
