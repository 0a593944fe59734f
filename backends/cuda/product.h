// A matmul or convolution, seen as rows x depth times depth x columns. It holds what the
// gemm_*.cuh kernels share: the window, the epilogue and the packing of the weights.
#pragma once

#include "backends/cuda/batch.h"
#include "backends/cuda/tactic.h"
#include "backends/cuda/weight_packing.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/window.h>

#include <optional>

namespace kiln::cuda {

/// What one warp hands to gemm_epilogue.cuh.
struct WarpTile {
    int slabs;
    int columns;
    /// That a thread may use.
    int registers;
    /// The most neighbouring columns that a lane can hold.
    int longestRun = kVectorBytes;
};

struct Product {
    /// Empty when tensor cores cannot take the node. It has one set of weights, which need not be constant.
    static std::optional<Product> of(Task const& task);
    /// For a node that does more than its first product. `shape` is its result's.
    static std::optional<Product> of(Task const& task, ops::Conv const& conv, Shape const& shape);
    static std::optional<Product> of(Task const& task, ops::MatMul const& matMul, Shape const& shape);

    Task task;
    /// The type in which the rows are multiplied.
    Type element;
    Program epilogue;
    /// The output, by rows and columns.
    Space space;
    /// Input 0 as [N, C, spatial...]. A matrix has no spatial axes, and an ungrouped image at least two.
    Operand image;
    /// [N, spatial...] of the output.
    Shape pixels;
    /// For each spatial axis.
    Ints window;
    Ints strides;
    Ints dilations;
    Shape padsBefore;
    Shape padsAfter;
    /// Each has its own share of the channels and of the columns.
    int64_t groups = 1;
    /// Of a fused convolution: what the image passes through on its way in.
    Program prologue;
    /// The one in which the channels are innermost. It also tells a convolution's weights from a matmul's.
    Layout layout = Layout::kChannelsLast;
    /// Among the node's inputs. The epilogue's operands follow.
    size_t weightsInput = 1;
    /// The type in which the epilogue's results are stored.
    Type result = task.outputs[0].type;
    /// Only with one may the depth and the columns vary. channels() and columns() then give those of the optimum.
    std::optional<Batch> batch;

    Dim rows() const { return space.length(0); }
    int64_t columns() const { return optimumOf(space.length(1)); }
    int64_t groupColumns() const { return columns() / groups; }
    /// Of one group.
    int64_t channels() const { return image.shape[1].value / groups; }
    int64_t taps() const { return volume(toShape(window)).value; }
    int elementBytes() const { return static_cast<int>(sizeOf(element)); }
    /// Whether it keeps the accuracy of FP32, by kernels/cuda/corrected.cuh. Other FP32 operands are rounded to TF32.
    bool isCorrected() const { return element == Type::kFloat32 && !task.allowsTf32; }
    /// Of the weights, for each step along the depth.
    int panels() const { return isCorrected() ? 2 : 1; }

    /// Takes input 0 as it lies.
    Proposal propose() const;
    /// Whether the image can be fetched where it lies, 16 bytes of channels at a time.
    bool liesWell() const;

    /// a.pixels(), a.window(), a.strides(), a.dilations(), a.pads(), kAxes and Element.
    void addWindow(Generator& generator) const;
    /// Of what becomes the elements: the image, or its prologue's result.
    Type sourceType() const { return prologue.empty() ? image.type : prologue.back().type; }
    /// kHasPrologue, and a.prologue<kWidth>(image, channel), which without one only widens.
    void addPrologue(Generator& generator) const;
    /// a.narrowing(), a function from a Pack of the prologue's results to one of elements.
    void addNarrowing(Generator& generator) const;
    /// Likewise from any numbers whose type in the graph is `from`. A warning that they saturate names `value`.
    void addNarrowing(Generator& generator, Type to, Type from, Value value) const;
    /// a.name(), and the constants `name`Form of gemm_epilogue.cuh. `fillsTiles` if no block has columns to leave out.
    void addEpilogue(Generator& generator, std::string const& name, WarpTile const& tile, bool fillsTiles) const;
    /// Those for "epilogue", with all else that gemm_epilogue.cuh needs, a.weights(), kStepBytes and kSteps. a.y() is
    /// the last output.
    void addTile(Generator& generator, WarpTile const& tile, bool fillsTiles, Packing const& packing) const;
    /// Of the epilogue, without its input 0.
    std::vector<Operand> operands() const;
    /// The columns that its programs take at once.
    int packWidth(WarpTile const& tile) const;
    /// The neighbouring columns that a lane holds: at least two.
    int runOf(WarpTile const& tile) const;
    PackedWeights packed(WarpTile const& tile, Packing packing) const;

    /// Makes the image a matrix, where its pixels are the rows and lie evenly apart.
    bool flatten();

private:
    int earlyBands(WarpTile const& tile, int run) const;
};

/// For the ways to run a product, each of which has offer() and variant().
template <typename Way>
Proposals offersOf(std::vector<Way> const& ways) {
    Proposals proposals;
    std::ranges::transform(ways, std::back_inserter(proposals), &Way::offer);
    return proposals;
}

/// Whether it needs one of the GPU's special functions, which are slow.
bool isTranscendental(Opcode opcode);
/// The time that one multiprocessor spends on passing so many elements through an epilogue or a prologue.
double programMicroseconds(Program const& program, int64_t elements);

} // namespace kiln::cuda
