#include "core/lowering/term.h"

#include <kiln/ops/checked.h>

#include <algorithm>
#include <map>
#include <optional>

namespace kiln::lowering {

struct Term::Tree {
    Opcode opcode;
    /// Unset for a number that has not met a typed operand yet.
    std::optional<Type> type;
    std::vector<Term> operands;
    Value value;
    double number = 0;
};

class Term::Emitter {
public:
    int32_t add(Term const& term) {
        auto const known = mNumbers.find(term.mTree.get());
        return known != mNumbers.end() ? known->second : mNumbers[term.mTree.get()] = addNew(term);
    }

    ProgramBuilder builder;
    Values inputs;

private:
    int32_t addNew(Term const& term) {
        Tree const& tree = *term.mTree;
        if (tree.opcode == Opcode::kConstant) {
            return builder.constant(tree.number, term.type());
        }
        if (tree.opcode == Opcode::kInput) {
            auto const index = static_cast<size_t>(std::ranges::find(inputs, tree.value) - inputs.begin());
            if (index == inputs.size()) {
                inputs.push_back(tree.value);
            }
            return builder.input(index, term.type());
        }
        int32_t operands[3] = {};
        for (size_t index = 0; index < tree.operands.size(); ++index) {
            operands[index] = add(tree.operands[index]);
        }
        return tree.opcode == Opcode::kCast ? builder.cast(operands[0], term.type())
                                            : builder.apply(tree.opcode, operands[0], operands[1], operands[2]);
    }

    std::map<Tree const*, int32_t> mNumbers;
};

Term::Term(Tree tree) : mTree(std::make_shared<Tree const>(std::move(tree))) {}
Term::Term(Value value) : Term(Tree{Opcode::kInput, value.type(), {}, value}) {}
Term::Term(double number) : Term(Tree{Opcode::kConstant, std::nullopt, {}, {}, number}) {}
Term::Term(Term const& other) = default;
Term& Term::operator=(Term const& other) = default;
Term::~Term() = default;

Term::Term(Opcode opcode, std::vector<Term> operands) {
    if (std::ssize(operands) != operandCount(opcode)) {
        fail("'", opcode, "' takes ", operandCount(opcode), " operands, not ", operands.size());
    }
    auto const first = operands.begin() + (opcode == Opcode::kSelect ? 1 : 0);
    Type const type = (first->mTree->type ? *first : operands.back()).type();
    for (auto operand = first; operand != operands.end(); ++operand) {
        if (operand->mTree->type && operand->type() != type) {
            fail("'", opcode, "' needs operands of one type, but got ", type, " and ", operand->type());
        }
        *operand = operand->as(type);
    }
    mTree = std::make_shared<Tree const>(Tree{opcode, givesBool(opcode) ? Type::kBool : type, std::move(operands)});
}

Type Term::type() const { return mTree->type.value_or(Type::kFloat32); }

Term Term::as(Type type) const {
    if (mTree->type) {
        return *mTree->type == type ? *this : Term(Tree{Opcode::kCast, type, {*this}});
    }
    if (!isFloat(type) && !(std::abs(mTree->number) < 0x1p63)) {
        fail(mTree->number, " is no ", type);
    }
    return Term(Tree{Opcode::kConstant, type, {}, {}, mTree->number});
}

Value emit(Graph const& graph, Term const& term) {
    if (term.mTree->opcode == Opcode::kInput) {
        return term.mTree->value;
    }
    if (term.mTree->opcode == Opcode::kConstant) {
        return graph.scalar(term.mTree->number, term.type());
    }
    Term::Emitter emitter;
    int32_t const result = emitter.add(term);
    return ops::pointwise(graph, emitter.builder.finish(result), emitter.inputs);
}

Value emitChecked(Graph const& graph, Term const& term, Term const& condition, std::string const& fault) {
    Term::Emitter emitter;
    Program const program = emitter.builder.finish(emitter.add(term));
    Program const holds = emitter.builder.finish(emitter.add(condition));
    return graph.add(ops::CheckedPointwise{program, holds, fault, true}, emitter.inputs);
}

Term apply(Opcode opcode, Term const& operand) { return {opcode, {operand}}; }
Term apply(Opcode opcode, Term const& left, Term const& right) { return {opcode, {left, right}}; }
Term where(Term const& condition, Term const& yes, Term const& no) { return {Opcode::kSelect, {condition, yes, no}}; }

} // namespace kiln::lowering
