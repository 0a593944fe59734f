// An engine of core's, seen through its notes.
#pragma once

#include "core/api/common/formats.h"
#include "core/api/common/memory.h"
#include "core/api/common/notes.h"
#include "core/api/common/session.h"

#include <array>

namespace kiln::api {

/// What an engine gets from the runtime or builder that loads it.
struct Loader {
    std::shared_ptr<Session> session;
    IGpuAllocator* allocator = nullptr;
    /// 0 for all.
    int32_t threads = 0;
    Settings settings;
};

/// An input or output within one profile.
struct ProfiledTensor {
    std::string bindingName;
    /// As the API shows them, with -1 for those that vary.
    Ints lengths;
    /// By OptProfileSelector: an input's dimensions, and a shape input's values.
    std::array<Ints, 3> range;
    std::array<Ints, 3> shapeValues;
    /// Empty where they do not fit.
    std::array<std::vector<int32_t>, 3> narrowValues;
};

struct IOTensor : TensorNote {
    Type type = Type::kInt32;
    bool isInput = false;
    bool isShapeInput = false;
    /// Core's, when `isBound`.
    size_t binding = 0;
    /// Core's binding for each element of a shape output.
    std::vector<size_t> elementBindings;
    std::vector<ProfiledTensor> profiles;
    std::string formatDescription;

    bool isShape() const { return isShapeInput || isShapeOutput; }
    bool isOnHost() const { return isShapeInput || isStaged || !isBound; }
};

/// Shared by an ICudaEngine, its contexts, its inspectors and its refitters, which may go in any order.
class LoadedEngine {
public:
    LoadedEngine(Loader loader, Span<char> plan);

    Session& session() const { return *mLoader.session; }
    VEngine& core() const { return *mCore; }
    /// Counts the refits, each of which replaces core().
    uint64_t generation() const { return mGeneration; }
    void replace(Span<char> plan);
    /// Null for the device's own.
    VMemory* memory() { return mMemory.orNull(); }
    /// From that.
    std::shared_ptr<void> allocate(size_t bytes);

    EngineNotes const& notes() const { return mNotes; }
    size_t batchAxes() const { return mNotes.maxBatchSize > 0 ? 1 : 0; }
    size_t profileCount() const { return mCore->profileCount(); }
    std::vector<IOTensor> const& tensors() const { return mTensors; }
    /// The hidden outputs of the tensors that were marked for debugging, by the tensors' own names.
    std::vector<IOTensor> const& debugTensors() const { return mDebugTensors; }
    size_t indexOf(char const* name) const;
    /// A binding's tensor and profile.
    std::pair<size_t, size_t> locate(int32_t binding) const;
    /// From core's shape of a tensor to the API's.
    Ints shownLengths(IOTensor const& tensor, Span<int64_t> shape) const;

private:
    Owned<VEngine> load(Span<char> plan);
    size_t bindingNamed(std::string const& name) const;
    IOTensor describe(TensorNote const& note) const;

    Loader mLoader;
    AllocatorMemory mMemory;
    Owned<VEngine> mCore;
    uint64_t mGeneration = 0;
    EngineNotes mNotes;
    std::vector<IOTensor> mTensors;
    std::vector<IOTensor> mDebugTensors;
};

} // namespace kiln::api
