#include "backends/cuda/tiled.h"

#include "backends/cuda/mapped_weights.h"
#include "backends/cuda/window.h"

#include <kiln/ops/fused_conv.h>
#include <kiln/ops/quantized.h>

namespace kiln::cuda {
namespace {

/// By effort.
constexpr size_t kMostOffers[] = {1, 6, 12, SIZE_MAX};
constexpr int64_t kLargestWorkspace = int64_t{1} << 30;
/// An operand up to this size stays in L2.
constexpr int64_t kCachedBytes = int64_t{16} << 20;

bool needsUnfolding(Product const& product) { return product.channels() % vectorWidth(product.element) != 0; }

/// The product over the matrix that gemm_unfold.cuh makes.
TiledProduct unfolded(Product const& product) {
    int64_t const depth = roundUp(product.channels() * product.taps(), vectorWidth(product.element));
    Operand matrix = scratch(product.element, {product.rows(), depth});
    matrix.keepsFinite = product.sourceType() != product.element;
    Product flat{product.task, product.element, product.epilogue, product.space, matrix, {product.rows()}};
    flat.layout = product.layout;
    return {std::move(flat), product.rows() * depth * product.elementBytes()};
}

Dispatch compileUnfolding(Product const& product, Operand const& matrix, Dim workspaceBytes) {
    Generator generator(product.task, workspaceBytes);
    product.addWindow(generator);
    product.addPrologue(generator);
    generator.constant("kTaps", product.taps());
    generator.tensor("x", product.image);
    generator.tensor("unfolded", matrix);
    return generator.compile("gemm_unfold",
                             gridFor(product.rows() * floorDiv(matrix.shape[1], vectorWidth(matrix.type))));
}

/// On sm_90, mma.sync is left for what wgmma cannot take and for the highest effort.
std::vector<Tiling> tilingsOf(TiledProduct const& product) {
    if (product.mapsWeights()) {
        return canMapWeights(product) ? wgmmaTilings(product) : std::vector<Tiling>();
    }
    std::vector<Tiling> tilings = wgmmaTilings(product);
    bool const isWanted = tilings.empty() || product.task.effort == 3;
    for (Tiling& tiling : mmaTilings(product)) {
        tiling.isPlausible = tiling.isPlausible && isWanted;
        tilings.push_back(std::move(tiling));
    }
    return tilings;
}

/// Only unfolding has a prologue that knows of padding, and that can change the type.
bool isTileable(Product const& product) {
    if (product.task.self().is<ops::FusedConv>() && !product.task.as<ops::FusedConv>().poolWindow.empty()) {
        return false;
    }
    if (needsUnfolding(product)) {
        return product.groups == 1;
    }
    Product dense = product;
    dense.image.strides = denseStrides(dense.image.shape, Layout::kChannelsLast);
    return product.prologue.empty() || (product.image.type == product.element && dense.flatten());
}

Proposals offer(Task const& task) {
    std::optional<Product> product = Product::of(task);
    if (!product || !isTileable(*product)) {
        return {};
    }
    Proposal proposal = product->propose();
    product->flatten();
    if (!needsUnfolding(*product) &&
        (!product->liesWell() || (!product->prologue.empty() && !product->window.empty()))) {
        proposal.inputs[0] = {product->element, product->layout};
        product->image.strides = denseStrides(product->image.shape, Layout::kChannelsLast);
        product->flatten();
    }
    TiledProduct const tiled = needsUnfolding(*product) ? unfolded(*product) : TiledProduct{*product};
    // Past the optimum, a run without a limit asks for the workspace that it needs.
    int64_t const mostUnfolded = rangeOf(tiled.unfoldedBytes).max;
    int64_t const unfoldedBytes = mostUnfolded == INT64_MAX ? optimumOf(tiled.unfoldedBytes) : mostUnfolded;
    if (unfoldedBytes > kLargestWorkspace && task.storedVariant == nullptr) {
        return {};
    }

    DeviceTraits const traits = task.device->traits();
    double const unfolding = traits.launchMicroseconds +
                             4 * static_cast<double>(optimumOf(tiled.unfoldedBytes)) / traits.bytesPerMicrosecond;
    Proposals proposals;
    for (Tiling const& tiling : worthOffering(task, tilingsOf(tiled))) {
        proposal.variant = tiling.variant;
        proposal.microseconds = tiling.microseconds + (needsUnfolding(*product) ? unfolding : 0);
        // A split only pays at small sizes, so the largest would mostly waste the arena.
        proposal.workspaceBytes = unfoldedBytes + optimumOf(tiling.workspaceBytes - tiled.unfoldedBytes);
        if (tiled.mapsWeights()) {
            proposal.inputs[1] = formatForMapping(tiled);
        } else {
            proposal.packing = tiled.formFor(tiling.warpTile);
        }
        proposals.push_back(proposal);
    }
    return proposals;
}

KernelPtr create(Task const& task, std::string const& variant) {
    Product product = Product::of(task).value();
    product.flatten();
    TiledProduct tiled = needsUnfolding(product) ? unfolded(product) : TiledProduct{product};
    for (Tiling const& tiling : tilingsOf(tiled)) {
        if (tiling.variant == variant) {
            if (needsUnfolding(product)) {
                tiled.firstDispatches = {compileUnfolding(product, tiled.image, tiling.workspaceBytes)};
            }
            return tiling.create(tiled);
        }
    }
    fail("the tiled product has no variant '", variant, "' for this node");
}

} // namespace

std::vector<Tiling> worthOffering(Task const& task, std::vector<Tiling> tilings) {
    std::erase_if(tilings, [&](Tiling const& tiling) {
        return task.storedVariant != nullptr ? !task.hasStored(tiling.variant) : !tiling.isPlausible;
    });
    std::ranges::stable_sort(tilings, {}, &Tiling::microseconds);
    tilings.resize(std::min(tilings.size(), kMostOffers[task.effort]));
    return tilings;
}

int TiledProduct::stepBytes() const {
    int64_t const bytes = channels() * elementBytes();
    int step = 128;
    // Shorter steps cost more barriers, so they must save a quarter of the padded depth.
    while (step > 32 && 4 * roundUp(bytes, step / 2) <= 3 * roundUp(bytes, step)) {
        step /= 2;
    }
    return step;
}

bool TiledProduct::fills(int tileRows, int tileColumns) const {
    return (tileRows <= 64 || tileRows < 2 * optimumOf(itemRows())) &&
           (tileColumns <= 32 || tileColumns < 2 * groupColumns());
}

bool TiledProduct::prefersRowsFirst() const {
    // With dynamic rows that order costs a division before the first load, which weights that stay in L2 do not repay.
    return !batch && optimumOf(rows()) < groupColumns() &&
           (rows().isConstant() || columns() * steps() * stepBytes() > kCachedBytes);
}

bool TiledProduct::streamsRows() const {
    return task.input().soleUser() && !prefersRowsFirst() &&
           optimumOf(rows()) * channels() * elementBytes() > kCachedBytes;
}

std::optional<Product> TiledProduct::paddedLines() const {
    if (window.empty() || window.back() == 1 || strides.back() != 1 || groups > 1 || !padsBefore.back().isConstant() ||
        !padsAfter.back().isConstant()) {
        return std::nullopt;
    }
    int64_t const reach = (window.back() - 1) * dilations.back();
    // The zeros before a line also end the line before it.
    int64_t const shared = std::min({padsBefore.back().value, padsAfter.back().value, reach});
    if (shared < 0) {
        return std::nullopt;
    }
    Product lines = *this;
    lines.window.back() = 1;
    lines.padsAfter.back() = padsAfter.back() - shared;
    lines.pixels.back() = pixels.back() + (reach - shared);
    return lines;
}

std::string TiledProduct::formFor(WarpTile const& tile) const {
    return packed(tile, {text("taps", taps()), 0, stepBytes()}).form();
}

Packing TiledProduct::packing() const {
    int64_t const depth = task.input(1).count().value / columns();
    Packing packing{text("taps", taps()), 0, stepBytes()};
    for (int64_t tap = 0; tap < taps(); ++tap) {
        for (int64_t channel = 0; channel < tapSteps() * stepBytes() / elementBytes(); ++channel) {
            int64_t const place = channel * taps() + tap;
            packing.depth.push_back(place < depth ? place : -1);
        }
    }
    return packing;
}

void TiledProduct::addTiles(Generator& generator, WarpTile const& tile, Dim rowTiles, int tileColumns,
                            bool rowsFirst) const {
    bool const fillsTiles = batch ? isMultipleOf(space.length(1), tileColumns) : groupColumns() % tileColumns == 0;
    addTile(generator, tile, fillsTiles, packing());
    addPrologue(generator);
    if (!prologue.empty()) {
        addNarrowing(generator);
        generator.size("imageRows", volume(task.input().shape(), 2));
    }
    generator.constant("kGroups", groups);
    generator.constant("kGroupChannels", channels());
    generator.constant("kGroupColumns", groupColumns());
    generator.constant("kTileColumns", tileColumns);
    generator.constant("kPackedColumns", packed(tile, {}).tileColumns());
    generator.size("rowTiles", rowTiles);
    generator.constant("kColumnTiles", columnTiles(tileColumns));
    generator.constant("kTapSteps", tapSteps());
    generator.constant("kRowsFirst", rowsFirst);
}

KILN_REGISTER(registry) {
    addTactic<ops::MatMul>(registry, create, offer, ".tiled");
    addTactic<ops::Conv>(registry, create, offer, ".tiled");
    addTactic<ops::FusedConv>(registry, create, offer, ".tiled");
    addTactic<ops::QuantizedMatMul>(registry, create, offer, ".tiled");
    addTactic<ops::QuantizedConv>(registry, create, offer, ".tiled");
}

} // namespace kiln::cuda
