#include "parsers/common/import.h"

#include "core/lowering/checks.h"
#include "parsers/common/custom.h"
#include "parsers/common/scope.h"

#include <algorithm>

namespace kiln::parsers {

namespace {

/// Exporters also write "?" or "None" for lengths that have nothing to do with each other.
bool namesALength(std::string const& symbol) {
    return symbol != "None" &&
           std::ranges::any_of(symbol, [](unsigned char letter) { return std::isalpha(letter) != 0; });
}

std::string describe(std::vector<SourceLength> const& shape) {
    Names lengths;
    for (SourceLength const& length : shape) {
        lengths.push_back(length.value >= 0 ? toText(length.value) : length.symbol.empty() ? "?" : length.symbol);
    }
    return toText(lengths);
}

Tensor roundedToHalf(Tensor const& tensor) {
    std::vector<float> numbers(elementCount(tensor.shape));
    for (int64_t index = 0; index < std::ssize(numbers); ++index) {
        auto const exact = loadElement<float>(tensor.elements.span.data(), tensor.type, index);
        auto const rounded = static_cast<float>(Float16(exact));
        numbers[index] = std::isinf(rounded) ? exact : rounded;
    }
    return makeTensor(tensor.type, tensor.shape, Bytes::adopt(std::move(numbers)));
}

} // namespace

std::vector<Problem> Import::run(Graph const& graph) {
    Names outputs =
        mRequest.outputs.empty() ? mModel.graph.outputs : Names(mRequest.outputs.begin(), mRequest.outputs.end());
    outputs.insert(outputs.end(), mRequest.extraOutputs.begin(), mRequest.extraOutputs.end());
    if (outputs.empty()) {
        fail("the model has no outputs");
    }
    Names wanted;
    for (std::string const& output : outputs) {
        wanted.push_back(lastVersion(output));
    }

    Scope scope(*this, graph, mModel.opsets);
    addInputs(scope, wanted);
    scope.lower(mModel.graph, wanted);
    if (!hasFailed()) {
        addOutputs(scope, outputs);
        announceTensors(scope, wanted);
    }
    return mProblems;
}

std::string Import::lastVersion(std::string const& name) const {
    return mModel.lastVersions.contains(name) ? mModel.lastVersions.at(name) : name;
}

bool Import::admitsForeign(std::string const& name, std::string const& type) const {
    if (type != "int4" || mRequest.int4Tensors == nullptr) {
        return false;
    }
    mRequest.int4Tensors->write(name.data(), name.size());
    return true;
}

void Import::addInputs(Scope& scope, Names const& wanted) {
    std::vector<SourceInput> inputs = mModel.graph.inputs;
    std::ranges::copy_if(mModel.graph.optionalInputs, std::back_inserter(inputs), [&](SourceInput const& input) {
        return std::ranges::find(mRequest.shapes, input.name, &InputShape::input) != mRequest.shapes.end();
    });
    for (InputShape const& shape : mRequest.shapes) {
        if (std::ranges::find(inputs, shape.input, &SourceInput::name) == inputs.end()) {
            warn(text("the model has no input '", shape.input, "'"));
        }
    }
    // Caffe and UFF files keep the inputs of their training parts. ONNX's are all part of its signature.
    std::set<std::string> read(wanted.begin(), wanted.end());
    for (SourceNode const* node : runningOrder(mModel.graph, wanted)) {
        read.insert(node->inputs.begin(), node->inputs.end());
    }
    for (SourceInput const& input : inputs) {
        if (!mDialect.shapesAreHints || read.contains(input.name)) {
            scope.define(input.name, {addInput(scope.graph().named(input.name), input)});
        }
    }
}

Value Import::addInput(Graph const& graph, SourceInput const& input) {
    if (!input.foreignType.empty() && !admitsForeign(input.name, input.foreignType)) {
        fail("input '", input.name, "' is of type ", input.foreignType, ", which Kiln does not support");
    }
    auto const* given = std::ranges::find(mRequest.shapes, input.name, &InputShape::input);
    given = given != mRequest.shapes.end() ? given : nullptr;
    bool const narrows = mRequest.bindsInt64AsInt32 && input.type == Type::kInt64;
    if (narrows) {
        warn(text("the INT64 input '", input.name, "' is bound as INT32"));
    }
    Value value = graph.input(input.name, narrows ? Type::kInt32 : input.type, shapeFor(graph, input, given));
    mTopInputs.insert(value.info());
    mNamed.insert(value.info());
    if (given != nullptr && given->channelsFirst && input.channelsLast && value.rank() > 2) {
        value = moveAxis(graph, value, 1, -1);
    }
    return emit(graph, Term(value).as(input.type));
}

Dim Import::namedLength(Graph const& graph, std::string const& symbol) const {
    for (InputShape const& given : mRequest.shapes) {
        auto const input = std::ranges::find(mModel.graph.inputs, given.input, &SourceInput::name);
        if (input == mModel.graph.inputs.end() || !input->shape || input->shape->size() != given.shape.size()) {
            continue;
        }
        for (size_t axis = 0; axis < given.shape.size(); ++axis) {
            if ((*input->shape)[axis].symbol == symbol && rangeOf(given.shape[axis]).min >= 0) {
                return given.shape[axis];
            }
        }
    }
    return graph.symbol(symbol);
}

Shape Import::shapeFor(Graph const& graph, SourceInput const& input, InputShape const* given) const {
    if (given == nullptr && !input.shape) {
        fail("the model does not say which shape its input '", input.name, "' has, so the shape must be given");
    }
    Shape shape = given != nullptr ? Shape(given->shape.begin(), given->shape.end()) : Shape(input.shape->size(), -1);
    if (given == nullptr && mDialect.shapesAreHints && mRequest.batch != 0 && !shape.empty()) {
        shape[0] = mRequest.batch;
    }
    bool const isFree = !input.shape || (given != nullptr && mDialect.shapesAreHints);
    std::vector<SourceLength> const declared = isFree ? std::vector<SourceLength>(shape.size()) : *input.shape;
    bool fits = declared.size() == shape.size();
    for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
        auto const& [length, symbol] = declared[axis];
        if (shape[axis].isConstant() && shape[axis].value < 0) {
            shape[axis] = length >= 0            ? Dim(length)
                          : namesALength(symbol) ? namedLength(graph, symbol)
                                                 : graph.symbol();
        }
        fits = length < 0 || shape[axis] == length || mDialect.shapesAreHints || mRequest.overridesShapes;
    }
    if (!fits) {
        fail("input '", input.name, "' has the shape ", describe(declared), " in the model, but is given ",
             given->shape);
    }
    return shape;
}

void Import::addOutputs(Scope& scope, Names const& outputs) {
    std::set<std::string> marked;
    for (std::string const& name : outputs) {
        if (marked.insert(name).second) {
            if (auto const foreign = mModel.graph.foreignOutputs.find(name);
                foreign != mModel.graph.foreignOutputs.end() && !admitsForeign(name, foreign->second)) {
                fail("output '", name, "' is of type ", foreign->second, ", which Kiln does not support");
            }
            Value const value = scope.value(lastVersion(name));
            bool const narrows = mRequest.bindsInt64AsInt32 && value.type() == Type::kInt64;
            if (narrows) {
                warn(text("the INT64 output '", name, "' is bound as INT32; a value that does not fit fails the run"));
            }
            scope.graph().output(narrows ? fitToInt32(scope.graph().named(name), value) : value, name);
        }
    }
}

void Import::announceTensors(Scope& scope, Names const& wanted) const {
    if (client() == nullptr) {
        return;
    }
    std::map<std::string, ValueInfo const*> values;
    for (ValueInfo const* input : scope.graph().raw().inputs()) {
        values[input->name] = input;
    }
    for (SourceNode const* node : runningOrder(mModel.graph, wanted)) {
        for (std::string const& name : node->outputs) {
            values[name] = name.empty() ? nullptr : scope.find(name).value.info();
        }
    }
    for (auto const& [name, last] : mModel.lastVersions) {
        values[name] = values[last];
        values.erase(last);
    }
    for (auto const& [name, value] : values) {
        if (value != nullptr) {
            client()->tensor(name.c_str(), value);
        }
    }
}

bool Import::mayOverride(SourceNode const& node) const {
    return mDialect.offersEveryNode || node.attributes.contains("plugin_namespace") ||
           std::ranges::count(mRequest.overriddenTypes, node.type) > 0;
}

void Import::warn(std::string const& message) {
    if (!mTrials.empty()) {
        mTrials.back().push_back(message);
    } else if (client() != nullptr && !hasFailed()) {
        client()->warn(message.c_str());
    }
}

void Import::endTrial(bool isKept) {
    Names const warnings = std::move(mTrials.back());
    mTrials.pop_back();
    for (std::string const& warning : isKept ? warnings : Names()) {
        warn(warning);
    }
}

bool Import::affordsTrial(size_t nodes, size_t laterNodes) {
    constexpr size_t kBudget = 4'000'000;
    // Lowering a node twice costs far more than looking at its inputs.
    constexpr size_t kCostOfLowering = 200;
    mTrialCosts += nodes * kCostOfLowering + laterNodes;
    return !hasFailed() && mTrialCosts <= kBudget;
}

void Import::reject(Call const& call, Error const& error, bool isNested) {
    SourceNode const& node = call.node();
    bool const isUnsupported = dynamic_cast<Unsupported const*>(&error) != nullptr;
    bool const mayComeFromStandIn = !isUnsupported || dynamic_cast<NotConstant const*>(&error) != nullptr;
    if (hasFailed() && mayComeFromStandIn) {
        return;
    }
    std::string const message = text("node '", node.name, "' (", node.qualifiedType(),
                                     call.opset() != 0 ? text(", opset ", call.opset()) : "", "): ", error.what());
    if (isNested && !isUnsupported) {
        throw Error(message);
    }
    if (!mTrials.empty()) {
        throw Unsupported(message);
    }
    std::string const advice =
        mayComeFromStandIn ? "" : text("; a plugin can supply it as the op '", pluginOpName(mDialect, node), "'");
    if (mRejected.insert(&node).second) {
        mProblems.push_back({isUnsupported ? ProblemKind::kUnsupportedNode : ProblemKind::kInvalidNode,
                             message + advice, mTopNode - mModel.graph.nodes.data(), node.name, node.qualifiedType(),
                             error.what() + advice});
    }
}

Value Import::constant(Graph const& graph, Tensor const& tensor, bool mayWiden) const {
    if (!tensor.hasElements || (!tensor.foreignType.empty() && !mayWiden)) {
        unsupported("constants of type ", tensor.foreignType, " are not supported");
    }
    bool const rounds = mRequest.roundsWeightsToHalf && tensor.type == Type::kFloat32;
    auto* const owner = new Holder<Bytes>(rounds ? roundedToHalf(tensor).elements : tensor.elements);
    return graph.constant(tensor.type, toShape(tensor.shape), owner->held.span.data(), owner);
}

void Import::name(Graph const& graph, Operand const& output, std::string const& name) {
    Value const value = output.value;
    if (value && !value.isInput() && (value.producer() || value.name().empty()) && mNamed.insert(value.info()).second) {
        graph.raw().setName(value.info(), name.c_str());
    }
}

} // namespace kiln::parsers
