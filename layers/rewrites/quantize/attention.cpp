// With "calibration.attention", the attention of an FP8 build multiplies 8-bit operands too.
#include "layers/rewrites/quantize/operands.h"
#include "layers/rewrites/quantize/worth.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/quantized_attention.h>

namespace kiln::rewrites {
namespace {

constexpr size_t kFactors = 3;

/// Null unless a view gives `value`.
Node viewBefore(Value value) {
    Node const node = value.producer();
    bool const isView = node.is<ops::Reshape>() || node.is<ops::Transpose>() || node.is<ops::Slice>();
    return isView && !isPinned(node) ? node : Node();
}

Value originOf(Value value) {
    Node const view = viewBefore(value);
    return view ? originOf(view.input()) : value;
}

/// What is to be rounded for each of q, k and v. Where they are views of one tensor, that is rounded as a whole by the
/// kernel that makes it. The steps of FP8 grow with the magnitude, so a shared scale costs them next to nothing.
Values sourcesOf(Node attention) {
    Values factors{attention.input(0), attention.input(1), attention.input(2)};
    Value const origin = originOf(factors[0]);
    bool const isShared = std::ranges::all_of(factors, [&](Value factor) { return originOf(factor) == origin; });
    return isShared ? Values(kFactors, origin) : factors;
}

/// `value`, with `steps` in place of the `source` that it is a view of.
Value viewOfSteps(Graph const& graph, Value value, Value source, Value steps) {
    return value == source
               ? steps
               : repeat(graph, value.producer(), {viewOfSteps(graph, value.producer().input(), source, steps)});
}

char const* obstacleOfAttention(Node node, Values const& sources) {
    auto const isPinnedValue = [](Value value) { return value.info()->hasStorage; };
    auto const suits = [](Dim size) { return size.isConstant() && size.value % 16 == 0 && size.value <= 256; };
    if (isPinned(node) || std::ranges::any_of(sources, isPinnedValue)) {
        return "its precision, or that of its input or output, was set";
    }
    if (node.input().type() > Type::kBFloat16) {
        return "its operands are not float32, float16 or bfloat16";
    }
    if (!suits(node.input(0).dim(3)) || !suits(node.input(2).dim(3)) || node.as<ops::Attention>().scale <= 0) {
        return "in 8 bits it needs a positive scale, and heads that are a multiple of 16 up to 256";
    }
    return nullptr;
}

bool useFloat8(Node node, Graph const& graph, Environment environment) {
    VRanges* const ranges = rangesOf(graph);
    auto schema = node.as<ops::QuantizedAttention>();
    if (ranges == nullptr || ranges->target() != Type::kFloat8 || !environment.flag("calibration.attention", false) ||
        !schema.epilogue.empty()) {
        return false;
    }
    auto const stayInFloat = [&](std::string const& reason) {
        return ranges->explain(node.info(), reason.c_str()), false;
    };
    Values const sources = sourcesOf(node);
    if (char const* const obstacle = obstacleOfAttention(node, sources)) {
        return stayInFloat(obstacle);
    }
    Reals found;
    for (Value const source : sources) {
        found.push_back(ranges->range(source.info()));
    }
    if (std::string const reason = whyNotWorthIt(node, environment); !reason.empty()) {
        return stayInFloat(reason);
    }
    if (!ranges->mayQuantize(node.info())) {
        return false;
    }
    if (std::ranges::count(found, 0) > 0) {
        return stayInFloat("no range is known for its queries, keys or values");
    }
    Values inputs = node.inputs();
    std::vector<Activation> factors;
    for (size_t index = 0; index < kFactors; ++index) {
        bool const isKnown = index > 0 && sources[index] == sources[0];
        factors.push_back(isKnown ? factors[0] : quantize(graph, sources[index], found[index], Type::kFloat8));
        inputs[index] = viewOfSteps(graph, inputs[index], sources[index], factors[index].steps);
    }
    schema.scale *= factors[0].scale * factors[1].scale;
    ProgramBuilder builder;
    int32_t const scaled = builder.apply(Opcode::kMultiply, builder.input(0, Type::kFloat32),
                                         builder.constant(factors[2].scale, Type::kFloat32));
    schema.epilogue = builder.finish(builder.cast(scaled, node.output().type()));
    return replace(graph, node.output(), graph.add(schema, inputs));
}

} // namespace

KILN_REGISTER(registry) {
    registry.addRewrite("use-8-bit-attention", ops::Attention::op(), Phase::kCalibrate, useFloat8);
}

} // namespace kiln::rewrites
