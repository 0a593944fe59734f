#include "layers/common/rules.h"
#include "layers/common/walk.h"

#include <kiln/ops/movement.h>
#include <kiln/sdk/plugin.h>

namespace kiln::layers {
namespace {

class ConcatOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        int64_t const axis = node.as<ops::Concat>().axis;
        expectAtLeastInputs(node, 1);
        expectAxis(axis, node.input());
        Values const inputs = node.inputs();
        Shape shape = node.input().shape();
        shape[axis] = 0;
        for (Value const input : inputs) {
            expectType(input, node.input().type(), "each input");
            expectRank(input, node.input().rank(), "each input");
            for (int64_t other = 0; other < input.rank(); ++other) {
                if (other == axis) {
                    shape[axis] = shape[axis] + input.dim(axis);
                } else {
                    result.require(isEqual(shape[other], input.dim(other)), "the shapes ", node.input().shape(),
                                   " and ", input.shape(), " may differ only in axis ", axis);
                }
            }
        }
        result.output(node.input().type(), shape);
        if (isSmall(shape) && std::ranges::all_of(inputs, &Value::hasElements)) {
            result.elements(joinedElements(inputs, axis));
        }
    }

    void reference(Node node, Run run) const override {
        int64_t const axis = node.as<ops::Concat>().axis;
        TensorShape const& output = run.output();
        int64_t start = 0;
        for (size_t index = 0; index < node.inputCount(); ++index) {
            TensorShape const& input = run.input(index);
            copyStrided(dimsOf(input), sizeOf(input.type), run.in(index), stridesOf(input),
                        elementAt(run.out(), output.type, start * output.strides[axis]), stridesOf(output));
            start += input.dims[axis];
        }
    }

    /// Core asks for the inputs in order and keeps `origin` between the calls, so a wide concat takes linear time.
    bool place(Node node, size_t index, Dim* origin) const override {
        int64_t const axis = node.as<ops::Concat>().axis;
        if (index == 0) {
            std::fill_n(origin, node.input().rank(), Dim(0));
        } else {
            origin[axis] = origin[axis] + node.input(index - 1).dim(axis);
        }
        return true;
    }

private:
    static Shape joinedElements(Values const& inputs, int64_t axis) {
        Shape elements;
        // More rows than that can only be empty ones.
        int64_t const outerCount = std::min(volume(inputs[0].shape(), 0, axis).value, kMaxSymbolicElements);
        for (int64_t outer = 0; outer < outerCount; ++outer) {
            for (Value const input : inputs) {
                int64_t const length = volume(input.shape(), axis).value;
                Dim const* const first = input.info()->elements.data() + outer * length;
                elements.insert(elements.end(), first, first + length);
            }
        }
        return elements;
    }
};

KILN_REGISTER(registry) { registry.addOp<ConcatOp>(ops::Concat::op()); }

} // namespace
} // namespace kiln::layers
