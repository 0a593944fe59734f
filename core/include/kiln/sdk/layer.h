// Base classes for ops and rewrites. See abi/layer.h for the contracts.
#pragma once

#include <kiln/abi/layer.h>
#include <kiln/sdk/environment.h>
#include <kiln/sdk/graph.h>
#include <kiln/sdk/run.h>

#include <algorithm>

namespace kiln {

class Inference {
public:
    explicit Inference(VInference& inference) : mInference(&inference) {}

    void output(Type type, Shape const& shape) const { mInference->addOutput(type, shape); }
    void elements(Shape const& elements) const { mInference->setElements(elements); }
    Dim symbol(Dim max = -1) const { return mInference->addSymbol(max); }

    /// The message is only put together when the condition may fail.
    template <typename... Parts>
    void require(Dim condition, Parts const&... message) const {
        if (!condition.isConstant() || condition.value == 0) {
            Checked checked;
            checked(mInference->require(condition, text(message...).c_str(), checked));
        }
    }

    /// By NumPy's rule.
    Shape broadcast(Shape const& left, Shape const& right) const {
        bool const leftLeads = left.size() >= right.size();
        Shape result = leftLeads ? left : right;
        Shape const& shorter = leftLeads ? right : left;
        for (size_t axis = 0; axis < shorter.size(); ++axis) {
            Dim& dim = result[result.size() - shorter.size() + axis];
            Dim const other = shorter[axis];
            if (dim != other && other != 1) {
                require(maxOf(isEqual(dim, other), maxOf(isEqual(dim, 1), isEqual(other, 1))), "the shapes ", left,
                        " and ", right, " do not broadcast");
                dim = applyToDims(DimOp::kBroadcast, dim, other);
            }
        }
        return result;
    }

private:
    VInference* mInference;
};

class Op {
public:
    Op() = default;
    Op(Op const&) = delete;
    Op& operator=(Op const&) = delete;
    virtual ~Op() = default;

    virtual uint32_t version() const { return 1; }
    virtual void infer(Node node, Inference result) const = 0;
    virtual bool hasReference() const { return true; }
    virtual void reference(Node node, Run run) const = 0;
    virtual bool view(Node /*node*/, Shape const& /*strides*/, Window& /*window*/) const { return false; }
    virtual bool place(Node /*node*/, size_t /*index*/, Dim* /*origin*/) const { return false; }
    /// Empty when there is nothing simpler.
    virtual Values expand(Node /*node*/, Graph const& /*graph*/) const { return {}; }
};

/// `graph` gives new nodes the name of `node`. True when the graph changed.
using RewriteFunction = bool (*)(Node node, Graph const& graph, Environment environment);

namespace detail {

class OpAdapter final : public Implements<VOp> {
public:
    OpAdapter(std::string name, std::unique_ptr<Op> op) : mName(std::move(name)), mOp(std::move(op)) {}

    char const* name() const noexcept override { return mName.c_str(); }
    uint32_t version() const noexcept override { return mOp->version(); }
    bool infer(NodeInfo const& node, VInference& result, VErrorSink& error) const noexcept override {
        return guard(error, [&] { return mOp->infer(&node, Inference(result)), true; });
    }
    bool hasReference() const noexcept override { return mOp->hasReference(); }
    bool reference(NodeInfo const& node, VRun& run, VErrorSink& error) const noexcept override {
        return guard(error, [&] { return mOp->reference(&node, Run(run)), true; });
    }
    bool view(NodeInfo const& node, Span<Dim> strides, Window& window) const noexcept override {
        Checked declined;
        return guard(declined, [&] { return mOp->view(&node, {strides.begin(), strides.end()}, window); });
    }
    bool place(NodeInfo const& node, size_t index, Dim* origin) const noexcept override {
        Checked declined;
        return guard(declined, [&] { return mOp->place(&node, index, origin); });
    }
    bool expand(NodeInfo const& node, VGraph& graph, ValueInfo const** outputs,
                VErrorSink& error) const noexcept override {
        return guard(error, [&] {
            std::vector<ValueInfo const*> const made = infosOf(mOp->expand(&node, Graph(graph, node.name)));
            if (!made.empty() && made.size() != node.outputs.size()) {
                fail("its expansion gives ", made.size(), " values for ", node.outputs.size(), " outputs");
            }
            std::copy(made.begin(), made.end(), outputs);
            return !made.empty();
        });
    }

private:
    std::string mName;
    std::unique_ptr<Op> mOp;
};

class RewriteAdapter final : public Implements<VRewrite> {
public:
    RewriteAdapter(std::string name, std::string op, Phase phase, RewriteFunction function)
        : mName(std::move(name)), mOp(std::move(op)), mPhase(phase), mFunction(function) {}

    char const* name() const noexcept override { return mName.c_str(); }
    char const* op() const noexcept override { return mOp.c_str(); }
    Phase phase() const noexcept override { return mPhase; }
    bool apply(NodeInfo const& node, VGraph& graph, VEnvironment const& environment,
               VErrorSink& error) const noexcept override {
        return guard(error, [&] {
            try {
                return mFunction(&node, Graph(graph, node.name), Environment(environment));
            } catch (UnknownAttribute const&) {
                return false;
            }
        });
    }

private:
    std::string mName;
    std::string mOp;
    Phase mPhase;
    RewriteFunction mFunction;
};

} // namespace detail
/// A fused node for which this holds, of its last output, does not compete with its expansion. Timing would find its
/// weights in the cache, where a run does not.
inline bool readsMostlyConstants(Values const& inputs, Value output) {
    int64_t constants = 0;
    for (Value const input : inputs) {
        constants += input.isConstant() ? optimumOf(input.count()) : 0;
    }
    return constants > optimumOf(output.count());
}

} // namespace kiln
