// Small networks that several test files build.
#pragma once

#include "tests/api/harness.h"

namespace kiln::test {

/// y = softmax(x . x transposed), for x [n, 2]: two steps with a tensor between them.
inline void addSimilarity(Net& net) {
    ITensor& x = *net->addInput("x", DataType::kFLOAT, Dims2(-1, 2));
    IShuffleLayer* const transposed = net->addShuffle(x);
    transposed->setFirstTranspose({{1, 0}});
    ILayer* const product = net->addMatrixMultiply(x, MatrixOperation::kNONE, out(transposed), MatrixOperation::kNONE);
    product->setName("product");
    product->setMetadata("from the model");
    ISoftMaxLayer* const softmax = net->addSoftMax(out(product));
    softmax->setAxes(0b10);
    net.mark(softmax);
    net.profile("x", {1, 2}, {2, 2}, {4, 2});
}

inline Array const kOnes{{2, 2}, {1, 1, 1, 1}};
inline Array const kHalves{{2, 2}, {0.5, 0.5, 0.5, 0.5}};

#ifndef KILN_TENSORRT_10
/// A convolution, a batch normalization and a dense layer, whose weights follow from `seed`.
struct SmallModel {
    explicit SmallModel(unsigned seed = 1) {
        kernel = net.weights(noise(8 * 4 * 9, seed));
        gain = net.weights(noise(8, seed + 1));
        dense = net.weights(noise(3 * 8 * 16, seed + 2));
        convolution = net->addConvolutionNd(*net->addInput("x", DataType::kFLOAT, Dims4(-1, 4, 6, 6)), 8, DimsHW(3, 3),
                                            kernel, net.weights(noise(8, 50)));
        convolution->setName("conv");
        ILayer* const norm =
            net->addScale(out(convolution), ScaleMode::kCHANNEL, net.weights(noise(8, 51)), gain, kNoWeights);
        norm->setName("norm");
        net.mark(
            net->addFullyConnected(out(net->addActivation(out(norm), ActivationType::kRELU)), 3, dense, kNoWeights));
        net->setWeightsName(dense, "dense.weight");
        net.profile("x", {1, 4, 6, 6}, {2, 4, 6, 6}, {4, 4, 6, 6});
    }

    static Arrays inputs() { return {{"x", {{2, 4, 6, 6}, noise(2 * 4 * 36, 60)}}}; }

    Net net;
    Weights kernel;
    Weights gain;
    Weights dense;
    ILayer* convolution;
};
#endif

} // namespace kiln::test
