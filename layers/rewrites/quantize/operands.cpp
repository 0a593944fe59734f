#include "layers/rewrites/quantize/operands.h"

#include "layers/rewrites/quantize/signs.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/pointwise.h>
#include <kiln/ops/quantized.h>

namespace kiln::rewrites {
namespace {

/// With fewer input channels a layer is bound by memory, and its few sums do not average the rounding out.
constexpr int64_t kLeastChannels = 8;

} // namespace

VRanges* rangesOf(Graph const& graph) { return static_cast<VRanges*>(graph.raw().queryInterface(kRangesId, 1)); }

VMagnitudes* magnitudesOf(Graph const& graph) {
    return static_cast<VMagnitudes*>(graph.raw().queryInterface(kMagnitudesId, 1));
}

char const* obstacleBesideShapeOf(Node layer) {
    Value const weights = layer.input(1);
    if (isPinned(layer) || layer.input().info()->hasStorage) {
        return "its precision, or that of its input or output, was set";
    }
    if (!isFloat(weights.type()) || weights.type() == Type::kFloat64 || isEightBit(weights.type())) {
        return "its operands are not float32, float16 or bfloat16";
    }
    if (layer.is<ops::Deconv>()) {
        return "there is no 8-bit deconvolution";
    }
    if (!isFoldable(weights) || weights.count() == 0 || (layer.is<ops::MatMul>() && weights.rank() != 2)) {
        return "its second operand is not one constant set of weights";
    }
    return nullptr;
}

char const* obstacleOf(Node layer) {
    if (char const* const obstacle = obstacleBesideShapeOf(layer)) {
        return obstacle;
    }
    if (layer.is<ops::Conv>() && layer.as<ops::Conv>().groups > 1) {
        return "a grouped convolution is no faster in 8 bits";
    }
    return toInt(layer.input(1).dim(layer.is<ops::Conv>() ? 1 : 0)) < kLeastChannels
               ? "with fewer than 8 input channels it is no faster in 8 bits"
               : nullptr;
}

Type stepsTypeOf(Value value, Type target) {
    return target == Type::kInt8 && isNeverNegative(value) ? Type::kUInt8 : target;
}

Activation quantize(Graph const& graph, Value value, double range, Type target) {
    Type const type = stepsTypeOf(value, target);
    Value const scale = graph.scalar(range / largestStep(type), Type::kFloat32);
    Graph const named = graph.named(value.name() + "/quantized");
    return {named.add(ops::Quantize(), {value, scale, graph.scalar(0, type)}), scale.real()};
}

Span<float> inputMeans(VRanges& ranges, Node layer) {
    Value const input = layer.input();
    size_t const axis = input.axis(layer.is<ops::Conv>() ? 1 : -1);
    return input.shape()[axis].isConstant() ? ranges.channelMeans(input.info(), axis) : Span<float>();
}

} // namespace kiln::rewrites
