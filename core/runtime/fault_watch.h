// Turns the faults that a device has noted into failed calls and warnings: see abi/faults.h.
#pragma once

#include "core/loader/environment.h"

#include <kiln/abi/faults.h>

#include <optional>
#include <set>

namespace kiln::core {

/// What the contexts of an engine have warned of.
class GivenWarnings {
public:
    bool isNew(char const* message) {
        std::scoped_lock const lock(mMutex);
        return mMessages.insert(message).second;
    }

private:
    std::mutex mMutex;
    std::set<std::string> mMessages;
};

/// A context's queue as programs get it: a call that waits for results fails if they came of a fault.
class FaultWatch final : public VQueue, private VFaultSink {
public:
    FaultWatch(VQueue& queue, EnvironmentImpl const& environment, GivenWarnings& warnings);
    FaultWatch(FaultWatch const&) = delete;
    FaultWatch& operator=(FaultWatch const&) = delete;
    /// Logs a fault that no call was left to fail for.
    ~FaultWatch();

    /// Calls `launch`, unless an earlier run has met a fault.
    template <typename Launch>
    bool enqueue(void* stream, VErrorSink& error, Launch const& launch) noexcept {
        if (!mQueue.useStream(stream, error) || !isSound(error, false)) {
            return false;
        }
        // A step that reads a faulty result may fail, and then the fault is the better reason.
        return guard(error, [&] { return launch(), true; }) || (isSound(error, false), false);
    }

    void release() noexcept override {}
    void* queryInterface(char const* id, uint32_t version) noexcept override {
        return mQueue.queryInterface(id, version);
    }
    bool useStream(void* stream, VErrorSink& error) noexcept override { return mQueue.useStream(stream, error); }
    void* ownStream() noexcept override { return mQueue.ownStream(); }
    void* stream() noexcept override { return mQueue.stream(); }
    bool copy(void* to, void const* from, size_t bytes, Direction direction, VErrorSink& error) noexcept override {
        return mQueue.copy(to, from, bytes, direction, error) &&
               (direction != Direction::kToHost || isSound(error, true));
    }
    bool synchronize(VErrorSink& error) noexcept override { return mQueue.synchronize(error) && isSound(error, true); }
    bool replay(uint64_t key, VWork& work, VErrorSink& error) noexcept override {
        return mQueue.replay(key, work, error);
    }
    double measure(VWork& work, bool repeatable, VErrorSink& error) noexcept override {
        return mQueue.measure(work, repeatable, error);
    }
    int64_t countLaunches(VWork& work, VErrorSink& error) noexcept override {
        return mQueue.countLaunches(work, error);
    }

private:
    void report(Severity severity, char const* message) noexcept override;
    std::optional<std::string> takeFault(bool isIdle) noexcept;
    bool isSound(VErrorSink& error, bool isIdle) noexcept;

    VQueue& mQueue;
    /// Null on a device whose launchers fail by themselves.
    VFaults* mFaults;
    EnvironmentImpl const& mEnvironment;
    GivenWarnings& mWarnings;
    std::optional<std::string> mFault;
};

} // namespace kiln::core
