// A matmul or convolution with one set of weights, seen as rows x depth times depth x columns. It holds what the
// gemm_*.cuh kernels share: the window, the epilogue and the packing of the weights.
#pragma once

#include "backends/cuda/tactic.h"
#include "backends/cuda/weight_packing.h"

#include <optional>

namespace kiln::cuda {

/// What one warp hands to gemm_epilogue.cuh.
struct WarpTile {
    int slabs;
    int columns;
    /// That a thread may use.
    int registers;
};

struct Product {
    /// Empty when tensor cores cannot take the node, or its weights are not constant.
    static std::optional<Product> of(Task const& task);
    static std::optional<Product> ofAnyWeights(Task const& task);

    Task task;
    /// The type in which the rows are multiplied.
    Type element;
    Program epilogue;
    /// The output, by rows and columns.
    Space space;
    /// Input 0 as [N, C, spatial...]. A matrix has no spatial axes, and an image at least two.
    Operand image;
    /// [N, spatial...] of the output.
    Shape pixels;
    /// For each spatial axis.
    Ints window;
    Ints strides;
    Ints dilations;
    Shape padsBefore;
    Shape padsAfter;

    Dim rows() const { return space.length(0); }
    int64_t columns() const { return space.length(1).value; }
    int64_t channels() const { return image.shape[1].value; }
    int64_t taps() const { return volume(toShape(window)).value; }
    int elementBytes() const { return static_cast<int>(sizeOf(element)); }
    /// Whether it keeps the accuracy of FP32, by kernels/cuda/corrected.cuh. Other FP32 operands are rounded to TF32.
    bool isCorrected() const { return element == Type::kFloat32 && !task.allowsTf32; }
    /// Of the weights, for each step along the depth.
    int panels() const { return isCorrected() ? 2 : 1; }
    /// The layout in which the channels are innermost.
    Layout layout() const;

    /// Takes input 0 as it lies.
    Proposal propose() const;
    /// The time that one multiprocessor spends on the epilogue of so many elements.
    double epilogueMicroseconds(int elements) const;

    /// a.pixels(), a.window(), a.strides(), a.dilations(), a.pads(), kAxes and Element.
    void addWindow(Generator& generator) const;
    /// All that gemm_epilogue.cuh needs, with a.weights(), kStepBytes and kSteps, for blocks of `tileColumns`.
    void addTile(Generator& generator, WarpTile const& tile, int tileColumns, Packing const& packing) const;
    /// The neighbouring columns that a lane holds: at least two.
    int runOf(WarpTile const& tile) const;
    PackedWeights packed(WarpTile const& tile, Packing packing) const;

    /// Makes the image a matrix, where its pixels are the rows and lie evenly apart.
    bool flatten();

private:
    int packWidth(WarpTile const& tile) const;
    int earlyBands(WarpTile const& tile, int run) const;
};

} // namespace kiln::cuda
