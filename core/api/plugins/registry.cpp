#include "core/api/plugins/registry.h"

#include <dlfcn.h>

#include <algorithm>

namespace kiln::api {

void PluginRegistry::add(Span<IPluginCreator*> creators, char const* space, PluginLibraryHandle library) {
    std::vector<Entry> added;
    for (IPluginCreator* const creator : creators) {
        added.push_back({required(creator->getPluginName(), "the creator's plugin name"),
                         required(creator->getPluginVersion(), "the creator's plugin version"),
                         required(space != nullptr ? space : creator->getPluginNamespace(), "the namespace"), creator,
                         library});
    }
    std::scoped_lock const lock(mMutex);
    for (Entry const& entry : added) {
        if (std::ranges::any_of(mEntries, [&](Entry const& known) {
                return known.name == entry.name && known.version == entry.version && known.space == entry.space;
            })) {
            fail("the plugin '", entry.name, "' of version ", entry.version, " is already in the namespace '",
                 entry.space, "'");
        }
    }
    mEntries.insert(mEntries.end(), added.begin(), added.end());
}

bool PluginRegistry::registerCreator(IPluginCreator& creator, char const* space) noexcept {
    return mErrors.succeeds([&] {
        add(std::vector{&creator}, required(space, "the namespace"), nullptr);
        creator.setPluginNamespace(space);
    });
}

bool PluginRegistry::deregisterCreator(IPluginCreator const& creator) noexcept {
    std::scoped_lock const lock(mMutex);
    return std::erase_if(mEntries, [&](Entry const& entry) { return entry.creator == &creator; }) > 0;
}

IPluginCreator* const* PluginRegistry::getPluginCreatorList(int32_t* count) const noexcept {
    return mErrors.orNull([&] {
        if (count == nullptr) {
            fail("the count is null");
        }
        std::scoped_lock const lock(mMutex);
        if (!std::ranges::equal(mList, mEntries, {}, {}, &Entry::creator)) {
            mList.resize(mEntries.size());
            std::ranges::transform(mEntries, mList.begin(), &Entry::creator);
        }
        *count = static_cast<int32_t>(mList.size());
        return mList.data();
    });
}

IPluginCreator* PluginRegistry::getPluginCreator(char const* name, char const* version, char const* space) noexcept {
    return mErrors.orNull([&] {
        auto const key =
            std::tuple(required(name, "the name"), required(version, "the version"), required(space, "the namespace"));
        std::scoped_lock const lock(mMutex);
        for (Entry const& entry : mEntries) {
            if (std::tie(entry.name, entry.version, entry.space) == key) {
                return entry.creator;
            }
        }
        return mParent != nullptr && mSearchesParent ? mParent->getPluginCreator(name, version, space) : nullptr;
    });
}

IPluginRegistry::PluginLibraryHandle PluginRegistry::loadLibrary(char const* path) noexcept {
    return mErrors.orNull([&] {
        // No lock is held, as static registrars run now. It is never unloaded: engines may hold its plugins.
        void* const library = dlopen(required(path, "the path"), RTLD_NOW | RTLD_LOCAL);
        if (library == nullptr) {
            fail(dlerror());
        }
        auto* const getCreators =
            reinterpret_cast<IPluginCreator* const* (*)(int32_t&)>(dlsym(library, "getPluginCreators"));
        if (getCreators == nullptr) {
            fail("'", path,
                 "' has no function getPluginCreators; open a library of REGISTER_TENSORRT_PLUGIN with dlopen");
        }
        if (auto* const setFinder = reinterpret_cast<void (*)(ILoggerFinder*)>(dlsym(library, "setLoggerFinder"))) {
            // The library outlives this registry, so it gets the global one's finder.
            setFinder(static_cast<PluginRegistry*>(::getPluginRegistry()));
        }
        int32_t count = 0;
        IPluginCreator* const* const creators = getCreators(count);
        add({creators, static_cast<size_t>(std::max(count, 0))}, nullptr, library);
        return library;
    });
}

void PluginRegistry::deregisterLibrary(PluginLibraryHandle library) noexcept {
    mErrors.succeeds([&] {
        std::scoped_lock const lock(mMutex);
        if (library == nullptr ||
            std::erase_if(mEntries, [&](Entry const& entry) { return entry.library == library; }) == 0) {
            fail("this registry has no creators of that library");
        }
    });
}

} // namespace kiln::api
