#include "core/api/runtime/engine.h"

#include <nvinfer/core_engine.h>

#include <algorithm>
#include <variant>

namespace kiln::api {
namespace {

// What can be asked of a tensor, whether it is found by name or by binding.
DataType typeOf(IOTensor const& tensor) { return toDataType(tensor.type, tensor.coding); }
TensorLocation locationOf(IOTensor const& tensor) {
    return tensor.isOnHost() ? TensorLocation::kHOST : TensorLocation::kDEVICE;
}
TensorIOMode modeOf(IOTensor const& tensor) { return tensor.isInput ? TensorIOMode::kINPUT : TensorIOMode::kOUTPUT; }
bool isInput(IOTensor const& tensor) { return tensor.isInput; }
bool isShape(IOTensor const& tensor) { return tensor.isShape(); }
bool isData(IOTensor const& tensor) { return tensor.isShapeInput ? tensor.isAlsoData : tensor.isBound; }
TensorFormat formatOf(IOTensor const& tensor) { return tensor.format; }
char const* descriptionOf(IOTensor const& tensor) { return tensor.formatDescription.c_str(); }
int32_t componentBytesOf(IOTensor const& tensor) { return static_cast<int32_t>(sizeOf(tensor.type)); }
int32_t componentsOf(IOTensor const& tensor) { return static_cast<int32_t>(traitsOf(tensor.format).vector); }

int32_t vectorAxisOf(IOTensor const& tensor) {
    FormatTraits const& traits = traitsOf(tensor.format);
    return traits.vector > 1 ? static_cast<int32_t>(traits.channelAxis(tensor.profiles[0].lengths.size())) : -1;
}

/// -1 also where the profiles differ.
Dims commonDimsOf(IOTensor const& tensor) {
    Ints lengths = tensor.profiles[0].lengths;
    for (ProfiledTensor const& profile : tensor.profiles) {
        std::ranges::transform(lengths, profile.lengths, lengths.begin(),
                               [](int64_t one, int64_t other) { return one == other ? one : -1; });
    }
    return toDims(lengths);
}

class EngineImpl final : public Facade<ICudaEngine, apiv::VCudaEngine> {
public:
    EngineImpl(EnginePtr engine, Reporter const& parent) : Facade(parent), loaded(std::move(engine)) {}

    ICudaEngine* getPImpl() noexcept override { return this; }
    IHostMemory* serialize() const noexcept override {
        return mErrors.orNull([&] {
            Span<char> const plan = loaded->core().plan();
            // No whole plan ever holds placeholders, which would run and be wrong.
            return new HostMemory(loaded->notes().missing.empty() ? std::string(plan.begin(), plan.end())
                                                                  : strippedPlan(*loaded));
        });
    }
    IExecutionContext* createExecutionContext() noexcept override {
        return mErrors.orNull([&] { return makeContext(*this, true, mErrors); }, ErrorCode::kFAILED_INITIALIZATION);
    }
    IExecutionContext* createExecutionContextWithoutDeviceMemory() noexcept override {
        return mErrors.orNull([&] { return makeContext(*this, false, mErrors); }, ErrorCode::kFAILED_INITIALIZATION);
    }
    IEngineInspector* createEngineInspector() const noexcept override {
        return mErrors.orNull([&] { return makeInspector(*this, mErrors); });
    }

    char const* getName() const noexcept override { return loaded->notes().name.c_str(); }
    size_t getDeviceMemorySize() const noexcept override { return loaded->core().memoryBytes(); }
    int32_t getNbLayers() const noexcept override {
        return mErrors.valueOr(0, [&] {
            return static_cast<int32_t>(std::ranges::count(stepsOf(loaded->core(), 0), false, &ChosenStep::isNested));
        });
    }
    int32_t getNbOptimizationProfiles() const noexcept override { return static_cast<int32_t>(loaded->profileCount()); }
    bool hasImplicitBatchDimension() const noexcept override { return loaded->batchAxes() > 0; }
    int32_t getMaxBatchSize() const noexcept override {
        return static_cast<int32_t>(std::max<int64_t>(loaded->notes().maxBatchSize, 1));
    }
    bool isRefittable() const noexcept override { return !loaded->notes().sourceGraph.empty(); }
    EngineCapability getEngineCapability() const noexcept override { return EngineCapability::kSTANDARD; }
    TacticSources getTacticSources() const noexcept override {
        return mErrors.valueOr(0U, [&] {
            TacticSources sources = 0;
            for (size_t profile = 0; profile < loaded->profileCount(); ++profile) {
                for (ChosenStep const& step : stepsOf(loaded->core(), profile)) {
                    for (auto const& [source, prefix] : kTacticPrefixes) {
                        sources |= step.tactic.starts_with(prefix) ? apiv::bitOf(source) : 0;
                    }
                }
            }
            return sources;
        });
    }
    ProfilingVerbosity getProfilingVerbosity() const noexcept override { return loaded->notes().verbosity; }
    HardwareCompatibilityLevel getHardwareCompatibilityLevel() const noexcept override {
        return loaded->notes().hardware;
    }
    int32_t getNbAuxStreams() const noexcept override { return 0; }

    int32_t getNbIOTensors() const noexcept override { return static_cast<int32_t>(loaded->tensors().size()); }
    char const* getIOTensorName(int32_t index) const noexcept override {
        return mErrors.orNull(
            [&] { return loaded->tensors()[checkedIndex(index, loaded->tensors().size(), "tensor")].name.c_str(); });
    }
    TensorIOMode getTensorIOMode(char const* name) const noexcept override { return ask({name}, modeOf); }
    Dims getTensorShape(char const* name) const noexcept override { return ask({name}, commonDimsOf, kNoDims); }
    DataType getTensorDataType(char const* name) const noexcept override { return ask({name}, typeOf); }
    TensorLocation getTensorLocation(char const* name) const noexcept override { return ask({name}, locationOf); }
    bool isShapeInferenceIO(char const* name) const noexcept override { return ask({name}, isShape); }
    Dims getProfileShape(char const* name, int32_t profile, OptProfileSelector select) const noexcept override {
        return mErrors.valueOr(kNoDims, [&] { return toDims(inputAt({name, profile}).range[indexOf(select)]); });
    }
    TensorFormat getTensorFormat(char const* name) const noexcept override { return ask({name}, formatOf); }
    TensorFormat getTensorFormatV2(char const* name, int32_t profile) const noexcept override {
        return ask({name, profile}, formatOf);
    }
    char const* getTensorFormatDesc(char const* name) const noexcept override { return ask({name}, descriptionOf, ""); }
    char const* getTensorFormatDescV2(char const* name, int32_t profile) const noexcept override {
        return ask({name, profile}, descriptionOf, "");
    }
    int32_t getTensorVectorizedDim(char const* name) const noexcept override { return ask({name}, vectorAxisOf, -1); }
    int32_t getTensorVectorizedDimV2(char const* name, int32_t profile) const noexcept override {
        return ask({name, profile}, vectorAxisOf, -1);
    }
    int32_t getTensorBytesPerComponent(char const* name) const noexcept override {
        return ask({name}, componentBytesOf, -1);
    }
    int32_t getTensorBytesPerComponentV2(char const* name, int32_t profile) const noexcept override {
        return ask({name, profile}, componentBytesOf, -1);
    }
    int32_t getTensorComponentsPerElement(char const* name) const noexcept override {
        return ask({name}, componentsOf, -1);
    }
    int32_t getTensorComponentsPerElementV2(char const* name, int32_t profile) const noexcept override {
        return ask({name, profile}, componentsOf, -1);
    }

    int32_t getNbBindings() const noexcept override { return getNbIOTensors() * getNbOptimizationProfiles(); }
    int32_t getBindingIndex(char const* name) const noexcept override {
        return mErrors.valueOr(-1, [&] {
            for (int32_t binding = 0; binding < getNbBindings(); ++binding) {
                if (profiled(binding).bindingName == required(name, "the name")) {
                    return binding;
                }
            }
            fail("the engine has no binding named '", name, "'");
        });
    }
    char const* getBindingName(int32_t binding) const noexcept override {
        return mErrors.orNull([&] { return profiled(binding).bindingName.c_str(); });
    }
    Dims getBindingDimensions(int32_t binding) const noexcept override {
        return mErrors.valueOr(kNoDims, [&] { return toDims(profiled(binding).lengths); });
    }
    Dims getProfileDimensions(int32_t binding, int32_t profile, OptProfileSelector select) const noexcept override {
        return mErrors.valueOr(kNoDims, [&] { return toDims(inputAt({binding, profile}).range[indexOf(select)]); });
    }
    int32_t const* getProfileShapeValues(int32_t profile, int32_t binding,
                                         OptProfileSelector select) const noexcept override {
        return mErrors.orNull([&] { return narrowValuesAt({binding, profile}, select); });
    }
    bool bindingIsInput(int32_t binding) const noexcept override { return ask({binding}, isInput); }
    DataType getBindingDataType(int32_t binding) const noexcept override { return ask({binding}, typeOf); }
    TensorLocation getLocation(int32_t binding) const noexcept override { return ask({binding}, locationOf); }
    bool isShapeBinding(int32_t binding) const noexcept override { return ask({binding}, isShape); }
    bool isExecutionBinding(int32_t binding) const noexcept override { return ask({binding}, isData); }
    TensorFormat getBindingFormat(int32_t binding) const noexcept override { return ask({binding}, formatOf); }
    char const* getBindingFormatDesc(int32_t binding) const noexcept override { return ask({binding}, descriptionOf); }
    int32_t getBindingVectorizedDim(int32_t binding) const noexcept override {
        return ask({binding}, vectorAxisOf, -1);
    }
    int32_t getBindingBytesPerComponent(int32_t binding) const noexcept override {
        return ask({binding}, componentBytesOf, -1);
    }
    int32_t getBindingComponentsPerElement(int32_t binding) const noexcept override {
        return ask({binding}, componentsOf, -1);
    }

#ifdef KILN_TENSORRT_10
    IExecutionContext* createExecutionContextWithConfig(IRuntimeConfig* config) noexcept override {
        auto const make = [&] {
            IRuntimeConfig const given = config != nullptr ? *config : IRuntimeConfig();
            auto const strategy = checkedEnum(given.getExecutionContextAllocationStrategy(), "strategy");
            IExecutionContext* const context =
                makeContext(*this, strategy != ExecutionContextAllocationStrategy::kUSER_MANAGED, mErrors);
            *context->getRuntimeConfig() = given;
            return context;
        };
        return mErrors.orNull(make, ErrorCode::kFAILED_INITIALIZATION);
    }
    IHostMemory* serializeWithConfig(ISerializationConfig& config) const noexcept override {
        if (config.getFlag(SerializationFlag::kEXCLUDE_WEIGHTS)) {
            return mErrors.orNull([&] { return new HostMemory(strippedPlan(*loaded)); });
        }
        return serialize();
    }
    int64_t getDeviceMemorySizeForProfileV2(int32_t profile) const noexcept override {
        return mErrors.valueOr(int64_t{0}, [&] {
            return checkedIndex(profile, loaded->profileCount(), "profile"), getDeviceMemorySizeV2();
        });
    }
    int32_t const* getProfileTensorValues(char const* name, int32_t profile,
                                          OptProfileSelector select) const noexcept override {
        return mErrors.orNull([&] { return narrowValuesAt({name, profile}, select); });
    }
    int64_t const* getProfileTensorValuesV2(char const* name, int32_t profile,
                                            OptProfileSelector select) const noexcept override {
        return mErrors.orNull([&] { return shapeInputAt({name, profile}).shapeValues[indexOf(select)].data(); });
    }
    char const* getAliasedInputTensor(char const* name) const noexcept override {
        return mErrors.orNull([&] {
            IOTensor const& tensor = find({name});
            if (!tensor.aliasedInput.empty()) {
                return tensor.aliasedInput.c_str();
            }
            return tensor.isBound ? loaded->core().binding(tensor.binding, 0)->updatedInput : nullptr;
        });
    }
    bool isDebugTensor(char const* name) const noexcept override {
        return name != nullptr && std::ranges::count(loaded->debugTensors(), name, &IOTensor::name) > 0;
    }
    int64_t getEngineStat(EngineStat stat) const noexcept override {
        return mErrors.valueOr(int64_t{-1}, [&] {
            int64_t stripped = 0;
            for (WeightsNote const& note : loaded->notes().weights) {
                stripped += isMissing(loaded->notes(), note) ? note.count * static_cast<int64_t>(sizeOf(note.type)) : 0;
            }
            return checkedEnum(stat, "figure") == EngineStat::kTOTAL_WEIGHTS_SIZE ? weightBytes(loaded->core())
                   : stripped > 0                                                 ? stripped
                                                                                  : -1;
        });
    }
    bool setWeightStreamingBudgetV2(int64_t /*bytes*/) noexcept override {
        return mErrors.refuse("Kiln streams no weights"), false;
    }
#endif

    EnginePtr const loaded;

private:
    struct Query {
        std::variant<char const*, int32_t> nameOrBinding;
        int32_t profile = 0;
    };

    static size_t indexOf(OptProfileSelector select) { return static_cast<size_t>(checkedEnum(select, "selector")); }

    IOTensor const& find(Query query) const {
        checkedIndex(query.profile, loaded->profileCount(), "profile");
        auto const* const name = std::get_if<char const*>(&query.nameOrBinding);
        return loaded->tensors()[name != nullptr ? loaded->indexOf(*name)
                                                 : loaded->locate(std::get<int32_t>(query.nameOrBinding)).first];
    }
    ProfiledTensor const& profiled(int32_t binding) const {
        return find({binding}).profiles[loaded->locate(binding).second];
    }
    ProfiledTensor const& inputAt(Query query) const {
        IOTensor const& tensor = find(query);
        if (!tensor.isInput) {
            fail("'", tensor.name, "' is an output, and has no range in a profile");
        }
        return tensor.profiles[query.profile];
    }
    ProfiledTensor const& shapeInputAt(Query query) const {
        if (!find(query).isShapeInput) {
            fail("'", find(query).name, "' is no shape input");
        }
        return inputAt(query);
    }
    int32_t const* narrowValuesAt(Query query, OptProfileSelector select) const {
        ProfiledTensor const& input = shapeInputAt(query);
        toInt32s(input.shapeValues[indexOf(select)]);
        return input.narrowValues[indexOf(select)].data();
    }
    template <typename Result>
    Result ask(Query query, Result (*property)(IOTensor const&), Result fallback = {},
               char const* method = __builtin_FUNCTION()) const {
        return mErrors.valueOr(fallback, [&] { return property(find(query)); }, ErrorCode::kINVALID_ARGUMENT, method);
    }
};

} // namespace

ICudaEngine* loadEngine(Loader loader, Span<char> plan, Reporter const& parent) {
    std::optional<std::string> const built = withPlaceholders(loader, plan);
    return new EngineImpl(std::make_shared<LoadedEngine>(std::move(loader), built ? Span<char>(*built) : plan), parent);
}

EnginePtr const& loadedOf(ICudaEngine const& engine) { return static_cast<EngineImpl const&>(engine).loaded; }

} // namespace kiln::api

kiln::VEngine const* kilnCoreEngine(nvinfer1::ICudaEngine const* engine) noexcept {
    return &kiln::api::loadedOf(*engine)->core();
}
