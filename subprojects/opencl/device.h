// An OpenCL device. Kiln adds offsets to device pointers, and a cl_mem is only a handle, so each buffer is named by
// a reserved range of addresses. Nothing is mapped there: a host that touched one would fault.
#pragma once

#include <kiln/abi/device.h>
#include <kiln/sdk/error.h>

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <map>
#include <mutex>
#include <shared_mutex>

namespace opencl {

inline void check(cl_int status, char const* call) {
    if (status != CL_SUCCESS) {
        kiln::fail(call, " failed with OpenCL error ", status);
    }
}

template <typename Object>
using Handle = std::unique_ptr<std::remove_pointer_t<Object>, cl_int (*)(Object)>;

/// Calls a function whose last parameter takes its status, and owns the result.
template <typename Object, typename Create, typename... Arguments>
Handle<Object> make(char const* call, cl_int (*release)(Object), Create create, Arguments... arguments) {
    cl_int status = CL_SUCCESS;
    Handle<Object> made(create(arguments..., &status), release);
    check(status, call);
    return made;
}

struct Place {
    cl_mem buffer;
    /// In bytes.
    cl_long offset;
};

class Device final : public kiln::Implements<kiln::VDevice> {
public:
    explicit Device(cl_device_id id);

    kiln::DeviceTraits traits() const noexcept override;
    bool computesIn(kiln::Type type) const noexcept override { return type == kiln::Type::kFloat32; }
    void* allocate(size_t bytes, kiln::VErrorSink& error) noexcept override;
    void free(void* block) noexcept override;
    kiln::VQueue* createQueue(kiln::VErrorSink& error) noexcept override;

    Place locate(void const* address) const;
    /// One of kernelSource(), which is compiled at the first call.
    Handle<cl_kernel> createKernel(char const* name);

private:
    struct Block {
        Handle<cl_mem> buffer;
        size_t bytes;
    };

    cl_device_id mId;
    std::string mIdentity;
    Handle<cl_context> mContext;
    std::mutex mCompiling;
    Handle<cl_program> mProgram{nullptr, clReleaseProgram};
    mutable std::shared_mutex mBlocksMutex;
    std::map<char const*, Block> mBlocks;
};

} // namespace opencl
