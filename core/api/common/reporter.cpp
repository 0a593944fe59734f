#include "core/api/common/reporter.h"

#include <cstdio>

namespace kiln::api {

void Reporter::setRecorder(IErrorRecorder* recorder) noexcept {
    if (recorder != nullptr) {
        recorder->incRefCount();
    }
    if (IErrorRecorder* const old = std::exchange(mRecorder, recorder)) {
        old->decRefCount();
    }
}

void Reporter::log(ILogger::Severity severity, std::string const& message) const noexcept {
    if (ILogger* const logger = mLogger != nullptr ? mLogger : ::getLogger()) {
        logger->log(severity, message.c_str());
    } else if (severity <= ILogger::Severity::kWARNING) {
        std::fprintf(stderr, "kiln: %s\n", message.c_str());
    }
}

void Reporter::error(ErrorCode code, std::string const& message) const noexcept {
    constexpr size_t kRoom = IErrorRecorder::kMAX_DESC_LENGTH;
    if (mRecorder != nullptr) {
        mRecorder->reportError(code, message.substr(0, kRoom).c_str());
    }
    // The logger gets what a recorder has no room for.
    if (mRecorder == nullptr || message.size() > kRoom) {
        log(ILogger::Severity::kERROR, message);
    }
}

void Reporter::refuse(char const* reason, char const* method) const noexcept {
    error(ErrorCode::kUNSUPPORTED_STATE, text(method, ": ", reason));
}

void Reporter::reportCaught(ErrorCode code, char const* method) const noexcept {
    try {
        throw;
    } catch (std::bad_alloc const&) {
        error(ErrorCode::kFAILED_ALLOCATION, text(method, ": out of host memory"));
    } catch (std::exception const& exception) {
        error(code, text(method, ": ", exception.what()));
    } catch (...) {
        error(ErrorCode::kINTERNAL_ERROR, text(method, ": an unknown exception was thrown"));
    }
}

} // namespace kiln::api
