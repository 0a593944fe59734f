// From a network's layers to a graph, for the tensors that are asked for.
#pragma once

#include "core/api/common/notes.h"
#include "core/api/network/network.h"
#include "core/lowering/control.h"

#include <set>

namespace kiln::api {

/// What a build adds to a preview.
struct BuildPolicy {
    Reporter const& errors;
    /// The types that a precision constraint can have, besides float32.
    std::set<Type> precisions;
    /// Any other constraint fails the build, instead of being warned of.
    bool obeysConstraints = false;
    bool keepsWeights = false;
    /// From the calibration cache, for the inputs and outputs that are bound as INT8 and have no range of their own.
    std::map<TensorImpl const*, double> cachedRanges;
};

/// The value in the type that layers work on: float32 for a floating one, else the type that the API shows.
Value operandOf(Graph const& graph, Lowered const& lowered);

/// The tensors of one graph: the whole network's, a loop body's or a branch's.
class Scope {
public:
    Scope(Lowering& owner, Graph target) : lowering(owner), graph(std::move(target)) {}
    /// Holds what depends on the entries of `construct`, and takes the rest from `parent`: through `captures`,
    /// unless that is null and `target` is the parent's own graph.
    Scope(Scope& parent, Construct const& construct, Graph target, kiln::lowering::Captures* captures,
          size_t branch = 0);

    Lowered get(TensorImpl const& tensor);
    Value operand(TensorImpl const& tensor) { return operandOf(graph, get(tensor)); }
    void bind(TensorImpl const& tensor, Lowered lowered);
    /// With the layers before it that are not lowered yet.
    void lower(LayerImpl const& last);
    /// Swaps in the parsed layers that the program has changed. It comes last, as an edit changes no shape.
    void applyEdits(ImportedGraph const& imported);

    Lowering& lowering;
    Graph const graph;

private:
    bool isInside(TensorImpl const& tensor);
    void applyRule(LayerImpl const& layer);
    void copyImported(ImportedGraph const& imported);
    /// Unless the layer is missing from a model that was parsed again.
    void constrainCopy(LayerImpl const& layer);
    Values editedOutputs(LayerImpl const& layer);
    Values rewiredOutputs(LayerImpl const& layer);

    Scope* mParent = nullptr;
    Construct const* mConstruct = nullptr;
    kiln::lowering::Captures* mCaptures = nullptr;
    size_t mBranch = 0;
    std::map<TensorImpl const*, Lowered> mValues;
    /// The tensors of parsed models, before any edit, and without a batch axis for a constant.
    std::map<TensorImpl const*, Value> mCopies;
    std::map<TensorImpl const*, bool> mInside;
    /// Until they are finished.
    std::set<LayerImpl const*> mStarted;
};

class Lowering {
public:
    /// Adds the network's inputs. `policy` is null for a preview.
    Lowering(NetworkImpl const& source, BuildPolicy const* policy);

    Scope& top() { return mTop; }
    VGraph& graph() const { return *mGraph; }
    bool isPreview() const { return mPolicy == nullptr; }
    bool hasLowered(TensorImpl const& tensor) const { return mLowered.contains(&tensor); }
    void noteLowered(TensorImpl const& tensor, Value value);
    /// The largest magnitude that setDynamicRange or the policy gives.
    std::optional<double> rangeOf(TensorImpl const& tensor) const;
    /// All of those, by the names of the graph's values.
    std::map<std::string, double> dynamicRanges() const;

    /// Adds the outputs and the assertions, and completes `notes`.
    void finish();
    /// Applies a layer's precision and output types to the nodes between `inputs` and `results`. A layer without
    /// a precision computes in `implied` where the device can.
    void constrain(LayerImpl const& layer, Graph const& graph, Values const& inputs, Values const& results,
                   Type implied = Type::kFloat32);
    /// Lists a constant for refitting.
    void noteWeights(Graph const& graph, Value constant, LayerImpl const& layer, WeightsRole role, std::string name,
                     Coding coding = Coding::kPlain);

    NetworkImpl const& network;
    EngineNotes notes;
    /// The loops and conditionals that are begun and not finished.
    size_t openConstructs = 0;

private:
    void addInput(TensorImpl const& tensor);
    void addCodedInput(TensorImpl const& tensor, Shape shape);
    void addOutput(TensorImpl const& tensor);
    bool admits(Type constraint, LayerImpl const& layer);

    BuildPolicy const* mPolicy;
    Owned<VGraph> mGraph;
    Scope mTop;
    Dim mBatch;
    std::set<TensorImpl const*> mLowered;
    std::vector<std::pair<Value, double>> mRanges;
    std::set<Type> mWarnedOf;
};

/// For an entry or exit of a loop or conditional. An exit binds all the exits of its construct.
void lowerBoundary(Scope& scope, LayerImpl const& layer);

} // namespace kiln::api
