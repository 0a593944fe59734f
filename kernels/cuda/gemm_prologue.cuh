// Passes the rows of a tiled product through its prologue, in place, once a step has arrived in shared memory.
#pragma once

#include "corrected.cuh"

/// For kSharers threads and kRows rows. A thread takes one chunk of every few rows, so it needs few operands.
template <int kSharers, int kRows, bool kIsUsed = kHasPrologue, typename Given = Arguments>
class Prologue {
public:
    /// Starts to load the operands of `step`.
    __device__ Prologue(Given const& a, Index firstRow, int step) : a(a), mFirstRow(firstRow) { prepare(step); }

    /// `rows` hold the step that was prepared. The next one's operands are on their way afterwards.
    __device__ void apply(char* rows, int step) {
        // The zeros past the last channel must stay.
        if (kGroupChannels % (kChunks * kLanes) == 0 || channelOf(step) < kGroupChannels) {
            Pack<Element, kLanes> chunks[kItems];
#pragma unroll
            for (int item = 0; item < kItems; ++item) {
                chunks[item] = loadPack<kLanes>(chunkOf(rows, item));
            }
#pragma unroll
            for (int item = 0; item < kItems; ++item) {
                storePack(chunkOf(rows, item), narrowed(mPrograms[item](chunks[item])));
            }
        }
        prepare(step + 1);
    }

private:
    static constexpr int kLanes = 16 / sizeof(Element);
    static constexpr int kChunks = kStepBytes / 16;
    static constexpr int kItems = kRows * kChunks / kSharers;
    static_assert(kRows * kChunks % kSharers == 0);

    __device__ static int rowOf(int item) { return (item * kSharers + threadIdx.x % kSharers) / kChunks; }
    __device__ static Index channelOf(int step) { return (step * kChunks + threadIdx.x % kChunks) * kLanes; }
    __device__ static Element* chunkOf(char* rows, int item) {
        return reinterpret_cast<Element*>(rows + swizzled<kStepBytes>(rowOf(item), threadIdx.x % kChunks));
    }

    __device__ void prepare(int step) {
#pragma unroll
        for (int item = 0; item < kItems; ++item) {
            mPrograms[item] = a.template prologue<kLanes>(min(mFirstRow + rowOf(item), a.rows() - 1) / a.imageRows(),
                                                          min(channelOf(step), Index(kGroupChannels - kLanes)));
        }
    }

    __device__ Pack<Element, kLanes> narrowed(Pack<float, kLanes> const& values) const {
        auto elements = a.narrowing()(values);
        if constexpr (kSame<Element, Float32> && kPanels == 1) {
#pragma unroll
            for (Element& element : elements.lanes) {
                element = convert<Element>(__uint_as_float(roundToTf32(__float_as_uint(widen(element)))));
            }
        }
        return elements;
    }

    Given const& a;
    Index mFirstRow;
    prologueFunction<kLanes> mPrograms[kItems];
};

template <int kSharers, int kRows, typename Given>
struct Prologue<kSharers, kRows, false, Given> {
    __device__ Prologue(Given const& /*a*/, Index /*firstRow*/, int /*step*/) {}
    __device__ void apply(char* /*rows*/, int /*step*/) {}
};
