// The names that one graph of a model can see, and the lowering of its nodes.
#pragma once

#include "core/lowering/control.h"
#include "parsers/common/rules.h"

#include <unordered_map>

namespace kiln::parsers {

class Import;

Operands operandsOf(Values const& values);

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
    int64_t opset(std::string const& domain) const;
    /// Follows a reference to the attribute of a function's caller. Null when that is absent.
    SourceAttribute const* resolve(SourceAttribute const& attribute) const;

    void define(std::string const& name, Operand operand);
    Operand const& find(std::string const& name);
    Value value(std::string const& name, bool mayWiden = false);

    /// Lowers the nodes that `wanted` need.
    void lower(SourceGraph const& source, Names const& wanted);
    /// Lowers a subgraph with `arguments` for its inputs, and gives its outputs.
    Operands call(SourceGraph const& source, Operands const& arguments);
    /// Like call(), where all are tensors.
    Values callWithTensors(SourceGraph const& source, Values const& arguments);

private:
    /// False when its outputs are stand-ins.
    bool lowerNode(SourceNode const& node);
    Operands outputsOf(Call const& call);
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
    std::unordered_map<std::string, Operand> mOperands;
};

} // namespace kiln::parsers
