// What a tactic implements: one way to run an op on a device.
//
//     VTactic --create--> VKernel (of an engine) --configure--> VLauncher (of a context and its shapes)
#pragma once

#include <kiln/abi/device.h>
#include <kiln/abi/graph.h>
#include <kiln/abi/run.h>

namespace kiln {

/// An input or output as it lies in memory. Its shape is that of the node's value.
struct Port {
    Type type;
    /// kStrided when no dense layout describes it.
    Layout layout;
    /// In elements; 0 for an axis whose length is the constant 1.
    Span<Dim> strides;
    /// Elements from an address that has the device's alignment. The pointer at run time includes it.
    Dim offset;
};

/// Compiled code that goes into the plan. Implemented by core; safe to call from any thread.
class VCodeStore {
public:
    /// Empty when absent. The bytes last as long as the engine.
    virtual Span<char> find(char const* key) noexcept = 0;
    virtual Span<char> store(char const* key, Span<char> code) noexcept = 0;

protected:
    ~VCodeStore() = default;
};

/// For offer(), inputs are as they lie now, and outputs are row-major in the type that the build
/// would like; so are constants. For create(), all are as the offer asked. It lasts for the call, but
/// `node`, `device`, `environment`, `code` and all Dims last as long as the kernel.
struct Problem {
    uint32_t size;
    NodeInfo const* node;
    Span<Port> inputs;
    Span<Port> outputs;
    /// The type in which the build wants this node's FP32 operands multiplied.
    Type precision;
    bool allowsTf32;
    /// 0 to 3. Offer more variants as it rises, but accept every variant in create().
    int32_t effort;
    VDevice* device;
    VEnvironment const* environment;
    VCodeStore* code;
    /// While a plan loads, the variant that it stored; else null. Offer it if it can run, however poor it looks.
    char const* storedVariant;
};

struct Format {
    /// Differs from the port's only among floating types.
    Type type;
    /// For an input, kStrided with the port's type means "as it lies". An output's is dense.
    Layout layout;
};

struct Offer {
    uint32_t size;
    /// Tells a tactic's offers apart. It is stored in plans, so its meaning must not change.
    char const* variant;
    Span<Format> inputs;
    Span<Format> outputs;
    /// At the optimum shapes. It decides at effort 0, and which offers are timed at higher ones.
    double microseconds;
    uint64_t workspaceBytes;
    /// Output 0 may get this input's memory when their shapes and formats are the same; or -1.
    int32_t inPlaceInput;
    /// Output 0 may get larger outer strides, all multiples of the device's alignment.
    bool allowsPitch;
    /// It waits for the device or decides on the host, so it cannot be recorded.
    bool runsOnHost;
    /// Names the form of its kPacked inputs, and promises that kernels with the same form share one copy of them.
    /// Only then may another variant serve a part of the range. Null or empty for no promise.
    char const* packing;
    /// The host's time in configure() for shapes never seen, where that is more than a few microseconds.
    double configureMicroseconds;
};

/// Implemented by core, which copies the offer.
class VOfferSink {
public:
    virtual void add(Offer const& offer) noexcept = 0;

protected:
    ~VOfferSink() = default;
};

/// Frozen. run() allocates nothing, locks nothing and does not wait, unless the offer says `runsOnHost` or it
/// steers subgraphs in a run that is not recorded. It is not called when every output is empty.
class VLauncher : public VObject {
public:
    virtual bool run(VRun& run, VErrorSink& error) noexcept = 0;

protected:
    ~VLauncher() = default;
};

/// Frozen.
class VKernel : public VObject {
public:
    /// Called once before any configure(), to pack weights. `site` lasts for the call; its memory()
    /// outlives the kernel.
    virtual bool load(VSite& site, VErrorSink& error) noexcept = 0;
    /// Called by any number of contexts at once.
    virtual VLauncher* configure(VShapes const& shapes, VSite& site, VErrorSink& error) const noexcept = 0;

protected:
    ~VKernel() = default;
};

/// Frozen: it grows through queryInterface. All methods may be called from several threads.
class VTactic : public VObject {
public:
    /// Stored in plans. By custom "plugin.op", or "plugin.op.method".
    virtual char const* name() const noexcept = 0;
    virtual char const* op() const noexcept = 0;
    /// A back end's name, or "*" for a tactic that needs nothing but the queue.
    virtual char const* device() const noexcept = 0;
    /// Adds nothing to decline. Cheap: it compiles nothing and launches nothing.
    virtual bool offer(Problem const& problem, VOfferSink& offers, VErrorSink& error) const noexcept = 0;
    /// Compiles. It must work on a device that cannot run.
    virtual VKernel* create(Problem const& problem, char const* variant, VErrorSink& error) const noexcept = 0;

protected:
    ~VTactic() = default;
};

} // namespace kiln
