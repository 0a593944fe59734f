// What a back end implements: a device with its memory and queues.
#pragma once

#include <kiln/abi/base.h>

namespace kiln {

/// Launches that a queue may run, record or time. Implemented by core.
class VWork {
public:
    /// Launches on the queue's stream of the moment.
    virtual bool launch(VErrorSink& error) noexcept = 0;

protected:
    ~VWork() = default;
};

enum class Direction : int32_t { kToDevice, kToHost, kWithinDevice };

/// Belongs to one context, and is used by one thread at a time. Frozen.
class VQueue : public VObject {
public:
    /// Takes the caller's stream for what follows. Null is the device's default stream.
    virtual bool useStream(void* stream, VErrorSink& error) noexcept = 0;
    /// A stream that the queue owns, and uses until useStream is called.
    virtual void* ownStream() noexcept = 0;
    virtual void* stream() noexcept = 0;
    /// In stream order. The host's memory is free to use on return.
    virtual bool copy(void* to, void const* from, size_t bytes, Direction direction, VErrorSink& error) noexcept = 0;
    virtual bool synchronize(VErrorSink& error) noexcept = 0;
    /// Runs `work`, or a recording of it: work with an equal key launches exactly the same.
    virtual bool replay(uint64_t key, VWork& work, VErrorSink& error) noexcept = 0;
    /// Milliseconds of device time for one run of `work`, which has run before. With `repeatable`, the
    /// work may be recorded and run many times; else it runs exactly once.
    virtual double measure(VWork& work, bool repeatable, VErrorSink& error) noexcept = 0;
    /// How many kernels and copies `work` launches; -1 where that has no meaning.
    virtual int64_t countLaunches(VWork& work, VErrorSink& error) noexcept = 0;

protected:
    ~VQueue() = default;
};

struct DeviceTraits {
    /// Changes whenever timings or compiled code would: "NVIDIA H100 80GB HBM3, sm_90".
    char const* identity;
    /// Core keeps the start of every dense tensor a multiple of this many bytes, at most 256.
    uint32_t alignment;
    /// Its pointers are host pointers, and its work is done when a launch returns.
    bool isHost;
    /// False when it only compiles, for hardware that is not here.
    bool canRun;
    /// For estimates.
    double bytesPerMicrosecond;
    double flopsPerMicrosecond;
    double launchMicroseconds;
};

/// Safe to call from any thread. Frozen: services for tactics come through queryInterface.
class VDevice : public VObject {
public:
    virtual DeviceTraits traits() const noexcept = 0;
    /// Whether FP32 values may be kept in `type` here.
    virtual bool computesIn(Type type) const noexcept = 0;
    /// 256-byte aligned.
    virtual void* allocate(size_t bytes, VErrorSink& error) noexcept = 0;
    virtual void free(void* block) noexcept = 0;
    virtual VQueue* createQueue(VErrorSink& error) noexcept = 0;

protected:
    ~VDevice() = default;
};

/// Frozen: it grows through queryInterface.
class VBackend : public VObject {
public:
    virtual char const* name() const noexcept = 0;
    /// With no back end named, the highest that opens is taken. The CPU has 0.
    virtual int32_t priority() const noexcept = 0;
    /// `environment` outlives the device.
    virtual VDevice* open(VEnvironment const& environment, VErrorSink& error) const noexcept = 0;

protected:
    ~VBackend() = default;
};

} // namespace kiln
