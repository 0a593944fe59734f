// The tactics "cuda.<op>.tiled": products on tensor cores, by the kernels gemm_wgmma.cuh and gemm_mma.cuh.
#pragma once

#include "backends/cuda/product.h"

namespace kiln::cuda {

/// A product whose rows can be fetched 16 bytes at a time, cut into steps along its depth.
struct TiledProduct : Product {
    /// The bytes of the workspace that hold the image, where a first kernel unfolds it there.
    Dim unfoldedBytes = 0;
    /// That kernel, once compiled.
    std::vector<Dispatch> firstDispatches;

    /// Of one tap: 32, 64 or 128.
    int stepBytes() const;
    int64_t tapSteps() const { return ceilDiv(channels() * elementBytes(), stepBytes()).value; }
    int64_t steps() const { return taps() * tapSteps(); }
    /// Of one item of a batch, or else all.
    Dim itemRows() const { return batch ? batch->left.lines() : rows(); }
    Dim rowTiles(int tileRows) const { return (batch ? volume(batch->items()) : 1) * ceilDiv(itemRows(), tileRows); }
    int64_t columnTiles(int tileColumns) const { return groups * ceilDiv(groupColumns(), tileColumns).value; }
    /// Whether a tile is less than twice as large as the product can use, in both directions.
    bool fills(int tileRows, int tileColumns) const;

    /// See mapped_weights.h.
    bool mapsWeights() const { return batch || !task.input(1).isConstant(); }
    /// All tilings read it, so that an engine holds the weights once.
    Packing packing() const;
    /// For Offer::packing.
    std::string formFor(WarpTile const& tile) const;
    /// What addTile() gives, with a.rowTiles(), kTapSteps, kRowsFirst and what gemm_columns.cuh needs.
    void addTiles(Generator& generator, WarpTile const& tile, Dim rowTiles, int tileColumns, bool rowsFirst) const;
    /// Neighbouring tiles should share the larger operand, so that it leaves memory once.
    bool prefersRowsFirst() const;
    /// Whether the rows are read once and never again, and so many that they would push live tensors out of L2.
    bool streamsRows() const;

    /// The windows of one pixel along the last axis whose rows hold those of all taps along it: the pixels of the
    /// padded lines. Empty where the window does not slide by single pixels.
    std::optional<Product> paddedLines() const;
};

/// One way to run a TiledProduct.
struct Tiling {
    std::string variant;
    double microseconds;
    /// Whether it is worth offering at these shapes.
    bool isPlausible;
    Dim workspaceBytes;
    WarpTile warpTile;
    std::function<KernelPtr(TiledProduct const&)> create;
};

/// The best ones, as many as the effort asks for, or the one that a plan has stored.
std::vector<Tiling> worthOffering(Task const& task, std::vector<Tiling> tilings);

/// None where the GPU or the window rules the kernel out.
std::vector<Tiling> wgmmaTilings(TiledProduct const& product);
std::vector<Tiling> mmaTilings(TiledProduct const& product);

} // namespace kiln::cuda
