// One convolution at known shapes. Nothing here needs cuDNN or a GPU.
#pragma once

#include "backends/vendor/probe.h"
#include "backends/vendor/variant.h"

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

    /// Differs for any two convolutions.
    std::string description() const;
    /// The same sums, over a few small images. It does not depend on how many and how large the real ones are.
    Convolution specimen() const;
    vendor::Sums sums() const;
};

} // namespace kiln::cudnn
