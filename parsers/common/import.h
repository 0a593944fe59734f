// One parse: what all the scopes of a model share.
#pragma once

#include "parsers/common/rules.h"

#include <kiln/abi/parser.h>

#include <set>
#include <unordered_map>
#include <unordered_set>

namespace kiln::parsers {

/// An input that must be known when the engine is built is not.
class NotConstant : public Unsupported {
public:
    using Unsupported::Unsupported;
};

struct Problem {
    ProblemKind kind;
    std::string message;
    int64_t index = -1;
    std::string node;
    std::string type;
    /// The message, without the node's name.
    std::string reason;
};

class Import {
public:
    Import(ParseRequest const& request, Dialect const& dialect, Model const& model)
        : mRequest(request), mDialect(dialect), mModel(model) {}

    /// Lowers the model into `graph`. Gives the nodes that it could not lower; other faults are thrown.
    std::vector<Problem> run(Graph const& graph);

    Dialect const& dialect() const { return mDialect; }
    Model const& model() const { return mModel; }
    VParseClient* client() const { return mRequest.client; }
    /// Whether a plugin may take the place of the parser's own rule for this node.
    bool mayOverride(SourceNode const& node) const;
    void warn(std::string const& message);

    /// Between these two, nodes are lowered on trial: a failure is thrown, and warnings wait for the verdict.
    void beginTrial() { mTrials.emplace_back(); }
    void endTrial(bool isKept);
    /// Charges for a trial of some nodes, with others still to come. Forks within forks multiply the trials.
    bool affordsTrial(size_t nodes, size_t laterNodes);

    /// Says which node of the top graph is being lowered.
    void enter(SourceNode const& node) { mTopNode = &node; }
    /// Records why `call` failed. An invalid nested node is thrown instead, for the node around it to judge.
    void reject(Call const& call, Error const& error, bool isNested);
    /// From then on, values may be stand-ins.
    bool hasFailed() const { return !mProblems.empty(); }

    Value constant(Graph const& graph, Tensor const& tensor, bool mayWiden) const;
    /// Names a node's output, unless the node only passed on a value that has a name.
    void name(Graph const& graph, Operand const& output, std::string const& name);

    /// `value` as a constant, with the caller's values for the inputs behind it. Null when there are none.
    Value bind(Graph const& graph, Value value);
    void noteCapture(Value inner, Graph const& parent, Value outer);

    /// The ops that the caller or a plugin has supplied.
    std::set<std::string> customOps;
    /// How many random tensors have had each name, which is only unique within a function or subgraph.
    std::map<std::string, int> noiseDraws;

private:
    struct Origin {
        Graph graph;
        Value value;
    };

    /// Whether the caller takes an input or output of a type that Kiln lacks. It is told the name if so.
    bool admitsForeign(std::string const& name, std::string const& type) const;
    void addInputs(Scope& scope, Names const& wanted);
    Value addInput(Graph const& graph, SourceInput const& input);
    /// What the caller gave for this symbol in any input, or else the symbol.
    Dim namedLength(Graph const& graph, std::string const& symbol) const;
    Shape shapeFor(Graph const& graph, SourceInput const& input, InputShape const* given) const;
    void addOutputs(Scope& scope, Names const& outputs);
    void announceTensors(Scope& scope, Names const& wanted) const;
    std::string lastVersion(std::string const& name) const;
    Value substituted(Graph const& graph, Value value, int depth);
    Value inputValue(Graph const& graph, Value input);

    ParseRequest const& mRequest;
    Dialect const& mDialect;
    Model const& mModel;
    SourceNode const* mTopNode = nullptr;
    std::vector<Problem> mProblems;
    /// The warnings of each open trial.
    std::vector<Names> mTrials;
    size_t mTrialCosts = 0;
    std::unordered_set<SourceNode const*> mRejected;
    std::unordered_set<ValueInfo const*> mNamed;
    std::unordered_set<ValueInfo const*> mTopInputs;
    std::unordered_map<ValueInfo const*, Origin> mOrigins;
    std::unordered_map<ValueInfo const*, Value> mSubstitutes;
};

} // namespace kiln::parsers
