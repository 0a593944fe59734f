// Non-maximum suppression.
#include "layers/common/numbers.h"
#include "layers/common/rules.h"

#include <kiln/ops/sampling.h>
#include <kiln/sdk/plugin.h>

#include <array>

namespace kiln::layers {
namespace {

/// In float32 like the threshold, so that an overlap that equals it is not pushed over.
struct Box {
    std::array<float, 2> low{};
    std::array<float, 2> high{};

    Box(double const* numbers, bool centered) {
        for (int axis = 0; axis < 2; ++axis) {
            auto const first = static_cast<float>(numbers[axis]);
            auto const second = static_cast<float>(numbers[axis + 2]);
            low[axis] = centered ? first - second / 2 : std::min(first, second);
            high[axis] = centered ? first + second / 2 : std::max(first, second);
        }
    }

    float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

    /// Intersection over union.
    float overlap(Box const& other) const {
        float shared = 1;
        for (int axis = 0; axis < 2; ++axis) {
            shared *= std::max(std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]), 0.0F);
        }
        return shared > 0 ? shared / (area() + other.area() - shared) : 0;
    }
};

class NmsOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        node.as<ops::Nms>();
        expectInputs(node, 5);
        Value const boxes = node.input(0);
        Value const scores = node.input(1);
        Value const limit = node.input(2);
        expectFloat(boxes, "the boxes");
        expectRank(boxes, 3, "the boxes");
        expectFloat(scores, "the scores");
        expectRank(scores, 3, "the scores");
        expectScalar(limit, Type::kInt64, "the limit");
        expectScalar(node.input(3), Type::kFloat32, "the overlap threshold");
        expectScalar(node.input(4), Type::kFloat32, "the score threshold");
        result.require(isEqual(boxes.dim(2), 4), "a box has 4 coordinates, not ", boxes.dim(2));
        requireEqual(result, boxes.dim(0), scores.dim(0), "the batch lengths of the boxes and the scores");
        requireEqual(result, boxes.dim(1), scores.dim(2), "the numbers of boxes and of scores");
        Dim const perClass = limit.hasElements() ? minOf(boxes.dim(1), maxOf(limit.elements()[0], 0)) : boxes.dim(1);
        result.output(Type::kInt64, {result.symbol(scores.dim(0) * scores.dim(1) * perClass), 3});
    }

    void reference(Node node, Run run) const override {
        bool const centered = node.as<ops::Nms>().centered;
        std::vector<double> const corners = loadInput<double>(run, 0);
        std::vector<double> const scores = loadInput<double>(run, 1);
        TensorShape const& shape = run.input(1);
        int64_t const count = shape.dims[2];
        Ints selected;
        for (int64_t image = 0; image < shape.dims[0]; ++image) {
            std::vector<Box> boxes;
            for (int64_t box = 0; box < count; ++box) {
                boxes.emplace_back(&corners[(image * count + box) * 4], centered);
            }
            for (int64_t kind = 0; kind < shape.dims[1]; ++kind) {
                for (int64_t const box :
                     survivors(run, boxes, scores.data() + (image * shape.dims[1] + kind) * count)) {
                    selected.insert(selected.end(), {image, kind, box});
                }
            }
        }
        run.resolve(node.symbols()[0], std::ssize(selected) / 3);
        storeOutput(run, selected);
    }

private:
    static Ints survivors(Run run, std::vector<Box> const& boxes, double const* scores) {
        int64_t const limit = *run.in<int64_t>(2);
        float const maxOverlap = *run.in<float>(3);
        float const minScore = *run.in<float>(4);
        Ints candidates;
        for (int64_t box = 0; box < std::ssize(boxes); ++box) {
            if (scores[box] > minScore) {
                candidates.push_back(box);
            }
        }
        std::stable_sort(candidates.begin(), candidates.end(),
                         [&](int64_t left, int64_t right) { return scores[left] > scores[right]; });
        Ints kept;
        for (int64_t const box : candidates) {
            auto const suppresses = [&](int64_t better) { return boxes[better].overlap(boxes[box]) > maxOverlap; };
            if (std::ssize(kept) < limit && std::ranges::none_of(kept, suppresses)) {
                kept.push_back(box);
            }
        }
        return kept;
    }
};

KILN_REGISTER(registry) { registry.addOp<NmsOp>(ops::Nms::op()); }

} // namespace
} // namespace kiln::layers
