#include "core/api/network/node_fields.h"

#include "core/api/common/formats.h"
#include "core/api/lower/rules.h"
#include "core/api/plugins/v2_ops.h"
#include "core/lowering/shapes.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>
#include <kiln/ops/window.h>

#include <algorithm>

namespace kiln::api {
namespace {

using FieldSettings = std::vector<apiv::FieldSetting>;
using Described = std::optional<FieldSettings>;

/// The nearest type of layer for each op. Any other is shown as kPLUGIN.
constexpr std::pair<std::string_view, LayerType> kLayerTypes[] = {
    {"conv", LayerType::kCONVOLUTION},  {"deconv", LayerType::kDECONVOLUTION},
    {"pool", LayerType::kPOOLING},      {"matmul", LayerType::kMATRIX_MULTIPLY},
    {"softmax", LayerType::kSOFTMAX},   {"normalize", LayerType::kNORMALIZATION},
    {"reduce", LayerType::kREDUCE},     {"concat", LayerType::kCONCATENATION},
    {"reshape", LayerType::kSHUFFLE},   {"transpose", LayerType::kSHUFFLE},
    {"slice", LayerType::kSLICE},       {"expand", LayerType::kSLICE},
    {"pad", LayerType::kSLICE},         {"resize", LayerType::kRESIZE},
    {"gather", LayerType::kGATHER},     {"gatherElements", LayerType::kGATHER},
    {"gatherNd", LayerType::kGATHER},   {"scatterElements", LayerType::kSCATTER},
    {"scatterNd", LayerType::kSCATTER}, {"topK", LayerType::kTOPK},
    {"nonZero", LayerType::kNON_ZERO},  {"gridSample", LayerType::kGRID_SAMPLE},
    {"nms", LayerType::kNMS},           {"literal", LayerType::kSHAPE},
    {"iota", LayerType::kFILL},         {"random", LayerType::kFILL},
    {"quantize", LayerType::kQUANTIZE}, {"dequantize", LayerType::kDEQUANTIZE},
    {"read", LayerType::kIDENTITY},     {kPluginCallOp, LayerType::kPLUGIN_V2},
};

template <typename Key, typename Operation, size_t kCount>
Described operationFor(Key key, std::pair<Key, Operation> const (&rows)[kCount]) {
    auto const* const found = std::ranges::find(rows, key, &std::pair<Key, Operation>::first);
    return found != std::end(rows) ? Described(FieldSettings{{Field::kOperation, found->second}}) : std::nullopt;
}

/// One instruction, which takes the node's inputs in their order.
bool isOneOperation(Program const& program, size_t inputCount) {
    Instruction const& last = program.back();
    for (size_t index = 0; index < static_cast<size_t>(operandCount(last.opcode)); ++index) {
        Instruction const& operand = program[last.operands[index]];
        if (operand.opcode != Opcode::kInput || operand.integer != static_cast<int64_t>(index)) {
            return false;
        }
    }
    return static_cast<size_t>(operandCount(last.opcode)) == inputCount;
}

Described ofPointwise(Node node, LayerType type) {
    using Binary = ElementWiseOperation;
    constexpr std::pair<Opcode, Binary> kBinary[] = {
        {Opcode::kAdd, Binary::kSUM},   {Opcode::kMultiply, Binary::kPROD}, {Opcode::kMax, Binary::kMAX},
        {Opcode::kMin, Binary::kMIN},   {Opcode::kSubtract, Binary::kSUB},  {Opcode::kDivide, Binary::kDIV},
        {Opcode::kPower, Binary::kPOW}, {Opcode::kAnd, Binary::kAND},       {Opcode::kOr, Binary::kOR},
        {Opcode::kXor, Binary::kXOR},   {Opcode::kEqual, Binary::kEQUAL},   {Opcode::kLess, Binary::kLESS}};
    constexpr std::pair<Opcode, ActivationType> kActivations[] = {{Opcode::kRelu, ActivationType::kRELU},
                                                                  {Opcode::kSigmoid, ActivationType::kSIGMOID},
                                                                  {Opcode::kTanh, ActivationType::kTANH}};
    Program const program = node.as<ops::Pointwise>().program;
    Opcode const opcode = program.back().opcode;
    if (!isOneOperation(program, node.inputCount())) {
        return std::nullopt;
    }
    if (type == LayerType::kCAST) {
        return FieldSettings{{Field::kType, toDataType(node.output().type())}};
    }
    if (auto const* const unary = std::ranges::find(rules::kUnaryOpcodes, opcode);
        unary != std::end(rules::kUnaryOpcodes)) {
        return FieldSettings{{Field::kOperation, unary - rules::kUnaryOpcodes}};
    }
    return type == LayerType::kACTIVATION ? operationFor(opcode, kActivations) : operationFor(opcode, kBinary);
}

template <typename Schema>
Described withWindow(FieldSettings settings, Schema const& schema, Ints const& window) {
    if (window.empty() || !isStatic(schema.padsBefore) || !isStatic(schema.padsAfter)) {
        return std::nullopt;
    }
    settings.insert(settings.end(), {{Field::kWindow, toDims(window)},
                                     {Field::kStride, toDims(schema.strides)},
                                     {Field::kDilation, toDims(schema.dilations)},
                                     {Field::kPrePadding, toDims(toInts(schema.padsBefore))},
                                     {Field::kPostPadding, toDims(toInts(schema.padsAfter))}});
    return settings;
}

Described ofFilter(Node node) {
    auto const schema = node.as<ops::Conv>();
    Shape const kernel = node.input(1).shape();
    if (!schema.epilogue.empty() || !isStatic(kernel) || std::ranges::count(kernel, Dim(0)) > 0) {
        return std::nullopt;
    }
    return withWindow({{Field::kCount, toInt(node.output().dim(1))}, {Field::kGroups, schema.groups}}, schema,
                      toInts(Shape(kernel.begin() + 2, kernel.end())));
}

Described ofPool(ops::Pool const& pool) {
    FieldSettings const settings{
        {Field::kOperation, pool.kind == ops::Pooling::kMax ? PoolingType::kMAX : PoolingType::kAVERAGE},
        {Field::kMode, pool.roundsUp ? PaddingMode::kCAFFE_ROUND_UP : PaddingMode::kEXPLICIT_ROUND_DOWN},
        {Field::kExcludesOutside, !pool.countsPadding}};
    return pool.givesIndices ? std::nullopt : withWindow(settings, pool, pool.window);
}

Described withAxes(Described settings, Ints const& axes, int64_t batchAxes) {
    if (!settings || axes.empty() || axes[0] < batchAxes) {
        return std::nullopt;
    }
    uint32_t mask = 0;
    for (int64_t const axis : axes) {
        mask |= 1U << static_cast<uint32_t>(axis - batchAxes);
    }
    settings->push_back({Field::kAxes, mask});
    return settings;
}

Described ofReduce(ops::Reduce const& reduce, int64_t batchAxes) {
    constexpr std::pair<ops::Reduction, ReduceOperation> kOperations[] = {
        {ops::Reduction::kSum, ReduceOperation::kSUM},
        {ops::Reduction::kProduct, ReduceOperation::kPROD},
        {ops::Reduction::kMax, ReduceOperation::kMAX},
        {ops::Reduction::kMin, ReduceOperation::kMIN},
        {ops::Reduction::kMean, ReduceOperation::kAVG}};
    Described settings = operationFor(reduce.kind, kOperations);
    if (settings) {
        settings->push_back({Field::kKeepsDimensions, true});
    }
    return withAxes(settings, reduce.axes, batchAxes);
}

Described ofNormalize(Node node, int64_t batchAxes) {
    auto const schema = node.as<ops::Normalize>();
    if (!schema.centered || !schema.prologue.empty() || !schema.epilogue.empty() || node.outputCount() > 1) {
        return std::nullopt;
    }
    return withAxes(FieldSettings{{Field::kEpsilon, schema.epsilon}},
                    lowering::axesBetween(schema.firstAxis, node.input().rank()), batchAxes);
}

Described settingsOf(Node node, LayerType type, int64_t batchAxes) {
    if (node.is<ops::Pointwise>()) {
        return ofPointwise(node, type);
    }
    switch (type) {
    case LayerType::kCONVOLUTION:
    case LayerType::kDECONVOLUTION: return ofFilter(node);
    case LayerType::kPOOLING: return ofPool(node.as<ops::Pool>());
    case LayerType::kREDUCE: return ofReduce(node.as<ops::Reduce>(), batchAxes);
    case LayerType::kNORMALIZATION: return ofNormalize(node, batchAxes);
    case LayerType::kMATRIX_MULTIPLY: return node.inputCount() == 2 ? Described(FieldSettings()) : std::nullopt;
    case LayerType::kCONCATENATION: return FieldSettings{{Field::kAxis, node.as<ops::Concat>().axis - batchAxes}};
    case LayerType::kSOFTMAX: {
        auto const softmax = node.as<ops::Softmax>();
        return softmax.logarithm ? std::nullopt : withAxes(FieldSettings(), {softmax.axis}, batchAxes);
    }
    default: return std::nullopt;
    }
}

} // namespace

LayerType layerTypeOf(Node node) {
    if (node.is<ops::Pointwise>()) {
        Opcode const last = node.as<ops::Pointwise>().program.back().opcode;
        if (last == Opcode::kCast) {
            return LayerType::kCAST;
        }
        if (node.inputCount() > 1) {
            return last == Opcode::kSelect && node.inputCount() == 3 ? LayerType::kSELECT : LayerType::kELEMENTWISE;
        }
        bool const activates =
            operandCount(last) > 1 || last == Opcode::kTanh || (last >= Opcode::kRelu && last <= Opcode::kGeluTanh);
        return activates ? LayerType::kACTIVATION : LayerType::kUNARY;
    }
    auto const* const found =
        std::ranges::find_if(kLayerTypes, [&](auto const& row) { return row.first == node.info()->op; });
    return found != std::end(kLayerTypes) ? found->second : LayerType::kPLUGIN;
}

NodeDescription describeNode(Node node, int64_t batchAxes) {
    LayerType const type = layerTypeOf(node);
    return {type, node.output().rank() <= Dims::MAX_DIMS ? settingsOf(node, type, batchAxes) : std::nullopt};
}

NodeDescription describeConstant(Graph const& graph, Value constant, bool keepsInt64) {
    if (constant.rank() > Dims::MAX_DIMS || !constant.isConstant()) {
        return {LayerType::kCONSTANT};
    }
    bool const narrows = constant.type() == Type::kInt64 && !keepsInt64;
    Value const shown = graph.evaluate(narrows ? narrowToInt32(graph, constant)
                                               : ops::cast(graph, constant, toType(toDataType(constant.type()))));
    return {LayerType::kCONSTANT,
            FieldSettings{{Field::kDimensions, toDims(toInts(shown.shape()))},
                          {Field::kConstant, Weights{toDataType(shown.type()), shown.data(), toInt(shown.count())}}}};
}

} // namespace kiln::api
