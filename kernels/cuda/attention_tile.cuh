// Tiles of queries, keys and values in shared memory.
//
// A tile is cut into panels whose rows are 128 bytes long, and the 16-byte chunks of a row are permuted by the
// row's number. That spreads any eight rows over all banks, and is the layout that wgmma reads.
#pragma once

constexpr int kChunk = 16 / sizeof(Element);

__device__ inline int lane() { return threadIdx.x % kWarpSize; }
__device__ inline unsigned sharedAddress(void const* pointer) { return __cvta_generic_to_shared(pointer); }

/// Starts to copy one aligned chunk, or to fill it with zeros.
__device__ inline void copyChunk(char* to, Element const* from, bool exists) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(sharedAddress(to)), "l"(from),
                 "r"(exists ? 16 : 0));
}

__device__ inline void commitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for all of this thread's groups of copies but the last `kPending`.
template <int kPending>
__device__ inline void awaitCopies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

template <int kRows, int kColumns>
struct Tile {
    static constexpr int kChunks = kColumns / kChunk;
    static constexpr int kPanels = (kChunks + 7) / 8;
    static constexpr int kBytes = kPanels * kRows * 128;

    char* base;

    __device__ char* at(int row, int chunk) const {
        return base + (chunk / 8 * kRows + row) * 128 + ((chunk ^ row) & 7) * 16;
    }
    /// The same tile from a later row on, which is a multiple of 8.
    __device__ Tile from(int row) const { return {base + row * 128}; }

    /// The whole block starts to copy `rows` tokens of one head, from `first` on. The rest of the tile becomes zero.
    template <int kWidth, typename Source>
    __device__ void load(Source source, Index batch, Index head, Index first, Index rows) const {
        constexpr int kRowsAtOnce = kThreads / 8;
        static_assert(kRows % kRowsAtOnce == 0);
        int const row = threadIdx.x / 8;
#pragma unroll
        for (int part = 0; part < kPanels * kRows; part += kRowsAtOnce) {
            int const chunk = part / kRows * 8 + threadIdx.x % 8;
            int const below = row + part % kRows;
            char* const to = at(row, threadIdx.x % 8) + part * 128;
            if (chunk >= kChunks) {
                continue;
            }
            if constexpr (kAligned) {
                copyChunk(to, source.address(batch, first + below, head, chunk * kChunk),
                          below < rows && chunk * kChunk < kWidth);
            } else {
#pragma unroll 1
                for (int index = 0, column = chunk * kChunk; index < kChunk; ++index, ++column) {
                    reinterpret_cast<Element*>(to)[index] = below < rows && column < kWidth
                                                                ? *source.address(batch, first + below, head, column)
                                                                : Element();
                }
            }
        }
    }
};

constexpr int kBlockQueries = 16 * kQueryWarps;
constexpr int kStageKeys = kWarpKeys * kKeyWarps;

using QueryTile = Tile<kBlockQueries, kHeadColumns>;
using KeyTile = Tile<kStageKeys, kHeadColumns>;
using ValueTile = Tile<kStageKeys, kValueColumns>;
using OutputTile = Tile<kBlockQueries, kValueColumns>;

/// A warp's 16 x kColumns matrix in the tensor cores' layout. Lane l holds, of each 8 columns, columns 2 * (l % 4)
/// and the next: in [0] and [1] for row l / 4, and in [2] and [3] for the row 8 below it.
template <int kColumns>
using Fragment = float[kColumns / 8][4];
