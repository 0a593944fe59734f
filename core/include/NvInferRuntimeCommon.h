// The registry, where parsers and plans find plugins by name.
#pragma once

#include "NvInferRuntimePlugin.h"

namespace nvinfer1 {

/// Borrows its creators. Safe to call from any thread, also during static initialisation.
class IPluginRegistry {
public:
    using PluginLibraryHandle = void*;

    /// False when the name, version and namespace are taken.
    virtual bool registerCreator(IPluginCreator& creator, char const* pluginNamespace) noexcept = 0;
    virtual bool deregisterCreator(IPluginCreator const& creator) noexcept = 0;
    /// Holds until the registry next changes.
    virtual IPluginCreator* const* getPluginCreatorList(int32_t* count) const noexcept = 0;
    virtual IPluginCreator* getPluginCreator(char const* name, char const* version,
                                             char const* pluginNamespace = "") noexcept = 0;
    virtual void setErrorRecorder(IErrorRecorder* recorder) noexcept = 0;
    virtual IErrorRecorder* getErrorRecorder() const noexcept = 0;
    /// The registry of a builder or runtime falls back on the global one, unless told not to.
    virtual bool isParentSearchEnabled() const noexcept = 0;
    virtual void setParentSearchEnabled(bool enabled) noexcept = 0;
    /// Registers what the library's C function getPluginCreators(int32_t& count) gives.
    virtual PluginLibraryHandle loadLibrary(char const* path) noexcept = 0;
    virtual void deregisterLibrary(PluginLibraryHandle library) noexcept = 0;

protected:
    virtual ~IPluginRegistry() noexcept = default;
};

/// A library's C function setLoggerFinder(ILoggerFinder*) gets one when it is loaded.
class ILoggerFinder {
public:
    virtual ILogger* findLogger() = 0;

protected:
    virtual ~ILoggerFinder() = default;
};

} // namespace nvinfer1

extern "C" TENSORRTAPI nvinfer1::IPluginRegistry* getPluginRegistry() noexcept;
/// The logger of the newest builder or runtime that still exists, or null.
extern "C" TENSORRTAPI nvinfer1::ILogger* getLogger() noexcept;

namespace nvinfer1 {

template <typename Creator>
class PluginRegistrar {
public:
    PluginRegistrar() { ::getPluginRegistry()->registerCreator(mCreator, ""); }

private:
    Creator mCreator{};
};

} // namespace nvinfer1

#define REGISTER_TENSORRT_PLUGIN(Creator)                                                                              \
    static nvinfer1::PluginRegistrar<Creator> pluginRegistrar##Creator {}
