// Watching and steering the choice of tactics. These objects last for the call that gets them.
#pragma once

#include "object.h"

namespace nvinfer1 {

namespace apiv {
class VAlgorithmIOInfo : public VRoot {
public:
    virtual TensorFormat getTensorFormat() const noexcept = 0;
    virtual DataType getDataType() const noexcept = 0;
    virtual Dims getStrides() const noexcept = 0;
    virtual int64_t getVectorizedDim() const noexcept = 0;
    virtual int64_t getComponentsPerElement() const noexcept = 0;
};
} // namespace apiv

class IAlgorithmIOInfo : public INoCopy {
public:
    TensorFormat getTensorFormat() const noexcept { return mImpl->getTensorFormat(); }
    DataType getDataType() const noexcept { return mImpl->getDataType(); }
    /// In vectors, at the optimum shapes.
    Dims getStrides() const noexcept { return mImpl->getStrides(); }
    int64_t getVectorizedDim() const noexcept { return mImpl->getVectorizedDim(); }
    int64_t getComponentsPerElement() const noexcept { return mImpl->getComponentsPerElement(); }

protected:
    ~IAlgorithmIOInfo() noexcept override = default;
    apiv::VAlgorithmIOInfo* mImpl = nullptr;
};

namespace apiv {
class VAlgorithmVariant : public VRoot {
public:
    virtual int64_t getImplementation() const noexcept = 0;
    virtual int64_t getTactic() const noexcept = 0;
};
} // namespace apiv

/// Hashes of the names of a tactic and of its variant, so they are the same in every build and release.
class IAlgorithmVariant : public INoCopy {
public:
    int64_t getImplementation() const noexcept { return mImpl->getImplementation(); }
    int64_t getTactic() const noexcept { return mImpl->getTactic(); }

protected:
    ~IAlgorithmVariant() noexcept override = default;
    apiv::VAlgorithmVariant* mImpl = nullptr;
};

namespace apiv {
class VAlgorithmContext : public VRoot {
public:
    virtual char const* getName() const noexcept = 0;
    virtual int32_t getNbInputs() const noexcept = 0;
    virtual int32_t getNbOutputs() const noexcept = 0;
    virtual Dims getDimensions(int32_t index, OptProfileSelector select) const noexcept = 0;
};
} // namespace apiv

/// One step of the engine, after fusion.
class IAlgorithmContext : public INoCopy {
public:
    char const* getName() const noexcept { return mImpl->getName(); }
    int32_t getNbInputs() const noexcept { return mImpl->getNbInputs(); }
    int32_t getNbOutputs() const noexcept { return mImpl->getNbOutputs(); }
    /// Indices have the inputs first, then the outputs.
    Dims getDimensions(int32_t index, OptProfileSelector select) const noexcept {
        return mImpl->getDimensions(index, select);
    }

protected:
    ~IAlgorithmContext() noexcept override = default;
    apiv::VAlgorithmContext* mImpl = nullptr;
};

namespace apiv {
class VAlgorithm : public VRoot {
public:
    virtual IAlgorithmVariant const& getAlgorithmVariant() const noexcept = 0;
    virtual float getTimingMSec() const noexcept = 0;
    virtual std::size_t getWorkspaceSize() const noexcept = 0;
    virtual IAlgorithmIOInfo const* getAlgorithmIOInfoByIndex(int32_t index) const noexcept = 0;
};
} // namespace apiv

class IAlgorithm : public INoCopy {
public:
    IAlgorithmVariant const& getAlgorithmVariant() const noexcept { return mImpl->getAlgorithmVariant(); }
    /// Measured; 0 when it was not timed.
    float getTimingMSec() const noexcept { return mImpl->getTimingMSec(); }
    std::size_t getWorkspaceSize() const noexcept { return mImpl->getWorkspaceSize(); }
    /// Null when out of range.
    IAlgorithmIOInfo const* getAlgorithmIOInfoByIndex(int32_t index) const noexcept {
        return mImpl->getAlgorithmIOInfoByIndex(index);
    }
    /// The first when out of range.
    IAlgorithmIOInfo const& getAlgorithmIOInfo(int32_t index) const noexcept {
        IAlgorithmIOInfo const* const info = getAlgorithmIOInfoByIndex(index);
        return *(info != nullptr ? info : getAlgorithmIOInfoByIndex(0));
    }

protected:
    ~IAlgorithm() noexcept override = default;
    apiv::VAlgorithm* mImpl = nullptr;
};

class KILN_VERSIONED IAlgorithmSelector KILN_VERSIONED_BASE {
public:
    KILN_INTERFACE("IAlgorithmSelector")
    /// Writes the indices of the choices that may be taken, and gives their count. 0 allows all.
    virtual int32_t selectAlgorithms(IAlgorithmContext const& context, IAlgorithm const* const* choices,
                                     int32_t nbChoices, int32_t* selection) noexcept = 0;
    /// Called once, with the winner of each step.
    virtual void reportAlgorithms(IAlgorithmContext const* const* contexts, IAlgorithm const* const* winners,
                                  int32_t count) noexcept = 0;
    virtual ~IAlgorithmSelector() noexcept = default; // NOLINT(modernize-use-override): in 8.6 it has no base.
};

class ITimingCache;

#ifdef KILN_TENSORRT_10
struct TimingCacheKey {
    uint8_t data[16];
};

struct TimingCacheValue {
    static constexpr uint64_t kINVALID_TACTIC_HASH = UINT64_MAX;

    uint64_t tacticHash;
    float timingMSec;
};
#endif

namespace apiv {
class VTimingCache : public VRoot {
public:
    virtual IHostMemory* serialize() const noexcept = 0;
    virtual bool combine(ITimingCache const& other, bool ignoreMismatch) noexcept = 0;
    virtual bool reset() noexcept = 0;
#ifdef KILN_TENSORRT_10
    virtual int64_t queryKeys(TimingCacheKey* keys, int64_t capacity) const noexcept = 0;
    virtual TimingCacheValue query(TimingCacheKey const& key) const noexcept = 0;
    virtual bool update(TimingCacheKey const& key, TimingCacheValue const& value) noexcept = 0;
#endif
};
} // namespace apiv

/// Its entries name their device, so caches of different GPUs combine without a mismatch.
class ITimingCache : public INoCopy {
public:
    ~ITimingCache() noexcept override = default;

    IHostMemory* serialize() const noexcept { return mImpl->serialize(); }
    bool combine(ITimingCache const& other, bool ignoreMismatch) noexcept {
        return mImpl->combine(other, ignoreMismatch);
    }
    bool reset() noexcept { return mImpl->reset(); }

#ifdef KILN_TENSORRT_10
    /// An entry is either the time of one kernel, with the tactic hash 0, or the choice for one layer, which only
    /// builds with kEDITABLE_TIMING_CACHE write and follow. This gives the number of entries, also for null `keys`.
    int64_t queryKeys(TimingCacheKey* keys, int64_t capacity) const noexcept {
        return mImpl->queryKeys(keys, capacity);
    }
    /// kINVALID_TACTIC_HASH for an unknown key.
    TimingCacheValue query(TimingCacheKey const& key) const noexcept { return mImpl->query(key); }
    /// Changes an entry that exists, or removes it if the time is NaN.
    bool update(TimingCacheKey const& key, TimingCacheValue const& value) noexcept { return mImpl->update(key, value); }
#endif

protected:
    apiv::VTimingCache* mImpl = nullptr;
};

} // namespace nvinfer1
