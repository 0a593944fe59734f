// Plugins and creators that a script has written, as the interfaces that the library calls.
#include "tools/python/nvinfer/plugins.h"

#include <algorithm>

namespace kiln::python {
namespace {

nb::object objectOf(PluginTensorDesc const& desc) {
    return inPackage("_plugins", "PluginTensorDesc")(desc.dims, desc.type, desc.format, desc.scale);
}
nb::object objectOf(DynamicPluginTensorDesc const& desc) {
    return inPackage("_plugins", "DynamicPluginTensorDesc")(objectOf(desc.desc), desc.min, desc.opt, desc.max);
}
nb::object objectOf(DataType type) { return nb::cast(type); }
nb::object objectOf(void const* pointer) { return nb::cast(addressOf(pointer)); }

template <typename Item>
nb::list listOf(Item const* items, int32_t count) {
    nb::list list;
    std::for_each_n(items, count, [&](Item const& item) { list.append(objectOf(item)); });
    return list;
}

/// The script works with trees of its own, which cannot dangle. Their leaves are numbers of the lengths that it got.
class Expressions {
public:
    explicit Expressions(IExprBuilder& builder) : mBuilder(builder) {}

    static nb::object builder() { return inPackage("_expressions", "IExprBuilder")(); }

    nb::list show(DimsExprs const* shapes, int32_t count) {
        nb::list shown;
        std::for_each_n(shapes, count, [&](DimsExprs const& shape) {
            nb::list lengths;
            std::for_each_n(shape.d, shape.nbDims, [&](IDimensionExpr const* length) {
                lengths.append(inPackage("_expressions", "IDimensionExpr")(
                    length->isConstant() ? "constant" : "given",
                    length->isConstant() ? length->getConstantValue() : std::ssize(mGiven)));
                mGiven.push_back(length);
            });
            shown.append(inPackage("_expressions", "DimsExprs")(lengths));
        });
        return shown;
    }

    DimsExprs read(nb::handle shape) {
        DimsExprs dims{0, {}};
        for (nb::handle const length : inPackage("_expressions", "checked_lengths")(shape)) {
            dims.d[dims.nbDims++] = &build(length);
        }
        return dims;
    }

private:
    IDimensionExpr const& build(nb::handle tree) {
        auto const kind = nb::cast<std::string>(tree.attr("_kind"));
        auto const number = nb::cast<int64_t>(tree.attr("_number"));
        auto const operand = [&](size_t index) -> auto& { return build(nb::object(tree.attr("_operands")[index])); };
        IDimensionExpr const* const made =
            kind == "constant" ? mBuilder.constant(number)
            : kind == "given"  ? mGiven.at(static_cast<size_t>(number))
            : kind == "size"   ? mBuilder.declareSizeTensor(static_cast<int32_t>(number), operand(0), operand(1))
                               : mBuilder.operation(static_cast<DimensionOperation>(number), operand(0), operand(1));
        return made != nullptr ? *made : throw nb::value_error("a size tensor has a negative index");
    }

    IExprBuilder& mBuilder;
    std::vector<IDimensionExpr const*> mGiven;
};

/// The script's object and its names. It is made with the GIL, and may go without.
class Scripted {
public:
    Scripted(Scripted const&) = delete;
    Scripted& operator=(Scripted const&) = delete;

    nb::handle object() const { return mObject; }

protected:
    Scripted(nb::handle target, nb::handle named, char const* nameAttribute, bool isOwned)
        : mName(textOf(named, nameAttribute)), mVersion(textOf(named, "plugin_version")),
          mSpace(textOf(named, "plugin_namespace")), mObject(target.inc_ref()), mIsOwned(isOwned) {}
    ~Scripted() {
        cleanUpInPython([&] {
            nb::object const last = nb::steal(mObject);
            return !mIsOwned || last.attr("destroy")().is_valid();
        });
    }

    /// 0 if `body` returns.
    template <typename Body>
    static int32_t status(Body const& body) {
        return inPython([&] { return body(), true; }) ? 0 : 1;
    }
    static bool isTrue(nb::handle value) { return static_cast<bool>(nb::bool_(value)); }
    /// Valid until the next call.
    PluginFieldCollection const* hold(nb::handle collection) {
        mFields = {new Fields(collection), [](Fields* own) { cleanUpInPython([&] { return delete own, true; }); }};
        return mFields->get();
    }

    std::string mName;
    std::string mVersion;
    std::string mSpace;

private:
    static std::string textOf(nb::handle named, char const* attribute) {
        nb::object const text = named.attr(attribute);
        if (!nb::isinstance<nb::str>(text)) {
            nb::raise_type_error("%s of a %s must be a str", attribute, nb::inst_name(named).c_str());
        }
        return nb::cast<std::string>(text);
    }

    nb::handle mObject;
    bool mIsOwned;
    std::shared_ptr<Fields> mFields;
};

class ScriptedV2 final : public IPluginV2DynamicExt, public Scripted {
public:
    static constexpr int32_t kVersion = impl::versionOf(PluginVersion::kV2_DYNAMICEXT_PYTHON);

    ScriptedV2(nb::handle plugin, bool isOwned)
        : Scripted(plugin, plugin, "plugin_type", isOwned), mOutputs(nb::cast<int32_t>(plugin.attr("num_outputs"))) {}
    static ScriptedV2* owning(nb::handle plugin) { return plugin.is_none() ? nullptr : new ScriptedV2(plugin, true); }

    int32_t getTensorRTVersion() const noexcept override { return kVersion; }
    char const* getPluginType() const noexcept override { return mName.c_str(); }
    char const* getPluginVersion() const noexcept override { return mVersion.c_str(); }
    char const* getPluginNamespace() const noexcept override { return mSpace.c_str(); }
    void setPluginNamespace(char const* space) noexcept override { mSpace = space; }
    int32_t getNbOutputs() const noexcept override { return mOutputs; }
    int32_t initialize() noexcept override {
        return status([&] { object().attr("initialize")(); });
    }
    void terminate() noexcept override {
        cleanUpInPython([&] { return object().attr("terminate")().is_valid(); });
    }
    void destroy() noexcept override { delete this; }
    ScriptedV2* clone() const noexcept override {
        return inPython([&] { return owning(object().attr("clone")()); });
    }
    size_t getSerializationSize() const noexcept override {
        mState = inPython([&] {
            nb::object const state = object().attr("serialize")();
            return nb::isinstance<nb::str>(state) ? nb::cast<std::string>(state) : std::string(Bytes(state).view());
        });
        return mState.size();
    }
    void serialize(void* buffer) const noexcept override { mState.copy(static_cast<char*>(buffer), mState.size()); }

    DataType getOutputDataType(int32_t index, DataType const* types, int32_t count) const noexcept override {
        auto const ask = [&] {
            return std::optional(nb::cast<DataType>(object().attr("get_output_datatype")(index, listOf(types, count))));
        };
        return inPython(ask).value_or(static_cast<DataType>(-1));
    }
    DimsExprs getOutputDimensions(int32_t index, DimsExprs const* inputs, int32_t count,
                                  IExprBuilder& builder) noexcept override {
        auto const ask = [&] {
            Expressions expressions(builder);
            return std::optional(expressions.read(object().attr("get_output_dimensions")(
                index, expressions.show(inputs, count), Expressions::builder())));
        };
        return inPython(ask).value_or(DimsExprs{-1, {}});
    }
    bool supportsFormatCombination(int32_t position, PluginTensorDesc const* tensors, int32_t inputs,
                                   int32_t outputs) noexcept override {
        return inPython([&] {
            return isTrue(
                object().attr("supports_format_combination")(position, listOf(tensors, inputs + outputs), inputs));
        });
    }
    void configurePlugin(DynamicPluginTensorDesc const* inputs, int32_t inputCount,
                         DynamicPluginTensorDesc const* outputs, int32_t outputCount) noexcept override {
        mInputs = inputCount;
        mStatus = status(
            [&] { object().attr("configure_plugin")(listOf(inputs, inputCount), listOf(outputs, outputCount)); });
    }
    size_t getWorkspaceSize(PluginTensorDesc const* inputs, int32_t inputCount, PluginTensorDesc const* outputs,
                            int32_t outputCount) const noexcept override {
        return inPython([&] {
            return nb::cast<size_t>(
                object().attr("get_workspace_size")(listOf(inputs, inputCount), listOf(outputs, outputCount)));
        });
    }
    int32_t enqueue(PluginTensorDesc const* inputDescs, PluginTensorDesc const* outputDescs, void const* const* inputs,
                    void* const* outputs, void* workspace, cudaStream_t stream) noexcept override {
        return mStatus != 0 ? mStatus : status([&] {
            object().attr("enqueue")(listOf(inputDescs, mInputs), listOf(outputDescs, mOutputs),
                                     listOf(inputs, mInputs), listOf(outputs, mOutputs), Address{workspace},
                                     Address{stream});
        });
    }

private:
    int32_t mInputs = 0;
    int32_t mOutputs;
    /// Of configurePlugin, which cannot give it.
    int32_t mStatus = 0;
    /// As it was when its size was asked for.
    mutable std::string mState;
};

class ScriptedV3 final : public IPluginV3, IPluginV3OneCore, IPluginV3OneBuildV2, IPluginV3OneRuntime, public Scripted {
public:
    ScriptedV3(nb::handle plugin, bool isOwned)
        : Scripted(plugin, capabilityOf(plugin, PluginCapabilityType::kCORE), "plugin_name", isOwned) {}
    static ScriptedV3* owning(nb::handle plugin) { return plugin.is_none() ? nullptr : new ScriptedV3(plugin, true); }

    APILanguage getAPILanguage() const noexcept override { return APILanguage::kPYTHON; }
    /// The library reads only the version, to tell whether the build capability knows of aliases.
    InterfaceInfo getInterfaceInfo() const noexcept override { return IPluginV3OneBuildV2::getInterfaceInfo(); }
    IPluginCapability* getCapabilityInterface(PluginCapabilityType type) noexcept override {
        switch (type) {
        case PluginCapabilityType::kCORE: return static_cast<IPluginV3OneCore*>(this);
        case PluginCapabilityType::kBUILD: return static_cast<IPluginV3OneBuildV2*>(this);
        default: return static_cast<IPluginV3OneRuntime*>(this);
        }
    }
    IPluginV3* clone() noexcept override {
        return inPython([&] { return owning(object().attr("clone")()); });
    }
    char const* getPluginName() const noexcept override { return mName.c_str(); }
    char const* getPluginVersion() const noexcept override { return mVersion.c_str(); }
    char const* getPluginNamespace() const noexcept override { return mSpace.c_str(); }

    int32_t getNbOutputs() const noexcept override {
        return inPython([&] { return nb::cast<int32_t>(build("num_outputs")); });
    }
    int32_t getOutputDataTypes(DataType* outputs, int32_t outputCount, DataType const* inputs,
                               int32_t inputCount) const noexcept override {
        return status([&] {
            for (nb::handle const type : resultsOf("get_output_data_types", outputCount, listOf(inputs, inputCount))) {
                *outputs++ = nb::cast<DataType>(type);
            }
        });
    }
    int32_t getOutputShapes(DimsExprs const* inputs, int32_t inputCount, DimsExprs const* shapeInputs,
                            int32_t shapeCount, DimsExprs* outputs, int32_t outputCount,
                            IExprBuilder& builder) noexcept override {
        return status([&] {
            Expressions expressions(builder);
            for (nb::handle const shape :
                 resultsOf("get_output_shapes", outputCount, expressions.show(inputs, inputCount),
                           expressions.show(shapeInputs, shapeCount), Expressions::builder())) {
                *outputs++ = expressions.read(shape);
            }
        });
    }
    bool supportsFormatCombination(int32_t position, DynamicPluginTensorDesc const* tensors, int32_t inputs,
                                   int32_t outputs) noexcept override {
        return inPython([&] {
            return isTrue(build("supports_format_combination")(position, listOf(tensors, inputs + outputs), inputs));
        });
    }
    int32_t configurePlugin(DynamicPluginTensorDesc const* inputs, int32_t inputCount,
                            DynamicPluginTensorDesc const* outputs, int32_t outputCount) noexcept override {
        return status([&] {
            nb::list const inputList = listOf(inputs, inputCount);
            nb::list const outputList = listOf(outputs, outputCount);
            build("configure_plugin")(inputList, outputList);
            // The library asks for these next, by methods that cannot fail.
            mWorkspaceBytes = nb::cast<size_t>(build("get_workspace_size")(inputList, outputList));
            mTactics = nb::cast<std::vector<int32_t>>(nb::list(build("get_valid_tactics")()));
        });
    }
    size_t getWorkspaceSize(DynamicPluginTensorDesc const*, int32_t, DynamicPluginTensorDesc const*,
                            int32_t) const noexcept override {
        return mWorkspaceBytes;
    }
    char const* getMetadataString() noexcept override {
        mMetadata = inPython([&] { return nb::cast<std::string>(build("metadata_string")); });
        return mMetadata.c_str();
    }
    char const* getTimingCacheID() noexcept override {
        mTimingCacheId = inPython([&] {
            nb::object const id = build("timing_cache_id");
            return id.is_none() ? "" : nb::cast<std::string>(id);
        });
        return mTimingCacheId.c_str();
    }
    int32_t getFormatCombinationLimit() noexcept override {
        return inPython([&] { return nb::cast<int32_t>(build("format_combination_limit")); });
    }
    int32_t getNbTactics() noexcept override { return static_cast<int32_t>(mTactics.size()); }
    int32_t getValidTactics(int32_t* tactics, int32_t /*count*/) noexcept override {
        return std::ranges::copy(mTactics, tactics), 0;
    }
    int32_t getAliasedInput(int32_t output) noexcept override {
        auto const ask = [&] {
            nb::object const method =
                nb::getattr(capabilityOf(object(), PluginCapabilityType::kBUILD), "get_aliased_input", nb::none());
            return std::optional(method.is_none() ? -1 : nb::cast<int32_t>(method(output)));
        };
        // No input has that number, so the build fails.
        return inPython(ask).value_or(INT32_MAX);
    }

    int32_t setTactic(int32_t tactic) noexcept override {
        return status([&] { runtime("set_tactic")(tactic); });
    }
    int32_t onShapeChange(PluginTensorDesc const* inputs, int32_t inputCount, PluginTensorDesc const* outputs,
                          int32_t outputCount) noexcept override {
        mInputs = inputCount;
        mOutputs = outputCount;
        return status([&] { runtime("on_shape_change")(listOf(inputs, inputCount), listOf(outputs, outputCount)); });
    }
    int32_t enqueue(PluginTensorDesc const* inputDescs, PluginTensorDesc const* outputDescs, void const* const* inputs,
                    void* const* outputs, void* workspace, cudaStream_t stream) noexcept override {
        return status([&] {
            runtime("enqueue")(listOf(inputDescs, mInputs), listOf(outputDescs, mOutputs), listOf(inputs, mInputs),
                               listOf(outputs, mOutputs), Address{workspace}, Address{stream});
        });
    }
    IPluginV3* attachToContext(IPluginResourceContext* context) noexcept override {
        return inPython([&] {
            return owning(runtime("attach_to_context")(
                inPackage("_plugins", "IPluginResourceContext")(LentAllocator{context->getGpuAllocator()})));
        });
    }
    PluginFieldCollection const* getFieldsToSerialize() noexcept override {
        // Null would mean that there are none. This one fails the build.
        static PluginField const unnamed;
        static PluginFieldCollection const invalid{1, &unnamed};
        PluginFieldCollection const* const fields =
            inPython([&] { return hold(runtime("get_fields_to_serialize")()); });
        return fields != nullptr ? fields : &invalid;
    }

private:
    static nb::object capabilityOf(nb::handle plugin, PluginCapabilityType type) {
        return plugin.attr("get_capability_interface")(type);
    }
    nb::object build(char const* name) const { return capabilityOf(object(), PluginCapabilityType::kBUILD).attr(name); }
    nb::object runtime(char const* name) const {
        return capabilityOf(object(), PluginCapabilityType::kRUNTIME).attr(name);
    }

    template <typename... Arguments>
    nb::list resultsOf(char const* method, int32_t outputCount, Arguments const&... arguments) const {
        nb::list results(build(method)(arguments...));
        if (results.size() != static_cast<size_t>(outputCount)) {
            nb::raise("%s of '%s' gave %zu entries for %d outputs", method, mName.c_str(), results.size(), outputCount);
        }
        return results;
    }

    int32_t mInputs = 0;
    int32_t mOutputs = 0;
    size_t mWorkspaceBytes = 0;
    std::vector<int32_t> mTactics;
    std::string mMetadata;
    std::string mTimingCacheId;
};

template <typename Interface>
class ScriptedCreator : public Interface, public Scripted {
public:
    explicit ScriptedCreator(nb::handle creator)
        : Scripted(creator, creator, "name", false), mFieldNames(hold(creator.attr("field_names"))) {}

    APILanguage getAPILanguage() const noexcept override { return APILanguage::kPYTHON; }
    char const* getPluginName() const noexcept override { return mName.c_str(); }
    char const* getPluginVersion() const noexcept override { return mVersion.c_str(); }
    char const* getPluginNamespace() const noexcept override { return mSpace.c_str(); }
    PluginFieldCollection const* getFieldNames() noexcept override { return mFieldNames; }

private:
    PluginFieldCollection const* mFieldNames;
};

class ScriptedCreatorV2 final : public ScriptedCreator<IPluginCreator> {
public:
    using ScriptedCreator::ScriptedCreator;

    void setPluginNamespace(char const* space) noexcept override { mSpace = space; }
    IPluginV2* createPlugin(char const* name, PluginFieldCollection const* fields) noexcept override {
        return inPython([&] { return ScriptedV2::owning(object().attr("create_plugin")(name, fieldsObject(fields))); });
    }
    IPluginV2* deserializePlugin(char const* name, void const* data, size_t size) noexcept override {
        return inPython(
            [&] { return ScriptedV2::owning(object().attr("deserialize_plugin")(name, nb::bytes(data, size))); });
    }
};

class ScriptedCreatorV3 final : public ScriptedCreator<IPluginCreatorV3One> {
public:
    using ScriptedCreator::ScriptedCreator;

    IPluginV3* createPlugin(char const* name, PluginFieldCollection const* fields,
                            TensorRTPhase phase) noexcept override {
        return inPython(
            [&] { return ScriptedV3::owning(object().attr("_create")(name, fieldsObject(fields), phase)); });
    }
};

} // namespace

std::unique_ptr<IPluginV2> adaptPluginV2(nb::handle plugin) { return std::make_unique<ScriptedV2>(plugin, false); }
std::unique_ptr<IPluginV3> adaptPluginV3(nb::handle plugin) { return std::make_unique<ScriptedV3>(plugin, false); }
Creator* adaptCreatorV2(nb::handle creator) { return new ScriptedCreatorV2(creator); }
Creator* adaptCreatorV3(nb::handle creator) { return new ScriptedCreatorV3(creator); }

nb::handle scriptedObject(IPluginV2 const& plugin) {
    return plugin.getTensorRTVersion() == ScriptedV2::kVersion ? static_cast<ScriptedV2 const&>(plugin).object()
                                                               : nb::handle();
}

nb::handle scriptedObject(IPluginV3 const& plugin) {
    return plugin.getAPILanguage() == APILanguage::kPYTHON ? static_cast<ScriptedV3 const&>(plugin).object()
                                                           : nb::handle();
}

} // namespace kiln::python
