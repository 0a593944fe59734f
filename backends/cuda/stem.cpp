// Convolutions of images with few channels, by gemm_stem.cuh.
#include "backends/cuda/checks.h"
#include "backends/cuda/product.h"

#include <kiln/ops/window.h>

namespace kiln::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kSlabs = 2;
constexpr int kTileHeight = kWarps * kSlabs;
constexpr int kTileWidth = 16;
constexpr int kStepBytes = 32;
constexpr int kMostResidentBlocks = 3;
/// Of a patch. Each thread holds its share in registers.
constexpr int64_t kMostInputs = int64_t{64} * 32 * kWarps;

class Stem {
public:
    explicit Stem(Product product) : mProduct(std::move(product)) {}

    bool fits() const {
        return mProduct.window.size() == 2 && mProduct.channels() < 8 && mProduct.dilations[1] == 1 &&
               patchHeight() * patchWidth() * mProduct.channels() <= kMostInputs && residentBlocks() > 0;
    }

    Proposal offer() const {
        Proposal proposal = mProduct.propose();
        auto const outputs = static_cast<double>(optimumOf(volume(tiles())) * kTileHeight * kTileWidth * columnTiles() *
                                                 warpTile().columns);
        proposal.microseconds = 2 + mProduct.task.estimate(outputs * static_cast<double>(depthBytes()), 0.4);
        return proposal;
    }

    KernelPtr create() const {
        Generator generator(mProduct.task);
        mProduct.addTile(generator, warpTile(), warpTile().columns, packing());
        generator.constant("kChannels", mProduct.channels());
        generator.constant("kPixelChannels", pixelChannels());
        generator.constant("kLineSteps", lineElements() / stepElements());
        generator.constant("kPatchHeight", patchHeight());
        generator.constant("kPatchWidth", patchWidth());
        generator.constant("kResidentBlocks", residentBlocks());
        generator.sizes("tiles", tiles());
        generator.tensor("x", mProduct.image);
        Operand patch = scratch(mProduct.element, {});
        patch.keepsFinite = sizeOf(mProduct.image.type) > sizeOf(patch.type);
        generator.method("narrowing", isWatched(mProduct.task, patch)
                                          ? narrowingOf(generator, mProduct.task.input())
                                          : text("[](auto const& channels) { return toStored<Element, ",
                                                 patch.keepsFinite, ">(channels); }"));
        int64_t const resident = residentBlocks() * propertiesOf(mProduct.task).multiprocessors;
        Grid const grid{{minOf(volume(tiles()), std::max<int64_t>(resident / columnTiles(), 1)), columnTiles(), 1},
                        32 * kWarps,
                        static_cast<uint32_t>(sharedBytes())};
        return kernelOf({generator.compile("gemm_stem", grid)}, mProduct.packed(warpTile(), packing()));
    }

private:
    /// Every window must start at a multiple of 16 bytes.
    int64_t pixelChannels() const {
        return mProduct.channels() <= 4 && mProduct.strides[1] * mProduct.elementBytes() % 4 == 0 ? 4 : 8;
    }
    int64_t stepElements() const { return kStepBytes / mProduct.elementBytes(); }
    int64_t lineElements() const { return roundUp(mProduct.window[1] * pixelChannels(), stepElements()); }
    int64_t depth() const { return mProduct.window[0] * lineElements(); }
    int64_t depthBytes() const { return depth() * mProduct.elementBytes() * mProduct.panels(); }
    int64_t patchHeight() const {
        return (kTileHeight - 1) * mProduct.strides[0] + (mProduct.window[0] - 1) * mProduct.dilations[0] + 1;
    }
    int64_t patchWidth() const { return (kTileWidth - 1) * mProduct.strides[1] + lineElements() / pixelChannels(); }
    int64_t sharedBytes() const {
        return depthBytes() * warpTile().columns +
               patchHeight() * patchWidth() * pixelChannels() * mProduct.elementBytes();
    }
    int64_t residentBlocks() const {
        return std::min<int64_t>(propertiesOf(mProduct.task).sharedBytes / sharedBytes(), kMostResidentBlocks);
    }

    WarpTile warpTile() const {
        int64_t const columns = mProduct.columns();
        // Corrected weights are four times as large as 16-bit ones.
        return {kSlabs,
                columns <= 16                             ? 16
                : columns <= 32 || mProduct.isCorrected() ? 32
                : columns == 96                           ? 96
                                                          : 64,
                128};
    }
    int64_t columnTiles() const { return ceilDiv(mProduct.columns(), warpTile().columns).value; }
    Shape tiles() const {
        Shape const& pixels = mProduct.pixels;
        return {pixels[0], ceilDiv(pixels[1], kTileHeight), ceilDiv(pixels[2], kTileWidth)};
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
};

Proposals offer(Task const& task) {
    std::optional<Product> const product = Product::of(task);
    return product && Stem(*product).fits() ? Proposals{Stem(*product).offer()} : Proposals{};
}

KILN_REGISTER(registry) {
    auto const create = [](Task const& task) { return Stem(Product::of(task).value()).create(); };
    addTactic<ops::Conv>(registry, create, offer, ".stem");
}

} // namespace
} // namespace kiln::cuda
