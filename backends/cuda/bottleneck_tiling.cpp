#include "backends/cuda/bottleneck_tiling.h"

namespace kiln::cuda {
namespace {

constexpr int kStepBytes = BottleneckNode::kStepBytes;
constexpr int kWordBytes = BottleneckNode::kWordBytes;
constexpr int kWarpCounts[] = {1, 2, 3, 4, 5, 6, 8};
constexpr int kBandCounts[] = {1, 2, 3, 4, 5, 6, 7, 8, 10, 14, 19, 28, 56};
constexpr int64_t kRegisters = 65'536;
/// By effort.
constexpr size_t kBestOffers[] = {1, 6, 8, 8};

/// See "Fitting the estimates" in cuda-kernels.md. Counts are of one warp's instructions.
namespace fitted {
constexpr double kIssuedPerMicrosecond = 2'200;
constexpr double kForLine = 40;
constexpr double kForProduct = 3;
constexpr double kForElement = 2;
constexpr double kForTranscendental = 8;
constexpr double kForCoarseTranscendental = 3;
constexpr double kForDot = 1.5;
constexpr double kForProjectedTile = 60;
constexpr double kForBlock = 200;
/// A block's warps wait for each other at each line, so part of a warp's own work overlaps no other.
constexpr double kOwnPerMicrosecond = 1'400;
constexpr double kLineMicroseconds = 0.1;
constexpr double kLatency = 2.3;
/// From L2 to one multiprocessor, as far as that is not hidden.
constexpr double kBytesPerMicrosecond = 250'000;
constexpr double kMemoryEfficiency = 0.85;
} // namespace fitted

double number(Dim dim) { return static_cast<double>(optimumOf(dim)); }

int64_t rowPixelsOf(BottleneckTiling const& tiling) {
    return std::max<int64_t>(4 * (tiling.run / tiling.node->stride()), 16);
}

/// Of one thread, roughly.
int64_t registersOf(BottleneckTiling const& tiling) {
    constexpr int64_t kBookkeeping = 36;
    BottleneckNode const& node = *tiling.node;
    int64_t const sums = 2 * ceilDiv(node.window(), node.stride()).value * tiling.run / node.stride();
    int64_t const weights = 4 * node.steps() + 2 * node.window() * node.tapWords();
    return roundUp(kBookkeeping + weights + sums + 5 * int64_t{tiling.run}, 8);
}

/// Of the output.
double bandRowsOf(BottleneckTiling const& tiling) {
    return number(ceilDiv(tiling.node->task.output().dim(2), tiling.bands));
}

/// Of the input.
double bandLinesOf(BottleneckTiling const& tiling) {
    BottleneckNode const& node = *tiling.node;
    return std::min((bandRowsOf(tiling) - 1) * number(node.stride()) + number(node.window()),
                    number(node.task.input().dim(2)));
}

/// For one element of a convolution's result.
double instructionsOf(Program const& program, Value weights) {
    double instructions = fitted::kForElement;
    for (Instruction const& instruction : program) {
        Opcode const opcode = instruction.opcode;
        if (isTranscendental(opcode)) {
            instructions +=
                weights.type() == Type::kInt8 ? fitted::kForCoarseTranscendental : fitted::kForTranscendental;
        } else if (opcode != Opcode::kInput && opcode != Opcode::kConstant && opcode != Opcode::kCast) {
            ++instructions;
        }
    }
    return instructions;
}

/// Of one warp.
double instructionsOf(BottleneckTiling const& tiling) {
    BottleneckNode const& node = *tiling.node;
    double const given = 2 * tiling.run / number(node.stride());
    double const taps =
        number(node.window() * node.tapWords()) * (node.hasByteWindow() ? fitted::kForDot : 1) / number(node.stride());
    double const copies = number(ceilDiv(node.steps() * tiling.run, tiling.warps * 4));
    double const line = fitted::kForLine + fitted::kForProduct * (number(node.steps()) * tiling.run / 2 + copies) +
                        2 * tiling.run * instructionsOf(node.block.widening, node.task.input(1)) + given * taps;
    double row = given * instructionsOf(node.block.epilogue, node.taps);
    if (node.block.projects) {
        Dim const tiles = ceilDiv(rowPixelsOf(tiling) / 16 * ceilDiv(node.columns(), 8), tiling.warps);
        row += number(tiles) * (fitted::kForProjectedTile + fitted::kForProduct * number(node.projectionSteps()));
    }
    return fitted::kForBlock + bandLinesOf(tiling) * line + bandRowsOf(tiling) * row;
}

} // namespace

bool BottleneckTiling::isWhole() const {
    Dim const left = node->block.padsBefore[1];
    int64_t const columns = int64_t{run} * lanes;
    return left.isConstant() && left.value >= 0 && left.value <= std::min(run, kWordBytes) &&
           node->window() - node->stride() - left.value <= run && rangeOf(node->task.input().dim(3)).max <= columns &&
           rangeOf(node->task.output().dim(3)).max <= columns / node->stride();
}

int64_t BottleneckTiling::stripColumns() const {
    int64_t const columns = int64_t{run} * lanes;
    return isWhole() ? columns / node->stride() : (columns - node->window()) / node->stride() + 1;
}

Shape BottleneckTiling::blocks() const {
    return {ceilDiv(node->task.input().dim(0), 4 / lanes), bands,
            isWhole() ? 1 : ceilDiv(node->task.output().dim(3), stripColumns()), ceilDiv(node->slabs(), warps)};
}

int64_t BottleneckTiling::sharedBytes() const {
    int64_t const ring = (node->steps() * kStepBytes + kVectorBytes) * kStages * 4 * run;
    if (!node->block.projects) {
        return ring;
    }
    int64_t const depthBytes = node->projectionSteps() * kStepBytes;
    return ring + roundUp(node->columns(), 8) * depthBytes + 2 * rowPixelsOf(*this) * (depthBytes + kVectorBytes);
}

double BottleneckTiling::microseconds() const {
    Properties const& device = propertiesOf(node->task);
    int64_t const turns = ceilDiv(std::max<int64_t>(optimumOf(volume(blocks())), 1), device.multiprocessors).value;
    int64_t const resident = std::max<int64_t>(
        std::min(kRegisters / (registersOf(*this) * 32 * warps), device.sharedBytes / sharedBytes()), 1);
    auto const waves = static_cast<double>(ceilDiv(turns, resident).value);
    double const instructions = instructionsOf(*this);
    double const lines = bandLinesOf(*this);
    double const issuing = number(ceilDiv(turns * warps, 4)) * instructions;
    double const blockBytes =
        number(node->steps() * kStepBytes) * (4 * run * lines + BottleneckNode::kSlabChannels * warps);
    double const waiting =
        waves * instructions / fitted::kOwnPerMicrosecond + lines * fitted::kLineMicroseconds + fitted::kLatency;
    double const working =
        issuing / fitted::kIssuedPerMicrosecond + waiting + number(turns) * blockBytes / fitted::kBytesPerMicrosecond;
    return std::max(working, node->task.estimate(0, fitted::kMemoryEfficiency));
}

std::vector<BottleneckTiling> tilingsOf(BottleneckNode const& node) {
    constexpr std::pair<int, int> kRuns[] = {{8, 4}, {8, 2}, {8, 1}, {4, 4}, {4, 2}, {2, 4}};
    std::vector<int> const warpCounts = node.block.projects
                                            ? std::vector{static_cast<int>(node.slabs())}
                                            : std::vector<int>(std::begin(kWarpCounts), std::end(kWarpCounts));
    std::vector<BottleneckTiling> all;
    for (auto const& [run, lanes] : kRuns) {
        for (int const warps : warpCounts) {
            for (int const bands : kBandCounts) {
                all.push_back({&node, run, lanes, warps, bands});
            }
        }
    }
    std::erase_if(all, [&](BottleneckTiling const& tiling) {
        bool const holdsWords = tiling.run >= kWordBytes;
        return !(tiling.isWhole() ? holdsWords || !node.hasByteWindow() : holdsWords && tiling.lanes == 4) ||
               tiling.warps > node.slabs() || tiling.sharedBytes() > propertiesOf(node.task).sharedBytes;
    });
    return all;
}

std::vector<BottleneckTiling> promisingTilingsOf(BottleneckNode const& node) {
    Task const& task = node.task;
    std::vector<BottleneckTiling> all = tilingsOf(node);
    if (task.storedVariant != nullptr) {
        std::erase_if(all, [&](BottleneckTiling const& tiling) { return !task.hasStored(tiling.variant()); });
        return all;
    }
    int64_t const rows = std::max<int64_t>(optimumOf(task.output().dim(2)), 1);
    std::multimap<double, BottleneckTiling> ranked;
    for (BottleneckTiling const& tiling : all) {
        bool const fillsBands = ceilDiv(rows, ceilDiv(rows, tiling.bands)) == tiling.bands;
        // A warp on its own shares its input with no other.
        if (fillsBands && (tiling.warps > 1 || node.slabs() == 1)) {
            ranked.emplace(tiling.microseconds(), tiling);
        }
    }
    // The estimates tell least about the lengths of runs, so the best of each is offered.
    std::vector<BottleneckTiling> chosen;
    for (auto const& [estimate, tiling] : ranked) {
        auto const hasRun = [own = tiling](BottleneckTiling const& other) {
            return other.run == own.run && other.lanes == own.lanes;
        };
        if (chosen.size() < kBestOffers[task.effort] || (task.effort > 0 && std::ranges::none_of(chosen, hasRun))) {
            chosen.push_back(tiling);
        }
    }
    return chosen;
}

} // namespace kiln::cuda
