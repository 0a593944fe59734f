// The graph's edges, and what the plan's notes say of them and of the weights.
#include "core/api/lower/lowering.h"

#include "core/api/common/formats.h"
#include "core/api/network/roles.h"
#include "core/lowering/checks.h"
#include "core/lowering/shapes.h"

#include <kiln/ops/pointwise.h>

namespace kiln::api {
namespace {

/// kLINEAR costs the least, so it wins where it is allowed.
TensorFormat formatOf(TensorImpl const& tensor, Shape const& shape) {
    Shape const shown = lowering::part(shape, tensor.network.batchAxes());
    for (int32_t number = 0; number < EnumMax<TensorFormat>(); ++number) {
        auto const format = static_cast<TensorFormat>(number);
        if ((tensor.formats & apiv::bitOf(format)) != 0 && suits(format, shown)) {
            return format;
        }
    }
    fail("none of its allowed formats suits the dimensions ", knownLengths(shown),
         ": all but kLINEAR need a constant channel axis before the spatial ones, and there is no DLA");
}

template <typename Schema>
Value rescale(Graph const& graph, Value value, std::optional<double> range) {
    if (!range) {
        fail("it is bound as INT8, which needs setDynamicRange, or kINT8 and its scale in the calibration cache");
    }
    // Any scale suits a tensor of zeros, but 0 itself would be divided by.
    auto const scale = static_cast<float>(*range > 0 ? *range / 127 : 1);
    return graph.add(Schema(), {value, graph.scalar(scale, Type::kFloat32), graph.scalar(0, Type::kInt8)});
}

void requireLinear(TensorImpl const& tensor) {
    if ((tensor.formats & apiv::bitOf(TensorFormat::kLINEAR)) == 0) {
        fail("kINT4 and kE8M0 have no format but kLINEAR");
    }
}

void addCodedOutput(Graph const& graph, Lowered const& lowered, TensorNote& note) {
    // Any INT8 tensor may be narrowed, as a parsed model holds its int4 tensors so.
    if (note.coding == Coding::kInt4 ? lowered.type != Type::kInt8 : lowered.coding != note.coding) {
        fail("it is ", lowered.type, ", which only a quantize layer turns into kINT4 or kE8M0");
    }
    Shape const shape = lowered.value.shape();
    note.halvedAxis = note.coding == Coding::kInt4 ? halvedAxisOf(shape) : -1;
    graph.output(encode(graph, lowered.value, note.coding, halved(shape, note.halvedAxis)), note.name);
}

void addShapeOutput(Graph const& graph, Value value, TensorNote& note) {
    if ((value.type() != Type::kInt32 && value.type() != Type::kInt64) || value.rank() > 1) {
        fail("a shape output must be INT32 or INT64 with at most one axis, but is ", value.type(), " ", value.shape());
    }
    note.isShapeOutput = true;
    note.shapeOutputType = value.type();
    note.shapeOutputLengths = toInts(value.shape());
    int64_t index = 0;
    for (Dim const element : graph.readElements(value)) {
        graph.output(lowering::filled(graph, {0, maxOf(element, 0), maxOf(-element, 0)}, 0, Type::kBool),
                     elementOutputName(note.name, index++));
    }
}

} // namespace

Lowering::Lowering(NetworkImpl const& source, BuildPolicy const* policy)
    : network(source), mPolicy(policy), mGraph(source.session->host().createGraph()), mTop(*this, *mGraph),
      mBatch(source.hasImplicitBatchDimension() ? mTop.graph.symbol("implicit batch") : Dim()) {
    for (TensorImpl const* const input : network.inputs) {
        try {
            addInput(*input);
        } catch (Error const& error) {
            fail("input '", input->name, "': ", error.what());
        }
    }
}

void Lowering::noteLowered(TensorImpl const& tensor, Value value) {
    mLowered.insert(&tensor);
    if (std::optional<double> const range = rangeOf(tensor); range && value) {
        mRanges.emplace_back(value, *range);
    }
}

std::optional<double> Lowering::rangeOf(TensorImpl const& tensor) const {
    if (tensor.range) {
        return std::max(std::abs(tensor.range->first), std::abs(tensor.range->second));
    }
    bool const isCached = !isPreview() && mPolicy->cachedRanges.contains(&tensor);
    return isCached ? std::optional(mPolicy->cachedRanges.at(&tensor)) : std::nullopt;
}

std::map<std::string, double> Lowering::dynamicRanges() const {
    std::map<std::string, double> ranges;
    for (auto const& [value, range] : mRanges) {
        ranges[value.name()] = range;
    }
    return ranges;
}

void Lowering::addInput(TensorImpl const& tensor) {
    Graph const graph = mTop.graph.named(tensor.name);
    Shape shape(network.batchAxes(), tensor.isBroadcast ? 1 : mBatch);
    for (size_t axis = 0; axis < tensor.lengths.size(); ++axis) {
        char const* const name = tensor.getDimensionName(static_cast<int32_t>(axis));
        bool const varies = tensor.lengths[axis] < 0;
        shape.push_back(varies ? graph.symbol(name != nullptr ? name : text(tensor.name, "[", axis, "]"))
                               : tensor.lengths[axis]);
    }
    if (tensor.coding != Coding::kPlain) {
        return addCodedInput(tensor, shape);
    }
    TensorFormat const format = isPreview() ? TensorFormat::kLINEAR : formatOf(tensor, shape);
    int64_t const channels = channelsOf(format, shape);
    Value const value =
        unpack(graph, graph.input(tensor.name, *tensor.type, packedShape(format, shape)), format, channels);
    // With no range, INT8 elements stay integers, for a dequantize layer.
    bool const isScaled = tensor.type == Type::kInt8 && rangeOf(tensor);
    Lowered const lowered =
        isScaled ? Lowered{rescale<ops::Dequantize>(graph, value, rangeOf(tensor))} : Lowered{value, *tensor.type};
    if (isScaled) {
        // Ranges go by name, and the input's own is taken.
        graph.raw().setName(lowered.value.info(), dequantizedInputName(tensor.name).c_str());
    }
    mTop.bind(tensor, lowered);
    notes.tensors.push_back(
        {.name = tensor.name, .format = format, .channels = channels, .isBroadcast = tensor.isBroadcast});
}

void Lowering::addCodedInput(TensorImpl const& tensor, Shape shape) {
    requireLinear(tensor);
    Graph const graph = mTop.graph.named(tensor.name);
    int64_t const axis = tensor.coding == Coding::kInt4 ? halvedAxisOf(shape) : -1;
    Shape bytesShape = halved(shape, axis);
    if (axis >= 0 && !shape[axis].isConstant()) {
        // An input's length must be a bare symbol.
        bytesShape[axis] = graph.symbol(text(shape[axis], " in pairs"));
        shape[axis] = bytesShape[axis] * 2;
    }
    Value const bytes = graph.input(tensor.name, Type::kUInt8, bytesShape);
    mTop.bind(tensor, {decode(graph.named(text(tensor.name, "/decoded")), bytes, tensor.coding, shape), *tensor.type,
                       tensor.coding});
    notes.tensors.push_back({.name = tensor.name, .coding = tensor.coding, .halvedAxis = axis});
}

void Lowering::addOutput(TensorImpl const& tensor) {
    Graph const graph = mTop.graph.named(tensor.name);
    Lowered const lowered = mTop.get(tensor);
    TensorNote& note = notes.tensors.emplace_back(TensorNote{.name = tensor.name, .isBound = tensor.isOutput});
    if (tensor.isShapeOutput) {
        addShapeOutput(graph, operandOf(graph, lowered), note);
    }
    if (!tensor.isOutput) {
        return;
    }
#ifdef KILN_TENSORRT_10
    if (tensor.producer->type == LayerType::kKVCACHE_UPDATE && tensor.producer->inputs[0]->producer == nullptr) {
        note.aliasedInput = tensor.producer->inputs[0]->name;
    }
#endif
    note.coding = tensor.type ? tensor.coding : lowered.coding;
    if (note.coding != Coding::kPlain) {
        requireLinear(tensor);
        return addCodedOutput(graph, lowered, note);
    }
    Type const type = tensor.type.value_or(lowered.type);
    bool const narrows = lowered.value.type() == Type::kInt64 && lowered.type == Type::kInt32;
    Value value = lowered.value.type() == type ? lowered.value
                  : narrows                    ? lowering::fitToInt32(graph, lowered.value)
                                               : operandOf(graph, lowered);
    bool const isScaled = type == Type::kInt8 && isFloat(value.type());
    value = isScaled ? rescale<ops::Quantize>(graph, value, rangeOf(tensor)) : ops::cast(graph, value, type);
    if (network.hasImplicitBatchDimension() && value.dim(0) == 1) {
        value = ops::expand(graph, value, lowering::joined({mBatch}, lowering::part(value.shape(), 1)));
    }
    checkedIndex(value.rank() - network.batchAxes(), Dims::MAX_DIMS + 1, "Dims of rank");
    note.format = formatOf(tensor, value.shape());
    note.channels = channelsOf(note.format, value.shape());
    graph.output(pack(graph, value, note.format), tensor.name);
}

void Lowering::finish() {
    if (network.outputs.empty()) {
        fail("the network has no output; call markOutput");
    }
    std::set<std::string> names;
    for (auto const* const tensors : {&network.inputs, &network.outputs}) {
        for (TensorImpl const* const tensor : *tensors) {
            if (!names.insert(tensor->name).second) {
                fail("two inputs or outputs are named '", tensor->name, "'");
            }
        }
    }
    for (LayerImpl const& layer : network.layers) {
        if (layer.type == LayerType::kASSERTION) {
            mTop.lower(layer);
        }
        if (!layer.metadata.empty()) {
            notes.metadata[layer.name] = layer.metadata;
        }
    }
    for (TensorImpl const* const output : network.outputs) {
        mTop.get(*output);
        try {
            addOutput(*output);
        } catch (Error const& error) {
            fail("output '", output->name, "': ", error.what());
        }
    }
    for (TensorImpl const* const tensor : network.debugTensors) {
        Graph const graph = mTop.graph.named(tensor->name);
        Lowered const lowered = mTop.get(*tensor);
        graph.output(ops::cast(graph, lowered.value, lowered.type), debugOutputName(tensor->name));
        notes.debugTensors.push_back(tensor->name);
    }
    notes.showsUnfusedTensors = network.showsUnfusedTensors;
    for (ImportedGraph const& imported : network.importer.graphs()) {
        mTop.applyEdits(imported);
    }
    Roles const roles(network);
    for (size_t index = 0; index < network.inputs.size(); ++index) {
        bool const isShapeInput = mGraph->inputs()[index]->hasElements;
        notes.tensors[index].isAlsoData = isShapeInput && roles.isData(*network.inputs[index]);
        notes.tensors[index].isStaged = !isShapeInput && network.inputs[index]->isOnHost;
    }
}

void Lowering::noteWeights(Graph const& graph, Value constant, LayerImpl const& layer, WeightsRole role,
                           std::string name, Coding coding) {
    // Small integer constants may have decided shapes.
    if (isPreview() || !mPolicy->keepsWeights || constant.hasElements()) {
        return;
    }
    // A parser's subgraphs hold copies under the weights' own name, so that name must stay.
    if (layer.imported == nullptr || layer.isEdited) {
        graph.raw().setName(constant.info(), text(layer.name, " [weights ", notes.weights.size(), "]").c_str());
    }
    notes.weights.push_back(
        {constant.name(), layer.name, role, std::move(name), constant.type(), toInt(constant.count()), coding});
}

} // namespace kiln::api
