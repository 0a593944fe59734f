#include "layers/common/numbers.h"
#include "layers/common/rules.h"
#include "layers/common/walk.h"

#include <kiln/ops/movement.h>
#include <kiln/sdk/plugin.h>

namespace kiln::layers {
namespace {

class ConvertOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        node.as<ops::Convert>();
        expectInputs(node, 1);
        result.output(node.input().type(), node.input().shape());
    }

    void reference(Node /*node*/, Run run) const override {
        TensorShape const& from = run.input();
        TensorShape const& to = run.output();
        if (Task::isBlocked(from.layout) || Task::isBlocked(to.layout)) {
            fail("only a device's own tactic converts from ", from.layout, " to ", to.layout);
        }
        if (from.type == to.type) {
            return copyStrided(dimsOf(to), sizeOf(to.type), run.in(), stridesOf(from), run.out(), stridesOf(to));
        }
        if (!isFloat(from.type) || !isFloat(to.type)) {
            fail("a conversion from ", from.type, " to ", to.type, " needs a cast");
        }
        void const* const source = run.in();
        void* const target = run.out();
        forEachCopiedRow(dimsOf(to), stridesOf(from), stridesOf(to), [&](Row const& row) {
            convertFloats(elementAt(source, from.type, row.offsets[0]), from.type, row.steps[0], row.length,
                          elementAt(target, to.type, row.offsets[1]), to.type, row.steps[1]);
        });
    }
};

KILN_REGISTER(registry) { registry.addOp<ConvertOp>(ops::Convert::op()); }

} // namespace
} // namespace kiln::layers
