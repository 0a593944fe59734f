#include "tools/onnxruntime/device_memory.h"

#include "tools/onnxruntime/values.h"

#include <kiln/cuda.h>

#include <bit>

namespace kiln::ort {
namespace {

/// With NVIDIA's number on the PCI bus, it is the memory that ONNX Runtime calls "cuda".
Held<MemoryInfo> describe(VDevice& device) {
    constexpr uint32_t kNvidia = 0x10DE;
    auto const* const cuda = static_cast<cuda::VServices*>(device.queryInterface(cuda::kServicesId, 1));
    return hold<releaseMemoryInfo>(get<MemoryInfo*>(createMemoryInfoV2, "Kiln", DeviceType::kGpu,
                                                    cuda != nullptr ? kNvidia : 0,
                                                    cuda != nullptr ? cuda->properties()->ordinal : 0, 0, 0, 0));
}

class Pool final : public Allocator {
public:
    Pool(VDevice& device, MemoryInfo const* memory) : mDevice(device), mMemory(memory) {
        alloc = reserve = [](Allocator* self, size_t bytes) { return static_cast<Pool*>(self)->take(bytes); };
        free = [](Allocator* self, void* block) { static_cast<Pool*>(self)->giveBack(block); };
        info = [](Allocator const* self) { return static_cast<Pool const*>(self)->mMemory; };
    }
    Pool(Pool const&) = delete;
    Pool& operator=(Pool const&) = delete;
    ~Pool() { freeIdleBlocks(); }

private:
    void* take(size_t wanted) noexcept {
        // Few sizes, so that changing shapes soon find their blocks.
        size_t const bytes = std::bit_ceil(std::max<size_t>(wanted, 256));
        std::scoped_lock const lock(mMutex);
        if (auto const idle = mIdle.extract(bytes)) {
            return mLent.emplace(idle.mapped(), bytes).first->first;
        }
        Checked ignored; // ONNX Runtime reports a null block itself.
        void* block = mDevice.allocate(bytes, ignored);
        if (block == nullptr) {
            freeIdleBlocks();
            block = mDevice.allocate(bytes, ignored);
        }
        return block != nullptr ? mLent.emplace(block, bytes).first->first : nullptr;
    }

    void giveBack(void* block) noexcept {
        std::scoped_lock const lock(mMutex);
        if (auto const lent = mLent.extract(block)) {
            mIdle.emplace(lent.mapped(), block);
        }
    }

    void freeIdleBlocks() {
        for (auto const& [bytes, block] : std::exchange(mIdle, {})) {
            mDevice.free(block);
        }
    }

    VDevice& mDevice;
    MemoryInfo const* mMemory;
    std::mutex mMutex;
    std::multimap<size_t, void*> mIdle;
    std::map<void*, size_t> mLent;
};

} // namespace

DeviceMemory::DeviceMemory(VDevice& device) : mDevice(device), mInfo(describe(device)) {
    Checked checked;
    mQueue.reset(checked(device.createQueue(checked)));
    // The default stream comes after what a program has queued there, as PyTorch does.
    checked(mQueue->useStream(nullptr, checked));
    DataTransfer::release = [](DataTransfer* /*self*/) {};
    canCopy = [](DataTransfer const* self, MemoryDevice const* from, MemoryDevice const* to) {
        auto const& memory = *static_cast<DeviceMemory const*>(self);
        return memory.reaches(from) && memory.reaches(to) &&
               (placeOf(from) == Place::kDevice || placeOf(to) == Place::kDevice);
    };
    copyTensors = [](DataTransfer* self, Value const** from, Value** to, void** /*streams*/, size_t count) {
        return statusOf([&] {
            for (size_t index = 0; index < count; ++index) {
                static_cast<DeviceMemory*>(self)->copy(
                    const_cast<void*>(get<void const*>(getTensorData, to[index])),
                    placeOf(valueGetMemoryDevice(to[index])), get<void const*>(getTensorData, from[index]),
                    placeOf(valueGetMemoryDevice(from[index])), get<size_t>(getTensorSizeInBytes, from[index]));
            }
        });
    };
}

Allocator* DeviceMemory::createAllocator() const { return new Pool(mDevice, info()); }

void DeviceMemory::releaseAllocator(Allocator* allocator) { delete static_cast<Pool*>(allocator); }

Array DeviceMemory::download(TensorView const& tensor) {
    Array array = Array::zeros(tensor.type(), tensor.shape().toInts());
    copy(array.bytes.data(), Place::kHost, tensor.data(), tensor.place(), tensor.bytes());
    return array;
}

bool DeviceMemory::reaches(MemoryDevice const* memory) const {
    MemoryDevice const* const own = memoryInfoGetMemoryDevice(info());
    return placeOf(memory) == Place::kHost || (memoryDeviceGetVendorId(memory) == memoryDeviceGetVendorId(own) &&
                                               memoryDeviceGetDeviceId(memory) == memoryDeviceGetDeviceId(own));
}

void DeviceMemory::copy(void* to, Place target, void const* from, Place source, size_t bytes) {
    Direction const direction = source == Place::kHost   ? Direction::kToDevice
                                : target == Place::kHost ? Direction::kToHost
                                                         : Direction::kWithinDevice;
    std::scoped_lock const lock(mMutex);
    Checked checked;
    checked(bytes == 0 || (mQueue->copy(to, from, bytes, direction, checked) && mQueue->synchronize(checked)));
}

} // namespace kiln::ort
