// The block of a mobile network: see kernels/cuda/inverted_bottleneck.cuh. A variant such as "8x4-6x2" gives each of 4
// lanes a run of 8 columns of one image, has blocks of 6 warps, and cuts an image into 2 bands of lines.
#include "backends/cuda/product.h"
#include "backends/cuda/window.h"

#include <kiln/ops/inverted_bottleneck.h>
#include <kiln/sdk/shared_weights.h>

namespace kiln::cuda {
namespace {

constexpr int kSlabChannels = 16;
constexpr int kStepBytes = 32;
constexpr int kWordBytes = 4;
constexpr int kStages = 4;
/// Of the first weights, which a warp keeps in its registers.
constexpr int64_t kMostSteps = 16;
constexpr int64_t kMostWarps = 16;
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

struct Tiling {
    int run;
    int lanes;
    int warps;
    int bands;

    std::string variant() const { return text(run, "x", lanes, "-", warps, "x", bands); }
};

Type resultOf(Program const& epilogue, Value weights) {
    return !epilogue.empty() ? epilogue.back().type : sizeOf(weights.type()) == 1 ? Type::kFloat32 : weights.type();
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

double number(Dim dim) { return static_cast<double>(optimumOf(dim)); }

class Bottleneck {
public:
    static std::optional<Bottleneck> of(Task const& task) {
        auto const block = task.as<ops::InvertedBottleneck>();
        Shape wide = task.input().shape();
        wide[1] = block.groups;
        std::optional<Product> const first =
            wide.size() == 4 ? Product::of(task, ops::Conv{{1, 1}, {1, 1}, {0, 0}, {0, 0}}, wide) : std::nullopt;
        return first && Bottleneck(*first).isTaken() ? std::optional(Bottleneck(*first)) : std::nullopt;
    }

    Proposals offer() const {
        Proposal proposal = mFirst.propose();
        if (mFirst.image.type != mFirst.element || pieceBytes() < kWordBytes) {
            proposal.inputs[0] = {mFirst.element, Layout::kChannelsLast};
        }
        proposal.inputs[mBlock.depthwiseWeights()] = {mTaps.type(), Layout::kPacked};
        proposal.packing = firstWeights().form() + tapsForm();
        if (mBlock.projects) {
            proposal.inputs[mBlock.projectingWeights()] = {projectingWeights().type(), Layout::kPacked};
            proposal.packing += lastWeights().form();
        }
        Proposals proposals;
        for (Tiling const& tiling : promisingTilings()) {
            proposal.variant = tiling.variant();
            proposal.microseconds = microseconds(tiling);
            proposals.push_back(proposal);
        }
        return proposals;
    }

    Dispatch compile(std::string const& variant) const {
        Tiling const tiling = named(tilings(), variant);
        Generator generator(mTask);
        generator.type("Element", mFirst.element);
        generator.type("Accumulator", accumulatorFor(mFirst.element));
        generator.type("WideElement", hasByteWindow() ? resultOf(mBlock.widening, mTask.input(1)) : Type::kFloat32);
        generator.constant("kChannels", mBlock.groups);
        generator.constant("kDepthBytes", mFirst.channels() * mFirst.elementBytes());
        generator.constant("kSteps", steps());
        generator.constant("kStages", kStages);
        generator.constant("kPieceBytes", pieceBytes());
        generator.constant("kWindow", window());
        generator.constant("kStride", stride());
        generator.constant("kRun", tiling.run);
        generator.constant("kLanes", tiling.lanes);
        generator.constant("kIsWhole", isWhole(tiling));
        generator.constant("kLeft", isWhole(tiling) ? mBlock.padsBefore[1].value : 0);
        generator.constant("kStripColumns", stripColumns(tiling));
        generator.sizes("blocks", blocks(tiling));
        generator.sizes("pads", mBlock.padsBefore);
        generator.sizes("outputDims", mTask.output().shape());
        generator.tensor("x", mFirst.image);
        generator.tensor("weights", {Operand::Home::kPacked, 0, Type::kUInt8, {}, {}, 0});
        generator.view("y", outputOf(mTask), pixelSpace(mTask.output().shape()));
        addEpilogue(generator, "widening", "kWideningVaries", mBlock.widening, 1, mFirst.space.shape);
        Shape filtered = mTask.output().shape();
        filtered[1] = mBlock.groups;
        addEpilogue(generator, "epilogue", "kEpilogueVaries", mBlock.epilogue, mBlock.depthwiseWeights(), filtered);
        generator.define(text("#define KILN_PROJECTS ", mBlock.projects ? 1 : 0));
        if (mBlock.projects) {
            addProjection(generator);
        }
        return generator.compile(
            "inverted_bottleneck",
            {{volume(blocks(tiling)), 1, 1}, 32 * tiling.warps, static_cast<uint32_t>(sharedBytes(tiling))});
    }

    std::vector<WeightLoader> loaders() const {
        std::vector<WeightLoader> all{firstWeights(), tapsLoader()};
        if (mBlock.projects) {
            all.emplace_back(lastWeights());
        }
        return all;
    }

private:
    explicit Bottleneck(Product const& first)
        : mTask(first.task), mBlock(mTask.as<ops::InvertedBottleneck>()), mFirst(first),
          mTaps(mTask.input(mBlock.depthwiseWeights())) {}

    static Space pixelSpace(Shape const& shape) { return {shape, {{0}, {2}, {3}, {1}}}; }
    static bool isNarrow(Type type) { return sizeOf(type) == 2 || type == Type::kInt8 || type == Type::kUInt8; }

    bool isTaken() const {
        bool const hasWindow = mTaps.isConstant() && (window() == 3 || window() == 5) && mTaps.dim(3) == window() &&
                               mBlock.dilations == Ints{1, 1} && stride() <= 2 && mBlock.strides[1] == stride() &&
                               (hasByteWindow() || mTaps.type() == Type::kFloat32 || sizeOf(mTaps.type()) == 2);
        bool const widens = isNarrow(mFirst.element) && mTask.input(1).isConstant() && steps() <= kMostSteps &&
                            mFirst.channels() * mFirst.elementBytes() % kWordBytes == 0 && mBlock.groups % 2 == 0;
        return hasWindow && widens &&
               (!mBlock.projects || (projectingWeights().isConstant() && projectingWeights().count() != 0 &&
                                     isNarrow(middle()) && columns() % 2 == 0 && slabs() <= kMostWarps));
    }

    int64_t window() const { return toInt(mTaps.dim(2)); }
    int64_t stride() const { return mBlock.strides[0]; }
    bool hasByteWindow() const { return mTaps.type() == Type::kInt8; }
    int64_t tapWords() const { return hasByteWindow() ? ceilDiv(window(), kWordBytes).value : window(); }
    int64_t slabs() const { return ceilDiv(mBlock.groups, kSlabChannels).value; }
    int64_t steps() const { return ceilDiv(mFirst.channels() * mFirst.elementBytes(), kStepBytes).value; }
    /// Of the input, in one copy.
    int pieceBytes() const {
        int const width = contiguousWidth(mFirst.image, channelSpace(mFirst.image.shape));
        return widthDividing(mFirst.channels(), std::min(width, vectorWidth(mFirst.element))) * mFirst.elementBytes();
    }

    Value projectingWeights() const { return mTask.input(mBlock.projectingWeights()); }
    int64_t columns() const { return toInt(projectingWeights().dim(0)); }
    /// The type in which the projection multiplies the depthwise results.
    Type middle() const {
        return projectingWeights().type() == Type::kInt8 ? resultOf(mBlock.epilogue, mTaps)
                                                         : multipliedType(mTask, mBlock.projectingWeights());
    }
    int64_t projectionSteps() const {
        return ceilDiv(mBlock.groups * static_cast<int64_t>(sizeOf(middle())), kStepBytes).value;
    }

    bool isWhole(Tiling const& tiling) const {
        Dim const left = mBlock.padsBefore[1];
        int64_t const columns = int64_t{tiling.run} * tiling.lanes;
        return left.isConstant() && left.value >= 0 && left.value <= std::min(tiling.run, kWordBytes) &&
               window() - stride() - left.value <= tiling.run && rangeOf(mTask.input().dim(3)).max <= columns &&
               rangeOf(mTask.output().dim(3)).max <= columns / stride();
    }
    int64_t stripColumns(Tiling const& tiling) const {
        int64_t const columns = int64_t{tiling.run} * tiling.lanes;
        return isWhole(tiling) ? columns / stride() : (columns - window()) / stride() + 1;
    }
    Shape blocks(Tiling const& tiling) const {
        return {ceilDiv(mTask.input().dim(0), 4 / tiling.lanes), tiling.bands,
                isWhole(tiling) ? 1 : ceilDiv(mTask.output().dim(3), stripColumns(tiling)),
                ceilDiv(slabs(), tiling.warps)};
    }
    int64_t rowPixels(Tiling const& tiling) const { return std::max<int64_t>(4 * (tiling.run / stride()), 16); }
    int64_t sharedBytes(Tiling const& tiling) const {
        int64_t const ring = (steps() * kStepBytes + kVectorBytes) * kStages * 4 * tiling.run;
        return !mBlock.projects ? ring
                                : ring + roundUp(columns(), 8) * projectionSteps() * kStepBytes +
                                      2 * rowPixels(tiling) * (projectionSteps() * kStepBytes + kVectorBytes);
    }
    /// Of one thread, roughly.
    int64_t registers(Tiling const& tiling) const {
        constexpr int64_t kBookkeeping = 36;
        int64_t const sums = 2 * ceilDiv(window(), stride()).value * tiling.run / stride();
        return roundUp(kBookkeeping + 4 * steps() + 2 * window() * tapWords() + sums + 5 * int64_t{tiling.run}, 8);
    }

    std::vector<Tiling> tilings() const {
        constexpr std::pair<int, int> kRuns[] = {{8, 4}, {8, 2}, {8, 1}, {4, 4}, {4, 2}, {2, 4}};
        std::vector<int> const warpCounts = mBlock.projects
                                                ? std::vector{static_cast<int>(slabs())}
                                                : std::vector<int>(std::begin(kWarpCounts), std::end(kWarpCounts));
        std::vector<Tiling> all;
        for (auto const& [run, lanes] : kRuns) {
            for (int const warps : warpCounts) {
                for (int const bands : kBandCounts) {
                    all.push_back({run, lanes, warps, bands});
                }
            }
        }
        std::erase_if(all, [&](Tiling const& tiling) {
            bool const holdsWords = tiling.run >= kWordBytes;
            return !(isWhole(tiling) ? holdsWords || !hasByteWindow() : holdsWords && tiling.lanes == 4) ||
                   tiling.warps > slabs() || sharedBytes(tiling) > propertiesOf(mTask).sharedBytes;
        });
        return all;
    }

    /// The estimates tell least about the lengths of runs, so the best of each is offered.
    std::vector<Tiling> promisingTilings() const {
        std::vector<Tiling> all = tilings();
        if (mTask.storedVariant != nullptr) {
            std::erase_if(all, [&](Tiling const& tiling) { return !mTask.hasStored(tiling.variant()); });
            return all;
        }
        int64_t const rows = std::max<int64_t>(optimumOf(mTask.output().dim(2)), 1);
        std::multimap<double, Tiling> ranked;
        for (Tiling const& tiling : all) {
            bool const fillsBands = ceilDiv(rows, ceilDiv(rows, tiling.bands)) == tiling.bands;
            // A warp on its own shares its input with no other.
            if (fillsBands && (tiling.warps > 1 || slabs() == 1)) {
                ranked.emplace(microseconds(tiling), tiling);
            }
        }
        std::vector<Tiling> chosen;
        for (auto const& [estimate, tiling] : ranked) {
            auto const hasRun = [own = tiling](Tiling other) {
                return other.run == own.run && other.lanes == own.lanes;
            };
            if (chosen.size() < kBestOffers[mTask.effort] ||
                (mTask.effort > 0 && std::ranges::none_of(chosen, hasRun))) {
                chosen.push_back(tiling);
            }
        }
        return chosen;
    }

    double bandRows(Tiling const& tiling) const { return number(ceilDiv(mTask.output().dim(2), tiling.bands)); }
    double bandLines(Tiling const& tiling) const {
        return std::min((bandRows(tiling) - 1) * number(stride()) + number(window()), number(mTask.input().dim(2)));
    }

    /// Of one warp.
    double instructions(Tiling const& tiling) const {
        double const given = 2 * tiling.run / number(stride());
        double const taps = number(window() * tapWords()) * (hasByteWindow() ? fitted::kForDot : 1) / number(stride());
        double const copies = number(ceilDiv(steps() * tiling.run, tiling.warps * 4));
        double const line = fitted::kForLine + fitted::kForProduct * (number(steps()) * tiling.run / 2 + copies) +
                            2 * tiling.run * instructionsOf(mBlock.widening, mTask.input(1)) + given * taps;
        double row = given * instructionsOf(mBlock.epilogue, mTaps);
        if (mBlock.projects) {
            Dim const tiles = ceilDiv(rowPixels(tiling) / 16 * ceilDiv(columns(), 8), tiling.warps);
            row += number(tiles) * (fitted::kForProjectedTile + fitted::kForProduct * number(projectionSteps()));
        }
        return fitted::kForBlock + bandLines(tiling) * line + bandRows(tiling) * row;
    }

    double microseconds(Tiling const& tiling) const {
        Properties const& device = propertiesOf(mTask);
        int64_t const turns =
            ceilDiv(std::max<int64_t>(optimumOf(volume(blocks(tiling))), 1), device.multiprocessors).value;
        int64_t const resident = std::max<int64_t>(
            std::min(kRegisters / (registers(tiling) * 32 * tiling.warps), device.sharedBytes / sharedBytes(tiling)),
            1);
        auto const waves = static_cast<double>(ceilDiv(turns, resident).value);
        double const issuing = number(ceilDiv(turns * tiling.warps, 4)) * instructions(tiling);
        double const blockBytes =
            number(steps() * kStepBytes) * (4 * tiling.run * bandLines(tiling) + kSlabChannels * tiling.warps);
        double const waiting = waves * instructions(tiling) / fitted::kOwnPerMicrosecond +
                               bandLines(tiling) * fitted::kLineMicroseconds + fitted::kLatency;
        double const working = issuing / fitted::kIssuedPerMicrosecond + waiting +
                               number(turns) * blockBytes / fitted::kBytesPerMicrosecond;
        return std::max(working, mTask.estimate(0, fitted::kMemoryEfficiency));
    }

    void addEpilogue(Generator& generator, char const* name, char const* varies, Program const& program, size_t weights,
                     Shape const& shape) const {
        bool isVarying = false;
        for (size_t input = 1; input < inputCount(program); ++input) {
            isVarying = isVarying || variesAlong(inputOf(mTask, weights + input), channelSpace(shape), 0);
        }
        generator.constant(varies, isVarying);
        generator.epilogue(name, program, weights + 1, pixelSpace(shape));
    }

    void addProjection(Generator& generator) const {
        generator.type("Middle", middle());
        generator.type("ProjectionSum", accumulatorFor(middle()));
        generator.constant("kColumns", columns());
        generator.constant("kProjectionSteps", projectionSteps());
        generator.epilogue("projection", mBlock.projection, mBlock.projectingWeights() + 1,
                           pixelSpace(mTask.output().shape()));
        mFirst.addNarrowing(generator, middle(), resultOf(mBlock.epilogue, mTaps), mTask.output());
    }

    /// A lane gives the tensor cores 4 bytes of each 16, and loads those of a step at once.
    PackedWeights firstWeights() const {
        Packing packing{"bottleneck", kSlabChannels, kStepBytes};
        for (int64_t place = 0; place < steps() * kStepBytes; place += mFirst.elementBytes()) {
            int64_t const byte = place / 32 * 32 + place % 8 / 4 * 16 + place % 32 / 8 * 4 + place % 4;
            int64_t const depth = byte / mFirst.elementBytes();
            packing.depth.push_back(depth < mFirst.channels() ? depth : -1);
        }
        return packed(mTask.input(1), mFirst.element, std::move(packing));
    }

    PackedWeights lastWeights() const {
        Packing packing{"projection", 8, kStepBytes, axesBetween(0, mBlock.groups)};
        packing.depth.resize(projectionSteps() * kStepBytes / sizeOf(middle()), -1);
        return packed(projectingWeights(), middle(), std::move(packing));
    }

    static PackedWeights packed(Value weights, Type element, Packing packing) {
        constexpr int kUnpermuted = 2;
        return {{weights, toInt(weights.dim(0)), toInt(weights.dim(1)), 1},
                sizeOf(element) == 1 ? weights.type() : element,
                std::move(packing),
                kUnpermuted,
                1};
    }

    std::string tapsForm() const { return text("cuda.bottleneck taps ", stride()); }

    /// As bottleneck_window.cuh reads them.
    WeightLoader tapsLoader() const {
        return [taps = mTaps, form = tapsForm(), side = window(), step = stride(), words = tapWords(),
                slabs = slabs()](Site site) {
            return shareWeights(site, taps, form, [&] {
                std::vector<uint32_t> packed(slabs * side * words * kSlabChannels);
                for (int64_t from = 0; from < toInt(taps.count()); ++from) {
                    int64_t const channel = from / (side * side);
                    int64_t const line = channel / kSlabChannels * side + from / side % side;
                    int64_t const tap = from % side;
                    auto const word = [&](int64_t number) -> uint32_t& {
                        return packed[(line * words + number) * kSlabChannels + channel % kSlabChannels];
                    };
                    if (taps.type() == Type::kInt8) {
                        int64_t const byte = tap < kWordBytes ? tap : tap - step;
                        word(tap / kWordBytes) |= uint32_t{static_cast<uint8_t>(taps.integer(from))} << (8 * byte);
                    } else {
                        word(tap) = bitCast<uint32_t>(static_cast<float>(taps.real(from)));
                    }
                }
                return site.upload(packed.data(), packed.size() * sizeof(uint32_t));
            });
        };
    }

    Task mTask;
    ops::InvertedBottleneck mBlock;
    /// Only its input and its element.
    Product mFirst;
    Value mTaps;
};

class BottleneckKernel final : public WeightedKernel {
public:
    BottleneckKernel(Bottleneck const& bottleneck, std::string const& variant)
        : WeightedKernel(bottleneck.compile(variant), bottleneck.loaders()) {}

    Launcher configure(Shapes shapes, Site /*site*/) const override {
        return [launch = launchAt(shapes), taps = weights(1), projection = weights(2)](Run run) {
            launch(run, taps, projection);
        };
    }
};

KILN_REGISTER(registry) {
    addTactic<ops::InvertedBottleneck>(
        registry,
        [](Task const& task, std::string const& variant) -> KernelPtr {
            return std::make_unique<BottleneckKernel>(Bottleneck::of(task).value(), variant);
        },
        [](Task const& task) {
            std::optional<Bottleneck> const bottleneck = Bottleneck::of(task);
            return bottleneck ? bottleneck->offer() : Proposals();
        });
}

} // namespace
} // namespace kiln::cuda
