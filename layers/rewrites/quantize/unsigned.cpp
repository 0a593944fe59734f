// On the CPU, a model's own int8 activations become uint8 with a zero point that is 128 higher, which stands for the
// same numbers. That is what x86 multiplies, and after a ReLU the zero point becomes 0, which needs no padding.
#include "layers/rewrites/support/quantized.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/pointwise.h>

namespace kiln::rewrites {
namespace {

/// Before Phase::kQuantize makes products of them.
constexpr auto kUnsignedPhase = static_cast<Phase>(350);

bool makeUnsigned(Node quantize, Graph const& graph, Environment environment) {
    Value const steps = quantize.output();
    std::vector<Node> const users = steps.users();
    auto const onlyDequantizes = [&](Node user) {
        return user.is<ops::Dequantize>() && !isPinned(user) && user.input() == steps && uniformNumber(user.input(2));
    };
    if (!isForCpu(environment) || steps.type() != Type::kInt8 || steps.isOutput() || users.empty() ||
        !uniformNumber(quantize.input(2)) || !std::ranges::all_of(users, onlyDequantizes)) {
        return false;
    }
    auto const shifted = [&](Node node, Value input) {
        Value const zero = graph.scalar(node.input(2).real() - INT8_MIN, Type::kUInt8);
        return repeat(graph, node, {input, node.input(1), zero});
    };
    Value const bytes = shifted(quantize, quantize.input());
    for (Node const user : users) {
        replace(graph, user.output(), shifted(user, bytes));
    }
    return true;
}

} // namespace

KILN_REGISTER(registry) { addRewrite<makeUnsigned>(registry, "unsigned-steps", ops::Quantize::op(), kUnsignedPhase); }

} // namespace kiln::rewrites
