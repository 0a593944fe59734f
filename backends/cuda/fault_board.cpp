#include "backends/cuda/fault_board.h"

#include "backends/cuda/handles.h"

#include <algorithm>
#include <atomic>

namespace kiln::cuda {
namespace {

constexpr size_t kPageWords = 4096;

bool isRaised(FaultWord* word) { return std::atomic_ref(word->raised).load(std::memory_order_acquire) != 0; }

/// False for one that is being captured, to which nothing must be added.
bool isBusy(cudaStream_t stream) { return !isCapturing(stream) && cudaStreamQuery(stream) == cudaErrorNotReady; }

} // namespace

// Allocating pinned memory may wait for the GPU, so the first page is there before any run.
FaultBoard::FaultBoard(VQueue& queue) : mQueue(queue), mClearing(newWord()) {}

FaultBoard& FaultBoard::of(Run run) {
    return *static_cast<FaultBoard*>(static_cast<VFaults*>(run.site().queue().queryInterface(kFaultsId, 1)));
}

FaultWord* FaultBoard::newWord() {
    if (mWordCount % kPageWords == 0) {
        void* page = nullptr;
        check(cudaHostAlloc(&page, kPageWords * sizeof(FaultWord), cudaHostAllocMapped), "allocate pinned memory");
        mPages.emplace_back(static_cast<FaultWord*>(page));
    }
    FaultWord* const word = mPages.back().get() + mWordCount++ % kPageWords;
    *word = {};
    return word;
}

FaultWord* FaultBoard::wordFor(CheckPtr const& check) {
    FaultWord*& word = mWords[check];
    if (word == nullptr) {
        word = newWord();
        (check->severity == Severity::kError ? mErrors : mWarnings).push_back({check.get(), word});
    }
    return word;
}

void FaultBoard::collect(VFaultSink& sink, bool isIdle) noexcept {
    auto const report = [&](Entry const& entry) {
        bool const found = isRaised(entry.word);
        if (found) {
            sink.report(entry.check->severity, entry.check->describe(*entry.word).c_str());
        }
        return found;
    };
    std::erase_if(mWarnings, report);
    // The first error alone: the others may follow from it.
    if (!isRaised(mClearing) && std::ranges::any_of(mErrors, report)) {
        clearErrors(isIdle);
    }
}

/// Kernels that are still queued may raise the same fault again, so a busy stream clears the words itself, after them.
void FaultBoard::clearErrors(bool isIdle) {
    auto* const stream = static_cast<cudaStream_t>(mQueue.stream());
    bool const isBehind = !isIdle && isBusy(stream);
    auto const clear = [&](FaultWord* word) {
        if (!isBehind || cudaMemsetAsync(word, 0, sizeof *word, stream) != cudaSuccess) {
            *word = {};
        }
    };
    mClearing->raised = 1;
    std::ranges::for_each(mErrors, clear, &Entry::word);
    clear(mClearing);
    if (!isIdle) {
        cudaGetLastError();
    }
}

} // namespace kiln::cuda
