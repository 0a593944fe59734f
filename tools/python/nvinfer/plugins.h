// Plugins and their creators, as they cross between a script and the library.
#pragma once

#include "tools/python/nvinfer/callbacks.h"

namespace kiln::python {

/// A PluginFieldCollection of Python's, as the library reads it.
class Fields {
public:
    explicit Fields(nb::handle collection);
    Fields(Fields const&) = delete;
    Fields& operator=(Fields const&) = delete;

    PluginFieldCollection const* get() const { return &mCollection; }

private:
    nb::object mHeld;
    std::vector<PluginField> mFields;
    PluginFieldCollection mCollection{};
};

/// Python's copy of them.
nb::object fieldsObject(PluginFieldCollection const* fields);

/// A plugin written in C++. It lies behind a handle, as its library may have been compiled without RTTI.
struct CompiledV2 {
    std::shared_ptr<IPluginV2> plugin;
};

using Creator = KILN_BY_VERSION(IPluginCreator, IPluginCreatorInterface);

#ifdef KILN_TENSORRT_10
struct CompiledV3 {
    std::shared_ptr<IPluginV3> plugin;
};

// What stands for a script's object. A plugin borrows the object; a creator lasts for good, as plans may need it.
std::unique_ptr<IPluginV2> adaptPluginV2(nb::handle plugin);
std::unique_ptr<IPluginV3> adaptPluginV3(nb::handle plugin);
Creator* adaptCreatorV2(nb::handle creator);
Creator* adaptCreatorV3(nb::handle creator);

// The other way. Null for what a script has not written.
nb::handle scriptedObject(IPluginV2 const& plugin);
nb::handle scriptedObject(IPluginV3 const& plugin);

/// What a V3 plugin may allocate with.
struct LentAllocator {
    IGpuAllocator* allocator;
};
#endif

} // namespace kiln::python
