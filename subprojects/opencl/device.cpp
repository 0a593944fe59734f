#include "device.h"

#include "kernels.h"

#include <kiln/sdk/manifest.h>

#include <sys/mman.h>

#include <chrono>

using namespace kiln;

namespace opencl {
namespace {

/// A caller's stream is an in-order cl_command_queue of the device's context.
class Queue final : public Implements<VQueue> {
public:
    Queue(Device const& device, Handle<cl_command_queue> own) : mDevice(device), mOwn(std::move(own)) {}

    bool useStream(void* stream, VErrorSink& /*error*/) noexcept override {
        mCurrent = stream != nullptr ? static_cast<cl_command_queue>(stream) : mOwn.get();
        return true;
    }
    void* ownStream() noexcept override { return mOwn.get(); }
    void* stream() noexcept override { return mCurrent; }
    bool copy(void* to, void const* from, size_t bytes, Direction direction, VErrorSink& error) noexcept override {
        return bytes == 0 ||
               guard(error, [&] { return check(enqueueCopy(to, from, bytes, direction), "a copy"), true; });
    }
    bool synchronize(VErrorSink& error) noexcept override {
        return guard(error, [&] { return check(clFinish(mCurrent), "clFinish"), true; });
    }
    bool replay(uint64_t /*key*/, VWork& work, VErrorSink& error) noexcept override { return work.launch(error); }
    double measure(VWork& work, bool /*repeatable*/, VErrorSink& error) noexcept override {
        using Clock = std::chrono::steady_clock;
        bool const isIdle = synchronize(error);
        Clock::time_point const start = Clock::now();
        bool const ran = isIdle && work.launch(error) && synchronize(error);
        return ran ? std::chrono::duration<double, std::milli>(Clock::now() - start).count() : 0;
    }
    int64_t countLaunches(VWork& /*work*/, VErrorSink& /*error*/) noexcept override { return -1; }

private:
    cl_int enqueueCopy(void* to, void const* from, size_t bytes, Direction direction) const {
        if (direction == Direction::kToDevice) {
            Place const target = mDevice.locate(to);
            return clEnqueueWriteBuffer(mCurrent, target.buffer, CL_TRUE, target.offset, bytes, from, 0, nullptr,
                                        nullptr);
        }
        Place const source = mDevice.locate(from);
        if (direction == Direction::kToHost) {
            return clEnqueueReadBuffer(mCurrent, source.buffer, CL_TRUE, source.offset, bytes, to, 0, nullptr, nullptr);
        }
        Place const target = mDevice.locate(to);
        return clEnqueueCopyBuffer(mCurrent, source.buffer, target.buffer, source.offset, target.offset, bytes, 0,
                                   nullptr, nullptr);
    }

    Device const& mDevice;
    Handle<cl_command_queue> mOwn;
    cl_command_queue mCurrent = mOwn.get();
};

/// Of all platforms. A call that fails has found none.
std::vector<cl_device_id> allDevices() {
    constexpr cl_uint kMost = 64;
    cl_platform_id platforms[kMost];
    cl_uint platformCount = 0;
    clGetPlatformIDs(kMost, platforms, &platformCount);
    std::vector<cl_device_id> all;
    for (cl_uint index = 0; index < std::min(platformCount, kMost); ++index) {
        cl_device_id devices[kMost];
        cl_uint count = 0;
        clGetDeviceIDs(platforms[index], CL_DEVICE_TYPE_ALL, kMost, devices, &count);
        all.insert(all.end(), devices, devices + std::min(count, kMost));
    }
    return all;
}

class Backend final : public Implements<VBackend> {
    char const* name() const noexcept override { return "opencl"; }
    int32_t priority() const noexcept override { return -1; }
    VDevice* open(VEnvironment const& environment, VErrorSink& error) const noexcept override {
        return guard(error, [&] {
            int64_t const wanted = Environment(environment).integer("opencl.device", 0, 0, INT32_MAX);
            std::vector<cl_device_id> const devices = allDevices();
            if (wanted >= std::ssize(devices)) {
                fail("there is no OpenCL device ", wanted, "; this machine has ", devices.size());
            }
            return new Device(devices[wanted]);
        });
    }
};

} // namespace

Device::Device(cl_device_id id)
    : mId(id), mContext(make("clCreateContext", clReleaseContext, clCreateContext, nullptr, 1, &id, nullptr, nullptr)) {
    char name[1024];
    check(clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof name, name, nullptr), "clGetDeviceInfo");
    mIdentity = text("OpenCL: ", name);
}

DeviceTraits Device::traits() const noexcept {
    return {.identity = mIdentity.c_str(),
            .alignment = sizeof(cl_long),
            .isHost = false,
            .canRun = true,
            .bytesPerMicrosecond = 1e4,
            .flopsPerMicrosecond = 1e4,
            .launchMicroseconds = 20};
}

void* Device::allocate(size_t bytes, VErrorSink& error) noexcept {
    return guard(error, [&] {
        // One more, so that an empty tensor at the end still lies within its block.
        Block block{make("clCreateBuffer", clReleaseMemObject, clCreateBuffer, mContext.get(), CL_MEM_READ_WRITE,
                         bytes + 1, nullptr),
                    bytes + 1};
        void* const range = mmap(nullptr, block.bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (range == MAP_FAILED) {
            fail("there are no addresses left for ", bytes, " bytes");
        }
        std::unique_lock const lock(mBlocksMutex);
        mBlocks.emplace(static_cast<char const*>(range), std::move(block));
        return range;
    });
}

void Device::free(void* block) noexcept {
    std::unique_lock const lock(mBlocksMutex);
    if (auto const entry = mBlocks.extract(static_cast<char const*>(block))) {
        munmap(block, entry.mapped().bytes);
    }
}

VQueue* Device::createQueue(VErrorSink& error) noexcept {
    return guard(error, [&] {
        return new Queue(
            *this, make("clCreateCommandQueue", clReleaseCommandQueue, clCreateCommandQueue, mContext.get(), mId, 0));
    });
}

Place Device::locate(void const* address) const {
    auto const* const byte = static_cast<char const*>(address);
    std::shared_lock const lock(mBlocksMutex);
    auto const block = std::make_reverse_iterator(mBlocks.upper_bound(byte));
    if (block == mBlocks.rend() || byte >= block->first + block->second.bytes) {
        fail("an address is not in the OpenCL device's memory");
    }
    return {block->second.buffer.get(), byte - block->first};
}

Handle<cl_kernel> Device::createKernel(char const* name) {
    std::scoped_lock const lock(mCompiling);
    if (mProgram == nullptr) {
        std::string const source = kernelSource();
        char const* start = source.c_str();
        auto program = make("clCreateProgramWithSource", clReleaseProgram, clCreateProgramWithSource, mContext.get(), 1,
                            &start, nullptr);
        if (clBuildProgram(program.get(), 1, &mId, "", nullptr, nullptr) != CL_SUCCESS) {
            std::string log(1U << 16U, '\0');
            clGetProgramBuildInfo(program.get(), mId, CL_PROGRAM_BUILD_LOG, log.size() - 1, log.data(), nullptr);
            fail("the OpenCL kernels do not compile: ", log.c_str());
        }
        mProgram = std::move(program);
    }
    return make("clCreateKernel", clReleaseKernel, clCreateKernel, mProgram.get(), name);
}

} // namespace opencl

KILN_REGISTER(registry) { registry.raw().addBackend(new opencl::Backend); }

KILN_DESCRIBED_PLUGIN("opencl", manifest) { manifest.option("opencl.device", OptionKind::kInteger); }
