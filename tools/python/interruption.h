// Lets Ctrl-C, or any signal whose Python handler raises, stop a long call into Kiln.
#pragma once

#include <kiln/sdk/cancellation.h>
#include <nanobind/nanobind.h>

#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <exception>
#include <utility>

namespace kiln::python {

/// Runs Python's signal handlers now and then, and keeps what one raises.
class Interruption final : public Cancellation {
public:
    Interruption() : mOuter(std::exchange(innermost(), this)) {}
    ~Interruption() override { innermost() = mOuter; }

    /// That of this thread, or null.
    static Interruption* current() { return innermost(); }

    /// Also for callbacks, whose exceptions cannot pass through the library.
    void keepCurrentException() { mRaised = mRaised ? mRaised : std::current_exception(); }
    bool hasException() const { return mRaised != nullptr; }
    void rethrow() const {
        if (mRaised) {
            std::rethrow_exception(mRaised);
        }
    }

private:
    using Clock = std::chrono::steady_clock;
    /// Taking the GIL from a busy thread costs 5 ms, so it is taken rarely, and never by a short call.
    static constexpr std::chrono::milliseconds kPeriod{100};

    static Interruption*& innermost() {
        thread_local Interruption* interruption = nullptr;
        return interruption;
    }

    bool shouldStop() noexcept override {
        if (!mRaised && Clock::now() >= mNextLook) {
            mNextLook = Clock::now() + kPeriod;
            // Python only handles signals on its main thread.
            if (syscall(SYS_gettid) == getpid()) {
                nanobind::gil_scoped_acquire const locked;
                if (PyErr_CheckSignals() != 0) {
                    mRaised = std::make_exception_ptr(nanobind::python_error());
                }
            }
        }
        return hasException();
    }

    Interruption* mOuter;
    Clock::time_point mNextLook = Clock::now() + kPeriod;
    std::exception_ptr mRaised;
};

/// What `work` gives. An exception that interrupted it replaces its result, and its failure too.
template <typename Work>
auto interruptibly(Work const& work) {
    Interruption const interruption;
    try {
        if constexpr (std::is_void_v<decltype(work())>) {
            work();
            interruption.rethrow();
        } else {
            auto result = work();
            interruption.rethrow();
            return result;
        }
    } catch (...) {
        interruption.rethrow();
        throw;
    }
}

/// `method`, for nanobind's def().
template <typename Result, typename Self, typename... Arguments>
auto interruptible(Result (Self::*method)(Arguments...)) {
    return [method](Self& self, Arguments... arguments) {
        return interruptibly([&] { return (self.*method)(std::forward<Arguments>(arguments)...); });
    };
}

} // namespace kiln::python
