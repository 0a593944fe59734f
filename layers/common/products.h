// What convolution and matmul share with their 8-bit forms.
#pragma once

#include "layers/common/epilogue.h"

#include <kiln/ops/quantized.h>

namespace kiln::layers {

template <typename Schema>
constexpr bool kIsQuantized =
    std::is_same_v<Schema, ops::QuantizedConv> || std::is_same_v<Schema, ops::QuantizedMatMul>;

/// The type of the epilogue's input 0.
template <typename Schema>
Type sumTypeOf(Node node) {
    return kIsQuantized<Schema> ? Type::kFloat32 : node.input().type();
}

void expectFactorTypes(Type first, Type second, bool isQuantized);
void checkFactorTypes(Node node, bool isQuantized);

/// Checks the weights of a convolution that applies one matrix to each pixel.
Shape shapeAfterPixelConv(Inference result, Shape image, Value weights);

/// The inputs of an 8-bit product, with zeros that lengthen the summed axes to what tensor cores take. Empty when
/// they need none.
Values withAlignedDepth(Node node, Graph const& graph, int64_t inputAxis, int64_t weightAxis);

/// The inputs of an 8-bit product with the factors in float32, which holds them exactly.
Values withFloatFactors(Node node, Graph const& graph);

/// The last resort for an 8-bit product: the `Plain` op in float32.
template <typename Plain>
Values multiplyInFloat(Node node, Graph const& graph) {
    Node const product = graph.addNode(node.as<Plain>(), withFloatFactors(node, graph));
    graph.raw().setPrecision(product.info(), Type::kFloat32);
    return product.outputs();
}

} // namespace kiln::layers
