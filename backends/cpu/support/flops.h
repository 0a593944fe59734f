// The arithmetic of a node at the optimum shapes, for estimates.
#pragma once

#include <kiln/ops/window.h>

namespace kiln::cpu {

inline double optimumProduct(Dim first, Dim second) {
    return static_cast<double>(optimumOf(first)) * static_cast<double>(optimumOf(second));
}

inline double matMulFlops(Node node) { return 2 * optimumProduct(node.output().count(), node.input().dim(-1)); }

/// Where no operand is reused from a register, as in pooling, a tap costs a load, which takes as long as two FMAs.
constexpr double kFlopsOfALoad = 4;

/// Also for a deconvolution.
inline double convFlops(Node node) {
    Value const pixels = node.is<ops::Deconv>() ? node.input() : node.output();
    bool const isDepthwise = node.input(1).dim(0) == node.as<ops::Conv>().groups;
    return (isDepthwise ? kFlopsOfALoad : 2) * optimumProduct(pixels.count(), volume(node.input(1).shape(), 1));
}

inline double poolFlops(Node node) {
    return kFlopsOfALoad * optimumProduct(node.output().count(), volume(toShape(node.as<ops::Pool>().window)));
}

} // namespace kiln::cpu
