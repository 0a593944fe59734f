// The cost volume of stereo matching, for the ONNX node CostVolume of the domain "example":
// (left, right [N, C, H, W]) -> [N, disparities, H, W], the mean over C of left[x] * right[x - d], or 0 where x < d.
#include <kiln/ops/schema.h>
#include <kiln/sdk/cuda_kernel.h>
#include <kiln/sdk/manifest.h>

using namespace kiln;

namespace {

struct CostVolume {
    int64_t disparities = 1;
    KILN_SCHEMA("example.CostVolume", KILN_FIELD(disparities))
};

class CostVolumeOp final : public Op {
    void infer(Node node, Inference result) const override {
        Value const left = node.input(0), right = node.input(1);
        int64_t const disparities = node.as<CostVolume>().disparities;
        if (left.rank() != 4 || right.rank() != 4 || left.type() != Type::kFloat32 || right.type() != Type::kFloat32 ||
            disparities < 1) {
            fail("it takes two float32 images [N, C, H, W], and at least one disparity");
        }
        for (int64_t axis = 0; axis < 4; ++axis) {
            result.require(isEqual(left.dim(axis), right.dim(axis)), "the images differ: ", left.shape(), " and ",
                           right.shape());
        }
        result.output(Type::kFloat32, {left.dim(0), disparities, left.dim(2), left.dim(3)});
    }

    void reference(Node /*node*/, Run run) const override {
        int64_t const channels = run.input().dims[1], width = run.input().dims[3], plane = volume(run.input(), 2);
        int64_t const disparities = run.output().dims[1];
        float const *left = run.in<float>(0), *right = run.in<float>(1);
        for (int64_t index = 0, count = volume(run.output()); index < count; ++index) {
            int64_t const d = index / plane % disparities,
                          first = index / plane / disparities * channels * plane + index % plane;
            float sum = 0;
            for (int64_t channel = 0; channel < channels && index % width >= d; ++channel) {
                sum += left[first + channel * plane] * right[first + channel * plane - d];
            }
            run.out<float>()[index] = sum / static_cast<float>(channels);
        }
    }
};

// One thread for each result. Neighbours read neighbouring pixels, so memory bandwidth bounds it.
char const* const kKernel = R"(
extern "C" __global__ void costVolume(float const* left, float const* right, float* costs, long long count,
                                      long long channels, long long disparities, long long plane, long long width) {
    long long const index = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (index >= count) return;
    long long const d = index / plane % disparities;
    long long const first = index / plane / disparities * channels * plane + index % plane;
    float sum = 0;
    for (long long channel = 0; channel < channels && index % width >= d; ++channel)
        sum += left[first + channel * plane] * right[first + channel * plane - d];
    costs[index] = sum / channels;
})";

void launchCostVolume(CostVolume const& node, Run run, cuda::Launch launch) {
    TensorShape const& image = run.input();
    int64_t const count = volume(run.output());
    launch(count, run.in(0), run.in(1), run.out(), count, image.dims[1], node.disparities, volume(image, 2),
           image.dims[3]);
}

} // namespace

KILN_REGISTER(registry) {
    registry.addOp<CostVolumeOp>(CostVolume::op());
    registry.addTactic<cuda::KernelTactic<CostVolume>>("cost_volume.cuda", CostVolume::op(), "cuda", kKernel,
                                                       "costVolume", launchCostVolume);
}

KILN_DESCRIBED_PLUGIN("cost_volume", manifest) {
    manifest.sample("pair", CostVolume{5}, {{2, 3, 7, 33}, {2, 3, 7, 33}});
}
