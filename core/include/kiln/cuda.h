// What the "cuda" device offers to the tactics of any plugin. It needs no header of the CUDA toolkit.
#pragma once

#include <kiln/sdk/tactic.h>

namespace kiln {
namespace cuda {

/// For VDevice::queryInterface, which gives a VServices.
constexpr char const* kServicesId = "kiln.cuda";
constexpr uint32_t kServicesVersion = 1;

/// It grows by appending.
struct Properties {
    uint32_t size;
    /// As for cudaSetDevice; -1 on a device that only compiles.
    int32_t ordinal;
    /// 80 for sm_80. Code for 90 is compiled as sm_90a.
    int32_t architecture;
    int32_t multiprocessors;
    /// The most that a block can have.
    uint32_t sharedBytes;
};

struct Geometry {
    uint32_t blocks[3];
    uint32_t threads;
    uint32_t sharedBytes;
    /// Blocks of a cluster, on sm_90 and newer; all 1 for none.
    uint32_t cluster[3];
    /// On sm_90 and newer the kernel may start before the previous one ends. Every block must then execute
    /// griddepcontrol.wait, before it touches memory that another kernel writes or writes any.
    bool startsEarly;
};

/// A compiled kernel. It lives as long as the device, and any thread may use it.
class VFunction {
public:
    /// Puts it on the GPU and allows it this much dynamic shared memory. Call it before launch().
    virtual bool load(uint32_t sharedBytes, VErrorSink& error) noexcept = 0;
    /// `arguments` points at each of the kernel's parameters. A grid without blocks launches nothing.
    virtual bool launch(Geometry const& geometry, void const* const* arguments, void* stream,
                        VErrorSink& error) const noexcept = 0;

protected:
    ~VFunction() = default;
};

/// A pointwise program to run after another kernel, into output 0 of the node.
struct Epilogue {
    uint32_t size;
    Span<Instruction> program;
    /// The node's input that is the program's input 1.
    uint32_t firstOperand;
    /// The program's input 0 is output 0 itself or, with this, lies at the start of the run's workspace,
    /// dense in the output's layout and of `workspaceType`.
    bool readsWorkspace;
    Type workspaceType;
};

/// Implemented by the device, and safe to call from any thread. It grows by appending.
class VServices {
public:
    virtual Properties const* properties() const noexcept = 0;
    /// Makes the GPU the calling thread's current one. The device has done so for a kernel's load(),
    /// configure() and run(), but not for a tactic's offer() and create().
    virtual bool activate(VErrorSink& error) const noexcept = 0;
    /// Compiles CUDA C++17 in which `entry` is an extern "C" kernel. Equal sources are compiled once, and kept
    /// on disk and in `code`, which may be null. Only Kiln's own plugins may include its kernels' headers.
    virtual VFunction* compile(char const* source, char const* entry, VCodeStore* code, VErrorSink& error) noexcept = 0;
    /// `problem` is as in VTactic::create. Configure and run the kernel with the node's own shapes and run.
    virtual VKernel* createEpilogue(Problem const& problem, Epilogue const& epilogue, VErrorSink& error) noexcept = 0;

protected:
    ~VServices() = default;
};

inline VServices& servicesOf(VDevice& device) {
    void* const services = device.queryInterface(kServicesId, kServicesVersion);
    if (services == nullptr) {
        fail("the device '", device.traits().identity, "' has no CUDA services of version ", kServicesVersion);
    }
    return *static_cast<VServices*>(services);
}

inline Properties const& propertiesOf(Problem const& problem) { return *servicesOf(*problem.device).properties(); }

} // namespace cuda
} // namespace kiln
