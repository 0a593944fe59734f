// The graph behind VGraph.
#pragma once

#include "core/graph/dim_pool.h"
#include "core/graph/folding_budget.h"
#include "core/graph/node.h"

#include <functional>
#include <unordered_map>
#include <unordered_set>

namespace kiln {
class VMagnitudes;
class VMoments;
class VRanges;
} // namespace kiln

namespace kiln::core {

struct Requirement {
    Dim condition;
    std::string message;
};

/// Null for an op that no plugin defines. It keeps the plugins alive.
using OpFinder = std::function<VOp const*(std::string const&)>;

class GraphImpl final : public Implements<VGraph> {
public:
    explicit GraphImpl(OpFinder findOp);

    Dim symbol(char const* name) noexcept override;
    ValueInfo const* addInput(char const* name, Type type, Span<Dim> shape, VErrorSink& error) noexcept override;
    ValueInfo const* addConstant(char const* name, Type type, Span<Dim> shape, void const* data, VObject* owner,
                                 VErrorSink& error) noexcept override;
    NodeInfo const* addNode(char const* op, char const* name, Span<ValueInfo const*> inputs, Span<Attribute> attributes,
                            VErrorSink& error) noexcept override;
    bool markOutput(ValueInfo const* value, char const* name, VErrorSink& error) noexcept override;
    GraphImpl* addSubgraph() noexcept override;
    bool addCopyOf(VGraph const& source, Span<ValueInfo const*> inputs, ValueInfo const** outputs,
                   VErrorSink& error) noexcept override;
    Span<ValueInfo const*> inputs() const noexcept override { return mInputs; }
    Span<GraphOutput> outputs() const noexcept override { return mOutputs; }
    Span<NodeInfo const*> nodes() const noexcept override;
    bool hasOp(char const* op) const noexcept override { return findOp(op) != nullptr; }
    void setName(ValueInfo const* value, char const* name) noexcept override { implOf(value).rename(name); }
    void setStorage(ValueInfo const* value, Type type) noexcept override;
    void setPrecision(NodeInfo const* node, Type type) noexcept override;
    bool require(Dim condition, char const* message, VErrorSink& error) noexcept override;
    ValueInfo const* evaluate(ValueInfo const* value, VErrorSink& error) noexcept override;
    Span<Dim> readElements(ValueInfo const* value, VErrorSink& error) noexcept override;
    bool replace(ValueInfo const* old, ValueInfo const* replacement, VErrorSink& error) noexcept override;
    void release() noexcept override;
    void* queryInterface(char const* id, uint32_t version) noexcept override;

    // The same for core's own use; these throw.
    ValueImpl& makeInput(std::string const& name, Type type, Span<Dim> shape);
    ValueImpl& makeConstant(std::string const& name, Type type, Span<Dim> shape, Blob blob);
    /// A constant that was computed from others, and so adds nothing to the budget for folding.
    ValueImpl& makeFolded(std::string const& name, Type type, Span<Dim> shape, Blob blob);
    NodeImpl& makeNode(std::string const& op, std::string const& name, Span<ValueInfo const*> inputs,
                       std::vector<OwnedAttribute> attributes);
    void makeOutput(ValueInfo const* value, std::string const& name);
    void clearOutputs();
    /// Growing the table of names step by step would walk all over a huge graph each time.
    void expectNodes(size_t count) { mFamily->names.reserve(count); }
    void addRequirement(Dim condition, std::string const& message);
    /// A requirement that a subgraph never meets.
    void refuseCalls(std::string const& message) { mRequirements.push_back({0, message}); }

    /// The nodes that `values` need, in running order, going no further back than those that `isGiven`.
    static std::vector<NodeImpl*> orderFor(Span<ValueInfo const*> values,
                                           std::function<bool(ValueInfo const&)> const& isGiven = {});
    std::vector<NodeImpl*> runningOrder() const;
    /// The inputs, then the outputs of the nodes in running order.
    std::vector<ValueInfo const*> computedValues() const;

    /// Between these two, replace() leaves new nodes alone. The second removes what fell out of use, and
    /// gives the new nodes that are left.
    void beginRewrite();
    std::vector<NodeImpl*> endRewrite();

    /// What rewrites get for kRangesId; may be null.
    void offerRanges(VRanges* ranges, VMagnitudes* magnitudes) {
        mRanges = ranges;
        mMagnitudes = magnitudes;
    }
    /// Likewise for kMomentsId.
    void offerMoments(VMoments* moments) { mMoments = moments; }

    DimPool& dims() const { return mFamily->dims; }
    FoldingBudget& folding() const { return mFamily->folding; }
    OpFinder const& opFinder() const { return mFamily->findOp; }
    VOp const* findOp(std::string const& op) const { return mFamily->findOp(op); }
    bool isSubgraph() const { return mDepth > 0; }
    std::vector<Requirement> const& requirements() const { return mRequirements; }
    /// Whether a requirement on the symbol fails when all symbols have their optimum.
    bool conflictsAtOptimum(Atom const* symbol) const { return mConflicting.contains(symbol); }
    size_t nodeCount() const { return mNodes.size(); }

private:
    /// What a graph shares with its subgraphs.
    struct Family {
        struct Name {
            std::string stem;
            size_t uses = 0;
        };

        OpFinder findOp;
        DimPool dims;
        std::map<std::string, Dim> namedSymbols;
        std::unordered_map<std::string, Name> names;
        /// Without those that rewrites have removed.
        size_t nodeCount = 0;
        FoldingBudget folding;
    };

    GraphImpl(std::shared_ptr<Family> family, int depth);

    ValueImpl& makeValue(std::string const& name, Type type, Span<Dim> shape);
    ValueImpl& member(ValueInfo const* value) const;
    void checkDims(Span<Dim> dims) const;
    void giveName(NodeImpl& node, std::string const& name);
    void adoptAttributes(NodeImpl& node, std::vector<OwnedAttribute> attributes);
    void findBinders(NodeImpl& node, NodeImpl const& user);
    void removeIfUnused(NodeImpl& node, std::vector<NodeImpl*>& suspects);

    std::shared_ptr<Family> mFamily;
    int mDepth = 0;
    std::vector<std::unique_ptr<GraphImpl>> mSubgraphs;
    std::deque<ValueImpl> mValues;
    std::deque<NodeImpl> mNodes;
    std::vector<ValueInfo const*> mInputs;
    std::vector<GraphOutput> mOutputs;
    std::unordered_set<std::string> mInputNames;
    std::unordered_set<std::string> mOutputNames;
    std::vector<Requirement> mRequirements;
    std::unordered_set<int64_t> mRequired;
    std::unordered_set<Atom const*> mConflicting;
    std::unordered_map<Atom const*, NodeImpl*> mBinders;
    mutable std::vector<NodeInfo const*> mOrder;
    VRanges* mRanges = nullptr;
    VMagnitudes* mMagnitudes = nullptr;
    VMoments* mMoments = nullptr;

    size_t mFirstNewNode = SIZE_MAX;
    size_t mFirstNewValue = SIZE_MAX;
    std::vector<ValueImpl*> mReplaced;
};

} // namespace kiln::core
