// Copies images into the form that cuDNN is fast on: dense, channels-last, padded or cropped, of type To. Blocks of
// kFold pixels become one pixel with as many times the channels, and zeros fill those up to kStagedChannels.
// A thread gathers kWidth channels of one staged pixel and stores them at once. Bound by memory.
//
// The source before this one includes prelude.cuh, and defines From, To and the constants.

/// As in backends/cudnn/restage.h.
struct RestageArguments {
    From const* from;
    To* to;
    Int64 batchStride;
    Int64 channelStride;
    Int64 strides[3];
    Int64 lengths[3];
    Int64 padsBefore[3];
    Int64 stagedLengths[3];
    Int64 packs;
};

extern "C" __global__ void __launch_bounds__(kThreads) restage(__grid_constant__ RestageArguments const a) {
    constexpr int kFold[3] = {kFold0, kFold1, kFold2};
    constexpr unsigned kPacksPerPixel = kStagedChannels / kWidth;
    beginKernel();
    unsigned const pack = blockIdx.x * kThreads + threadIdx.x;
    if (pack >= a.packs) {
        return;
    }
    unsigned rest = pack / kPacksPerPixel;
    int corner[3];
#pragma unroll
    for (int axis = 2; axis >= 0; --axis) {
        corner[axis] = int(rest % unsigned(a.stagedLengths[axis])) * kFold[axis] - int(a.padsBefore[axis]);
        rest /= unsigned(a.stagedLengths[axis]);
    }
    Pack<To, kWidth> values;
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) {
        unsigned const channel = pack % kPacksPerPixel * kWidth + lane;
        unsigned phase = channel / kChannels;
        Int64 offset = rest * a.batchStride + channel % kChannels * a.channelStride;
        bool exists = phase < kFold0 * kFold1 * kFold2;
#pragma unroll
        for (int axis = 2; axis >= 0; --axis) {
            int const position = corner[axis] + int(phase % kFold[axis]);
            phase /= kFold[axis];
            exists = exists && unsigned(position) < unsigned(a.lengths[axis]);
            offset += position * a.strides[axis];
        }
        values[lane] = exists ? convert<To>(a.from[offset]) : To();
    }
    storePack(a.to + Int64(pack) * kWidth, values);
}
