#pragma once

#include "core/api/common/codings.h"

#include <map>
#include <optional>

namespace kiln::api {

class LayerImpl;
class NetworkImpl;

class TensorImpl final : public ITensor, public apiv::VTensor {
public:
    /// `layer` is null for an input.
    TensorImpl(NetworkImpl& owner, LayerImpl* layer, std::string tensorName);
    ~TensorImpl() override = default;

    void setName(char const* newName) noexcept override;
    char const* getName() const noexcept override { return name.c_str(); }
    bool isNetworkInput() const noexcept override;
    bool isNetworkOutput() const noexcept override { return isOutput || isShapeOutput; }
    bool isShapeTensor() const noexcept override;
    bool isExecutionTensor() const noexcept override;
    Dims getDimensions() const noexcept override;
    void setDimensions(Dims dims) noexcept override;
    void setDimensionName(int32_t axis, char const* newName) noexcept override;
    char const* getDimensionName(int32_t axis) const noexcept override;
    void setType(DataType newType) noexcept override;
    DataType getType() const noexcept override;
    void setAllowedFormats(TensorFormats allowed) noexcept override;
    TensorFormats getAllowedFormats() const noexcept override { return formats; }
    void setLocation(TensorLocation location) noexcept override;
    TensorLocation getLocation() const noexcept override;
    void setBroadcastAcrossBatch(bool broadcast) noexcept override;
    bool getBroadcastAcrossBatch() const noexcept override;
    bool setDynamicRange(float min, float max) noexcept override;
    bool dynamicRangeIsSet() const noexcept override { return range.has_value(); }
    void resetDynamicRange() noexcept override;
    float getDynamicRangeMin() const noexcept override;
    float getDynamicRangeMax() const noexcept override;

    NetworkImpl& network;
    LayerImpl* const producer;
    std::string name;
    /// Always set for an input.
    std::optional<Type> type;
    /// What was set with `type`.
    Coding coding = Coding::kPlain;
    TensorFormats formats = apiv::bitOf(TensorFormat::kLINEAR);
    std::optional<std::pair<float, float>> range;
    bool isOutput = false;
    bool isShapeOutput = false;

    // Of an input.
    Ints lengths;
    std::map<size_t, std::string> dimensionNames;
    bool isOnHost = false;
    bool isBroadcast = false;

private:
    void requireInput() const;
};

/// The lengths of `dims`, each of which is at least -1.
Ints inputLengths(Dims const& dims, bool hasImplicitBatch);

} // namespace kiln::api
