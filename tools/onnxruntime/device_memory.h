// Lets ONNX Runtime keep tensors in the memory of Kiln's device. All work on them is done when its call returns.
#pragma once

#include "tools/onnxruntime/interface.h"

#include <kiln/abi/device.h>
#include <kiln/sdk/array.h>

#include <mutex>

namespace kiln::ort {

class DeviceMemory final : public DataTransfer {
public:
    /// `device` is not the host, and must outlive it.
    explicit DeviceMemory(VDevice& device);

    MemoryInfo const* info() const { return mInfo.get(); }
    /// One that keeps freed blocks for later tensors, until it is released.
    Allocator* createAllocator() const;
    static void releaseAllocator(Allocator* allocator);
    Array download(TensorView const& tensor);

private:
    bool reaches(MemoryDevice const* memory) const;
    void copy(void* to, Place target, void const* from, Place source, size_t bytes);

    VDevice& mDevice;
    Held<MemoryInfo> mInfo;
    std::mutex mMutex;
    Owned<VQueue> mQueue;
};

} // namespace kiln::ort
