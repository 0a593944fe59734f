#pragma once

#include "core/graph/basic_run.h"
#include "core/schedule/target.h"

namespace kiln::core {

/// Adds up what is allocated through it.
class CountedMemory final : public VMemory {
public:
    explicit CountedMemory(VMemory& memory) : mMemory(memory) {}

    void* allocate(size_t bytes, VErrorSink& error) noexcept override {
        mTotal += bytes;
        return mMemory.allocate(bytes, error);
    }
    void free(void* block) noexcept override { mMemory.free(block); }
    size_t total() const { return mTotal; }

private:
    VMemory& mMemory;
    size_t mTotal = 0;
};

/// A site on the device, and one on the host where steps run there.
class Sites {
public:
    /// `memory` is the device's, and outlives all that kernels allocate.
    Sites(Target& target, VMemory& memory, bool usesHost)
        : mDevice(target.device(), memory),
          mHost(usesHost ? SiteImpl(target.device(Side::kHost), target.memory(Side::kHost)) : SiteImpl()) {}

    SiteImpl& operator[](Side side) { return side == Side::kDevice ? mDevice : mHost; }

private:
    SiteImpl mDevice;
    SiteImpl mHost;
};

} // namespace kiln::core
