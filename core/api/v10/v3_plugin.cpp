#include "core/api/v10/v3_plugin.h"

#include "core/api/common/reporter.h"
#include "core/api/plugins/expressions.h"
#include "core/lowering/shapes.h"

namespace kiln::api {
namespace {

// A plan keeps 64-bit numbers and sized texts: the workspace, the number of outputs, and then each field's name, type,
// length and bytes. A state that holds no more than the fields has 0 outputs, and is for another build.

void putNumber(std::string& state, int64_t number) {
    state.append(reinterpret_cast<char const*>(&number), sizeof number);
}

void putText(std::string& state, std::string_view bytes) {
    putNumber(state, std::ssize(bytes));
    state.append(bytes);
}

std::string takeBytes(std::string_view& state, size_t count) {
    if (count > state.size()) {
        fail("the plugin's state is not that of an IPluginV3");
    }
    return std::string(std::exchange(state, state.substr(count)).substr(0, count));
}

int64_t takeNumber(std::string_view& state) {
    int64_t number = 0;
    takeBytes(state, sizeof number).copy(reinterpret_cast<char*>(&number), sizeof number);
    return number;
}

size_t bytesIn(PluginField const& field) {
    // In the order of PluginFieldType.
    constexpr size_t kBits[] = {16, 32, 64, 8, 16, 32, 8, 8 * sizeof(Dims), 8, 16, 64, 8, 4, 4};
    size_t const bits = kBits[checkedIndex(static_cast<int64_t>(field.type), std::size(kBits), "type of field")];
    if (field.length < 0 || (field.length > 0 && field.data == nullptr)) {
        fail("a field to serialize has the length ", field.length, field.data == nullptr ? " and no data" : "");
    }
    return (static_cast<size_t>(field.length) * bits + 7) / 8;
}

} // namespace

V3Plugin::V3Plugin(IPluginV3* plugin, std::string space, std::optional<uint64_t> workspaceBytes)
    : mPlugin(plugin), mSpace(std::move(space)), mIsBuilding(!workspaceBytes),
      mWorkspaceBytes(workspaceBytes.value_or(0)) {
    if (plugin == nullptr || plugin->getCapabilityInterface(PluginCapabilityType::kCORE) == nullptr ||
        plugin->getCapabilityInterface(PluginCapabilityType::kRUNTIME) == nullptr) {
        fail("the plugin or its clone is null, or lacks its core or its runtime capability");
    }
    if (!mIsBuilding) {
        return;
    }
    mOutputCount = build().getNbOutputs();
    // A refittable plan keeps the plugin as the network has it.
    check(initialize(), "getFieldsToSerialize");
}

PluginPtr V3Plugin::cloning(IPluginV3& plugin) {
    auto const made = std::make_shared<V3Plugin>(plugin.clone(), "");
    char const* const space = made->core().getPluginNamespace();
    made->mSpace = space != nullptr ? space : "";
    return made;
}

IPluginV3OneBuild& V3Plugin::build() const {
    IPluginCapability* const capability = mPlugin->getCapabilityInterface(PluginCapabilityType::kBUILD);
    if (capability == nullptr) {
        fail("the plugin '", getPluginType(), "' has no build capability");
    }
    return *static_cast<IPluginV3OneBuild*>(capability);
}

void V3Plugin::check(int32_t status, char const* method) const {
    if (status != 0) {
        fail(method, " of the plugin '", getPluginType(), "' failed with status ", status);
    }
}

Values V3Plugin::cutToLengths(Graph const& graph, Values const& bounded) const {
    Values outputs = bounded;
    std::map<int32_t, Dim> sizes;
    for (size_t index = 0; index < outputs.size(); ++index) {
        Shape shape = bounded[index].shape();
        for (size_t axis = 0; axis < shape.size(); ++axis) {
            int32_t const source = mSizeOutputs[index][axis];
            if (source >= 0 && !sizes.contains(source)) {
                Value const size = bounded[checkedIndex(source, bounded.size(), "size output")];
                if (size.count() != 1 || !isInteger(size.type())) {
                    fail("output ", source, " gives a length, so it must be one integer");
                }
                Dim const length = graph.readElements(size)[0];
                graph.require(isAtMost(0, length) * isAtMost(length, shape[axis]),
                              text("the plugin '", getPluginType(), "' gave a length outside its bound"));
                sizes[source] = minOf(maxOf(length, 0), shape[axis]);
            }
            shape[axis] = source >= 0 ? sizes[source] : shape[axis];
        }
        // The plugin writes its elements densely.
        if (shape != bounded[index].shape()) {
            outputs[index] = ops::reshape(
                graph, ops::slice(graph, lowering::flatten(graph, bounded[index]), 0, 0, volume(shape), 1), shape);
        }
    }
    return outputs;
}

std::vector<Shape> V3Plugin::outputShapes(std::vector<Shape> const& inputs) {
    ExpressionBuilder builder;
    std::vector<DimsExprs> const given = builder.of(inputs);
    std::vector<DimsExprs> const values = builder.of(mShapeValues);
    std::vector<DimsExprs> results(static_cast<size_t>(mOutputCount));
    check(build().getOutputShapes(given.data(), static_cast<int32_t>(given.size()), values.data(),
                                  static_cast<int32_t>(values.size()), results.data(), mOutputCount, builder),
          "getOutputShapes");
    std::vector<Shape> shapes;
    mSizeOutputs.assign(results.size(), {});
    for (int32_t output = 0; output < mOutputCount; ++output) {
        size_t const rank = shapes.emplace_back(builder.shapeOf(results[output], output)).size();
        for (size_t axis = 0; axis < rank; ++axis) {
            mSizeOutputs[output].push_back(Expression::from(*results[output].d[axis]).sizeOutput);
        }
    }
    return shapes;
}

std::vector<DataType> V3Plugin::outputTypes(Span<DataType> inputTypes) const {
    std::vector<DataType> types(static_cast<size_t>(mOutputCount));
    check(build().getOutputDataTypes(types.data(), mOutputCount, inputTypes.data(),
                                     static_cast<int32_t>(inputTypes.size())),
          "getOutputDataTypes");
    return types;
}

Ints V3Plugin::aliasedInputs() const {
    Ints inputs;
    for (int32_t output = 0; build().getInterfaceInfo().major >= 2 && output < mOutputCount; ++output) {
        inputs.push_back(static_cast<IPluginV3OneBuildV2&>(build()).getAliasedInput(output));
    }
    return inputs;
}

bool V3Plugin::supportsFormatCombination(int32_t position, PluginTensorDesc const* tensors, int32_t inputs,
                                         int32_t outputs) noexcept {
    for (size_t index = 0; index < mRanges.size(); ++index) {
        mRanges[index].desc = tensors[index];
    }
    return build().supportsFormatCombination(position, mRanges.data(), inputs, outputs);
}

void V3Plugin::configure(PluginTensors const& tensors, int32_t inputs) {
    if (!mIsBuilding) {
        std::vector<PluginTensorDesc> const descs = descsOf(tensors);
        return check(runtime().onShapeChange(descs.data(), inputs, descs.data() + inputs, mOutputCount),
                     "onShapeChange");
    }
    check(build().configurePlugin(tensors.data(), inputs, tensors.data() + inputs, mOutputCount), "configurePlugin");
    mWorkspaceBytes = build().getWorkspaceSize(tensors.data(), inputs, tensors.data() + inputs, mOutputCount);
    mIsConfigured = true;
}

Ints V3Plugin::tactics() const {
    std::vector<int32_t> given(static_cast<size_t>(std::max(build().getNbTactics(), 0)));
    if (!given.empty()) {
        check(build().getValidTactics(given.data(), static_cast<int32_t>(given.size())), "getValidTactics");
    }
    return {given.begin(), given.end()};
}

void V3Plugin::setTactic(int32_t tactic) {
    if (!mIsAttached) {
        fail("attachToContext of the plugin '", getPluginType(), "' gave null");
    }
    check(runtime().setTactic(tactic), "setTactic");
}

int32_t V3Plugin::initialize() noexcept {
    auto const takeState = [&] {
        mState.clear();
        for (int64_t const number :
             {static_cast<int64_t>(mWorkspaceBytes), int64_t{mIsConfigured ? mOutputCount : 0}}) {
            putNumber(mState, number);
        }
        PluginFieldCollection const* const fields = runtime().getFieldsToSerialize();
        for (int32_t index = 0; fields != nullptr && index < fields->nbFields; ++index) {
            PluginField const& field = fields->fields[index];
            putText(mState, required(field.name, "a field's name"));
            putNumber(mState, static_cast<int64_t>(field.type));
            putNumber(mState, field.length);
            putText(mState, {static_cast<char const*>(field.data), bytesIn(field)});
        }
    };
    return !mIsBuilding || Reporter().succeeds(takeState) ? 0 : 1;
}

void V3Plugin::attachToContext(cudnnContext* /*cudnn*/, cublasContext* /*cublas*/, IGpuAllocator* allocator) noexcept {
    mAllocator = allocator;
    if (IPluginV3* const attached = runtime().attachToContext(this)) {
        // It may share what the original holds.
        mPlugin = {attached, [original = mPlugin](IPluginV3* own) { delete own; }};
        mIsAttached = true;
    }
}

IPluginV2DynamicExt* V3Plugin::clone() const noexcept {
    // A context's own plugin comes from attachToContext.
    std::shared_ptr<IPluginV3> plugin = mIsBuilding ? std::shared_ptr<IPluginV3>(mPlugin->clone()) : mPlugin;
    auto* const copy = plugin ? new V3Plugin(*this) : nullptr;
    if (copy != nullptr) {
        copy->mPlugin = std::move(plugin);
    }
    return copy;
}

IPluginV2* V3Creator::createPlugin(char const* name, PluginFieldCollection const* fields) noexcept {
    return Reporter().orNull([&] {
        return new V3Plugin(mCreator.createPlugin(name, fields, TensorRTPhase::kBUILD),
                            required(getPluginNamespace(), "the namespace"));
    });
}

IPluginV2* V3Creator::deserializePlugin(char const* name, void const* data, size_t size) noexcept {
    return Reporter().orNull([&] {
        std::string_view state(static_cast<char const*>(data), size);
        auto const workspaceBytes = static_cast<uint64_t>(takeNumber(state));
        auto const outputs = static_cast<int32_t>(takeNumber(state));
        // The plugin may point into its fields for as long as it lives.
        auto const texts = std::make_shared<std::deque<std::string>>();
        auto const takeText = [&] {
            return texts->emplace_back(takeBytes(state, static_cast<size_t>(takeNumber(state)))).c_str();
        };
        std::vector<PluginField> fields;
        while (!state.empty()) {
            PluginField& field = fields.emplace_back(takeText());
            field.type = static_cast<PluginFieldType>(takeNumber(state));
            field.length = static_cast<int32_t>(takeNumber(state));
            field.data = takeText();
            if (bytesIn(field) != texts->back().size()) {
                fail("the plugin's state is damaged");
            }
        }
        PluginFieldCollection const collection{static_cast<int32_t>(fields.size()), fields.data()};
        bool const isForRuns = outputs > 0;
        auto* const plugin = new V3Plugin(
            mCreator.createPlugin(name, &collection, isForRuns ? TensorRTPhase::kRUNTIME : TensorRTPhase::kBUILD),
            required(getPluginNamespace(), "the namespace"), isForRuns ? std::optional(workspaceBytes) : std::nullopt);
        plugin->mOutputCount = isForRuns ? outputs : plugin->mOutputCount;
        plugin->mFieldTexts = texts;
        return plugin;
    });
}

} // namespace kiln::api
