// The tilings of gemm_wgmma.cuh.
#include "backends/cuda/mapped_weights.h"
#include "backends/cuda/tensor_map.h"
#include "backends/cuda/tiled.h"
#include "backends/cuda/wgmma_source.h"

#include <span>

namespace kiln::cuda {
namespace {

/// Variants are named after these numbers, so a row may go but must not change.
struct Form {
    /// Of 64 rows, for each warpgroup.
    int slabs;
    /// The warpgroups that share a tile.
    int teamGroups;
    int columns;
    /// With two, one multiplies while the other runs its epilogue.
    int teams;
    /// Two leave room for the next kernel to start, and to fetch its weights.
    int residentBlocks;
    /// The blocks of a cluster, which share out the depth of one tile.
    int splits = 1;
    /// Whether a step fetches its pixels once for a whole line of the window.
    bool slides = false;

    int rows() const { return 64 * slabs * teamGroups; }
    int groups() const { return teamGroups * teams; }
};

constexpr Form kForms[] = {
    // Small products.
    {.slabs = 1, .teamGroups = 1, .columns = 32, .teams = 1, .residentBlocks = 2},
    {.slabs = 1, .teamGroups = 1, .columns = 64, .teams = 1, .residentBlocks = 2},
    {.slabs = 1, .teamGroups = 1, .columns = 96, .teams = 1, .residentBlocks = 2},
    {.slabs = 1, .teamGroups = 1, .columns = 128, .teams = 1, .residentBlocks = 2},
    {.slabs = 1, .teamGroups = 2, .columns = 64, .teams = 1, .residentBlocks = 2},
    // Deep ones of few tiles.
    {.slabs = 1, .teamGroups = 1, .columns = 32, .teams = 1, .residentBlocks = 2, .splits = 2},
    {.slabs = 1, .teamGroups = 1, .columns = 32, .teams = 1, .residentBlocks = 2, .splits = 4},
    {.slabs = 1, .teamGroups = 1, .columns = 32, .teams = 1, .residentBlocks = 2, .splits = 8},
    {.slabs = 1, .teamGroups = 1, .columns = 64, .teams = 1, .residentBlocks = 2, .splits = 4},
    {.slabs = 1, .teamGroups = 1, .columns = 64, .teams = 1, .residentBlocks = 2, .splits = 8},
    {.slabs = 1, .teamGroups = 1, .columns = 96, .teams = 1, .residentBlocks = 2, .splits = 2},
    {.slabs = 1, .teamGroups = 1, .columns = 96, .teams = 1, .residentBlocks = 2, .splits = 4},
    {.slabs = 1, .teamGroups = 2, .columns = 96, .teams = 1, .residentBlocks = 1, .splits = 4},
    {.slabs = 1, .teamGroups = 2, .columns = 128, .teams = 1, .residentBlocks = 1, .splits = 2},
    // About one tile for each multiprocessor.
    {.slabs = 1, .teamGroups = 2, .columns = 96, .teams = 1, .residentBlocks = 1},
    {.slabs = 1, .teamGroups = 2, .columns = 128, .teams = 1, .residentBlocks = 1},
    {.slabs = 1, .teamGroups = 2, .columns = 192, .teams = 1, .residentBlocks = 1},
    {.slabs = 1, .teamGroups = 2, .columns = 256, .teams = 1, .residentBlocks = 1},
    {.slabs = 1, .teamGroups = 3, .columns = 128, .teams = 1, .residentBlocks = 1},
    {.slabs = 1, .teamGroups = 3, .columns = 192, .teams = 1, .residentBlocks = 1},
    // Several.
    {.slabs = 2, .teamGroups = 1, .columns = 32, .teams = 2, .residentBlocks = 1},
    {.slabs = 2, .teamGroups = 1, .columns = 64, .teams = 2, .residentBlocks = 1},
    {.slabs = 2, .teamGroups = 1, .columns = 96, .teams = 2, .residentBlocks = 1},
    {.slabs = 2, .teamGroups = 1, .columns = 128, .teams = 2, .residentBlocks = 1},
    {.slabs = 1, .teamGroups = 2, .columns = 64, .teams = 2, .residentBlocks = 1},
    {.slabs = 1, .teamGroups = 2, .columns = 128, .teams = 2, .residentBlocks = 1},
    // Windows over many pixels.
    {.slabs = 1, .teamGroups = 1, .columns = 32, .teams = 1, .residentBlocks = 2, .slides = true},
    {.slabs = 1, .teamGroups = 1, .columns = 64, .teams = 1, .residentBlocks = 2, .slides = true},
    {.slabs = 2, .teamGroups = 1, .columns = 32, .teams = 2, .residentBlocks = 1, .slides = true},
    {.slabs = 2, .teamGroups = 1, .columns = 64, .teams = 2, .residentBlocks = 1, .slides = true},
    {.slabs = 2, .teamGroups = 1, .columns = 128, .teams = 2, .residentBlocks = 1, .slides = true},
};
/// In FP32 a thread holds its sums twice, and its rows.
constexpr Form kCorrectedForms[] = {
    {.slabs = 1, .teamGroups = 1, .columns = 32, .teams = 1, .residentBlocks = 2},
    {.slabs = 1, .teamGroups = 1, .columns = 64, .teams = 1, .residentBlocks = 2},
    {.slabs = 1, .teamGroups = 1, .columns = 96, .teams = 1, .residentBlocks = 2},
    {.slabs = 1, .teamGroups = 1, .columns = 32, .teams = 1, .residentBlocks = 2, .splits = 2},
    {.slabs = 1, .teamGroups = 1, .columns = 32, .teams = 1, .residentBlocks = 2, .splits = 4},
    {.slabs = 1, .teamGroups = 1, .columns = 32, .teams = 1, .residentBlocks = 2, .splits = 8},
    {.slabs = 1, .teamGroups = 1, .columns = 64, .teams = 1, .residentBlocks = 2, .splits = 2},
    {.slabs = 1, .teamGroups = 1, .columns = 64, .teams = 1, .residentBlocks = 2, .splits = 4},
    {.slabs = 1, .teamGroups = 2, .columns = 64, .teams = 1, .residentBlocks = 1, .splits = 4},
    {.slabs = 1, .teamGroups = 2, .columns = 128, .teams = 1, .residentBlocks = 1, .splits = 2},
    {.slabs = 1, .teamGroups = 2, .columns = 64, .teams = 1, .residentBlocks = 1},
    {.slabs = 1, .teamGroups = 2, .columns = 96, .teams = 1, .residentBlocks = 1},
    {.slabs = 1, .teamGroups = 2, .columns = 128, .teams = 1, .residentBlocks = 1},
    {.slabs = 1, .teamGroups = 3, .columns = 64, .teams = 1, .residentBlocks = 1},
    {.slabs = 1, .teamGroups = 3, .columns = 96, .teams = 1, .residentBlocks = 1},
    {.slabs = 2, .teamGroups = 2, .columns = 64, .teams = 1, .residentBlocks = 1},
    {.slabs = 1, .teamGroups = 1, .columns = 128, .teams = 2, .residentBlocks = 1},
};

constexpr int kRegisterFile = 64 * 1024;
constexpr int kGroupThreads = 128;
constexpr int kMostStages = 16;
constexpr int kMostFetchedRows = 256;
constexpr int kBarrierBytes = 512;
/// The system keeps this much shared memory for each block.
constexpr int kReservedBytes = 1024;

/// The constants of Arrangement::microseconds(), fitted to an H200: see "Fitting the estimates" in cuda-kernels.md.
/// Times are in microseconds, and rates are those of one multiprocessor in a microsecond.
namespace fitted {
constexpr double kLatency = 1.3;
constexpr double kLoadedBytes = 1.2e5;
/// The bytes of a tile's rows, times its columns.
constexpr double kMultipliedBytes = 7.0e6;
constexpr double kTileChange = 0.1;
/// Of rows that are fetched as windows.
constexpr double kWindowSlowdown = 1.4;
/// What a row of a group costs beyond its bytes, and one that the TMA must fill up with zeros.
constexpr int64_t kGroupRowBytes = 48;
constexpr int64_t kPaddedGroupRowBytes = 160;
/// The share of the shorter of loop and epilogue that a second resident block hides. A second team hides all.
constexpr double kResidentOverlap = 0.7;
/// For a cluster to add up the parts of a split.
constexpr double kJoin = 0.7;
constexpr double kMemoryEfficiency = 0.9;
/// The share of the shorter of work and memory traffic that the longer does not hide.
constexpr double kUnhidden = 0.1;
} // namespace fitted

/// A form applied to a product.
class Arrangement {
public:
    Arrangement(TiledProduct const& product, Form const& form)
        : mProduct(product), mForm(form), mGpu(propertiesOf(product.task)),
          mFetched(form.slides ? product.paddedLines().value() : Product(product)),
          mRowTiles(form.slides ? ceilDiv(volume(mFetched.pixels), form.rows()) : product.rowTiles(form.rows())),
          mColumnTiles(product.groups == 1 ? ceilDiv(product.space.length(1), form.columns)
                                           : product.columnTiles(form.columns)),
          mTiles(mRowTiles * mColumnTiles), mClusters(mGpu.multiprocessors * form.residentBlocks / form.splits) {
        int64_t const columnTiles = product.columnTiles(form.columns);
        int64_t const evenClusters = mClusters / columnTiles * columnTiles;
        mKeepsWeights = !product.batch && form.splits == 1 && optimumOf(mTiles) > mClusters &&
                        16 * evenClusters >= 15 * mClusters && 3 * steps() * weightsBytes() <= 2 * roomBytes();
        mClusters = mKeepsWeights ? evenClusters : mClusters;
    }

    std::string variant() const {
        return text("wgmma-", mForm.rows(), "x", mForm.columns,
                    mForm.teams > 1 ? text("-teams", mForm.teams, "x", mForm.teamGroups) : "",
                    mForm.splits > 1 ? text("-split", mForm.splits) : "", mForm.slides ? "-slide" : "");
    }

    bool fits() const {
        return !mForm.slides || (fitsTensorMap(mFetched) && fetchedRows() <= kMostFetchedRows && stages() >= 2);
    }

    bool isPlausible() const {
        int64_t const blocks = optimumOf(mTiles) * mForm.splits;
        bool const isSmall = mForm.rows() * mForm.columns <= 64 * 64;
        if (!mProduct.fills(mForm.rows(), mForm.columns) || (!isSmall && 2 * blocks < mGpu.multiprocessors)) {
            return false;
        }
        if (mForm.splits > 1) {
            return mProduct.steps() >= 2 * mForm.splits &&
                   2 * blocks <= (1 + mForm.residentBlocks) * mGpu.multiprocessors;
        }
        return (mForm.teams == 1 && !mForm.slides) || blocks > mGpu.multiprocessors;
    }

    double microseconds() const {
        auto const rounds = static_cast<double>(ceilDiv(optimumOf(mTiles) * mForm.splits, mGpu.multiprocessors).value);
        int64_t const steps = ceilDiv(this->steps(), mForm.splits).value;
        // Narrow products wait for shared memory.
        int64_t const columns = std::max(mForm.columns, 32 + mForm.columns / 2);
        double const multiplying =
            static_cast<double>(steps * panels() * mForm.rows() * mProduct.stepBytes() * columns) /
            fitted::kMultipliedBytes;
        int64_t const prefetched =
            mForm.residentBlocks > 1 && rounds == 1 && !mProduct.mapsWeights() ? std::min(stages(), steps) / 2 : 0;
        double const bytes = static_cast<double>(steps * (rowsBytes() + mForm.rows() * groupPenalty())) *
                                 (mProduct.window.empty() ? 1 : fitted::kWindowSlowdown) +
                             static_cast<double>(mKeepsWeights ? 0 : (steps - prefetched) * weightsBytes());
        double const prologue =
            mProduct.prologue.empty()
                ? 0
                : programMicroseconds(mProduct.prologue, steps * rowsBytes() / mProduct.elementBytes());
        // About half of a prologue overlaps the rest.
        double const loop = std::max(multiplying, bytes / fitted::kLoadedBytes) + prologue / 2;
        double const epilogue = programMicroseconds(mProduct.epilogue, int64_t{mForm.rows()} * mForm.columns);
        double const overlap = mForm.teams > 1 ? 1 : mForm.residentBlocks > 1 ? fitted::kResidentOverlap : 0;
        double const later = fitted::kTileChange + loop + epilogue - overlap * std::min(loop, epilogue);
        double const working =
            loop + epilogue + (rounds - 1) * later + (mForm.splits > 1 ? fitted::kJoin + epilogue : 0);
        double const memory =
            mProduct.task.estimate(0, fitted::kMemoryEfficiency) - mProduct.task.device->traits().launchMicroseconds;
        return fitted::kLatency + std::max(working, memory) + fitted::kUnhidden * std::min(working, memory);
    }

    Dispatch compile() const {
        Generator generator(mProduct.task, mProduct.unfoldedBytes);
        mProduct.addTiles(generator, warpTile(), mRowTiles, mForm.columns,
                          !mKeepsWeights && mProduct.prefersRowsFirst());
        addFactors(generator);
        if (mProduct.isCorrected()) {
            generator.define(Wgmma{Type::kFloat32, mForm.columns, LeftOperand::kInRegisters}.source("startRounded"));
            generator.define(
                Wgmma{Type::kBFloat16, mForm.columns, LeftOperand::kInRegisters}.source("startCorrection"));
        }
        generator.constant("kTeamGroups", mForm.teamGroups);
        generator.constant("kTeams", mForm.teams);
        generator.constant("kResidentBlocks", mForm.residentBlocks);
        generator.constant("kSplits", mForm.splits);
        generator.constant("kKeepsWeights", mKeepsWeights);
        generator.constant("kMapsWeights", mProduct.mapsWeights());
        generator.constant("kStreamsRows", mProduct.streamsRows());
        generator.constant("kSlideTaps", slideTaps());
        generator.constant("kSlideRows", slideRows());
        generator.sizes("fetchedPixels", mFetched.pixels);
        generator.constant("kStages", stages());
        generator.constant("kProducerRegisters", producerRegisters());
        generator.constant("kConsumerRegisters", shiftsRegisters() ? consumerRegisters() : 0);
        auto const sharedBytes = static_cast<uint32_t>(fixedBytes() + stages() * stageBytes());
        generator.constant("kSharedBytes", sharedBytes);
        Dim const clusters = mForm.splits > 1 ? mTiles : minOf(mTiles, mClusters);
        auto const cluster = static_cast<uint32_t>(mForm.splits);
        return generator.compile("gemm_wgmma", {{clusters * cluster, 1, 1}, threads(), sharedBytes, {cluster, 1, 1}});
    }

    Product const& fetched() const { return mFetched; }
    int fetchedRows() const { return mForm.rows() + static_cast<int>((slideTaps() - 1) * slideRows()); }

    WarpTile warpTile() const {
        int const partsInFlight = mForm.splits > 1 && !shiftsRegisters() ? mForm.columns / 2 : 0;
        int const stepRegisters =
            mProduct.isCorrected() ? mForm.slabs * (mForm.columns / 2 + mProduct.stepBytes() / 4) : 0;
        // Four lanes can only trade among four pairs of columns each.
        return {mForm.slabs, mForm.columns, consumerRegisters() - std::max(partsInFlight, stepRegisters),
                mProduct.batch ? 8 : kVectorBytes};
    }

private:
    /// How the two operands lie, and the instruction that reads them so.
    void addFactors(Generator& generator) const {
        std::optional<Batch> const& batch = mProduct.batch;
        Wgmma const product{.element = mProduct.element,
                            .columns = mForm.columns,
                            .isRightTransposed = batch && batch->right.isTransposed(),
                            .isLeftTransposed = batch && batch->left.isTransposed()};
        generator.define(product.source("startProduct"));
        generator.constant("kIsBatched", batch.has_value());
        generator.constant("kRowsAreTransposed", product.isLeftTransposed);
        generator.constant("kWeightsAreTransposed", product.isRightTransposed);
        generator.constant("kBoxRows", batch ? batch->left.boxLines(mForm.rows()) : mForm.rows());
        generator.constant("kBoxColumns", batch ? batch->right.boxLines(mForm.columns) : mForm.columns);
        Shape const single(kItemAxes, 1);
        generator.sizes("items", batch ? batch->items() : single);
        generator.sizes("leftItems", batch ? batch->left.ownItems() : single);
        generator.sizes("rightItems", batch ? batch->right.ownItems() : single);
        generator.size("itemRows", mProduct.itemRows());
        generator.size("columnTiles", mColumnTiles);
        generator.size("steps",
                       batch ? ceilDiv(batch->left.depth() * mProduct.elementBytes(), mProduct.stepBytes()) : steps());
    }

    int consumerRegisters() const {
        int const groups = ceilDiv(threads() * mForm.residentBlocks, kGroupThreads).value;
        int const even = kRegisterFile / kGroupThreads / groups / 8 * 8;
        return shiftsRegisters() ? (even * groups - producerRegisters()) / mForm.groups() / 8 * 8 : even;
    }
    /// From the producer to the consumers, which needs a whole group on either side.
    bool shiftsRegisters() const { return mForm.residentBlocks == 1; }
    int producerRegisters() const { return mForm.groups() == 2 ? 40 : 32; }
    int threads() const { return mForm.groups() * kGroupThreads + (shiftsRegisters() ? kGroupThreads : 32); }

    int64_t groupPenalty() const {
        bool const isPadded = mProduct.channels() * mProduct.elementBytes() % mProduct.stepBytes() != 0;
        return mProduct.groups == 1 ? 0 : isPadded ? fitted::kPaddedGroupRowBytes : fitted::kGroupRowBytes;
    }
    int64_t slideTaps() const { return mForm.slides ? mProduct.window.back() : 1; }
    int64_t slideRows() const { return mForm.slides ? mProduct.dilations.back() : 0; }
    int64_t steps() const { return mProduct.steps() / slideTaps(); }
    int64_t panels() const { return mProduct.panels() * slideTaps(); }
    int64_t rowsBytes() const { return roundUp(fetchedRows(), 8) * mProduct.stepBytes(); }
    int64_t weightsBytes() const { return mForm.columns * panels() * mProduct.stepBytes(); }
    int64_t stageBytes() const { return rowsBytes() + (mKeepsWeights ? 0 : weightsBytes()); }
    int64_t roomBytes() const { return (mGpu.sharedBytes + kReservedBytes) / mForm.residentBlocks - kReservedBytes; }
    int64_t fixedBytes() const {
        return kBarrierBytes + (mKeepsWeights ? steps() * weightsBytes() : 0) +
               (mForm.splits > 1 ? 4 * mForm.rows() * mForm.columns : 0);
    }
    int64_t stages() const {
        int64_t const useful =
            ceilDiv(steps(), mForm.splits).value *
            (mForm.splits > 1 ? 1 : std::min<int64_t>(rangeOf(ceilDiv(mTiles, mClusters)).max, kMostStages));
        return std::min<int64_t>(
            {(roomBytes() - fixedBytes()) / stageBytes(), kMostStages, std::max<int64_t>(useful, 2)});
    }

    TiledProduct const& mProduct;
    Form mForm;
    Properties mGpu;
    /// Whose rows the TMA fetches.
    Product mFetched;
    Dim mRowTiles;
    Dim mColumnTiles;
    Dim mTiles;
    /// The most that run at once.
    int64_t mClusters;
    bool mKeepsWeights;
};

class WgmmaKernel final : public Kernel {
public:
    WgmmaKernel(TiledProduct product, Form const& form)
        : mProduct(std::move(product)), mForm(form), mArrangement(mProduct, form), mDispatch(mArrangement.compile()) {
        WarpTile const tile = mArrangement.warpTile();
        if (mProduct.batch) {
            mMapWeights = [this](Shapes shapes) {
                return RowMapper(mProduct.batch->right, shapes, mForm.columns, mProduct.stepBytes());
            };
        } else if (mProduct.mapsWeights()) {
            mMapWeights = mappingOfWeights(mProduct, tile);
        } else {
            mLoadWeights = mProduct.packed(tile, mProduct.packing());
        }
    }

    void load(Site site) override {
        if (mLoadWeights) {
            mWeights = std::exchange(mLoadWeights, nullptr)(site);
        }
        std::ranges::for_each(mProduct.firstDispatches, &Dispatch::load);
        mDispatch.load();
    }

    Launcher configure(Shapes shapes, Site /*site*/) const override {
        RowMapper const mapper =
            mProduct.batch
                ? RowMapper(mProduct.batch->left, shapes, mForm.rows(), mProduct.stepBytes())
                : RowMapper(mArrangement.fetched(), shapes, mArrangement.fetchedRows(), mProduct.stepBytes());
        if (mMapWeights) {
            return [multiply = Launch(mDispatch, shapes), mapper, weights = mMapWeights(shapes)](Run run) {
                multiply(run, std::array{mapper.mapAt(run.in()), weights.mapAt(run.in(1))});
            };
        }
        std::optional<Launch> unfold;
        if (!mProduct.firstDispatches.empty()) {
            unfold.emplace(mProduct.firstDispatches.front(), shapes);
        }
        return [unfold, multiply = Launch(mDispatch, shapes, mWeights.get()), mapper,
                unfoldedBytes = shapes.evaluate(mProduct.unfoldedBytes)](Run run) {
            if (unfold) {
                (*unfold)(run);
            }
            multiply(run, mapper.mapAt(unfold ? run.workspace(unfoldedBytes) : run.in()));
        };
    }

private:
    /// Its task has ended by the time of load() and configure().
    TiledProduct mProduct;
    Form mForm;
    Arrangement mArrangement;
    Dispatch mDispatch;
    WeightMapping mMapWeights;
    WeightLoader mLoadWeights;
    std::shared_ptr<void> mWeights;
};

} // namespace

std::vector<Tiling> wgmmaTilings(TiledProduct const& product) {
    std::vector<Tiling> tilings;
    if (propertiesOf(product.task).architecture != 90 || !fitsTensorMap(product)) {
        return tilings;
    }
    int64_t const mostSplits = !product.batch || product.batch->left.depth().isConstant() ? product.steps() : 1;
    bool const canSlide = product.paddedLines().has_value();
    for (Form const& form : product.isCorrected() ? std::span<Form const>(kCorrectedForms) : kForms) {
        if (form.splits > mostSplits || (form.slides && !canSlide)) {
            continue;
        }
        if (Arrangement const arrangement(product, form); arrangement.fits()) {
            tilings.push_back({arrangement.variant(), arrangement.microseconds(), arrangement.isPlausible(),
                               product.unfoldedBytes, arrangement.warpTile(), [&form](TiledProduct const& tiled) {
                                   return std::make_unique<WgmmaKernel>(tiled, form);
                               }});
        }
    }
    return tilings;
}

} // namespace kiln::cuda
