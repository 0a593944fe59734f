// A compiled kernel with all that its launch needs, from symbolic sizes down to the call.
#pragma once

#include "backends/cuda/fault_board.h"
#include "backends/cuda/launch_list.h"
#include "backends/cuda/operand.h"

#include <kiln/cuda.h>

#include <array>

namespace kiln::cuda {

struct Grid {
    std::array<Dim, 3> blocks{1, 1, 1};
    int threads = 256;
    uint32_t sharedBytes = 0;
    std::array<uint32_t, 3> cluster{1, 1, 1};
};

/// At least `count` threads.
inline Grid gridFor(Dim count, int threads = 256) { return {{ceilDiv(count, threads), 1, 1}, threads}; }

/// Beyond half of int's range, which leaves room for a tile's overhang and for the sum of two indices.
inline bool needsWideIndex(int64_t size) {
    constexpr int64_t kLimit = int64_t{1} << 30;
    return size > kLimit || size < -kLimit;
}

/// Made by Generator::compile().
struct Dispatch {
    VFunction* function;
    Grid grid;
    Dim workspaceBytes;
    /// The members of the kernel's Arguments.
    std::vector<Operand> pointers;
    Shape sizes;
    /// By the index of the pointers whose home is kFaultWord.
    std::vector<CheckPtr> checks;
    /// Where one of these is too large for `function`'s 32-bit indices, a launch takes the kernel with 64-bit ones.
    Shape magnitudes;
    std::function<VFunction*()> wideFunction;

    /// Puts the kernel on the GPU, so that no run has to.
    void load() const;
};

/// A dispatch at a context's shapes. It is a Launcher.
class Launch {
public:
    /// `dispatch` outlives it. `packed` is the address of the operands whose home is kPacked.
    Launch(Dispatch const& dispatch, Shapes shapes, void const* packed = nullptr);

    /// `extra` are the kernel's parameters after its Arguments, such as a tensor map.
    template <typename... Extra>
    void operator()(Run run, Extra const&... extra) const {
        static_assert(sizeof...(extra) < kMostParameters);
        Span<char> const parameters[] = {gatherArguments(run),
                                         {reinterpret_cast<char const*>(&extra), sizeof(extra)}...};
        launch(run, {parameters, std::size(parameters)});
    }

    Geometry const& geometry() const { return mGeometry; }

private:
    Span<char> gatherArguments(Run run) const;
    void launch(Run run, Parameters parameters) const;

    Dispatch const* mDispatch;
    VFunction* mFunction;
    Geometry mGeometry{};
    size_t mWorkspaceBytes;
    /// The pointers, the sizes, and for each pointer into the workspace its offset in bytes. A context runs on one
    /// thread at a time.
    mutable std::vector<int64_t> mArguments;
};

/// Puts packed weights on the device, or finds them there.
using WeightLoader = std::function<std::shared_ptr<void>(Site)>;

/// Launches its dispatches in order. Their kPacked operand is the first set of weights. A kernel with further
/// parameters, such as other sets, overrides configure().
class DispatchKernel : public Kernel {
public:
    DispatchKernel(std::vector<Dispatch> dispatches, std::vector<WeightLoader> loaders)
        : mDispatches(std::move(dispatches)), mLoaders(std::move(loaders)) {}

    void load(Site site) override;
    Launcher configure(Shapes shapes, Site site) const override;

protected:
    Launch launchAt(Shapes shapes, size_t dispatch = 0) const { return {mDispatches[dispatch], shapes, weights(0)}; }
    /// Null past the last.
    void const* weights(size_t set) const { return set < mWeights.size() ? mWeights[set].get() : nullptr; }

private:
    std::vector<Dispatch> mDispatches;
    std::vector<WeightLoader> mLoaders;
    std::vector<std::shared_ptr<void>> mWeights;
};

/// A DispatchKernel with one set of weights at most.
KernelPtr kernelOf(std::vector<Dispatch> dispatches, WeightLoader loadWeights = nullptr);

} // namespace kiln::cuda
