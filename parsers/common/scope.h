// The names that one graph of a model can see, and the lowering of its nodes.
#pragma once

#include "core/lowering/control.h"
#include "parsers/common/rules.h"

#include <array>
#include <deque>
#include <unordered_map>

namespace kiln::parsers {

class Import;

Operands operandsOf(Values const& values);

/// Thrown by a rule whose result has one rank or another, as the run decides. Its node is then lowered again, with
/// an answer to `question` in its scope.
struct Fork {
    /// The condition as a Dim, or else the node that asks.
    using Question = std::pair<Dim, SourceNode const*>;

    Question question;
    /// A bool scalar.
    Value condition;
    /// The answer to settle for, when one engine cannot hold both.
    bool usual;
    /// For "runs in which ..., since ...": what false and true mean, and why an engine might not hold both.
    std::array<std::string, 2> cases;
    std::string reason;
};

class Scope {
public:
    /// The model's top graph.
    Scope(Import& import, Graph graph, Opsets const& opsets);
    /// A subgraph of `parent`'s that is lowered in its place.
    static Scope inlined(Scope& parent);
    /// A subgraph of `parent`'s that becomes `subgraph`, number `index` of `captures`.
    static Scope nested(Scope& parent, Graph const& subgraph, Captures& captures, size_t index = 0);

    Import& import() const { return *mImport; }
    Graph const& graph() const { return mGraph; }
    bool isSubgraph() const { return mParent != nullptr; }
    int64_t opset(std::string const& domain) const;
    /// Follows a reference to the attribute of a function's caller. Null when that is absent.
    SourceAttribute const* resolve(SourceAttribute const& attribute) const;

    void define(std::string const& name, Operand operand);
    Operand const& find(std::string const& name);
    Value value(std::string const& name, bool mayWiden = false);
    /// Like find(), but a constant of the file has its value.
    Operand operand(std::string const& name);
    std::optional<bool> answerTo(Fork::Question const& question) const;

    /// Lowers the nodes that `wanted` need.
    void lower(SourceGraph const& source, Names const& wanted);
    /// Lowers a subgraph with `arguments` for its inputs, and gives its outputs.
    Operands call(SourceGraph const& source, Operands const& arguments);
    /// Like call(), where all are tensors.
    Values callWithTensors(SourceGraph const& source, Values const& arguments);

private:
    class Region;
    using NodeQueue = std::deque<SourceNode const*>;
    using Decision = std::pair<Fork::Question, bool>;

    /// `pending` is in running order, and `wanted` are read after it.
    void lowerNodes(NodeQueue pending, Names const& wanted);
    /// False once the graph has reached one of its limits.
    bool takesNodes() const;
    /// False when its outputs are stand-ins.
    bool lowerNode(SourceNode const& node);
    Operands outputsOf(Call const& call);
    /// Sees to it that whatever the rule computes on its way is FP32.
    Operands applyInFloat32(Call const& call, Rule const& rule);
    Operands callFunction(Call const& call, SourceFunction const& function);
    Value capture(Value outer);

    Import* mImport;
    Graph mGraph;
    Opsets const* mOpsets;
    Scope* mParent = nullptr;
    Captures* mCaptures = nullptr;
    size_t mCapturesIndex = 0;
    SourceAttributes const* mCallerAttributes = nullptr;
    int mDepth = 0;
    /// One way of a fork, which may yet be dropped.
    bool mIsTrial = false;
    std::vector<Decision> mDecisions;
    std::unordered_map<std::string, Operand> mOperands;
};

} // namespace kiln::parsers
