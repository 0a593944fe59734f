#include "layers/common/rules.h"
#include "layers/control/storage.h"
#include "layers/control/subgraph.h"

#include <kiln/ops/control.h>

namespace kiln::layers {
namespace {

class IfOp final : public Op {
public:
    using Schema = ops::If;

    void infer(Node node, Inference result) const override {
        auto const branches = node.as<Schema>();
        expectAtLeastInputs(node, 1);
        expectType(node.input(), Type::kBool, "the condition");
        result.require(isEqual(node.input().count(), 1), "the condition must be one element, not ",
                       node.input().shape());
        checkArguments(branches.thenBranch, 0, inputsFrom(node, 1), "the then-branch");
        checkArguments(branches.elseBranch, 0, inputsFrom(node, 1), "the else-branch");
        Values const ifTrue = outputsOf(*branches.thenBranch);
        Values const ifFalse = outputsOf(*branches.elseBranch);
        if (ifTrue.size() != ifFalse.size()) {
            fail("its branches give ", ifTrue.size(), " and ", ifFalse.size(), " outputs");
        }
        for (size_t index = 0; index < ifTrue.size(); ++index) {
            expectAlike(ifFalse[index], ifTrue[index], "an output of the else-branch");
            Shape shape = ifTrue[index].shape();
            for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
                if (Dim const other = ifFalse[index].dim(axis); other != shape[axis]) {
                    shape[axis] = result.symbol(std::max(rangeOf(shape[axis]).max, rangeOf(other).max));
                }
            }
            result.output(ifTrue[index].type(), shape);
        }
    }

    void reference(Node node, Run run) const override { execute(node, run); }

    static void execute(Node node, Run run) {
        auto const branches = node.as<Schema>();
        bool const holds = Storage(run).read<uint8_t>(run.in()) != 0;
        deliver(node, run,
                callSubgraph(run, holds ? branches.thenBranch : branches.elseBranch, tensorsFrom(node, run, 1)));
    }
};

KILN_REGISTER(registry) { addControl<IfOp>(registry); }

} // namespace
} // namespace kiln::layers
