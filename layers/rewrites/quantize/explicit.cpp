// A convolution or matmul of two dequantized tensors becomes an 8-bit product. Quantize nodes move up and
// dequantize nodes down, past what only moves elements, so that tensors stay in 8 bits between the products.
#include "layers/rewrites/support/axes.h"
#include "layers/rewrites/support/quantized.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/window.h>

#include <span>

namespace kiln::rewrites {
namespace {

/// The producer of `value`, when it dequantizes 8 bits by constants. Else null.
Node dequantizerOf(Value value) {
    Node const node = source<ops::Dequantize>(value);
    return node && isEightBit(node.input().type()) && node.input(1).isConstant() && node.input(2).isConstant() ? node
                                                                                                               : Node();
}

/// Empty when `parameter` varies along another axis of the weights.
Reals byChannel(Value parameter, Channels const& channels) {
    if (std::optional<double> const number = uniformNumber(parameter)) {
        return Reals(channels.count(), *number); // NOLINT(modernize-return-braced-init-list): that would be a pair
    }
    Reals numbers;
    if (padded(parameter.shape(), kMaxRank) == padded(channels.weightShape(), kMaxRank)) {
        while (std::ssize(numbers) < channels.count()) {
            numbers.push_back(parameter.real(std::ssize(numbers)));
        }
    }
    return numbers;
}

bool fuseDequantized(Node layer, Graph const& graph, Environment environment) {
    Node const left = dequantizerOf(layer.input(0));
    Node const right = dequantizerOf(layer.input(1));
    if (!fusesQuantization(environment) || !left || !right || !right.input().isConstant() ||
        right.input().count() == 0 || layer.input().type() == Type::kFloat64 ||
        (layer.is<ops::MatMul>() && right.input().rank() != 2)) {
        return false;
    }
    Channels const channels(layer);
    std::optional<double> const scale = uniformNumber(left.input(1));
    std::optional<double> const zero = uniformNumber(left.input(2));
    Weights const weights{right.input(), byChannel(right.input(1), channels), byChannel(right.input(2), channels)};
    if (!scale || !zero || weights.scales.empty() || weights.zeros.empty()) {
        return false;
    }
    bool const isFloat8 = isFloat(left.input().type());
    if (isFloat8 != isFloat(right.input().type()) || (isFloat8 && (*zero != 0 || uniformNumber(right.input(2)) != 0))) {
        return false;
    }
    return replace(graph, layer.output(), multiplyIn8Bits(graph, layer, {left.input(), *scale, *zero}, weights));
}

bool lowerDequantize(Node view, Graph const& graph, Environment environment) {
    Node const dequantize = dequantizerOf(view.input());
    if (!fusesQuantization(environment) || !dequantize) {
        return false;
    }
    Values inputs = dequantize.inputs();
    inputs[0] = repeat(graph, view, {inputs[0]});
    for (Value& parameter : std::span(inputs).subspan(1)) {
        if (view.is<ops::Transpose>()) {
            parameter = transposeOperand(graph, parameter, view.as<ops::Transpose>().order);
        } else if (auto const shape = reshapedOperand(parameter.shape(), view.input().shape(), view.output().shape())) {
            parameter = ops::reshape(graph, parameter, *shape);
        } else {
            return false;
        }
    }
    return replace(graph, view.output(), repeat(graph, dequantize, inputs));
}

bool raiseQuantize(Node quantize, Graph const& graph, Environment environment) {
    Node const producer = quantize.input().producer();
    std::optional<double> const scale = uniformNumber(quantize.input(1));
    std::optional<double> const zero = uniformNumber(quantize.input(2));
    Type const type = quantize.output().type();
    if (!fusesQuantization(environment) || !producer || isPinned(producer) || !(scale > 0) || !zero) {
        return false;
    }
    if (dequantizerOf(quantize.input())) {
        return producer.input().type() == type && uniformNumber(producer.input(1)) == scale &&
               uniformNumber(producer.input(2)) == zero && replace(graph, quantize.output(), producer.input());
    }
    if (!quantize.input().soleUser() || !onlyPicksElements(producer, type)) {
        return false;
    }
    Values inputs = producer.inputs();
    for (Value& input : inputs) {
        input =
            repeat(graph, quantize, {input, graph.scalar(*scale, quantize.input(1).type()), graph.scalar(*zero, type)});
    }
    return replace(graph, quantize.output(), repeat(graph, producer, inputs));
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<fuseDequantized>(registry, "dequantize-into-conv", ops::Conv::op(), Phase::kQuantize);
    addRewrite<fuseDequantized>(registry, "dequantize-into-matmul", ops::MatMul::op(), Phase::kQuantize);
    addRewrite<lowerDequantize>(registry, "dequantize-after-reshape", ops::Reshape::op(), Phase::kQuantize);
    addRewrite<lowerDequantize>(registry, "dequantize-after-transpose", ops::Transpose::op(), Phase::kQuantize);
    addRewrite<raiseQuantize>(registry, "quantize-early", ops::Quantize::op(), Phase::kQuantize);
}

} // namespace kiln::rewrites
