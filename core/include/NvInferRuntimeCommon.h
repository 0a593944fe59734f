// The registry, where parsers and plans find plugins by name.
#pragma once

#include "NvInferRuntimePlugin.h"

namespace nvinfer1 {

#ifdef KILN_TENSORRT_10
/// State that plugins share, through the registry.
class IPluginResource : public IVersionedInterface {
public:
    InterfaceInfo getInterfaceInfo() const noexcept override { return {"IPluginResource", 1, 0}; }
    /// Called on the registry's clone when its last user has gone. Gives 0 for success.
    virtual int32_t release() noexcept = 0;
    virtual IPluginResource* clone() noexcept = 0;
};
#endif

/// Borrows its creators. Safe to call from any thread, also during static initialisation.
class IPluginRegistry {
public:
    using PluginLibraryHandle = void*;

    /// False when the name, version and namespace are taken.
    virtual bool registerCreator(IPluginCreator& creator, char const* pluginNamespace) noexcept = 0;
    virtual bool deregisterCreator(IPluginCreator const& creator) noexcept = 0;
    /// Holds until the registry next changes.
    virtual IPluginCreator* const* getPluginCreatorList(int32_t* count) const noexcept = 0;
    /// Null also for a creator that is no IPluginCreator.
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
#ifdef KILN_TENSORRT_10
public:
    /// These know creators of either kind.
    virtual bool registerCreator(IPluginCreatorInterface& creator, char const* pluginNamespace) noexcept = 0;
    virtual bool deregisterCreator(IPluginCreatorInterface const& creator) noexcept = 0;
    virtual IPluginCreatorInterface* const* getAllCreators(int32_t* count) const noexcept = 0;
    /// With those of the global registry.
    virtual IPluginCreatorInterface* const* getAllCreatorsRecursive(int32_t* count) noexcept = 0;
    virtual IPluginCreatorInterface* getCreator(char const* name, char const* version,
                                                char const* pluginNamespace = "") noexcept = 0;
    /// The first call for a key keeps a clone of `resource`. Each call counts a user of it.
    virtual IPluginResource* acquirePluginResource(char const* key, IPluginResource* resource) noexcept = 0;
    virtual int32_t releasePluginResource(char const* key) noexcept = 0;
#endif
};

/// A library's C function setLoggerFinder(ILoggerFinder*) gets one when it is loaded.
class ILoggerFinder {
public:
    virtual ILogger* findLogger() = 0;

protected:
    virtual ~ILoggerFinder() = default;
#ifdef KILN_TENSORRT_10
public:
    virtual InterfaceInfo getInterfaceInfo() const noexcept { return {"ILoggerFinder", 1, 0}; }
#endif
};

} // namespace nvinfer1

extern "C" TENSORRTAPI nvinfer1::IPluginRegistry* getPluginRegistry() noexcept;
/// The logger of the newest builder or runtime that still exists, or null.
extern "C" TENSORRTAPI nvinfer1::ILogger* getLogger() noexcept;

namespace nvinfer1 {

template <typename Creator>
class KILN_VERSIONED PluginRegistrar {
public:
    PluginRegistrar() { ::getPluginRegistry()->registerCreator(mCreator, ""); }

private:
    Creator mCreator{};
};

} // namespace nvinfer1

#define REGISTER_TENSORRT_PLUGIN(Creator)                                                                              \
    static nvinfer1::PluginRegistrar<Creator> pluginRegistrar##Creator {}
