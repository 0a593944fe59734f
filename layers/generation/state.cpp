#include "layers/common/rules.h"

#include <kiln/ops/generation.h>
#include <kiln/ops/resume.h>
#include <kiln/sdk/plugin.h>

KILN_PLUGIN("generation");

namespace kiln::layers {
namespace {

/// Its result is its first input. What the second means is a matter for core.
class MarkerOp : public Op {
public:
    void reference(Node /*node*/, Run run) const override { std::memmove(run.out(), run.in(), bytesOf(run.output())); }

    bool view(Node /*node*/, Shape const& strides, Window& window) const override {
        window.offset = 0;
        std::ranges::copy(strides, window.strides);
        return true;
    }
};

class StateOp final : public MarkerOp {
public:
    void infer(Node node, Inference result) const override {
        node.as<ops::State>();
        expectInputs(node, 2);
        Value const next = node.input(0);
        Value const input = node.input(1);
        if (!input.isInput()) {
            fail("only an input of the graph can be updated in place, and '", input.name(), "' is none");
        }
        if (next.type() != input.type() || next.shape() != input.shape()) {
            fail("'", input.name(), "' is ", input.type(), " ", input.shape(), ", but its next value is ", next.type(),
                 " ", next.shape());
        }
        result.output(next.type(), next.shape());
    }
};

class ResumeOp final : public MarkerOp {
public:
    void infer(Node node, Inference result) const override {
        node.as<ops::Resume>();
        expectInputs(node, 2);
        result.output(node.input().type(), node.input().shape());
    }
};

KILN_REGISTER(registry) {
    registry.addOp<StateOp>(ops::State::op());
    registry.addOp<ResumeOp>(ops::Resume::op());
}

} // namespace
} // namespace kiln::layers
