// One convolution at known shapes, as cuDNN runs it.
#pragma once

#include "backends/cudnn/descriptor.h"
#include "backends/vendor/choice.h"
#include "backends/vendor/epilogue.h"

#include <array>

namespace kiln::cudnn {

/// All its tensors are dense, channels-last and of the arithmetic's type.
struct Convolution {
    Ints input;
    Ints weights;
    Ints output;
    Ints strides;
    Ints dilations;
    /// On both sides.
    Ints pads;
    vendor::Arithmetic arithmetic;
    /// Its activation is ReLU or absent.
    vendor::NativeEpilogue epilogue;
    bool isTransposed = false;
};

class Plan {
public:
    /// Takes cuDNN's suggestion number `rank` within `scratchBytes`, or the last such. Null when there is none.
    static std::shared_ptr<Plan> find(Convolution const& convolution, Site site, size_t rank, size_t scratchBytes);
    /// Like find(), but takes more scratch memory where it must, and fails where even that is no help.
    static std::shared_ptr<Plan> require(Convolution const& convolution, Site site, size_t rank, size_t scratchBytes);

    Plan(cudnnHandle_t library, Descriptor plan, vendor::NativeEpilogue const& epilogue);

    size_t scratchBytes() const { return mScratchBytes; }
    void launch(Run run, void const* input, void const* weights, void* output, void* scratch);

private:
    using Addresses = std::array<void const*, 6>;

    cudnnHandle_t mLibrary;
    Descriptor mPlan;
    vendor::NativeEpilogue mEpilogue;
    size_t mScratchBytes;
    /// Binding addresses allocates, so it is only done when they change.
    Addresses mAddresses{};
    std::optional<Descriptor> mBinding;
};

} // namespace kiln::cudnn
