// A network is a list of layers that a program may change at will. It becomes a graph on demand: for a build,
// and as a preview whenever a tensor's dimensions or type are asked for.
#pragma once

#include "core/api/common/session.h"
#include "core/api/network/constructs.h"
#include "core/api/network/importer.h"

#include <set>

namespace kiln::api {

class Lowering;

/// A tensor in a graph. Layers compute in float32, so the type that the API shows may differ from the value's.
struct Lowered {
    Value value;
    Type type = Type::kFloat32;
    Coding coding = Coding::kPlain;
};

class NetworkImpl final : public Facade<INetworkDefinition, apiv::VNetworkDefinition> {
public:
    NetworkImpl(std::shared_ptr<Session> owner, Reporter const& parent, IBuilder& builder,
                NetworkDefinitionCreationFlags flags);
    ~NetworkImpl() override;

    /// How many leading axes of each value the API leaves out: 1 for an implicit batch, else 0.
    int64_t batchAxes() const { return hasImplicitBatchDimension() ? 1 : 0; }
    bool isStronglyTyped() const;
    /// For a method that would set a type which such a network takes from its layers.
    void requireWeakTypes() const;
    TensorImpl& member(ITensor* tensor) const;
    TensorImpl& makeInput(std::string const& inputName, DataType type, Dims const& dims);
    LayerImpl& makeLayer(LayerType type, Span<ITensor*> given, Span<apiv::FieldSetting> settings,
                         std::optional<size_t> outputCount = std::nullopt);
    void mark(TensorImpl& tensor, bool forShapes);

    Lowered preview(TensorImpl const& tensor) const;
    void forgetPreview();
    /// Forgets the preview if the tensor is part of it.
    void noteChange(TensorImpl const& tensor);
    /// The same for its type or range, which seldom matter there. Programs ask for and set those of every tensor in
    /// turn.
    void noteNewType(TensorImpl const& tensor);

    void setName(char const* newName) noexcept override;
    char const* getName() const noexcept override { return name.c_str(); }
    IBuilder& getBuilder() const noexcept override { return mBuilder; }
    bool hasImplicitBatchDimension() const noexcept override;
    bool hasExplicitPrecision() const noexcept override;
    ITensor* addInput(char const* inputName, DataType type, Dims dims) noexcept override;
    bool markOutput(ITensor& tensor, bool forShapes) noexcept override;
    bool unmarkOutput(ITensor& tensor, bool forShapes) noexcept override;
    void removeTensor(ITensor& tensor) noexcept override;
    bool setWeightsName(Weights weights, char const* weightsName) noexcept override;
    int32_t getNbInputs() const noexcept override { return static_cast<int32_t>(inputs.size()); }
    ITensor* getInput(int32_t index) const noexcept override;
    int32_t getNbOutputs() const noexcept override { return static_cast<int32_t>(outputs.size()); }
    ITensor* getOutput(int32_t index) const noexcept override;
    int32_t getNbLayers() const noexcept override { return static_cast<int32_t>(layers.size()); }
    ILayer* getLayer(int32_t index) const noexcept override;
    ILayer* addLayer(LayerType type, ITensor* const* given, int32_t count, apiv::FieldSetting const* settings,
                     size_t settingCount) noexcept override;
    IPluginV2Layer* addPluginV2(ITensor* const* given, int32_t count, IPluginV2& plugin) noexcept override;
    ILoop* addLoop() noexcept override;
    IIfConditional* addIfConditional() noexcept override;
    VImporter& getImporter() noexcept override { return importer; }
#ifdef KILN_TENSORRT_10
    NetworkDefinitionCreationFlags getFlags() const noexcept override { return mFlags; }
    IPluginV3Layer* addPluginV3(ITensor* const* given, int32_t count, ITensor* const* shapeInputs, int32_t shapeCount,
                                IPluginV3& plugin) noexcept override;
    bool markDebug(ITensor& tensor) noexcept override;
    bool unmarkDebug(ITensor& tensor) noexcept override { return std::erase(debugTensors, &tensor) > 0; }
    bool isDebugTensor(ITensor const& tensor) const noexcept override;
    bool markUnfusedTensorsAsDebugTensors() noexcept override { return showsUnfusedTensors = true, true; }
    bool unmarkUnfusedTensorsAsDebugTensors() noexcept override { return showsUnfusedTensors = false, true; }
    bool markWeightsRefittable(char const* weightsName) noexcept override;
    bool unmarkWeightsRefittable(char const* weightsName) noexcept override {
        return weightsName != nullptr && mRefittable.erase(weightsName) > 0;
    }
    bool areWeightsMarkedRefittable(char const* weightsName) const noexcept override {
        return weightsName != nullptr && mRefittable.contains(weightsName);
    }
#endif

    std::shared_ptr<Session> const session;
    std::string name = "Unnamed Network 0";
    std::vector<TensorImpl*> inputs;
    std::vector<TensorImpl*> outputs;
    std::vector<TensorImpl*> debugTensors;
    bool showsUnfusedTensors = false;
    std::deque<LayerImpl> layers;
    Plugins plugins;
    /// By the weights' address and count.
    std::map<std::pair<void const*, int64_t>, std::string> weightNames;
    Importer importer{*this};

private:
    IBuilder& mBuilder;
    NetworkDefinitionCreationFlags mFlags;
#ifdef KILN_TENSORRT_10
    std::set<std::string> mRefittable;
#endif
    std::deque<TensorImpl> mInputTensors;
    std::deque<LoopImpl> mLoops;
    std::deque<ConditionalImpl> mConditionals;
    mutable std::unique_ptr<Lowering> mPreview;
};

} // namespace kiln::api
