// Host memory for the program, and device memory from it.
#pragma once

#include "core/api/common/convert.h"

#include <kiln/abi/device.h>

namespace kiln::api {

constexpr uint64_t kDeviceAlignment = 256;

class HostMemory final : public IHostMemory, public apiv::VHostMemory {
public:
    explicit HostMemory(std::string bytes) : mBytes(std::move(bytes)) { mImpl = this; }

    void* data() const noexcept override { return mBytes.data(); }
    size_t size() const noexcept override { return mBytes.size(); }
    DataType type() const noexcept override { return DataType::kINT8; }

private:
    mutable std::string mBytes;
};

class AllocatorMemory final : public VMemory {
public:
    explicit AllocatorMemory(IGpuAllocator* allocator, cudaStream_t stream = nullptr)
        : mAllocator(allocator), mStream(stream) {}

    /// What core takes: null leaves it to the device.
    VMemory* orNull() { return mAllocator != nullptr ? this : nullptr; }

    void* allocate(size_t bytes, VErrorSink& error) noexcept override {
        void* const block = mAllocator->KILN_BY_VERSION(allocate(bytes, kDeviceAlignment, 0),
                                                        allocateAsync(bytes, kDeviceAlignment, 0, mStream));
        if (block == nullptr) {
            error.fail(text("the IGpuAllocator refused ", bytes, " bytes").c_str());
        } else if (reinterpret_cast<uintptr_t>(block) % kDeviceAlignment != 0) {
            free(block);
            error.fail(text("the IGpuAllocator gave a block that is not aligned to ", kDeviceAlignment).c_str());
            return nullptr;
        }
        return block;
    }
    void free(void* block) noexcept override {
        mAllocator->KILN_BY_VERSION(deallocate(block), deallocateAsync(block, mStream));
    }

private:
    IGpuAllocator* mAllocator;
    [[maybe_unused]] cudaStream_t mStream;
};

} // namespace kiln::api
