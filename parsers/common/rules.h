// How a format's operators are lowered: a table of rules, each a function of a Call.
#pragma once

#include "core/lowering/layers.h"
#include "core/lowering/shapes.h"
#include "core/lowering/term.h"
#include "parsers/common/model.h"

#include <span>
#include <string_view>
#include <variant>

namespace kiln::parsers {

using namespace lowering;

/// The node may well be valid, but Kiln cannot do what it asks.
class Unsupported : public Error {
public:
    using Error::Error;
};

template <typename... Parts>
[[noreturn]] void unsupported(Parts const&... parts) {
    throw Unsupported(text(parts...));
}

/// A sequence whose length depends on the run.
struct PackedSequence {
    /// Without `bounds`, the elements along a new first axis. Else they are joined along `axis`.
    Value rows;
    /// Int64: where each element starts, and where the last ends.
    Value bounds;
    int64_t axis = 0;
};

/// What a name stands for. With no member set, it is an absent optional.
struct Operand {
    Value value;
    /// A constant of the file, which becomes a value in each graph that reads it.
    Tensor const* tensor = nullptr;
    /// An ONNX sequence exists only while lowering, as a list or packed.
    std::optional<Values> sequence;
    PackedSequence packed;

    bool isSequence() const { return sequence || packed.rows; }
};

using Operands = std::vector<Operand>;

class Scope;

/// One node being lowered, and the graph to lower it into.
class Call : public Graph {
public:
    Call(Scope& scope, SourceNode const& node);

    Scope& scope() const { return *mScope; }
    SourceNode const& node() const { return *mNode; }
    int64_t opset() const;

    size_t inputCount() const { return mNode->inputs.size(); }
    bool hasInput(size_t index) const;
    Operand operand(size_t index) const;
    Value operator[](size_t index) const;
    /// Null when it is absent.
    Value optional(size_t index) const { return hasInput(index) ? (*this)[index] : Value(); }
    /// Like optional(), but a constant of an integer type that Kiln lacks comes in a wider one.
    Value widened(size_t index) const;
    /// At least one, when `first` is 0.
    Values inputs(size_t first = 0) const;
    Value weight(size_t index) const;
    size_t outputCount() const { return mNode->outputs.size(); }
    bool wants(size_t output) const { return output < outputCount() && !mNode->outputs[output].empty(); }

    /// The elements of an input that sets lengths or positions. They may vary from run to run.
    Shape dims(size_t index) const;
    Dim dim(size_t index) const;
    bool isKnown(size_t index) const;
    /// The elements of an input that sets a rank or an attribute, and so must be known now.
    Ints constantIntegers(size_t index) const;
    int64_t constantInteger(size_t index) const;
    Reals constantReals(size_t index) const;

    /// Null when it is absent. The other getters fail then, unless they have a default.
    SourceAttribute const* find(char const* name) const;
    SourceAttribute const& attribute(char const* name) const;
    bool has(char const* name) const { return find(name) != nullptr; }
    int64_t integer(char const* name, std::optional<int64_t> otherwise = {}) const;
    /// A count or a divisor: at least 1, and small enough for products of a few.
    int64_t positive(char const* name, std::optional<int64_t> otherwise = {}) const;
    bool flag(char const* name, bool otherwise = false) const { return integer(name, otherwise ? 1 : 0) != 0; }
    double real(char const* name, std::optional<double> otherwise = {}) const;
    std::string string(char const* name, char const* otherwise = nullptr) const;
    Ints integers(char const* name, Ints const& otherwise = {}) const;
    Reals reals(char const* name, Reals const& otherwise = {}) const;
    /// The position of a text attribute among `options`; `otherwise` when it is absent.
    size_t position(char const* name, std::vector<char const*> const& options, size_t otherwise = 0) const;
    /// The first option is the default.
    template <typename Meaning>
    Meaning choice(char const* name, std::initializer_list<std::pair<char const*, Meaning>> options) const {
        std::vector<char const*> names;
        for (auto const& option : options) {
            names.push_back(option.first);
        }
        return options.begin()[position(name, names)].second;
    }

    using Graph::constant;
    Value constant(Tensor const& tensor) const;
    Value emit(Term const& term) const { return lowering::emit(*this, term); }

private:
    Value known(size_t index) const;

    Scope* mScope;
    SourceNode const* mNode;
};

/// A function or a lambda that gives a node's one output, or all of them. Outputs that it leaves out are refused.
class Lowering {
public:
    template <typename Function>
    constexpr Lowering(Function function) : mFunction(+function) {}

    Operands operator()(Call const& call) const;

private:
    std::variant<Term (*)(Call const&), Value (*)(Call const&), Values (*)(Call const&), Operands (*)(Call const&)>
        mFunction;
};

struct Rule {
    /// As SourceNode::qualifiedType.
    std::string_view type;
    Lowering lower;
    /// Separated by spaces. A node with any other attribute is refused.
    std::string_view attributes;
    /// For the manual.
    std::string_view limits;
};

using Rules = std::span<Rule const>;

struct Dialect {
    char const* name;
    /// Plugins supply the operators that have no domain as "<pluginDomain>.Type".
    char const* pluginDomain;
    std::vector<Rules> tables;
    /// For nodes of any domain that were written for another runtime's plugins. A plugin of the caller's comes first.
    Rules pluginNodes;
    /// Why there are no rules for the operators whose types start so.
    std::vector<std::pair<char const*, char const*>> refusals;
    /// The inputs' declared shapes are examples, which the caller may override.
    bool shapesAreHints = false;
    /// The caller may take over nodes that have a rule.
    bool offersEveryNode = false;
    /// What the type of a custom node starts with in the file. Plugins know it without.
    std::string_view customPrefix;

    Rule const* find(std::string_view type) const;
    Rule const* findPluginNode(std::string_view type) const;
};

/// The rule of an operator that is one instruction.
template <Opcode kOpcode>
Term instruction(Call const& call) {
    Values const inputs = call.inputs();
    return {kOpcode, {inputs.begin(), inputs.end()}};
}

/// Applies the rule of the operator `type` to `inputs`, where a null is an absent one. It sees the attributes of
/// `call`, unless it is given its own.
Values lowerAs(Call const& call, std::string const& type, Values const& inputs,
               std::optional<SourceAttributes> const& attributes = {});
void refuseInputsFrom(Call const& call, size_t first);
/// Combines all inputs from left to right.
Term combineInputs(Call const& call, Opcode opcode);
inline Value identity(Call const& call) { return call[0]; }

} // namespace kiln::parsers
