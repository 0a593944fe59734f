// Where a block of inverted_bottleneck.cuh works, and how the lines of its input reach shared memory.
//
// A block takes a band of lines from a strip of columns. Each of the four lanes of a quad has a run of kRun input
// columns, and gives kGiven outputs. kLanes neighbours share an image, so that a quad holds several narrow images.
// With kIsWhole they hold all of its width. Else the last outputs lack inputs, and the next strip starts with them.
#pragma once

#include "tensor_core.cuh"

constexpr int kGiven = kRun / kStride;
constexpr int kLinePixels = 4 * kRun;
/// The padding spreads eight pixels over all banks.
constexpr int kPixelBytes = kSteps * 32 + 16;
constexpr int kLineBytes = kLinePixels * kPixelBytes;

/// The two channels of one of a lane's outputs.
template <typename T>
__device__ Pack<T, 2> pairAt(Pack<T, 2 * kGiven> const& outputs, int place) {
    Pack<T, 2> pair;
    memcpy(&pair, &outputs[2 * place], sizeof pair);
    return pair;
}

struct Pixel {
    Index image;
    Index column;
    bool exists;
};

struct Strip {
    Index firstChannel;
    Index firstImage;
    /// These three are of the output.
    Index firstColumn;
    Index firstRow;
    Index endRow;
    /// The input's lines that the band reads, without the padding.
    Index firstLine;
    Index endLine;

    __device__ explicit Strip(Arguments const& a) {
        auto const block = unflatten(blockIdx.x, a.blocks());
        Index const rows = (a.outputDims()[2] + a.blocks()[1] - 1) / a.blocks()[1];
        firstImage = block[0] * Index(4 / kLanes);
        firstRow = block[1] * rows;
        firstColumn = block[2] * Index(kStripColumns);
        firstChannel = block[3] * (kThreads / kWarpSize * 16);
        endRow = min(firstRow + rows, a.outputDims()[2]);
        firstLine = max(firstRow * Index(kStride) - a.pads()[0], Index(0));
        endLine = min((endRow - 1) * Index(kStride) - a.pads()[0] + Index(kWindow), a.x().dims[2]);
    }

    /// `member` counts the lanes of a quad.
    __device__ Pixel input(Arguments const& a, unsigned member, int place) const {
        Index const image = firstImage + Index(member / unsigned(kLanes));
        Index const start = kIsWhole ? 0 : firstColumn * Index(kStride) - a.pads()[1];
        Index const column = start + Index(member % unsigned(kLanes) * unsigned(kRun)) + place;
        return {image, column, (kLanes == 4 || image < a.x().dims[0]) && isWithin(column, a.x().dims[3])};
    }

    __device__ Pixel output(Arguments const& a, unsigned member, int place) const {
        Index const image = firstImage + Index(member / unsigned(kLanes));
        int const within = int(member % unsigned(kLanes)) * kGiven + place;
        Index const column = (kIsWhole ? 0 : firstColumn) + within;
        return {image, column,
                (kLanes == 4 || image < a.x().dims[0]) && within < kStripColumns && column < a.outputDims()[3]};
    }
};

/// kStages lines of the input. The tensor cores give a lane two of each eight pixels, so the pixels lie in the order
/// that makes those its run. What is never copied, beside the image and after its channels, stays zero.
class LineRing {
public:
    __device__ LineRing(Arguments const& a, Strip const& strip, char* lines) : mLines(lines), mEnd(strip.endLine) {
        for (int offset = threadIdx.x * 16; offset < kStages * kLineBytes; offset += kThreads * 16) {
            *reinterpret_cast<uint4*>(lines + offset) = uint4();
        }
        __syncthreads();
#pragma unroll
        for (int turn = 0; turn < kTurns; ++turn) {
            unsigned const item = turn * kThreads + threadIdx.x;
            unsigned const slot = item / kPieces;
            int const offset = item % kPieces * kPieceBytes;
            Pixel const pixel = strip.input(a, slot % 8 / 2, slot / 8 * 2 + slot % 2);
            Index const channel = offset / int(sizeof(Element));
            mTo[turn] = pixel.exists && item < kItems ? slot * kPixelBytes + offset : -1;
            mFrom[turn] = a.x().address({{pixel.image, channel, 0, pixel.column}});
        }
    }

    __device__ void start(Arguments const& a, Index firstLine) const {
#pragma unroll
        for (int line = 0; line < kStages - 1; ++line) {
            request(a, firstLine + line);
        }
    }

    /// All threads call it, for each line in turn.
    __device__ char const* take(Arguments const& a, Index line) const {
        awaitCopies<kStages - 2>();
        __syncthreads();
        request(a, line + Index(kStages - 1));
        return placeOf(line);
    }

private:
    static constexpr unsigned kPieces = kDepthBytes / kPieceBytes;
    static constexpr int kItems = kLinePixels * kPieces;
    static constexpr int kTurns = (kItems + kThreads - 1) / kThreads;

    __device__ char* placeOf(Index line) const { return mLines + unsigned(line) % unsigned(kStages) * kLineBytes; }

    __device__ void request(Arguments const& a, Index line) const {
#pragma unroll
        for (int turn = 0; turn < kTurns; ++turn) {
            if (line < mEnd && mTo[turn] >= 0) {
                copyPiece(placeOf(line) + mTo[turn], mFrom[turn] + line * a.x().strides[2]);
            }
        }
        commitCopies();
    }

    __device__ static void copyPiece(char* to, void const* from) {
        if constexpr (kPieceBytes == 16) {
            copyChunk(to, from);
        } else {
            asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(sharedAddress(to)), "l"(from),
                         "n"(int(kPieceBytes)));
        }
    }

    char* mLines;
    Index mEnd;
    Element const* mFrom[kTurns];
    int mTo[kTurns];
};
