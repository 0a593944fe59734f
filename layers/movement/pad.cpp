#include "layers/common/rules.h"
#include "layers/common/walk.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/sdk/plugin.h>

namespace kiln::layers {
namespace {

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

KILN_REGISTER(registry) { registry.addOp<PadOp>(ops::Pad::op()); }

} // namespace
} // namespace kiln::layers
