// Where kernels leave word of faults: pinned host memory that they write only then, so that the host can look at it
// without a copy or a wait. kernels/cuda/faults.cuh is the other side.
#pragma once

#include "backends/cuda/owner.h"

#include <kiln/abi/faults.h>
#include <kiln/sdk/run.h>

#include <cuda_runtime_api.h>

#include <functional>
#include <unordered_map>

namespace kiln::cuda {

/// As in faults.cuh.
struct alignas(16) FaultWord {
    /// 0 until a fault. For an index, one more than the length of its axis.
    int64_t raised;
    int64_t index;
};

/// Something that a kernel watches for. It has a word of its own in each context.
struct Check {
    Severity severity;
    std::function<std::string(FaultWord word)> describe;
};

using CheckPtr = std::shared_ptr<Check const>;

/// Belongs to a queue.
class FaultBoard final : public VFaults {
public:
    explicit FaultBoard(VQueue& queue);
    FaultBoard(FaultBoard const&) = delete;
    FaultBoard& operator=(FaultBoard const&) = delete;
    ~FaultBoard() = default;

    static FaultBoard& of(Run run);

    /// Always the same for one check.
    FaultWord* wordFor(CheckPtr const& check);
    void collect(VFaultSink& sink, bool isIdle) noexcept override;

private:
    struct Entry {
        Check const* check;
        FaultWord* word;
    };

    FaultWord* newWord();
    void clearErrors(bool isIdle);

    VQueue& mQueue;
    std::vector<Owner<FaultWord*, cudaFreeHost>> mPages;
    size_t mWordCount = 0;
    std::unordered_map<CheckPtr, FaultWord*> mWords;
    /// In the order of their first launch.
    std::vector<Entry> mErrors;
    /// Those that have not been reported.
    std::vector<Entry> mWarnings;
    /// Raised while the stream has yet to clear the errors that were reported.
    FaultWord* mClearing;
};

} // namespace kiln::cuda
