// Between a node's tensors and the kernels' pointers and sizes.
#pragma once

#include "kernels/cpu/element_map.h"

#include <kiln/sdk/tactic.h>

namespace kiln::cpu {

inline bool isByte(Type type) { return type == Type::kInt8 || type == Type::kUInt8; }

/// Whether FP32 kernels may stand in for a type, with conversions around them.
inline bool fitsFloat32(Type type) {
    return type == Type::kFloat32 || type == Type::kFloat16 || type == Type::kBFloat16;
}

/// Every tensor as FP32 in `layout`.
Proposal proposeFloat32(Task const& task, Layout layout, std::string variant = "");

/// Takes an input as it lies; in `layout` if it is blocked.
Format anyStrides(Task const& task, size_t input, Layout layout);

/// Whether an input lies as FP32 with its last axis contiguous, or of length 1.
bool hasContiguousRows(Task const& task, size_t input);

/// The dense layouts that differ for a tensor of `rank` axes.
std::vector<Layout> denseLayouts(int64_t rank);

/// For a variant that is the toText() of a dense layout.
Layout layoutNamed(std::string const& variant);

/// The shapes of the inputs from `first` up to `last`, after those in `leading`.
std::vector<TensorShape> inputShapes(Shapes shapes, size_t first, size_t last, std::vector<TensorShape> leading = {});

/// The axes of a dense tensor in memory order, with the strides of `inputs`, broadcast, and then its own.
Grid gridOver(TensorShape const& output, Layout layout, std::vector<TensorShape> const& inputs);

/// For a program that is not tied to the rows and columns of its tensors.
ElementMap mapOver(CompiledProgram const& program, TensorShape const& output, Layout layout,
                   std::vector<TensorShape> const& inputs);

std::vector<Type> typesOf(std::vector<TensorShape> const& inputs, TensorShape const& output);

inline float* floatWorkspace(Run run, int64_t count) {
    return count == 0 ? nullptr : static_cast<float*>(run.workspace(count * sizeof(float)));
}

/// The node's tensors at the optimum shapes, row-major: what an offer plans its workspace for.
class OptimumShapes final : public VShapes {
public:
    explicit OptimumShapes(Node node);

    TensorShape const* input(size_t index) const noexcept override { return &mInputs[index]; }
    TensorShape const* output(size_t index) const noexcept override { return &mOutputs[index]; }
    int64_t evaluate(Dim dim) const noexcept override { return optimumOf(dim); }

private:
    std::vector<TensorShape> mInputs;
    std::vector<TensorShape> mOutputs;
};

} // namespace kiln::cpu
