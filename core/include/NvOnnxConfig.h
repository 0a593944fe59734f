// A record of options that programs implement for themselves. Nothing in Kiln reads one.
#pragma once

#include "NvInfer.h"

namespace nvonnxparser {

class IOnnxConfig {
public:
    using Verbosity = int32_t;

    virtual ~IOnnxConfig() noexcept = default;
    virtual void destroy() noexcept = 0;
    virtual void setModelDtype(nvinfer1::DataType type) noexcept = 0;
    virtual nvinfer1::DataType getModelDtype() const noexcept = 0;
    virtual void setModelFileName(char const* path) noexcept = 0;
    virtual char const* getModelFileName() const noexcept = 0;
    virtual void setTextFileName(char const* path) noexcept = 0;
    virtual char const* getTextFileName() const noexcept = 0;
    virtual void setFullTextFileName(char const* path) noexcept = 0;
    virtual char const* getFullTextFileName() const noexcept = 0;
    virtual void setVerbosityLevel(Verbosity level) noexcept = 0;
    virtual Verbosity getVerbosityLevel() const noexcept = 0;
    virtual void addVerbosity() noexcept = 0;
    virtual void reduceVerbosity() noexcept = 0;
    virtual void setPrintLayerInfo(bool prints) noexcept = 0;
    virtual bool getPrintLayerInfo() const noexcept = 0;
};

} // namespace nvonnxparser
