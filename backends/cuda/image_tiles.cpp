// A variant such as "40x8-512" has slices of 40 channels, 8 runs of pixels and 512 threads. One that ends in
// "-twice" takes two launches in place of a cluster.
#include "backends/cuda/image_tiles.h"

#include "backends/cuda/team.h"

#include <numeric>

namespace kiln::cuda {
namespace {

constexpr int64_t kLargestCluster = 8;
/// In floats. A block has 48 KiB of static shared memory.
constexpr int64_t kLargestInbox = 1024;
constexpr int64_t kPartCounts[] = {1, 2, 3, 4, 6, 8, 16, 32, 64, 128, 256};
/// Of one thread's registers.
constexpr int64_t kMostKeptBytes = 256;
constexpr int64_t kMostKeptPixels = 16;
constexpr int64_t kBatchBytes = 128;
constexpr int64_t kLongestBatch = 8;
/// By effort: of the way of sharing that looks best, and of each other. How clusters find their places is hard to
/// foresee.
constexpr int kMostOffers[] = {1, 5, 6, 6};
constexpr int kMostOtherOffers[] = {0, 1, 2, 2};

/// See "Fitting the estimates" in cuda-kernels.md. Rates are those of one multiprocessor.
namespace fitted {
constexpr double kWaveMicroseconds = 0.3;
constexpr double kBatchMicroseconds = 0.4;
constexpr double kClusterMicroseconds = 0.3;
constexpr double kSecondLaunchMicroseconds = 2.2;
constexpr double kWeightBytesPerMicrosecond = 62'000;
/// The multiprocessors come in groups, which larger clusters than pairs do not fill.
constexpr double kShareForClusters = 0.92;
/// Of the time to move each tensor once through memory, since L2 helps.
constexpr double kMovingOnce = 0.77;
constexpr double kReadingTwice = 0.97;
/// What a piece of a pixel's channels loses at its ends.
constexpr double kWastedBytes = 32;
/// Of the shorter of moving and computing, which overlap little.
constexpr double kExposedShare = 0.8;
} // namespace fitted

} // namespace

std::string ImageTiles::Tiling::variant() const {
    return text(slice, "x", parts, "-", threads, launchesTwice ? "-twice" : "");
}

ImageTiles::ImageTiles(Task const& task, ImageKernel kernel)
    : mTask(task), mKernel(std::move(kernel)),
      mSpace{task.output().shape(), {{0}, axesBetween(2, task.output().rank()), {1}}},
      mChannels(toInt(mSpace.length(2))),
      mWidth(widthDividing(mChannels, std::min(vectorWidth(task.inputs[0].type), 8))) {
    for (size_t index = 0; index < inputCount(mKernel.source); ++index) {
        mSourceBytes += static_cast<int64_t>(sizeOf(task.inputs[index].type));
    }
}

int64_t ImageTiles::sharers(Tiling const& tiling) const {
    return tiling.parts * (mKernel.imageFindings > 0 ? slices(tiling) : 1);
}

int64_t ImageTiles::findingsOfBlock(Tiling const& tiling) const {
    return mKernel.imageFindings > 0 ? mKernel.imageFindings : 3 * tiling.slice / mKernel.run;
}

Dim ImageTiles::findingFloats(Tiling const& tiling) const {
    return tiling.launchesTwice ? blocks(tiling) * findingsOfBlock(tiling) : 0;
}

int64_t ImageTiles::keptPixels(Tiling const& tiling) const {
    int64_t const most = std::clamp<int64_t>(rangeOf(mSpace.length(1)).max, 1, INT32_MAX);
    int64_t const pixels = ceilDiv(ceilDiv(most, tiling.parts), tiling.down).value;
    // Weights take registers too, and two launches gain nothing by keeping.
    int64_t const room = mKernel.weightBytes > 0 || tiling.launchesTwice ? kMostKeptBytes / 2 : kMostKeptBytes;
    return pixels <= kMostKeptPixels && pixels * mWidth * mSourceBytes <= room ? pixels : 0;
}

void ImageTiles::addTilings(int64_t slice, int64_t parts, std::vector<Tiling>& tilings) const {
    int64_t const across = slice / mWidth;
    int64_t const pixels = ceilDiv(std::max<int64_t>(optimumOf(mSpace.length(1)), 1), parts).value;
    int64_t const least = std::max(slice, mKernel.imageFindings);
    int64_t previous = 0;
    for (int64_t const most : {kLargestBlock / 2, kLargestBlock}) {
        int64_t const down = std::min(most / across, pixels);
        // The products of a kernel with weights keep all threads busy.
        int64_t const threads = mKernel.weightBytes > 0 ? most : roundUp(std::max(down * across, least), kWarp);
        if (least > most || std::exchange(previous, threads) == threads) {
            continue;
        }
        Tiling tiling{slice, parts, down, static_cast<int>(threads), false};
        if (sharers(tiling) <= (propertiesOf(mTask).architecture >= 90 ? kLargestCluster : 1) &&
            sharers(tiling) * findingsOfBlock(tiling) <= kLargestInbox) {
            tilings.push_back(tiling);
        }
        tiling.launchesTwice = true;
        if (sharers(tiling) > 1) {
            tilings.push_back(tiling);
        }
    }
}

std::vector<ImageTiles::Tiling> ImageTiles::tilings() const {
    std::vector<Tiling> tilings;
    int64_t const unit = std::lcm<int64_t>(mKernel.run, mWidth);
    for (int64_t slice = unit; slice <= std::min<int64_t>(mChannels, kLargestBlock); slice += unit) {
        for (int64_t const parts : kPartCounts) {
            if (mChannels % slice == 0 && (parts == 1 || parts <= optimumOf(mSpace.length(1)))) {
                addTilings(slice, parts, tilings);
            }
        }
    }
    return tilings;
}

double ImageTiles::microseconds(Tiling const& tiling) const {
    auto const number = [](Dim dim) { return static_cast<double>(optimumOf(dim)); };
    double const launch = mTask.device->traits().launchMicroseconds;
    int64_t const cluster = tiling.launchesTwice ? 1 : sharers(tiling);
    double const places = propertiesOf(mTask).multiprocessors * (cluster > 2 ? fitted::kShareForClusters : 1);
    double const turns = std::ceil(number(blocks(tiling)) / places);
    double const waves = std::ceil(turns * tiling.threads / mKernel.residentThreads);
    Dim const pixels = ceilDiv(mSpace.length(1), tiling.parts);
    bool const readsOnce = keptPixels(tiling) > 0 && !tiling.launchesTwice;

    double const waste = slices(tiling) > 1 ? fitted::kWastedBytes / number(tiling.slice * mSourceBytes) : 0;
    double const moving =
        (mTask.estimate(0) - launch) * (readsOnce ? fitted::kMovingOnce : fitted::kReadingTwice) * (1 + waste);
    double const computing = turns * (number(pixels * tiling.slice) / mKernel.elementsPerMicrosecond +
                                      number(tiling.slice * mKernel.weightBytes) / fitted::kWeightBytesPerMicrosecond);
    double const batches = readsOnce ? 1 : 2 * number(ceilDiv(pixels, tiling.down * kLongestBatch));
    double const sharing = (tiling.launchesTwice ? fitted::kSecondLaunchMicroseconds : 0) +
                           (cluster > 1 ? fitted::kClusterMicroseconds : 0);
    return launch + sharing + std::max(moving, computing) + fitted::kExposedShare * std::min(moving, computing) +
           waves * (fitted::kWaveMicroseconds + batches * fitted::kBatchMicroseconds);
}

Proposals ImageTiles::offer(Proposal proposal) const {
    Proposals proposals;
    std::vector<Tiling> all = tilings();
    std::ranges::stable_sort(all, {}, [&](Tiling const& tiling) { return microseconds(tiling); });
    auto const wayOf = [&](Tiling const& tiling) { return tiling.launchesTwice ? 2 : sharers(tiling) > 1 ? 1 : 0; };
    int offered[3] = {};
    for (Tiling const& tiling : all) {
        proposal.variant = tiling.variant();
        int const most = (wayOf(tiling) == wayOf(all.front()) ? kMostOffers : kMostOtherOffers)[mTask.effort];
        if (mTask.storedVariant != nullptr ? mTask.hasStored(proposal.variant) : offered[wayOf(tiling)]++ < most) {
            proposal.microseconds = microseconds(tiling);
            proposal.workspaceBytes = optimumOf(findingFloats(tiling)) * sizeof(float);
            proposals.push_back(proposal);
        }
    }
    return proposals;
}

Dispatch ImageTiles::compile(Tiling const& tiling, bool surveys, bool writes,
                             std::function<void(Generator&)> const& describe) const {
    size_t const sources = inputCount(mKernel.source);
    bool readsOnlyConstants = true;
    bool epilogueVaries = false;
    for (size_t index = sources; index < mTask.inputs.size(); ++index) {
        readsOnlyConstants = readsOnlyConstants && mTask.input(index).isConstant();
        epilogueVaries =
            epilogueVaries || (index >= mKernel.firstEpilogueOperand && variesAlong(inputOf(mTask, index), mSpace, 1));
    }
    int64_t const kept = keptPixels(tiling);
    Generator generator(mTask, findingFloats(tiling) * static_cast<int64_t>(sizeof(float)));
    generator.constant("kWidth", mWidth);
    generator.constant("kSlice", tiling.slice);
    generator.constant("kSlices", slices(tiling));
    generator.constant("kParts", tiling.parts);
    generator.constant("kSharers", sharers(tiling));
    generator.constant("kDown", tiling.down);
    generator.constant("kKeeps", kept > 0);
    generator.constant("kBatch",
                       kept > 0 ? kept : std::clamp<int64_t>(kBatchBytes / (mWidth * mSourceBytes), 1, kLongestBatch));
    generator.constant("kSurveys", surveys);
    generator.constant("kWrites", writes);
    generator.constant("kReadsOnlyConstants", readsOnlyConstants);
    generator.constant("kEpilogueVaries", epilogueVaries);
    generator.size("pixels", mSpace.length(1));
    generator.tensor("findings", scratch(Type::kFloat32, {findingFloats(tiling)}));
    generator.program("source", mKernel.source, inputsOf(mTask, sources), mSpace);
    generator.epilogue("epilogue", mKernel.epilogue, mKernel.firstEpilogueOperand, mSpace, mKernel.results);
    generator.view("y", outputOf(mTask), mSpace);
    describe(generator);
    auto const cluster = static_cast<uint32_t>(tiling.launchesTwice ? 1 : sharers(tiling));
    return generator.compile(mKernel.name, {{blocks(tiling), 1, 1}, tiling.threads, 0, {cluster, 1, 1}});
}

KernelPtr ImageTiles::create(std::string const& variant, std::function<void(Generator&)> const& describe) const {
    Tiling const tiling = named(tilings(), variant);
    return tiling.launchesTwice
               ? kernelOf({compile(tiling, true, false, describe), compile(tiling, false, true, describe)})
               : kernelOf({compile(tiling, true, true, describe)});
}

} // namespace kiln::cuda
