#include "core/api/plugins/vendor_handles.h"

#include "core/api/common/creation.h"

#include <dlfcn.h>

namespace kiln::api {
namespace {

struct EntryNames {
    char const* create;
    char const* setStream;
    char const* destroy;
};

constexpr EntryNames kCudnn{"cudnnCreate", "cudnnSetStream", "cudnnDestroy"};
constexpr EntryNames kCublas{"cublasCreate_v2", "cublasSetStream_v2", "cublasDestroy_v2"};

/// As the binary that holds the plugin's virtual table finds it, or null.
void* symbolFor(IPluginV2 const& plugin, char const* name) {
    Dl_info binary{};
    dladdr(vtableOf(plugin), &binary);
    // Null for the program itself, which is RTLD_DEFAULT.
    std::unique_ptr<void, int (*)(void*)> const library(dlopen(binary.dli_fname, RTLD_LAZY | RTLD_NOLOAD), dlclose);
    return dlsym(library.get(), name);
}

void check(int status, char const* function) {
    if (status != 0) {
        fail(function, " failed with status ", status, " for a plugin's handle");
    }
}

} // namespace

struct VendorHandles::Handle {
    Handle(IPluginV2 const& plugin, EntryNames const& entries)
        : names(entries), setStream(reinterpret_cast<int (*)(void*, void*)>(symbolFor(plugin, names.setStream))),
          destroy(reinterpret_cast<int (*)(void*)>(symbolFor(plugin, names.destroy))) {
        check(reinterpret_cast<int (*)(void**)>(symbolFor(plugin, names.create))(&native), names.create);
    }
    Handle(Handle const&) = delete;
    Handle& operator=(Handle const&) = delete;
    ~Handle() { destroy(native); }

    static std::shared_ptr<Handle> shared(IPluginV2 const& plugin, EntryNames const& names, Site site) {
        auto const create = reinterpret_cast<uintptr_t>(symbolFor(plugin, names.create));
        auto& handle = site.state<std::shared_ptr<Handle>>(text("tensorrt.handle.", create).c_str());
        if (create != 0 && !handle) {
            handle = std::make_shared<Handle>(plugin, names);
        }
        return handle;
    }

    EntryNames names;
    int (*setStream)(void*, void*);
    int (*destroy)(void*);
    void* native = nullptr;
};

VendorHandles::VendorHandles(IPluginV2 const& plugin, Site site)
    : mCudnn(Handle::shared(plugin, kCudnn, site)), mCublas(Handle::shared(plugin, kCublas, site)) {}

cudnnContext* VendorHandles::cudnn() const { return mCudnn ? static_cast<cudnnContext*>(mCudnn->native) : nullptr; }
cublasContext* VendorHandles::cublas() const {
    return mCublas ? static_cast<cublasContext*>(mCublas->native) : nullptr;
}

void VendorHandles::useStream(void* stream) const {
    for (Handle const* const handle : {mCudnn.get(), mCublas.get()}) {
        if (handle != nullptr) {
            check(handle->setStream(handle->native, stream), handle->names.setStream);
        }
    }
}

} // namespace kiln::api
