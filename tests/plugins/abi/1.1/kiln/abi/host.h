// What libkiln offers to programs. The kiln command and the TensorRT classes both stand on it.
// Core implements these interfaces, and they grow by appending. Objects may be released in any order.
#pragma once

#include <kiln/abi/plugin.h>

namespace kiln {

class VCalibrationSource;

/// Implemented by the program; it outlives everything made from the host. Calls do not overlap.
class VLog {
public:
    virtual void write(Severity severity, char const* message) noexcept = 0;
    /// `done` of `total` parts of a build's `stage`.
    virtual void progress(char const* stage, size_t done, size_t total) noexcept = 0;

protected:
    ~VLog() = default;
};

/// The dimensions that an input may have; for a shape input, the values of its elements. A `max` of INT64_MAX sets
/// no limit, and an `opt` of -1 for a length leaves the guess to the builder.
struct InputRange {
    char const* input;
    Span<int64_t> min;
    Span<int64_t> opt;
    Span<int64_t> max;
};

/// A free axis that has no range here may have any length that the graph allows.
struct Profile {
    Span<InputRange> ranges;
};

/// One offer of one tactic, with the formats that it would get, at the optimum shapes.
struct Candidate {
    char const* tactic;
    char const* variant;
    Span<TensorShape> inputs;
    Span<TensorShape> outputs;
    uint64_t workspaceBytes;
    /// Negative when it was not timed.
    double milliseconds;
};

struct ChoicePoint {
    /// Unique within a profile, and the same in every build of one graph with the same choices.
    char const* name;
    NodeInfo const* node;
    int32_t profile;
};

/// Lets a program restrict and watch the choice of tactics.
class VSelector {
public:
    /// Clears the entries of `allowed` that must not be taken. Clearing all fails the build.
    virtual void select(ChoicePoint const& point, Span<Candidate> candidates, bool* allowed) noexcept = 0;
    /// Called for every step once all are chosen.
    virtual void report(ChoicePoint const& point, Candidate const& winner) noexcept = 0;

protected:
    ~VSelector() = default;
};

/// Measured times by device, problem and offer. Builds may share one at the same time.
class VTimingCache : public VObject {
public:
    virtual void serialize(VByteSink& bytes) const noexcept = 0;
    /// Adds what serialize() wrote. Damaged bytes add nothing, and are an error.
    virtual bool merge(Span<char> bytes, VErrorSink& error) noexcept = 0;
    virtual void clear() noexcept = 0;

protected:
    ~VTimingCache() = default;
};

/// All but `size` may be left empty.
struct BuildRequest {
    uint32_t size;
    /// They win over the host's.
    Span<Setting> settings;
    Span<Profile> profiles;
    VSelector* selector;
    VTimingCache* timingCache;
    VMemory* memory;
    /// The caller's own bytes, kept in the plan.
    Span<char> notes;
    /// For the precisions int8 and fp8.
    VCalibrationSource* calibration;
};

struct LoadRequest {
    uint32_t size;
    Span<Setting> settings;
    /// Must outlive the engine and its contexts.
    VMemory* memory;
    /// A file to map; when null, `bytes` are copied.
    char const* path;
    Span<char> bytes;
};

/// An input or output of an engine. Tensors are dense and row-major.
struct BindingInfo {
    uint32_t size;
    char const* name;
    Type type;
    bool isInput;
    /// Its values decide shapes, and its address is in host memory.
    bool isShapeInput;
    /// An output whose shape is only known after the run.
    bool dependsOnData;
    /// -1 where it varies within the profile.
    Span<int64_t> shape;
    /// For an input, its InputRange. For an output, bounds of its shape; INT64_MAX where there is none.
    Span<int64_t> min;
    Span<int64_t> opt;
    Span<int64_t> max;
    /// For an output, the name of the input that it may share an address with, or null. See abi/state.h.
    char const* updatedInput;
};

/// Implemented by the program.
class VOutputAllocator {
public:
    /// Device memory for an output whose shape has just become known. Null fails the run.
    virtual void* allocate(size_t binding, Span<int64_t> shape, size_t bytes) noexcept = 0;

protected:
    ~VOutputAllocator() = default;
};

/// Implemented by the program.
class VProfiler {
public:
    virtual void record(char const* step, double milliseconds) noexcept = 0;

protected:
    ~VProfiler() = default;
};

/// Used by one thread at a time. Bindings are numbered as in VEngine::binding.
class VContext : public VObject {
public:
    /// Forgets the input shapes.
    virtual bool setProfile(size_t profile, VErrorSink& error) noexcept = 0;
    virtual bool setInputShape(size_t binding, Span<int64_t> shape, VErrorSink& error) noexcept = 0;
    /// A multiple of the device's alignment. A shape input is read at each inferShapes and enqueue.
    virtual bool setAddress(size_t binding, void* address, VErrorSink& error) noexcept = 0;
    /// Asked at every run, instead of the output's address being used. Null removes it.
    virtual void setOutputAllocator(size_t binding, VOutputAllocator* allocator) noexcept = 0;
    /// For a context made without memory: VEngine::memoryBytes() bytes, aligned to 256.
    virtual void setMemory(void* block) noexcept = 0;
    /// While set, steps run one by one and are waited for.
    virtual void setProfiler(VProfiler* profiler) noexcept = 0;
    /// Checks the input shapes against each other and works out those of the outputs.
    virtual bool inferShapes(VErrorSink& error) noexcept = 0;
    /// -1 for what is not known yet. Holds until the next call on this context.
    virtual Span<int64_t> shape(size_t binding) noexcept = 0;
    virtual bool enqueue(void* stream, VErrorSink& error) noexcept = 0;
    /// Kernels and copies in one run with the current shapes and addresses; -1 on the host.
    virtual int64_t countLaunches(VErrorSink& error) noexcept = 0;
    /// For the program's own copies, waits and timings.
    virtual VQueue* queue() noexcept = 0;

protected:
    ~VContext() = default;
};

/// Immutable, and safe to share between threads.
class VEngine : public VObject {
public:
    virtual size_t profileCount() const noexcept = 0;
    virtual size_t bindingCount() const noexcept = 0;
    /// Inputs come first, then outputs in the order they were marked. Null when out of range.
    virtual BindingInfo const* binding(size_t index, size_t profile) const noexcept = 0;
    /// The size of a context's arena. Where an axis has no limit, that at the optimum shapes: a context allocates a
    /// larger one itself when a run needs it.
    virtual size_t memoryBytes() const noexcept = 0;
    virtual char const* backend() const noexcept = 0;
    virtual VDevice* device() const noexcept = 0;
    virtual Span<char> plan() const noexcept = 0;
    virtual Span<char> notes() const noexcept = 0;
    /// JSON: the bindings, and each step with its tactic and formats.
    virtual void describe(VByteSink& json) const noexcept = 0;
    virtual VContext* createContext(bool withMemory, VErrorSink& error) const noexcept = 0;

protected:
    ~VEngine() = default;
};

class VHost : public VObject {
public:
    /// The settings given at creation, over those of kiln.toml.
    virtual VEnvironment const* environment() const noexcept = 0;
    /// Registers a plugin that is part of the program.
    virtual bool install(PluginDescriptor const& plugin, VErrorSink& error) noexcept = 0;
    /// Loads every plugin, then writes JSON: what each offers, what was skipped and why.
    virtual void describePlugins(VByteSink& json) noexcept = 0;
    virtual VGraph* createGraph() noexcept = 0;
    virtual VTimingCache* createTimingCache() noexcept = 0;
    /// Leaves `graph` as it is.
    virtual bool build(VGraph const& graph, BuildRequest const& request, VByteSink& plan,
                       VErrorSink& error) noexcept = 0;
    virtual VEngine* load(LoadRequest const& request, VErrorSink& error) noexcept = 0;
    /// The graph after the rewrites, for the first profile.
    virtual VGraph* optimize(VGraph const& graph, BuildRequest const& request, VErrorSink& error) noexcept = 0;
    /// The device that a build with `settings` would use. It lives as long as the host.
    virtual VDevice* device(Span<Setting> settings, VErrorSink& error) noexcept = 0;
    /// Writes what the graph's outputs need, with its weights and names, in a form that lasts as plans do.
    virtual bool saveGraph(VGraph const& graph, VByteSink& bytes, VErrorSink& error) noexcept = 0;
    virtual VGraph* loadGraph(Span<char> bytes, VErrorSink& error) noexcept = 0;

protected:
    ~VHost() = default;
};

} // namespace kiln

/// Finds and loads the plugins. `log` may be null.
extern "C" KILN_EXPORT kiln::VHost* kilnCreateHost(kiln::Setting const* settings, size_t count, kiln::VLog* log,
                                                   kiln::VErrorSink* error) noexcept;
