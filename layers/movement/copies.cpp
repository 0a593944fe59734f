// Ops that copy their inputs into new memory.
#include "layers/common/numbers.h"
#include "layers/common/rules.h"
#include "layers/common/walk.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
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

/// One axis of a Pad: what is cropped, and then what is added.
struct Margins {
    Dim first;
    Dim kept;
    Dim before;
    Dim after;

    Margins(Dim length, Dim padBefore, Dim padAfter)
        : first(maxOf(-padBefore, 0)), kept(length - first - maxOf(-padAfter, 0)), before(maxOf(padBefore, 0)),
          after(maxOf(padAfter, 0)) {}

    /// The input position for an output position, or -1 for the fill. All members are constants.
    int64_t source(int64_t position, ops::PadMode mode) const {
        int64_t const index = position - before.value;
        int64_t const count = kept.value;
        switch (mode) {
        case ops::PadMode::kConstant: return index >= 0 && index < count ? first.value + index : -1;
        case ops::PadMode::kEdge: return first.value + std::clamp<int64_t>(index, 0, count - 1);
        case ops::PadMode::kWrap: return first.value + floorMod(index, count).value;
        case ops::PadMode::kReflect: break;
        }
        int64_t const phase = count == 1 ? 0 : floorMod(index, 2 * count - 2).value;
        return first.value + std::min(phase, 2 * count - 2 - phase);
    }
};

class PadOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        auto const pad = node.as<ops::Pad>();
        expectInputs(node, 2);
        expectScalar(node.input(1), node.input().type(), "the fill");
        expectChoice(pad.mode, ops::PadMode::kWrap, "'mode'");
        Shape shape = node.input().shape();
        expectEntries(pad.before.size(), shape.size(), "'before'");
        expectEntries(pad.after.size(), shape.size(), "'after'");
        for (size_t axis = 0; axis < shape.size(); ++axis) {
            Margins const margins(shape[axis], pad.before[axis], pad.after[axis]);
            result.require(isAtMost(0, margins.kept), "the pads ", pad.before[axis], " and ", pad.after[axis],
                           " crop more than all of axis ", axis, " of ", node.input().shape());
            if (pad.mode != ops::PadMode::kConstant) {
                result.require(maxOf(isLess(0, margins.kept), isEqual(margins.before + margins.after, 0)), "axis ",
                               axis, " of ", node.input().shape(), " has no element to make a border from");
            }
            shape[axis] = shape[axis] + pad.before[axis] + pad.after[axis];
        }
        result.output(node.input().type(), shape);
    }

    void reference(Node node, Run run) const override {
        auto const pad = node.as<ops::Pad>();
        TensorShape shape = run.input();
        std::vector<char> padded(run.in<char>(), run.in<char>() + bytesOf(shape));
        for (int axis = 0; axis < shape.rank; ++axis) {
            if (pad.before[axis] == 0 && pad.after[axis] == 0) {
                continue;
            }
            Margins const margins(shape.dims[axis], run.evaluate(pad.before[axis]), run.evaluate(pad.after[axis]));
            Ints sources;
            for (int64_t position = 0; position < run.output().dims[axis]; ++position) {
                sources.push_back(margins.source(position, pad.mode));
            }
            Lines const lines(shape, axis);
            shape.dims[axis] = std::ssize(sources);
            std::vector<char> next(bytesOf(shape));
            takeSlices(padded.data(), lines, sizeOf(shape.type), sources, run.in(1), next.data());
            padded = std::move(next);
        }
        copyBytes(run.out(), padded.data(), padded.size());
    }

    Values expand(Node node, Graph const& graph) const override {
        auto const pad = node.as<ops::Pad>();
        Value padded = node.input();
        for (int64_t axis = 0; axis < padded.rank(); ++axis) {
            Margins const margins(padded.dim(axis), pad.before[axis], pad.after[axis]);
            if (margins.kept != padded.dim(axis)) {
                padded = ops::slice(graph, padded, axis, margins.first, margins.kept);
            }
            if (margins.before != 0 || margins.after != 0) {
                padded = pad.mode == ops::PadMode::kConstant
                             ? addFill(graph, padded, axis, margins, node.input(1))
                             : ops::gather(graph, padded, borderIndices(graph, margins, pad.mode), axis);
            }
        }
        // The lengths are equal at every run, but may be spelled differently.
        return {graph.add(ops::Reshape{node.output().shape()}, {padded})};
    }

private:
    static Value addFill(Graph const& graph, Value input, int64_t axis, Margins const& margins, Value fill) {
        Values parts{input};
        Shape shape = input.shape();
        if (margins.before != 0) {
            shape[axis] = margins.before;
            parts.insert(parts.begin(), ops::expand(graph, fill, shape));
        }
        if (margins.after != 0) {
            shape[axis] = margins.after;
            parts.push_back(ops::expand(graph, fill, shape));
        }
        return ops::concat(graph, parts, axis);
    }

    static Value borderIndices(Graph const& graph, Margins const& margins, ops::PadMode mode) {
        auto const with = [&](Opcode opcode, Value left, Dim right) {
            return ops::compute(graph, opcode, {left, ops::literal(graph, {right}, {})});
        };
        Value const index =
            with(Opcode::kSubtract, ops::iota(graph, margins.before + margins.kept + margins.after), margins.before);
        Dim const last = margins.kept - 1;
        if (mode == ops::PadMode::kEdge) {
            return with(Opcode::kMin, with(Opcode::kMax, index, 0), last);
        }
        if (mode == ops::PadMode::kWrap) {
            return with(Opcode::kModulo, index, margins.kept);
        }
        Value const phase = with(Opcode::kModulo, with(Opcode::kAdd, index, last), last * 2);
        return ops::compute(graph, Opcode::kAbs, {with(Opcode::kSubtract, phase, last)});
    }
};

KILN_REGISTER(registry) {
    registry.addOp<ConvertOp>(ops::Convert::op());
    registry.addOp<ConcatOp>(ops::Concat::op());
    registry.addOp<PadOp>(ops::Pad::op());
}

} // namespace
} // namespace kiln::layers
