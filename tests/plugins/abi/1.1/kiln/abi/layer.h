// What a layer plugin implements: the meaning of an op, and rewrites of the graph.
#pragma once

#include <kiln/abi/graph.h>
#include <kiln/abi/run.h>

namespace kiln {

/// Collects the result of a shape rule. Implemented by core.
class VInference {
public:
    virtual void addOutput(Type type, Span<Dim> shape) noexcept = 0;
    /// States the contents of the last output, a small integer or bool tensor of constant shape.
    virtual void setElements(Span<Dim> elements) noexcept = 0;
    /// A value that only running the node tells. A negative `max` leaves it unbounded in both directions.
    virtual Dim addSymbol(Dim max) noexcept = 0;
    /// As VGraph::require, with the node's name added.
    virtual bool require(Dim condition, char const* message, VErrorSink& error) noexcept = 0;

protected:
    ~VInference() = default;
};

/// Where a tensor lies within another's memory, in elements.
struct Window {
    Dim offset;
    Dim strides[kMaxRank];
};

/// Frozen: it grows through queryInterface. All methods may be called from several threads.
class VOp : public VObject {
public:
    virtual char const* name() const noexcept = 0;
    /// Rises when attributes are added. A plan made with a higher one is refused.
    virtual uint32_t version() const noexcept = 0;
    /// `node` has no outputs yet.
    virtual bool infer(NodeInfo const& node, VInference& result, VErrorSink& error) const noexcept = 0;
    virtual bool hasReference() const noexcept = 0;
    /// The plain definition, on dense row-major host tensors of the values' own types.
    /// Only kConvertOp also meets other types and strides.
    virtual bool reference(NodeInfo const& node, VRun& run, VErrorSink& error) const noexcept = 0;
    /// True when the output is input 0, which has `strides`, seen through `window`.
    virtual bool view(NodeInfo const& node, Span<Dim> strides, Window& window) const noexcept = 0;
    /// True when the op only lays its inputs side by side; input `index` starts at coordinates `origin`.
    /// Inputs are asked for in order from 0, and `origin` arrives holding the answer for the one before.
    virtual bool place(NodeInfo const& node, size_t index, Dim* origin) const noexcept = 0;
    /// Adds simpler nodes that do the same, for a device with no tactic for this one, and writes their
    /// values to `outputs`. False, with no error, when there are none.
    virtual bool expand(NodeInfo const& node, VGraph& graph, ValueInfo const** outputs,
                        VErrorSink& error) const noexcept = 0;

protected:
    ~VOp() = default;
};

/// Each phase runs to a fixed point before the next starts.
enum class Phase : int32_t {
    kSimplify = 100,  ///< Folding and clean-up. These also run in every later phase.
    kRecognize = 200, ///< Spelled-out norms, activations and attention become single ops.
    kMerge = 300,     ///< Weights are folded together; siblings are merged.
    kCalibrate = 330, ///< Only in 8-bit builds: quantize and dequantize nodes are placed, by abi/calibration.h.
    kQuantize = 360,  ///< Ops between dequantize and quantize nodes become 8-bit ops.
    kFuse = 400,      ///< Pointwise work joins its neighbours.
    kFinish = 500,
};

/// Frozen: it grows through queryInterface.
class VRewrite : public VObject {
public:
    virtual char const* name() const noexcept = 0;
    /// The op of the nodes to try it on; "" for all.
    virtual char const* op() const noexcept = 0;
    virtual Phase phase() const noexcept = 0;
    /// True when it changed the graph. "backend" and "precision" are always set in `environment`.
    virtual bool apply(NodeInfo const& node, VGraph& graph, VEnvironment const& environment,
                       VErrorSink& error) const noexcept = 0;

protected:
    ~VRewrite() = default;
};

} // namespace kiln
