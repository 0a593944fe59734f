// Scratch memory that is split among workers.
#pragma once

#include "kernels/cpu/parallel.h"

#include <cstring>

namespace kiln::cpu {

constexpr int64_t kLineFloats = 16;

/// At least `floats`, and an odd number of cache lines, so that rows this far apart never crowd into a few cache sets.
constexpr int64_t spreadStride(int64_t floats) { return (divideUp(floats, kLineFloats) | 1) * kLineFloats; }

/// Each worker's part remembers what it holds, so that neighbouring tasks can share their preparation.
class WorkerScratch {
public:
    /// The size of one worker's part, for `floats` of contents.
    static constexpr int64_t sizeFor(int64_t floats) { return kLineFloats + roundUp(floats, kLineFloats) + kGap; }

    /// Starts with every part empty.
    WorkerScratch(float* memory, int64_t partSize, int threads) : mMemory(memory), mPartSize(partSize) {
        for (int worker = 0; partSize > 0 && worker < threads; ++worker) {
            label(worker, -1);
        }
    }

    float* of(int worker) const { return mMemory + worker * mPartSize + kLineFloats; }

    /// False if the part holds `contents` already. Else the caller must fill it.
    bool needsFilling(int worker, int64_t contents) const {
        int64_t held = 0;
        std::memcpy(&held, mMemory + worker * mPartSize, sizeof held);
        label(worker, contents);
        return held != contents;
    }

private:
    /// A core prefetches past the end of what it reads, many strides ahead, and would take the next worker's lines
    /// from it. Nothing touches the gap.
    static constexpr int64_t kGap = 16384;

    void label(int worker, int64_t contents) const {
        std::memcpy(mMemory + worker * mPartSize, &contents, sizeof contents);
    }

    float* mMemory;
    int64_t mPartSize;
};

} // namespace kiln::cpu
