#include "layers/common/numbers.h"
#include "layers/generation/rules.h"

#include <kiln/ops/generation.h>
#include <kiln/sdk/plugin.h>

namespace kiln::layers {
namespace {

double gumbelNoise(uint64_t seed, uint64_t token) {
    uint64_t bits = seed + (token + 1) * 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30U) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27U) * 0x94d049bb133111ebU;
    return -std::log(-std::log((static_cast<double>((bits ^ bits >> 31U) >> 41U) + 0.5) * 0x1p-23));
}

/// The least score that top-k and top-p keep. The largest is 0.
double leastKept(std::vector<double> scores, int64_t topK, double topP) {
    double least = -INFINITY;
    if (topK > 0 && topK < std::ssize(scores)) {
        std::ranges::nth_element(scores, scores.begin() + topK - 1, std::greater());
        least = scores[topK - 1];
        std::erase_if(scores, [&](double score) { return score < least; });
    }
    if (topP < 1) {
        std::ranges::sort(scores, std::greater());
        double total = 0;
        for (double const score : scores) {
            total += std::exp(score);
        }
        double above = 0;
        for (size_t next = 0; next == 0 || (next < scores.size() && above < topP * total); ++next) {
            least = scores[next];
            above += std::exp(least);
        }
    }
    return least;
}

int64_t draw(std::vector<double>& scores, double temperature, int64_t topK, double topP, uint64_t seed) {
    std::ranges::replace_if(scores, [](double score) { return std::isnan(score); }, -INFINITY);
    if (double const largest = std::ranges::max(scores); temperature > 0 && std::isfinite(largest)) {
        for (double& score : scores) {
            score = (score - largest) / temperature;
        }
        double const least = leastKept(scores, topK, topP);
        for (size_t token = 0; token < scores.size(); ++token) {
            scores[token] = scores[token] < least ? -INFINITY : scores[token] + gumbelNoise(seed, token);
        }
    }
    return std::ranges::max_element(scores) - scores.begin();
}

class SampleOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        node.as<ops::Sample>();
        expectInputs(node, 5);
        Value const logits = node.input();
        expectNarrowFloat(logits, "the logits");
        expectRank(logits, 2, "the logits");
        expectWithin(toInt(logits.dim(1)), 1, 1 << 30, "the size of the vocabulary");
        requireList(result, node.input(1), Type::kFloat32, logits.dim(0), "the temperatures");
        requireList(result, node.input(2), Type::kInt32, logits.dim(0), "top-k");
        requireList(result, node.input(3), Type::kFloat32, logits.dim(0), "top-p");
        requireList(result, node.input(4), Type::kInt64, logits.dim(0), "the seeds");
        result.output(Type::kInt32, {logits.dim(0)});
    }

    void reference(Node /*node*/, Run run) const override {
        TensorShape const& logits = run.input();
        std::vector<double> scores(logits.dims[1]);
        for (int64_t row = 0; row < logits.dims[0]; ++row) {
            load(run.in<char>() + row * logits.dims[1] * sizeOf(logits.type), logits.type, 1, logits.dims[1],
                 scores.data());
            run.out<int32_t>()[row] = static_cast<int32_t>(draw(scores, run.in<float>(1)[row], run.in<int32_t>(2)[row],
                                                                run.in<float>(3)[row], run.in<uint64_t>(4)[row]));
        }
    }
};

KILN_REGISTER(registry) { registry.addOp<SampleOp>(ops::Sample::op()); }

} // namespace
} // namespace kiln::layers
