#include "parsers/common/rules.h"

#include "parsers/common/import.h"
#include "parsers/common/scope.h"

#include <algorithm>

namespace kiln::parsers {

namespace {

template <typename Item>
Item only(std::vector<Item> const& items, char const* kind, char const* name) {
    if (items.size() != 1) {
        fail("attribute '", name, "' must be one ", kind);
    }
    return items[0];
}

void requireSingle(Value value, size_t index) {
    if (value.count() != 1) {
        fail("input ", index, " must have one element, but has the shape ", value.shape());
    }
}

Ints integersOf(Value constant) {
    Ints numbers;
    for (int64_t index = 0; index < constant.count().value; ++index) {
        if (isFloat(constant.type()) && !(std::abs(constant.real(index)) < 0x1p63)) {
            fail(constant.real(index), " is no integer");
        }
        numbers.push_back(constant.integer(index));
    }
    return numbers;
}

} // namespace

Call::Call(Scope& scope, SourceNode const& node)
    : Graph(scope.graph().named(node.name)), mScope(&scope), mNode(&node) {}

int64_t Call::opset() const { return mScope->opset(mNode->domain); }

Operand Call::operand(size_t index) const {
    return index < inputCount() && !mNode->inputs[index].empty() ? mScope->find(mNode->inputs[index]) : Operand();
}

bool Call::hasInput(size_t index) const {
    Operand const given = operand(index);
    return given.value || given.tensor != nullptr || given.isSequence();
}

Value Call::operator[](size_t index) const {
    if (!hasInput(index)) {
        fail("input ", index, " is missing");
    }
    return mScope->value(mNode->inputs[index]);
}

Value Call::widened(size_t index) const {
    return hasInput(index) ? mScope->value(mNode->inputs[index], true) : Value();
}

Values Call::inputs(size_t first) const {
    Values values;
    for (size_t index = first; index < std::max<size_t>(inputCount(), 1); ++index) {
        values.push_back((*this)[index]);
    }
    return values;
}

Value Call::weight(size_t index) const {
    if (index >= mNode->weights.size()) {
        fail("it needs blob ", index, ", but the weights (the .caffemodel) have ", mNode->weights.size(),
             " blobs for a layer of this name");
    }
    return mScope->value(mNode->weights[index]);
}

Shape Call::dims(size_t index) const {
    Value const value = (*this)[index];
    if (value.hasElements()) {
        return value.elements();
    }
    if (Value const constant = evaluate(value)) {
        return toShape(integersOf(constant));
    }
    return readElements(isInteger(value.type()) ? value : emit(Term(value).as(Type::kInt64)));
}

Dim Call::dim(size_t index) const {
    requireSingle((*this)[index], index);
    return dims(index)[0];
}

bool Call::isKnown(size_t index) const { return static_cast<bool>(mScope->import().bind(*this, (*this)[index])); }

Value Call::known(size_t index) const {
    Value const constant = mScope->import().bind(*this, (*this)[index]);
    if (!constant) {
        throw NotConstant(text("input ", index, " ('", mNode->inputs[index],
                               "') sets a rank or an attribute, so it must be known when the engine is built"));
    }
    return constant;
}

Ints Call::constantIntegers(size_t index) const { return integersOf(known(index)); }

int64_t Call::constantInteger(size_t index) const {
    Value const constant = known(index);
    requireSingle(constant, index);
    return integersOf(constant)[0];
}

Reals Call::constantReals(size_t index) const {
    Value const constant = known(index);
    Reals numbers;
    for (int64_t element = 0; element < constant.count().value; ++element) {
        numbers.push_back(constant.real(element));
    }
    return numbers;
}

SourceAttribute const* Call::find(char const* name) const {
    auto const found = mNode->attributes.find(name);
    return found == mNode->attributes.end() ? nullptr : mScope->resolve(found->second);
}

SourceAttribute const& Call::attribute(char const* name) const {
    SourceAttribute const* const found = find(name);
    if (found == nullptr) {
        fail("attribute '", name, "' is missing");
    }
    return *found;
}

int64_t Call::integer(char const* name, std::optional<int64_t> otherwise) const {
    return otherwise && !has(name) ? *otherwise : only(attribute(name).integers, "integer", name);
}

int64_t Call::positive(char const* name, std::optional<int64_t> otherwise) const {
    int64_t const number = integer(name, otherwise);
    if (number < 1 || number > INT32_MAX) {
        fail("attribute '", name, "' is ", number, ", but must be from 1 to ", INT32_MAX);
    }
    return number;
}

double Call::real(char const* name, std::optional<double> otherwise) const {
    return otherwise && !has(name) ? *otherwise : only(has(name) ? reals(name) : attribute(name).reals, "number", name);
}

std::string Call::string(char const* name, char const* otherwise) const {
    return otherwise != nullptr && !has(name) ? otherwise : only(attribute(name).strings, "string", name);
}

Ints Call::integers(char const* name, Ints const& otherwise) const {
    SourceAttribute const* const found = find(name);
    if (found != nullptr && !(found->reals.empty() && found->strings.empty())) {
        fail("attribute '", name, "' must hold integers");
    }
    return found != nullptr && !found->integers.empty() ? found->integers : otherwise;
}

Reals Call::reals(char const* name, Reals const& otherwise) const {
    SourceAttribute const* const found = find(name);
    if (found == nullptr) {
        return otherwise;
    }
    return found->integers.empty() ? found->reals : Reals(found->integers.begin(), found->integers.end());
}

size_t Call::position(char const* name, std::vector<char const*> const& options, size_t otherwise) const {
    // A prototxt may give an enumerator by its number.
    if (has(name) && attribute(name).strings.empty() && static_cast<size_t>(integer(name)) < options.size()) {
        return integer(name);
    }
    std::string const given = string(name, options[otherwise]);
    auto const found = std::ranges::find(options, given);
    if (found == options.end()) {
        unsupported("attribute '", name, "' is '", given, "', which is not one of ", options);
    }
    return found - options.begin();
}

Value Call::constant(Tensor const& tensor) const { return mScope->import().constant(*this, tensor, false); }

Operands Lowering::operator()(Call const& call) const {
    if (auto const* function = std::get_if<Term (*)(Call const&)>(&mFunction)) {
        return {{call.emit((*function)(call))}};
    }
    if (auto const* function = std::get_if<Value (*)(Call const&)>(&mFunction)) {
        return {{(*function)(call)}};
    }
    if (auto const* function = std::get_if<Values (*)(Call const&)>(&mFunction)) {
        return operandsOf((*function)(call));
    }
    return std::get<Operands (*)(Call const&)>(mFunction)(call);
}

Rule const* Dialect::find(std::string_view type) const {
    for (Rules const table : tables) {
        auto const rule = std::ranges::find(table, type, &Rule::type);
        if (rule != table.end()) {
            return &*rule;
        }
    }
    return nullptr;
}

Rule const* Dialect::findPluginNode(std::string_view type) const {
    auto const rule = std::ranges::find(pluginNodes, type.substr(type.rfind('.') + 1), &Rule::type);
    return rule != pluginNodes.end() ? &*rule : nullptr;
}

Values lowerAs(Call const& call, std::string const& type, Values const& inputs,
               std::optional<SourceAttributes> const& attributes) {
    Rule const* const rule = call.scope().import().dialect().find(type);
    if (rule == nullptr) {
        unsupported("Kiln has no rule for the operator '", type, "'");
    }
    SourceNode node{.name = call.node().name, .type = type, .attributes = attributes.value_or(call.node().attributes)};
    Scope scope = Scope::inlined(call.scope());
    for (Value const input : inputs) {
        node.inputs.push_back(text("input ", node.inputs.size()));
        scope.define(node.inputs.back(), {input});
    }
    Values outputs;
    std::ranges::transform(rule->lower(Call(scope, node)), std::back_inserter(outputs), &Operand::value);
    return outputs;
}

void refuseInputsFrom(Call const& call, size_t first) {
    for (size_t index = first; index < call.inputCount(); ++index) {
        if (call.hasInput(index)) {
            unsupported("input ", index, " ('", call.node().inputs[index], "') is not supported");
        }
    }
}

Term combineInputs(Call const& call, Opcode opcode) {
    // A node of very many inputs is cut into programs of a size that every back end takes.
    constexpr size_t kInputsPerNode = 8;
    Term total = call[0];
    for (size_t index = 1; index < call.inputCount(); ++index) {
        total = apply(opcode, index % kInputsPerNode == 0 ? Term(call.emit(total)) : total, call[index]);
    }
    return total;
}

} // namespace kiln::parsers
