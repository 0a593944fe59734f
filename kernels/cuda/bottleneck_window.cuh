// The depthwise window of inverted_bottleneck.cuh, in a lane's registers. The lane has two channels, and each line of
// the wide image adds to the kPending output rows whose windows hold it. The taps lie as [slab][line][word][channel].
#pragma once

#include "bottleneck_strip.cuh"
#include "byte_dot.cuh"

constexpr int kPending = (kWindow + kStride - 1) / kStride;
/// The columns that a run's windows read after it, and kLeft before it.
constexpr int kRight = kWindow - kStride > kLeft ? kWindow - kStride - kLeft : 0;

/// A lane's two channels of each pixel of its run.
template <typename T>
using Run = Pack<Pack<T, 2>, kRun>;

/// What the lane before (-1) or after (1) holds in the same image, or the zeros of the padding.
template <int kSide, typename T>
__device__ T fromNeighbour(T value) {
    if constexpr (kLanes == 1) {
        return 0;
    } else {
        T const theirs = kSide < 0 ? __shfl_up_sync(kWholeWarp, value, 1) : __shfl_down_sync(kWholeWarp, value, 1);
        return kIsWhole && lane() % int(kLanes) == (kSide < 0 ? 0 : kLanes - 1) ? 0 : theirs;
    }
}

/// One line of floats, with the columns on both sides.
class FloatLine {
public:
    using Word = float;
    static constexpr int kWords = kWindow;

    /// Tells the columns of a run that lie within the image.
    template <typename IsData>
    __device__ static IsData maskOf(IsData isData) {
        return isData;
    }

    FloatLine() = default;

    template <typename IsData>
    __device__ FloatLine(Run<float> const& run, IsData isData) {
#pragma unroll
        for (int channel = 0; channel < 2; ++channel) {
            float* const own = mValues[channel] + kLeft;
#pragma unroll
            for (int place = 0; place < kRun; ++place) {
                own[place] = isData(place) ? run[place][channel] : 0;
            }
#pragma unroll
            for (int place = -kLeft; place < 0; ++place) {
                own[place] = fromNeighbour<-1>(own[place + kRun]);
            }
#pragma unroll
            for (int place = 0; place < kRight; ++place) {
                own[kRun + place] = fromNeighbour<1>(own[place]);
            }
        }
    }

    __device__ float addTo(float sum, int channel, int output, int word, float tap) const {
        return fmaf(mValues[channel][output * kStride + word], tap, sum);
    }

private:
    float mValues[2][kLeft + kRun + kRight];
};

/// One line of bytes, four columns to a word, with a word on each side. One dp4a takes the first four taps. A fifth is
/// the same column as tap 4 - kStride of the next output, so the two share their word of inputs.
template <typename Byte>
class ByteLine {
public:
    using Word = int;
    static constexpr int kWords = (kWindow + 3) / 4;
    static constexpr int kOwn = (kRun + 3) / 4;

    template <typename IsData>
    __device__ static Pack<unsigned, kOwn> maskOf(IsData isData) {
        Pack<unsigned, kOwn> mask = {};
#pragma unroll
        for (int place = 0; place < kRun; ++place) {
            mask[place / 4] |= isData(place) ? 0xffU << place % 4 * 8 : 0;
        }
        // The assembler would otherwise work it out again for each line.
        return shuffleFrom(mask, lane());
    }

    ByteLine() = default;

    __device__ ByteLine(Run<Byte> const& run, Pack<unsigned, kOwn> const& mask) {
#pragma unroll
        for (int word = 0; word < kOwn; ++word) {
            unsigned const pairs[] = {joined(run[4 * word], run[4 * word + 1]),
                                      joined(run[4 * word + 2], run[4 * word + 3])};
            mWords[0][1 + word] = __byte_perm(pairs[0], pairs[1], 0x6420) & mask[word];
            mWords[1][1 + word] = __byte_perm(pairs[0], pairs[1], 0x7531) & mask[word];
        }
#pragma unroll
        for (auto& words : mWords) {
            words[0] = kLeft > 0 ? fromNeighbour<-1>(words[kOwn]) : 0;
            words[kOwn + 1] = kRight > 0 ? fromNeighbour<1>(words[1]) : 0;
            words[kOwn + 2] = 0;
        }
    }

    __device__ int addTo(int sum, int channel, int output, int word, int taps) const {
        int const first = 4 - kLeft + (output + word) * kStride;
        unsigned const* const words = mWords[channel] + first / 4;
        unsigned const bytes = first % 4 == 0 ? words[0] : __byte_perm(words[0], words[1], 0x3210 + first % 4 * 0x1111);
        return addDot<Byte>(sum, bytes, taps);
    }

private:
    /// A plain copy would take the bytes apart.
    __device__ static unsigned joined(Pack<Byte, 2> const& low, Pack<Byte, 2> const& high) {
        unsigned short halves[2];
        memcpy(&halves[0], &low, sizeof low);
        memcpy(&halves[1], &high, sizeof high);
        unsigned word;
        asm("mov.b32 %0, {%1, %2};" : "=r"(word) : "h"(halves[0]), "h"(halves[1]));
        return word;
    }

    unsigned mWords[2][kOwn + 3];
};

template <typename Line>
class SlidingWindow {
public:
    using Word = typename Line::Word;
    using Row = Pack<Pack<Word, 2>, kGiven>;

    __device__ SlidingWindow(void const* taps, Index slab) {
        Word const* const own = static_cast<Word const*>(taps) + slab * (kWindow * Line::kWords * 16) + lane() / 4 * 2;
#pragma unroll
        for (int word = 0; word < kWindow * Line::kWords; ++word) {
            mTaps[word] = loadPack<2>(own + word * 16);
        }
    }

    /// Of the last kStride lines in the window of the first pending row, this is number `phase`.
    __device__ void add(Line const& line, int phase) {
#pragma unroll
        for (int row = 0; row < kPending; ++row) {
            int const tapLine = kWindow - (row + 1) * kStride + phase;
#pragma unroll
            for (int word = 0; word < Line::kWords && tapLine >= 0; ++word) {
#pragma unroll
                for (int item = 0; item < 2 * kGiven; ++item) {
                    Word& sum = mRows[row][item / 2][item % 2];
                    sum = line.addTo(sum, item % 2, item / 2, word, mTaps[tapLine * Line::kWords + word][item % 2]);
                }
            }
        }
    }

    __device__ Row const& firstRow() const { return mRows[0]; }

    __device__ void moveDown() {
#pragma unroll
        for (int row = 0; row < kPending; ++row) {
            mRows[row] = row + 1 < kPending ? mRows[row + 1] : Row{};
        }
    }

private:
    Pack<Word, 2> mTaps[kWindow * Line::kWords];
    Row mRows[kPending] = {};
};
