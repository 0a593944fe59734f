// Ops whose output is their input seen through other strides.
#include "layers/common/rules.h"
#include "layers/common/walk.h"

#include <kiln/ops/movement.h>
#include <kiln/sdk/plugin.h>

KILN_PLUGIN("movement");

namespace kiln::layers {
namespace {

struct View {
    Dim offset;
    /// Empty when the input's strides allow no view.
    Shape strides;
};

class ViewOp : public Op {
public:
    void infer(Node node, Inference result) const final {
        expectInputs(node, 1);
        Value const input = node.input();
        Shape const shape = shapeOf(node, result);
        result.output(input.type(), shape);
        if (!input.hasElements() || !isSmall(shape)) {
            return;
        }
        View const seen = viewOf(node, shape, denseStrides(input.shape()));
        if (!seen.offset.isConstant() || !isStatic(seen.strides)) {
            return;
        }
        Shape elements;
        for (int64_t const offset : offsetsOf(toInts(shape), toInts(seen.strides))) {
            elements.push_back(input.elements().at(seen.offset.value + offset));
        }
        result.elements(elements);
    }

    bool view(Node node, Shape const& strides, Window& window) const final {
        Shape const shape = node.output().shape();
        View const seen = viewOf(node, shape, strides);
        window.offset = seen.offset;
        for (size_t axis = 0; axis < seen.strides.size(); ++axis) {
            window.strides[axis] = shape[axis] == 1 ? Dim(0) : seen.strides[axis];
        }
        return seen.strides.size() == shape.size();
    }

protected:
    virtual Shape shapeOf(Node node, Inference result) const = 0;
    virtual View viewOf(Node node, Shape const& shape, Shape const& strides) const = 0;

    static void copyThrough(Run run, int64_t offset, Ints const& strides) {
        TensorShape const& output = run.output();
        copyStrided(dimsOf(output), sizeOf(output.type), elementAt(run.in(), output.type, offset), strides, run.out(),
                    stridesOf(output));
    }
};

class ReshapeOp final : public ViewOp {
public:
    void reference(Node /*node*/, Run run) const override { copyBytes(run.out(), run.in(), bytesOf(run.output())); }

private:
    /// Neighbouring axes that step through memory as one.
    struct Stretch {
        Dim length;
        Dim stride;
    };

    Shape shapeOf(Node node, Inference result) const override {
        Shape shape = node.as<ops::Reshape>().shape;
        requireShape(result, shape);
        result.require(isEqual(volume(shape), node.input().count()), "the shape ", node.input().shape(),
                       " cannot become ", shape, ": their numbers of elements differ");
        return shape;
    }

    /// From the innermost to the outermost.
    static std::vector<Stretch> stretchesOf(Shape const& shape, Shape const& strides) {
        std::vector<Stretch> stretches;
        for (size_t axis = shape.size(); axis-- > 0;) {
            if (shape[axis] == 1) {
                continue;
            }
            if (!stretches.empty() && strides[axis] == stretches.back().length * stretches.back().stride) {
                stretches.back().length = stretches.back().length * shape[axis];
            } else {
                stretches.push_back({shape[axis], strides[axis]});
            }
        }
        return stretches;
    }

    View viewOf(Node node, Shape const& shape, Shape const& strides) const override {
        std::vector<Stretch> const stretches = stretchesOf(node.input().shape(), strides);
        if (stretches.empty() || volume(shape) == 0) {
            return {0, denseStrides(shape)};
        }
        // New axes must divide the stretches among them. The outermost needs no proof: the volumes agree.
        Shape result(shape.size());
        size_t current = 0;
        Dim covered = 1;
        for (size_t axis = shape.size(); axis-- > 0;) {
            result[axis] = stretches[current].stride * covered;
            covered = covered * shape[axis];
            if (covered == stretches[current].length && current + 1 < stretches.size()) {
                ++current;
                covered = 1;
            }
        }
        return {0, current + 1 == stretches.size() ? result : Shape()};
    }
};

template <typename List>
List permuted(List const& list, Ints const& order) {
    List result;
    for (int64_t const axis : order) {
        result.push_back(list[axis]);
    }
    return result;
}

class TransposeOp final : public ViewOp {
public:
    void reference(Node node, Run run) const override {
        copyThrough(run, 0, permuted(stridesOf(run.input()), node.as<ops::Transpose>().order));
    }

private:
    Shape shapeOf(Node node, Inference /*result*/) const override {
        Ints const order = node.as<ops::Transpose>().order;
        if (!std::ranges::is_permutation(order, axisOrder(Layout::kLinear, node.input().rank()))) {
            fail("the order ", order, " must name each axis of ", node.input().shape(), " once");
        }
        return permuted(node.input().shape(), order);
    }

    View viewOf(Node node, Shape const& /*shape*/, Shape const& strides) const override {
        return {0, permuted(strides, node.as<ops::Transpose>().order)};
    }
};

class SliceOp final : public ViewOp {
public:
    void reference(Node node, Run run) const override {
        auto const slice = node.as<ops::Slice>();
        int64_t offset = 0;
        Ints strides = stridesOf(run.input());
        for (size_t axis = 0; axis < strides.size(); ++axis) {
            offset += run.evaluate(slice.starts[axis]) * strides[axis];
            strides[axis] *= run.evaluate(slice.steps[axis]);
        }
        copyThrough(run, offset, strides);
    }

private:
    Shape shapeOf(Node node, Inference result) const override {
        auto const slice = node.as<ops::Slice>();
        Shape const whole = node.input().shape();
        expectEntries(slice.starts.size(), whole.size(), "'starts'");
        expectEntries(slice.sizes.size(), whole.size(), "'sizes'");
        expectEntries(slice.steps.size(), whole.size(), "'steps'");
        requireShape(result, slice.sizes);
        for (size_t axis = 0; axis < whole.size(); ++axis) {
            Dim const first = slice.starts[axis];
            Dim const size = slice.sizes[axis];
            Dim const step = slice.steps[axis];
            if (first == 0 && step == 1 && size == whole[axis]) {
                continue;
            }
            auto const isInside = [&](Dim index) { return minOf(isAtMost(0, index), isLess(index, whole[axis])); };
            result.require(maxOf(isEqual(size, 0), minOf(isInside(first), isInside(first + (size - 1) * step))), size,
                           " elements from ", first, " in steps of ", step, " do not fit in axis ", axis, " of ",
                           whole);
        }
        return slice.sizes;
    }

    View viewOf(Node node, Shape const& /*shape*/, Shape const& strides) const override {
        auto const slice = node.as<ops::Slice>();
        View seen;
        for (size_t axis = 0; axis < strides.size(); ++axis) {
            seen.offset = seen.offset + slice.starts[axis] * strides[axis];
            seen.strides.push_back(slice.steps[axis] * strides[axis]);
        }
        return seen;
    }
};

class ExpandOp final : public ViewOp {
public:
    void reference(Node /*node*/, Run run) const override {
        copyThrough(run, 0, broadcastStrides(run.input(), run.output().rank));
    }

private:
    Shape shapeOf(Node node, Inference result) const override {
        Shape const shape = node.as<ops::Expand>().shape;
        requireShape(result, shape);
        return result.broadcast(node.input().shape(), shape);
    }

    View viewOf(Node node, Shape const& shape, Shape const& strides) const override {
        Shape const own = node.input().shape();
        Shape result(shape.size() - own.size(), 0);
        for (size_t axis = 0; axis < own.size(); ++axis) {
            // A length that is only 1 at some runs is broadcast at those.
            Dim const repeats = own[axis] == shape[result.size()] ? Dim(0) : narrowed(isEqual(own[axis], 1));
            result.push_back(select(repeats, 0, strides[axis]));
        }
        return {0, result};
    }
};

KILN_REGISTER(registry) {
    registry.addOp<ReshapeOp>(ops::Reshape::op());
    registry.addOp<TransposeOp>(ops::Transpose::op());
    registry.addOp<SliceOp>(ops::Slice::op());
    registry.addOp<ExpandOp>(ops::Expand::op());
}

} // namespace
} // namespace kiln::layers
