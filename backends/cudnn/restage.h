// The launcher of kernels/cuda/restage.cuh, which pads, crops and folds images around a convolution.
#pragma once

#include <kiln/cuda.h>

namespace kiln::cudnn {

constexpr size_t kMostAxes = 3;

class Restage {
public:
    struct Form {
        Type from;
        Type to;
        int64_t channels;
        int64_t stagedChannels;
        /// For each spatial axis, how many pixels become one.
        Ints folds;
    };

    class Launch {
    public:
        void operator()(void const* from, void* to, void* stream) const;

    private:
        friend class Restage;

        struct Arguments {
            void const* from;
            void* to;
            int64_t batchStride;
            int64_t channelStride;
            int64_t strides[kMostAxes];
            int64_t lengths[kMostAxes] = {1, 1, 1};
            int64_t padsBefore[kMostAxes];
            int64_t stagedLengths[kMostAxes] = {1, 1, 1};
            int64_t packs;
        };

        cuda::VFunction const* mFunction = nullptr;
        Arguments mArguments{};
    };

    Restage(Task const& task, Form const& form);

    /// A negative pad crops. `staged` are the dimensions of the result.
    Launch configure(TensorShape const& source, Ints const& padsBefore, Ints const& staged) const;

private:
    int64_t mWidth;
    cuda::VFunction* mFunction;
};

} // namespace kiln::cudnn
