#include "layers/common/numbers.h"
#include "layers/common/rules.h"
#include "layers/indexing/slices.h"

#include <kiln/ops/indexing.h>
#include <kiln/sdk/plugin.h>

namespace kiln::layers {
namespace {

template <typename Number>
Number combined(ops::Combine combine, Number old, Number update) {
    switch (combine) {
    case ops::Combine::kAdd: return old + update;
    case ops::Combine::kMultiply: return old * update;
    case ops::Combine::kMin: return smaller(old, update);
    case ops::Combine::kMax: return larger(old, update);
    case ops::Combine::kReplace: break;
    }
    return update;
}

void scatterSlices(Run run, Slices const& slices, ops::Combine combine) {
    withNumber(run.input().type, [&]<typename Number>(Number) {
        std::vector<Number> data = loadInput<Number>(run);
        std::vector<Number> const updates = loadInput<Number>(run, 2);
        for (size_t slice = 0; slice < slices.numbers.size(); ++slice) {
            for (int64_t index = 0; slices.numbers[slice] != kOutside && index < slices.length; ++index) {
                Number& element = data[slices.numbers[slice] * slices.length + index];
                element = combined(combine, element, updates[slice * slices.length + index]);
            }
        }
        storeOutput(run, data);
    });
}

void inferScatter(Node node, Inference result, Shape const& updated, ops::Combine combine) {
    expectChoice(combine, ops::Combine::kMax, "'combine'");
    Value const updates = node.input(2);
    expectType(updates, node.input().type(), "the updates");
    expectRank(updates, std::ssize(updated), "the updates");
    for (int64_t axis = 0; axis < updates.rank(); ++axis) {
        result.require(isEqual(updates.dim(axis), updated[axis]), "the updates have the shape ", updates.shape(),
                       ", but the indices name ", updated);
    }
    result.output(node.input().type(), node.input().shape());
}

class ScatterElementsOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        auto const scatter = node.as<ops::ScatterElements>();
        expectInputs(node, 3);
        inferScatter(node, result, elementsShape(node, result, scatter.axis), scatter.combine);
    }

    void reference(Node node, Run run) const override {
        auto const scatter = node.as<ops::ScatterElements>();
        scatterSlices(run, elementSlices(run, scatter.axis, scatter.checked), scatter.combine);
    }
};

class ScatterNdOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        expectInputs(node, 3);
        inferScatter(node, result, coordinatesShape(node, result, 0), node.as<ops::ScatterNd>().combine);
    }

    void reference(Node node, Run run) const override {
        auto const scatter = node.as<ops::ScatterNd>();
        scatterSlices(run, coordinateSlices(run, 0, scatter.checked), scatter.combine);
    }
};

KILN_REGISTER(registry) {
    registry.addOp<ScatterElementsOp>(ops::ScatterElements::op());
    registry.addOp<ScatterNdOp>(ops::ScatterNd::op());
}

} // namespace
} // namespace kiln::layers
