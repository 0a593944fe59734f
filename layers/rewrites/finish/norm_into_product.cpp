// On a GPU, a norm of many short rows and the matmul that takes them become one node.
#include "layers/rewrites/support/formula.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/normed_matmul.h>

namespace kiln::rewrites {
namespace {

/// After all others, and after pairs of products, which save more.
constexpr auto kLastPhase = static_cast<Phase>(static_cast<int32_t>(Phase::kFinish) + 97);

/// Timing each node by itself finds its tensors in the cache, so the contest cannot settle this alone. The limits are
/// those of "A norm in its product" in cuda-kernels.md.
bool gains(Node product) {
    constexpr int64_t kLeastDepth = 64;
    constexpr int64_t kShortDepth = 128;
    constexpr int64_t kMostDepth = 384;
    constexpr int64_t kFewWeights = int64_t{128} * 384;
    constexpr int64_t kMostWeights = int64_t{192} * 576;
    constexpr int64_t kSomeRows = 1000;
    constexpr int64_t kManyRows = 25000;
    Dim const rows = volume(product.input().shape(), 0, product.input().rank() - 1);
    int64_t const depth = toInt(product.input(1).dim(0));
    int64_t const weights = toInt(product.input(1).count());
    bool const isShort = depth <= kShortDepth;
    bool const endsCheaply = isCheap(product.as<ops::MatMul>().epilogue);
    bool const savesLaunch = isShort && endsCheaply && weights <= kFewWeights && optimumOf(rows) >= kSomeRows;
    bool const savesTraffic = (isShort || endsCheaply) && weights <= kMostWeights && optimumOf(rows) >= kManyRows;
    return rows.isConstant() && depth >= kLeastDepth && depth <= kMostDepth && (savesLaunch || savesTraffic);
}

bool multipliesIn16Bits(Value weights, Environment environment) {
    std::string const precision = environment.setting("precision");
    return precision == "fp16" || precision == "bf16" ||
           (sizeOf(weights.type()) == 2 && (precision == "fp32" || precision == "tf32"));
}

bool normIntoProduct(Node product, Graph const& graph, Environment environment) {
    Value const rows = product.input();
    Value const weights = product.input(1);
    Value const normal = source<ops::Reshape>(rows) ? rows.producer().input() : rows;
    Node const norm = source<ops::Normalize>(normal) ? normal.producer() : source<ops::GatherNormalize>(normal);
    if (environment.setting("backend") != "cuda" || !norm || norm.output() != normal || !weights.isConstant() ||
        weights.rank() != 2 || !multipliesIn16Bits(weights, environment) || !gains(product)) {
        return false;
    }
    Shape rowAxes = rows.shape();
    rowAxes.pop_back();
    ops::NormedMatMul const fused{norm.is<ops::Normalize>() ? ops::GatherNormalize{norm.as<ops::Normalize>()}
                                                            : norm.as<ops::GatherNormalize>(),
                                  product.as<ops::MatMul>().epilogue, rowAxes};
    if (fused.checked || !fused.twin.empty() || volume(normal.shape(), fused.firstAxis) != weights.dim(0) ||
        norm.inputCount() != fused.weightsInput()) {
        return false;
    }
    Values inputs = norm.inputs();
    for (size_t index = 1; index < product.inputCount(); ++index) {
        inputs.push_back(product.input(index));
        if (std::ranges::any_of(norm.outputs(), [&](Value output) { return mayDependOn(inputs.back(), output); })) {
            return false;
        }
    }
    Values const results = graph.addNode(fused, inputs).outputs();
    for (size_t index = 0; index < norm.outputCount(); ++index) {
        replace(graph, norm.output(index), results[index]);
    }
    return replace(graph, product.output(), results.back());
}

} // namespace

KILN_REGISTER(registry) { addRewrite<normIntoProduct>(registry, "norm-into-product", ops::MatMul::op(), kLastPhase); }

} // namespace kiln::rewrites
