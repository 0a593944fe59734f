// Linear nodes on sm_90, whose weights the TMA brings through a ring in shared memory.
//
// The tactic has one variant, and each run takes the tiling for its number of tokens. These kernels start while the one
// before them runs, and their weights never stay in L2, so timing one by itself would misrank them.
#include "backends/cuda/linear_node.h"
#include "backends/cuda/shaped_launch.h"
#include "backends/cuda/tensor_map.h"
#include "backends/cuda/wgmma_source.h"

#include <future>
#include <numeric>

namespace kiln::cuda {
namespace {

/// The tokens of a tile. The first two are for linear_stream.cuh, and the others for linear_wgmma.cuh.
constexpr int kTileTokens[] = {1, 4, 16, 32, 64, 128, 256};

constexpr int64_t kMostStages = 16;
constexpr int kMostSplits = 8;
/// The system keeps this much shared memory for each block.
constexpr int64_t kReservedBytes = 1024;
/// Of a block that memory bounds. A longer ring only holds up the loads of the kernel that is still running.
constexpr int64_t kRingBytes = int64_t{150} << 10;
/// Of x, in a streaming block.
constexpr int64_t kMostHeldBytes = int64_t{40} << 10;

/// As the kernels' LinearMaps, which ends after the matrices that it has.
struct Maps {
    CUtensorMap x;
    struct {
        CUtensorMap codes;
        CUtensorMap levels;
    } matrices[2];
};

/// A node in tiles of so many tokens. The kernels' comments explain the terms.
///
/// Where memory bounds a product, each multiprocessor gets about the same share of it, so two blocks on one end late.
/// A grid that fits therefore takes more than half of the shared memory, which keeps its blocks apart.
class Tiling {
public:
    Tiling(LinearNode const& node, int tokens, Properties const& gpu)
        : mNode(&node), mTokens(tokens), mGpu(gpu), mBits(node.rows.bits == 0 ? 16 : node.rows.bits),
          mTileRows(streams() ? 16 : rowsToFillGpu()),
          mStepBytes(streams() ? 1024 : std::clamp<int64_t>(512 / tokens * mBits, 8 * mBits, 128)) {}

    int tokens() const { return mTokens; }
    bool streams() const { return mTokens <= 4; }
    bool fits() const { return !streams() || heldBytes() <= kMostHeldBytes; }

    /// The tiles of the busiest multiprocessor.
    int64_t rounds(int64_t tokens) const { return toInt(ceilDiv(tiles(tokens), mGpu.multiprocessors)); }

    Dispatch compile(Task const& task) const {
        Generator generator = mNode->describe(task, LinearNode::Reads::kInput);
        generator.constant("kTokens", mTokens);
        generator.constant("kTileRows", mTileRows);
        generator.constant("kTiles", mNode->tiles(mTileRows));
        generator.constant("kBoxRows", boxRows());
        generator.constant("kStepBytes", mStepBytes);
        generator.constant("kWindowBytes", windowBytes());
        generator.constant("kOtherBytes", otherBytes());
        generator.constant("kMostStages", kMostStages);
        generator.constant("kResidentBlocks", residentBlocks());
        if (!streams()) {
            generator.constant("kWidth", widthDividing(mNode->columns, 4));
            LeftOperand const left = mBits == 16 ? LeftOperand::kInPanel : LeftOperand::kInRegisters;
            generator.define(Wgmma{multipliedType(task), mTokens, left}.source("startProduct"));
        }
        return generator.compile(streams() ? "linear_stream" : "linear_wgmma", gridFor(mTokens));
    }

    Grid gridFor(int64_t tokens) const {
        int64_t const whole = mGpu.sharedBytes + kReservedBytes;
        if (streams()) {
            int64_t const bytes = std::max(bytesWithin(kRingBytes, rounds(1) * steps()), whole / 2);
            return {{std::min<int64_t>(tiles(1), mGpu.multiprocessors), 1, 1},
                    static_cast<int>(mStepBytes / 4 + 64),
                    static_cast<uint32_t>(bytes)};
        }
        uint32_t const splits = splitsFor(tokens);
        int64_t const blocks = tiles(tokens) * splits;
        // Larger clusters do not all find a place, unless they may share one.
        bool const isAlone = residentBlocks() == 1 || (blocks <= mGpu.multiprocessors && splits <= 2);
        int64_t const room = !isAlone ? whole / 2 : mTokens <= 64 ? kRingBytes : whole;
        int64_t const sumsBytes = otherBytes() + mTokens * (mTileRows + 4) * 4;
        int64_t const ringBytes = bytesWithin(room, toInt(ceilDiv(steps(), splits)));
        return {{blocks, 1, 1},
                static_cast<int>(2 * mTileRows + 32),
                static_cast<uint32_t>(std::max({ringBytes, sumsBytes, isAlone ? whole / 2 : 0})),
                {splits, 1, 1}};
    }

    std::function<Maps(Run)> mapperFor(int64_t tokens) const {
        WeightRows const& rows = mNode->rows;
        int64_t const codeBytes = rows.depth * mBits / 8;
        int64_t const pitch = rows.bits == 0 ? codeBytes : rows.bytes();
        return [x = RowMapper({2, tokens, 2 * rows.depth, 2 * rows.depth, mTokens, 128, true}),
                codes = RowMapper({8, mNode->columns, codeBytes, pitch, boxRows(), mStepBytes, !streams()}),
                levels = RowMapper({1, mNode->columns, pitch, pitch, boxRows(), windowBytes(), false}),
                mapsX = !streams(), &node = *mNode](Run run) {
            Maps maps{};
            if (mapsX) {
                maps.x = x.mapAt(node.schema.normalizes ? run.workspace(run.evaluate(node.normalizedBytes)) : run.in());
            }
            for (size_t matrix = 0; matrix < node.schema.matrixCount(); ++matrix) {
                maps.matrices[matrix].codes = codes.mapAt(run.in(1 + matrix));
                if (node.rows.bits != 0) {
                    maps.matrices[matrix].levels = levels.mapAt(run.in(1 + matrix));
                }
            }
            return maps;
        };
    }

private:
    int residentBlocks() const { return mTokens == 256 || mTileRows == 256 ? 1 : 2; }

    /// For 16-bit weights and few tokens, the tallest tile that gives the most blocks that can each be alone.
    int64_t rowsToFillGpu() const {
        auto const fills = [&](int64_t rows, int64_t splits) {
            return mNode->tiles(rows) * splits <= mGpu.multiprocessors;
        };
        if (mBits != 16 || mTokens > 64) {
            return 128;
        }
        return fills(64, 2) ? 64 : !fills(128, 1) && fills(256, 1) ? 256 : 128;
    }

    uint32_t splitsFor(int64_t tokens) const {
        // Widening the weights of few tokens takes the warps of two blocks.
        int64_t const wanted = int64_t{mGpu.multiprocessors} * (mBits != 16 && mTokens <= 64 ? 2 : 1);
        uint32_t splits = 1;
        while (splits < kMostSplits && tiles(tokens) * splits * 2 <= wanted && steps() >= int64_t{4} * splits) {
            splits *= 2;
        }
        return splits;
    }

    int64_t tiles(int64_t tokens) const { return mNode->tiles(mTileRows) * toInt(ceilDiv(tokens, mTokens)); }
    int64_t stepDepth() const { return mStepBytes * 8 / mBits; }
    int64_t steps() const { return toInt(ceilDiv(mNode->rows.depth, stepDepth())); }

    /// Neighbouring rows of a tile that are also neighbours in a matrix.
    int64_t boxRows() const {
        bool const hasHalves = mNode->schema.paired || mNode->schema.writesCache;
        return hasHalves ? std::gcd(mTileRows / 2, mNode->halfHead) : mTileRows;
    }

    /// Holds a step's scales, or its zero points, wherever they start within 16 bytes.
    int64_t windowBytes() const {
        WeightRows const& rows = mNode->rows;
        bool const isAligned = rows.group % stepDepth() == 0 || stepDepth() % rows.group == 0;
        int64_t const groups = std::min(toInt(ceilDiv(stepDepth(), rows.group)) + (isAligned ? 0 : 1), rows.groups());
        // The scales start at a multiple of 16 bytes, and so do those of each step that has a multiple of four.
        bool const startsWindow = groups == rows.groups() ? steps() == 1 : isAligned && groups % 4 == 0;
        return rows.bits == 0 ? 0 : roundUp(std::max(4 * groups + (startsWindow ? 0 : 12), groups + 15), 16);
    }

    int64_t heldBytes() const { return steps() * stepDepth() * 2 * mTokens; }
    /// Before the ring: barriers, and in a streaming block x and the warps' sums.
    int64_t otherBytes() const { return streams() ? heldBytes() + mStepBytes * mTokens + 1024 : 1024; }
    int64_t stageBytes() const {
        int64_t const weights = mTileRows * (mStepBytes + 2 * windowBytes());
        return streams() ? weights : roundUp(weights + stepDepth() * 2 * mTokens, 1024);
    }
    int64_t bytesWithin(int64_t room, int64_t usefulStages) const {
        int64_t const stages = std::min((room - kReservedBytes - otherBytes()) / stageBytes(), usefulStages);
        return otherBytes() + std::clamp<int64_t>(stages, 2, kMostStages) * stageBytes();
    }

    LinearNode const* mNode;
    int mTokens;
    Properties mGpu;
    int64_t mBits;
    int64_t mTileRows;
    int64_t mStepBytes;
};

class RingKernel final : public Kernel {
public:
    explicit RingKernel(Task const& task) : mNode(task) {
        DimRange const range = rangeOf(mNode.tokens);
        for (int const tokens : kTileTokens) {
            Tiling const tiling(mNode, tokens, propertiesOf(task));
            bool const isServed = !mTilings.empty() && mTilings.back().tokens() >= range.max;
            if (tiling.fits() && !isServed && tokens >= std::min<int64_t>(range.min, 128)) {
                mTilings.push_back(tiling);
            }
        }
        std::vector<std::future<Dispatch>> compiling;
        for (Tiling const& tiling : mTilings) {
            compiling.push_back(std::async(std::launch::async, [&] { return tiling.compile(task); }));
        }
        if (mNode.schema.normalizes && !mTilings.back().streams()) {
            mNorm = mNode.normDispatch(task);
        }
        std::ranges::transform(compiling, std::back_inserter(mDispatches), &std::future<Dispatch>::get);
    }

    void load(Site /*site*/) override {
        std::ranges::for_each(mDispatches, &Dispatch::load);
        if (mNorm) {
            mNorm->load();
        }
    }

    Launcher configure(Shapes shapes, Site /*site*/) const override {
        int64_t const tokens = shapes.evaluate(mNode.tokens);
        size_t const chosen = tilingFor(tokens);
        Tiling const& tiling = mTilings[chosen];
        std::optional<Launch> norm;
        if (mNorm && !tiling.streams()) {
            norm.emplace(*mNorm, shapes);
        }
        return
            [norm, multiply = ShapedLaunch(mDispatches[chosen], tiling.gridFor(std::max<int64_t>(tokens, 1)), shapes),
             mapsOf = tiling.mapperFor(tokens)](Run run) {
                if (norm) {
                    (*norm)(run);
                }
                multiply(run, mapsOf(run));
            };
    }

private:
    /// The narrowest that has all the tokens. Past 128, the last two compete by how evenly they fill the GPU.
    size_t tilingFor(int64_t tokens) const {
        size_t chosen = 0;
        while (chosen + 1 < mTilings.size() && mTilings[chosen].tokens() < std::min<int64_t>(tokens, 128)) {
            ++chosen;
        }
        // A tile of twice the tokens takes this much longer.
        constexpr double kWiderTime = 1.7;
        if (tokens > 128 && static_cast<double>(mTilings[chosen + 1].rounds(tokens)) * kWiderTime <
                                static_cast<double>(mTilings[chosen].rounds(tokens))) {
            ++chosen;
        }
        return chosen;
    }

    LinearNode mNode;
    /// Those that the range of the tokens can reach, each with its dispatch.
    std::vector<Tiling> mTilings;
    std::vector<Dispatch> mDispatches;
    std::optional<Dispatch> mNorm;
};

Proposals offerRing(Task const& task) {
    LinearNode const node(task);
    std::optional<Proposal> proposal = node.proposeForTensorCores(task);
    if (!proposal || propertiesOf(task).architecture != 90) {
        return {};
    }
    proposal->microseconds =
        std::max(node.memoryMicroseconds(task), node.flops() / task.device->traits().flopsPerMicrosecond / 0.6);
    return {*proposal};
}

KernelPtr createRing(Task const& task) {
    return LinearNode(task).afterCopyOfCache(task, std::make_unique<RingKernel>(task));
}

KILN_REGISTER(registry) {
    addTactic<ops::Linear>(registry, createRing, offerRing, ".ring");
    addTactic<ops::FusedLinear>(registry, createRing, offerRing, ".ring");
}

} // namespace
} // namespace kiln::cuda
