// The API's boundary: what is thrown inside goes to an object's error recorder, or else to its logger.
#pragma once

#include "core/api/common/convert.h"

namespace kiln::api {

/// A copy inherits the recorder.
class Reporter {
public:
    /// With no logger of its own, it uses getLogger(), or else stderr.
    explicit Reporter(ILogger* logger = nullptr) noexcept : mLogger(logger) {}
    Reporter(Reporter const& parent) noexcept : mLogger(parent.mLogger) { setRecorder(parent.mRecorder); }
    Reporter& operator=(Reporter const&) = delete;
    ~Reporter() { setRecorder(nullptr); }

    ILogger* logger() const { return mLogger; }
    IErrorRecorder* recorder() const { return mRecorder; }
    void setRecorder(IErrorRecorder* recorder) noexcept;

    void log(ILogger::Severity severity, std::string const& message) const noexcept;
    void warn(std::string const& message) const noexcept { log(ILogger::Severity::kWARNING, message); }
    void error(ErrorCode code, std::string const& message) const noexcept;
    /// For what Kiln does not offer.
    void refuse(char const* reason, char const* method = __builtin_FUNCTION()) const noexcept;

    /// What `body` gives, or `fallback` when it throws.
    template <typename Result, typename Body>
    Result valueOr(Result fallback, Body const& body, ErrorCode code = ErrorCode::kINVALID_ARGUMENT,
                   char const* method = __builtin_FUNCTION()) const noexcept {
        try {
            return body();
        } catch (...) {
            reportCaught(code, method);
            return fallback;
        }
    }
    /// The pointer that `body` gives, or null.
    template <typename Body>
    auto orNull(Body const& body, ErrorCode code = ErrorCode::kINVALID_ARGUMENT,
                char const* method = __builtin_FUNCTION()) const noexcept {
        return valueOr(decltype(body()){}, body, code, method);
    }
    template <typename Body>
    bool succeeds(Body const& body, ErrorCode code = ErrorCode::kINVALID_ARGUMENT,
                  char const* method = __builtin_FUNCTION()) const noexcept {
        return valueOr(false, [&] { return body(), true; }, code, method);
    }

private:
    void reportCaught(ErrorCode code, char const* method) const noexcept;

    ILogger* mLogger;
    IErrorRecorder* mRecorder = nullptr;
};

/// The base of an object that has a public class, an interface behind it and an error recorder.
template <typename Public, typename Interface>
class Facade : public Public, public Interface {
public:
    explicit Facade(Reporter const& parent) : mErrors(parent) { this->mImpl = this; }

    void setErrorRecorder(IErrorRecorder* recorder) noexcept override { mErrors.setRecorder(recorder); }
    IErrorRecorder* getErrorRecorder() const noexcept override { return mErrors.recorder(); }
    Reporter const& errors() const { return mErrors; }

protected:
    Reporter mErrors;
};

/// The body of a create function: `make` gets the logger, unless the program was compiled for another API.
template <typename Public, typename Make>
Public* createObject(void* logger, int32_t version, Make const& make, char const* function = __builtin_FUNCTION()) {
    auto const create = [&]() -> Public* {
        if (logger == nullptr || version / 100 != NV_TENSORRT_VERSION / 100) {
            fail("it needs a logger, and a program compiled with Kiln's headers for version ", NV_TENSORRT_VERSION);
        }
        return make(*static_cast<ILogger*>(logger));
    };
    return Reporter(static_cast<ILogger*>(logger)).orNull(create, ErrorCode::kFAILED_INITIALIZATION, function);
}

} // namespace kiln::api
