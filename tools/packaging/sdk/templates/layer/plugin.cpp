// A layer: the ONNX node Cube of the domain "my_plugin" gives factor * x^3.
#include <kiln/ops/schema.h>
#include <kiln/sdk/cuda_kernel.h>
#include <kiln/sdk/manifest.h>

using namespace kiln;

namespace {

// The node's attributes. Kiln stores them in plans.
struct Cube {
    double factor = 1;
    KILN_SCHEMA("my_plugin.Cube", KILN_FIELD(factor))
};

class CubeOp final : public Op {
    void infer(Node node, Inference result) const override {
        node.as<Cube>(); // Refuses an unknown attribute.
        if (node.inputCount() != 1 || node.input().type() != Type::kFloat32) {
            fail("it takes one float32 input");
        }
        result.output(Type::kFloat32, node.input().shape());
    }

    // The CPU code, and what every tactic is checked against.
    void reference(Node node, Run run) const override {
        auto const factor = static_cast<float>(node.as<Cube>().factor);
        float const* x = run.in<float>();
        float* y = run.out<float>();
        for (int64_t index = 0, count = volume(run.output()); index < count; ++index) {
            y[index] = factor * x[index] * x[index] * x[index];
        }
    }
};

char const* const kKernel = R"(
extern "C" __global__ void cube(float const* x, float* y, long long count, float factor) {
    long long const index = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (index < count) {
        y[index] = factor * x[index] * x[index] * x[index];
    }
})";

void launchCube(Cube const& cube, Run run, cuda::Launch launch) {
    int64_t const count = volume(run.output());
    launch(count, run.in(), run.out(), count, static_cast<float>(cube.factor));
}

} // namespace

KILN_REGISTER(registry) {
    registry.addOp<CubeOp>(Cube::op());
    registry.addTactic<cuda::KernelTactic<Cube>>("my_plugin.cube", Cube::op(), "cuda", kKernel, "cube", launchCube);
}

KILN_DESCRIBED_PLUGIN("my_plugin", manifest) { manifest.sample("halved", Cube{0.5}, {{3, 100}}); }
