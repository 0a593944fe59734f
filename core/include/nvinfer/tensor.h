// The edges of a network.
#pragma once

#include "object.h"

namespace nvinfer1 {

/// A mask of TensorFormat bits.
using TensorFormats = uint32_t;

namespace apiv {
class VTensor : public VRoot {
public:
    virtual void setName(char const* name) noexcept = 0;
    virtual char const* getName() const noexcept = 0;
    virtual bool isNetworkInput() const noexcept = 0;
    virtual bool isNetworkOutput() const noexcept = 0;
    virtual bool isShapeTensor() const noexcept = 0;
    virtual bool isExecutionTensor() const noexcept = 0;
    virtual Dims getDimensions() const noexcept = 0;
    virtual void setDimensions(Dims dims) noexcept = 0;
    virtual void setDimensionName(int32_t axis, char const* name) noexcept = 0;
    virtual char const* getDimensionName(int32_t axis) const noexcept = 0;
    virtual void setType(DataType type) noexcept = 0;
    virtual DataType getType() const noexcept = 0;
    virtual void setAllowedFormats(TensorFormats formats) noexcept = 0;
    virtual TensorFormats getAllowedFormats() const noexcept = 0;
    virtual void setLocation(TensorLocation location) noexcept = 0;
    virtual TensorLocation getLocation() const noexcept = 0;
    virtual void setBroadcastAcrossBatch(bool broadcast) noexcept = 0;
    virtual bool getBroadcastAcrossBatch() const noexcept = 0;
    virtual bool setDynamicRange(float min, float max) noexcept = 0;
    virtual bool dynamicRangeIsSet() const noexcept = 0;
    virtual void resetDynamicRange() noexcept = 0;
    virtual float getDynamicRangeMin() const noexcept = 0;
    virtual float getDynamicRangeMax() const noexcept = 0;
};
} // namespace apiv

/// Belongs to its network. In an implicit-batch network, dimensions and axis numbers leave the batch out.
class ITensor : public INoCopy {
public:
    void setName(char const* name) noexcept { mImpl->setName(name); }
    char const* getName() const noexcept { return mImpl->getName(); }
    bool isNetworkInput() const noexcept { return mImpl->isNetworkInput(); }
    bool isNetworkOutput() const noexcept { return mImpl->isNetworkOutput(); }
    /// Its values decide a shape. It may be an execution tensor too.
    bool isShapeTensor() const noexcept { return mImpl->isShapeTensor(); }
    bool isExecutionTensor() const noexcept { return mImpl->isExecutionTensor(); }
    /// Worked out from the layers before it. Only an input's can be set.
    Dims getDimensions() const noexcept { return mImpl->getDimensions(); }
    void setDimensions(Dims dims) noexcept { mImpl->setDimensions(dims); }
    /// Dimensions of inputs that share a name must be equal at run time.
    void setDimensionName(int32_t axis, char const* name) noexcept { mImpl->setDimensionName(axis, name); }
    char const* getDimensionName(int32_t axis) const noexcept { return mImpl->getDimensionName(axis); }
    /// For an input or output, the type in which it is bound.
    void setType(DataType type) noexcept { mImpl->setType(type); }
    DataType getType() const noexcept { return mImpl->getType(); }
    void setAllowedFormats(TensorFormats formats) noexcept { mImpl->setAllowedFormats(formats); }
    TensorFormats getAllowedFormats() const noexcept { return mImpl->getAllowedFormats(); }
    void setLocation(TensorLocation location) noexcept { mImpl->setLocation(location); }
    TensorLocation getLocation() const noexcept { return mImpl->getLocation(); }
    /// An input of an implicit-batch network that the whole batch shares.
    void setBroadcastAcrossBatch(bool broadcast) noexcept { mImpl->setBroadcastAcrossBatch(broadcast); }
    bool getBroadcastAcrossBatch() const noexcept { return mImpl->getBroadcastAcrossBatch(); }

    /// Bound as INT8, the element 127 stands for the larger magnitude of the two.
    bool setDynamicRange(float min, float max) noexcept { return mImpl->setDynamicRange(min, max); }
    bool dynamicRangeIsSet() const noexcept { return mImpl->dynamicRangeIsSet(); }
    void resetDynamicRange() noexcept { mImpl->resetDynamicRange(); }
    float getDynamicRangeMin() const noexcept { return mImpl->getDynamicRangeMin(); }
    float getDynamicRangeMax() const noexcept { return mImpl->getDynamicRangeMax(); }

protected:
    ~ITensor() noexcept override = default;
    apiv::VTensor* mImpl = nullptr;
};

} // namespace nvinfer1
