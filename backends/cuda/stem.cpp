// Convolutions of images with few channels, by gemm_stem.cuh, or with a max pool by gemm_stem_pool.cuh.
#include "backends/cuda/product.h"
#include "backends/cuda/wgmma_source.h"

#include <kiln/ops/fused_conv.h>

namespace kiln::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kSlabs = 2;
constexpr int kWarpPixels = 16;
constexpr int kStepBytes = 32;
constexpr int kMostResidentBlocks = 3;
/// Of a patch. Each thread holds its share in registers.
constexpr int64_t kMostInputs = int64_t{64} * 32 * kWarps;
/// The pooled lines of a tile. Variants are named after these numbers.
constexpr int kTileLines[] = {1, 2, 4, 7};

class Stem {
public:
    /// `tileLines` is 0 without a pool.
    Stem(Product product, int tileLines)
        : mProduct(std::move(product)), mPool(mProduct.task.as<ops::FusedConv>().pool()), mTileLines(tileLines) {}

    std::string variant() const { return pools() ? text("pool-", mTileLines) : ""; }

    bool fits() const {
        return mProduct.groups == 1 && mProduct.window.size() == 2 && mProduct.channels() < 8 &&
               mProduct.dilations[1] == 1 && (!gathersFilters() || (mProduct.elementBytes() == 2 && !pools())) &&
               (pools() ? halves() : patchHeight() * patchWidth() * mProduct.channels() <= kMostInputs) &&
               residentBlocks() > 0;
    }

    Proposal offer() const {
        Proposal proposal = mProduct.propose();
        if (gathersFilters()) {
            bool const hasType = mProduct.task.inputs[1].type == mProduct.element;
            proposal.inputs[1] = {mProduct.element, hasType ? Layout::kStrided : Layout::kLinear};
        }
        int64_t blocks = optimumOf(volume(tiles())) * columnTiles();
        if (pools()) {
            // The last tile's loads overlap nothing.
            int64_t const multiprocessors = propertiesOf(mProduct.task).multiprocessors;
            blocks = roundUp(blocks, multiprocessors) + multiprocessors;
        }
        auto const outputs = static_cast<double>(blocks * tileHeight() * tileWidth() * warpTile().columns);
        proposal.variant = variant();
        proposal.microseconds =
            2 + mProduct.task.estimate(outputs * static_cast<double>(depthBytes()), usesWgmma() ? 0.5 : 0.4);
        return proposal;
    }

    KernelPtr create() const {
        Generator generator(mProduct.task);
        mProduct.addTile(generator, warpTile(), mProduct.columns() % warpTile().columns == 0, packing());
        generator.constant("kChannels", mProduct.channels());
        generator.constant("kPixelChannels", pixelChannels());
        generator.constant("kLineSteps", lineElements() / stepElements());
        generator.constant("kPatchHeight", patchHeight());
        generator.constant("kPatchWidth", patchWidth());
        generator.constant("kResidentBlocks", residentBlocks());
        generator.sizes("tiles", tiles());
        generator.tensor("x", mProduct.image);
        generator.constant("kGathersFilters", gathersFilters());
        if (gathersFilters()) {
            generator.tensor("filters", filters());
        }
        mProduct.addPrologue(generator);
        mProduct.addNarrowing(generator);
        generator.constant("kSwizzles", swizzles());
        if (pools()) {
            addPool(generator);
        }
        int64_t const resident = residentBlocks() * propertiesOf(mProduct.task).multiprocessors;
        Grid const grid{{minOf(volume(tiles()), std::max<int64_t>(resident / columnTiles(), 1)), columnTiles(), 1},
                        32 * kWarps,
                        static_cast<uint32_t>(sharedBytes())};
        return kernelOf({generator.compile(pools() ? "gemm_stem_pool" : "gemm_stem", grid)},
                        gathersFilters() ? WeightLoader() : mProduct.packed(warpTile(), packing()));
    }

private:
    bool gathersFilters() const { return !mProduct.task.input(1).isConstant(); }
    /// With two spatial axes, like the image.
    Operand filters() const {
        Operand filters = inputOf(mProduct.task, 1);
        if (filters.shape.size() == 3) {
            filters.shape.insert(filters.shape.begin() + 2, 1);
            filters.strides.insert(filters.strides.begin() + 2, 0);
        }
        return filters;
    }

    bool pools() const { return mTileLines > 0; }
    bool halves() const {
        auto const isShort = [](int64_t length) { return length == 2 || length == 3; };
        return mPool.strides == Ints{2, 2} && std::ranges::all_of(mPool.window, isShort);
    }
    /// A thread then holds all the steps of its windows.
    bool usesWgmma() const {
        constexpr int64_t kMostSteps = 16;
        return pools() && propertiesOf(mProduct.task).architecture == 90 && mProduct.elementBytes() == 2 &&
               depthBytes() <= kMostSteps * kStepBytes;
    }
    int64_t warpOutputs() const { return (kWarpPixels - mPool.window[1]) / 2 + 1; }
    /// In pixels of the convolution.
    int64_t tileHeight() const { return pools() ? 2 * (mTileLines - 1) + mPool.window[0] : kWarps * kSlabs; }
    int64_t tileWidth() const { return kWarpPixels + (pools() ? 2 * warpOutputs() * (kWarps - 1) : 0); }

    void addPool(Generator& generator) const {
        Shape convolved;
        for (size_t axis = 0; axis < 2; ++axis) {
            Dim const padded = mProduct.image.shape[axis + 2] + mProduct.padsBefore[axis] + mProduct.padsAfter[axis];
            convolved.push_back(
                floorDiv(padded - (mProduct.window[axis] - 1) * mProduct.dilations[axis] - 1, mProduct.strides[axis]) +
                1);
        }
        generator.sizes("convolved", convolved);
        generator.sizes("poolPads", mPool.padsBefore);
        generator.constant("kPoolHeight", mPool.window[0]);
        generator.constant("kPoolWidth", mPool.window[1]);
        generator.constant("kTileLines", mTileLines);
        int64_t const sharedLines = mProduct.dilations[0] > 1 ? 0 : mProduct.window[0] - mProduct.strides[0];
        generator.constant("kKeptSteps", std::max<int64_t>(sharedLines, 0) * lineElements() / stepElements());
        generator.constant("kUsesWgmma", usesWgmma());
        if (usesWgmma()) {
            generator.define(
                Wgmma{mProduct.element, warpTile().columns, LeftOperand::kInRegisters}.source("startProduct"));
        }
    }

    int64_t pixelBytes() const { return pixelChannels() * mProduct.elementBytes(); }
    bool swizzles() const { return pools() && pixelBytes() <= kVectorBytes; }
    /// Every window must start at a multiple of 16 bytes.
    int64_t pixelChannels() const {
        return mProduct.channels() <= 4 && mProduct.strides[1] * mProduct.elementBytes() % 4 == 0 ? 4 : 8;
    }
    int64_t stepElements() const { return kStepBytes / mProduct.elementBytes(); }
    int64_t lineElements() const { return roundUp(mProduct.window[1] * pixelChannels(), stepElements()); }
    int64_t depth() const { return mProduct.window[0] * lineElements(); }
    int64_t depthBytes() const { return depth() * mProduct.elementBytes() * mProduct.panels(); }
    int64_t patchHeight() const {
        return (tileHeight() - 1) * mProduct.strides[0] + (mProduct.window[0] - 1) * mProduct.dilations[0] + 1;
    }
    int64_t patchWidth() const {
        constexpr int64_t kSwizzledBytes = 256;
        int64_t const width = (tileWidth() - 1) * mProduct.strides[1] + lineElements() / pixelChannels();
        return swizzles() ? roundUp(width, kSwizzledBytes / pixelBytes()) : width;
    }
    int64_t sharedBytes() const {
        return depthBytes() * warpTile().columns + patchHeight() * patchWidth() * pixelBytes();
    }
    int64_t residentBlocks() const {
        return std::min<int64_t>(propertiesOf(mProduct.task).sharedBytes / sharedBytes(), kMostResidentBlocks);
    }

    WarpTile warpTile() const {
        int64_t const columns = mProduct.columns();
        // Corrected weights are four times as large as 16-bit ones.
        return {pools() ? 1 : kSlabs,
                columns <= 16                             ? 16
                : columns <= 32 || mProduct.isCorrected() ? 32
                : columns == 96 && !pools()               ? 96
                                                          : 64,
                128};
    }
    int64_t columnTiles() const { return ceilDiv(mProduct.columns(), warpTile().columns).value; }
    Shape tiles() const {
        Shape const& pixels = mProduct.pixels;
        return {pixels[0], ceilDiv(pixels[1], pools() ? mTileLines : tileHeight()),
                ceilDiv(pixels[2], pools() ? kWarps * warpOutputs() : tileWidth())};
    }

    Packing packing() const {
        Packing packing{text("stem", pixelChannels()), warpTile().columns, kStepBytes};
        for (int64_t index = 0; index < depth(); ++index) {
            int64_t const channel = index % pixelChannels();
            int64_t const across = index % lineElements() / pixelChannels();
            int64_t const tap = index / lineElements() * mProduct.window[1] + across;
            bool const exists = channel < mProduct.channels() && across < mProduct.window[1];
            packing.depth.push_back(exists ? channel * mProduct.taps() + tap : -1);
        }
        return packing;
    }

    Product mProduct;
    ops::Pool mPool;
    int mTileLines;
};

std::vector<Stem> stemsOf(Task const& task) {
    std::vector<Stem> stems;
    std::optional<Product> const product = Product::of(task);
    if (product && task.as<ops::FusedConv>().poolWindow.empty()) {
        stems.emplace_back(*product, 0);
    } else if (product) {
        for (int const lines : kTileLines) {
            stems.emplace_back(*product, lines);
        }
    }
    std::erase_if(stems, [](Stem const& stem) { return !stem.fits(); });
    return stems;
}

KILN_REGISTER(registry) {
    auto const offer = [](Task const& task) { return offersOf(stemsOf(task)); };
    auto const create = [](Task const& task, std::string const& variant) {
        return named(stemsOf(task), variant).create();
    };
    addTactic<ops::Conv>(registry, create, offer, ".stem");
    addTactic<ops::FusedConv>(registry, create, offer, ".stem");
}

} // namespace
} // namespace kiln::cuda
