// What an operator of the model computes on its way, and fusion has left as a tensor, stays in FP32.
#include "layers/rewrites/support/rewrite.h"

#include <kiln/abi/inner_values.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/window.h>

namespace kiln::rewrites {
namespace {

bool keepInnerValues(Node node, Graph const& graph, Environment environment) {
    constexpr size_t kFactors = 2;
    if (node.info()->hasPrecision && node.info()->precision != Type::kFloat32) {
        return false;
    }
    bool const isProduct = node.is<ops::MatMul>() || node.is<ops::Conv>() || node.is<ops::Deconv>();
    bool changed = false;
    for (size_t index = 0; index < node.inputCount(); ++index) {
        Value const input = node.input(index);
        if (!innerValuesOf(graph.raw()).isMarked(*input.info())) {
            continue;
        }
        std::string const precision = environment.setting("precision");
        if (input.type() == Type::kFloat32 && (precision == "fp32" || precision == "tf32")) {
            continue;
        }
        if (!input.info()->hasStorage) {
            graph.raw().setStorage(input.info(), Type::kFloat32);
            changed = true;
        }
        // A product would round its factors to the build's precision, however they are stored.
        if (isProduct && index < kFactors && !node.info()->hasPrecision) {
            graph.raw().setPrecision(node.info(), Type::kFloat32);
            changed = true;
        }
    }
    return changed;
}

/// A node that it has touched takes part in no other rewrite.
constexpr auto kAfterAllFusions = static_cast<Phase>(static_cast<int32_t>(Phase::kFinish) + 90);

} // namespace

KILN_REGISTER(registry) { registry.addRewrite("keep-inner-values", "", kAfterAllFusions, keepInnerValues); }

} // namespace kiln::rewrites
