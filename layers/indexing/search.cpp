// Ops that find positions.
#include "layers/common/numbers.h"
#include "layers/common/rules.h"
#include "layers/common/walk.h"

#include <kiln/ops/indexing.h>
#include <kiln/sdk/plugin.h>

namespace kiln::layers {
namespace {

class NonZeroOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        node.as<ops::NonZero>();
        expectInputs(node, 1);
        result.output(Type::kInt64, {node.input().rank(), result.symbol(node.input().count())});
    }

    void reference(Node node, Run run) const override {
        std::vector<double> const elements = loadInput<double>(run);
        Ints found;
        for (int64_t offset = 0; offset < std::ssize(elements); ++offset) {
            if (elements[offset] != 0) {
                found.push_back(offset);
            }
        }
        run.resolve(node.symbols()[0], std::ssize(found));
        auto* coordinate = run.out<int64_t>();
        for (int axis = 0; axis < run.input().rank; ++axis) {
            Lines const lines(run.input(), axis);
            for (int64_t const offset : found) {
                *coordinate++ = offset / lines.inner % lines.length;
            }
        }
    }
};

class TopKOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        auto const topK = node.as<ops::TopK>();
        expectInputs(node, 1);
        expectAxis(topK.axis, node.input());
        Shape shape = node.input().shape();
        result.require(minOf(isAtMost(0, topK.k), isAtMost(topK.k, shape[topK.axis])), "it cannot take ", topK.k,
                       " elements from axis ", topK.axis, " of ", shape);
        shape[topK.axis] = topK.k;
        result.output(node.input().type(), shape);
        result.output(Type::kInt64, shape);
    }

    void reference(Node node, Run run) const override {
        auto const topK = node.as<ops::TopK>();
        Lines const from(run.input(), topK.axis);
        Lines const to(run.output(), topK.axis);
        withNumber(run.input().type, [&]<typename Number>(Number) {
            std::vector<Number> const input = loadInput<Number>(run);
            std::vector<Number> values(volume(run.output()));
            for (int64_t line = 0; line < from.count(); ++line) {
                Number const* const first = input.data() + from.offset(line);
                Ints order = axisOrder(Layout::kLinear, from.length);
                std::stable_sort(order.begin(), order.end(), [&](int64_t left, int64_t right) {
                    return topK.largest ? isAbove(first[left * from.inner], first[right * from.inner])
                                        : isAbove(first[right * from.inner], first[left * from.inner]);
                });
                for (int64_t rank = 0; rank < to.length; ++rank) {
                    values[to.offset(line, rank)] = first[order[rank] * from.inner];
                    run.out<int64_t>(1)[to.offset(line, rank)] = order[rank];
                }
            }
            storeOutput(run, values);
        });
    }
};

KILN_REGISTER(registry) {
    registry.addOp<NonZeroOp>(ops::NonZero::op());
    registry.addOp<TopKOp>(ops::TopK::op());
}

} // namespace
} // namespace kiln::layers
