#include "core/api/plugins/registry.h"

#ifdef KILN_TENSORRT_10
#include "core/api/v10/v3_plugin.h"
#endif

#include <dlfcn.h>

#include <algorithm>

namespace kiln::api {
namespace {

std::shared_ptr<IPluginCreator> asV2(IPluginCreator* creator) {
    return {creator, [](IPluginCreator*) {}};
}

#ifdef KILN_TENSORRT_10
std::shared_ptr<IPluginCreator> asV2(IPluginCreatorInterface* creator) {
    std::string_view const kind = creator->getInterfaceInfo().kind;
    if (kind == "PLUGIN CREATOR_V3ONE") {
        return std::make_shared<V3Creator>(*static_cast<IPluginCreatorV3One*>(creator));
    }
    if (kind != "PLUGIN CREATOR_V1") {
        fail("Kiln knows no creator of the kind '", std::string(kind), "'");
    }
    return asV2(static_cast<IPluginCreator*>(creator));
}
#endif

} // namespace

void PluginRegistry::add(Span<Creator*> creators, char const* space, PluginLibraryHandle library) {
    std::vector<Entry> added;
    for (Creator* const given : creators) {
        std::shared_ptr<IPluginCreator> const creator = asV2(given);
        added.push_back({required(creator->getPluginName(), "the creator's plugin name"),
                         required(creator->getPluginVersion(), "the creator's plugin version"),
                         required(space != nullptr ? space : creator->getPluginNamespace(), "the namespace"), given,
                         creator, library});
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
        add(std::vector<Creator*>{&creator}, required(space, "the namespace"), nullptr);
        creator.setPluginNamespace(space);
    });
}

bool PluginRegistry::remove(Creator const& creator) {
    std::scoped_lock const lock(mMutex);
    return std::erase_if(mEntries, [&](Entry const& entry) { return entry.given == &creator; }) > 0;
}

bool PluginRegistry::deregisterCreator(IPluginCreator const& creator) noexcept { return remove(creator); }

IPluginCreator* const* PluginRegistry::getPluginCreatorList(int32_t* count) const noexcept {
    return mErrors.orNull([&] {
        if (count == nullptr) {
            fail("the count is null");
        }
        std::scoped_lock const lock(mMutex);
        std::vector<IPluginCreator*> list;
        for (Entry const& entry : mEntries) {
            if (entry.creator.get() == entry.given) {
                list.push_back(entry.creator.get());
            }
        }
        if (list != mList) {
            mList = std::move(list);
        }
        *count = static_cast<int32_t>(mList.size());
        return mList.data();
    });
}

std::optional<PluginRegistry::Entry> PluginRegistry::find(char const* name, char const* version,
                                                          char const* space) const {
    auto const key =
        std::tuple(required(name, "the name"), required(version, "the version"), required(space, "the namespace"));
    std::scoped_lock const lock(mMutex);
    for (Entry const& entry : mEntries) {
        if (std::tie(entry.name, entry.version, entry.space) == key) {
            return entry;
        }
    }
    return mParent != nullptr && mSearchesParent ? static_cast<PluginRegistry*>(mParent)->find(name, version, space)
                                                 : std::nullopt;
}

IPluginCreator* PluginRegistry::getPluginCreator(char const* name, char const* version, char const* space) noexcept {
    return mErrors.orNull([&] {
        Entry const entry = find(name, version, space).value_or(Entry{});
        return entry.creator.get() == entry.given ? entry.creator.get() : nullptr;
    });
}

IPluginCreator* PluginRegistry::findAsV2(char const* name, char const* version, char const* space) const {
    return find(name, version, space).value_or(Entry{}).creator.get();
}

std::vector<std::string> PluginRegistry::pluginNames() const {
    std::vector<std::string> names;
    if (mParent != nullptr && mSearchesParent) {
        names = static_cast<PluginRegistry*>(mParent)->pluginNames();
    }
    std::scoped_lock const lock(mMutex);
    std::ranges::transform(mEntries, std::back_inserter(names), &Entry::name);
    return names;
}

std::set<std::string> PluginRegistry::pluginNamesIn(PluginLibraryHandle library) const {
    // A copy, as the loader takes its own lock before ours when it runs a library's registrars.
    std::unique_lock lock(mMutex);
    std::vector<Entry> const entries = mEntries;
    lock.unlock();
    std::set<std::string> names;
    for (Entry const& entry : entries) {
        Dl_info symbol{};
        if (dladdr(vtableOf(*entry.given), &symbol) != 0 &&
            dlopen(symbol.dli_fname, RTLD_NOW | RTLD_NOLOAD) == library) {
            names.insert(entry.name);
        }
    }
    return names;
}

IPluginRegistry::PluginLibraryHandle PluginRegistry::loadLibrary(char const* path) noexcept {
    return mErrors.orNull([&] {
        // No lock is held, as static registrars run now. It is never unloaded: engines may hold its plugins.
        void* const library = dlopen(required(path, "the path"), RTLD_NOW | RTLD_LOCAL);
        if (library == nullptr) {
            fail(dlerror());
        }
        void* const newer = kIsVersion10 ? dlsym(library, "getCreators") : nullptr;
        // A V2 creator starts with its interface, so either function's list reads the same.
        auto* const getCreators = reinterpret_cast<Creator* const* (*)(int32_t&)>(
            newer != nullptr ? newer : dlsym(library, "getPluginCreators"));
        if (getCreators == nullptr) {
            fail("'", path,
                 "' has no function getPluginCreators; open a library of REGISTER_TENSORRT_PLUGIN with dlopen");
        }
        if (auto* const setFinder = reinterpret_cast<void (*)(ILoggerFinder*)>(dlsym(library, "setLoggerFinder"))) {
            // The library outlives this registry, so it gets the global one's finder.
            setFinder(static_cast<PluginRegistry*>(::getPluginRegistry()));
        }
        int32_t count = 0;
        Creator* const* const creators = getCreators(count);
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

#ifdef KILN_TENSORRT_10
bool PluginRegistry::registerCreator(IPluginCreatorInterface& creator, char const* space) noexcept {
    if (std::string_view(creator.getInterfaceInfo().kind) == "PLUGIN CREATOR_V1") {
        return registerCreator(static_cast<IPluginCreator&>(creator), space);
    }
    return mErrors.succeeds([&] { add(std::vector{&creator}, required(space, "the namespace"), nullptr); });
}

bool PluginRegistry::deregisterCreator(IPluginCreatorInterface const& creator) noexcept { return remove(creator); }

IPluginCreatorInterface* PluginRegistry::getCreator(char const* name, char const* version, char const* space) noexcept {
    return mErrors.orNull([&] { return find(name, version, space).value_or(Entry{}).given; });
}

IPluginCreatorInterface* const* PluginRegistry::listAll(int32_t* count, bool withParent) const {
    return mErrors.orNull([&] {
        if (count == nullptr) {
            fail("the count is null");
        }
        IPluginCreatorInterface* const* const inherited =
            withParent && mParent != nullptr && mSearchesParent ? mParent->getAllCreators(count) : nullptr;
        std::vector<IPluginCreatorInterface*> list(inherited, inherited + (inherited != nullptr ? *count : 0));
        std::scoped_lock const lock(mMutex);
        std::ranges::transform(mEntries, std::back_inserter(list), &Entry::given);
        std::vector<IPluginCreatorInterface*>& kept = mWholeLists[withParent ? 1 : 0];
        if (list != kept) {
            kept = std::move(list);
        }
        *count = static_cast<int32_t>(kept.size());
        return kept.data();
    });
}

IPluginResource* PluginRegistry::acquirePluginResource(char const* key, IPluginResource* resource) noexcept {
    return mErrors.orNull([&] {
        std::scoped_lock const lock(mMutex);
        if (!mResources.contains(required(key, "the key"))) {
            IPluginResource* const clone = resource != nullptr ? resource->clone() : nullptr;
            if (clone == nullptr) {
                fail("the resource '", key, "' or its clone is null");
            }
            mResources[key].first.reset(clone);
        }
        ++mResources[key].second;
        return mResources[key].first.get();
    });
}

int32_t PluginRegistry::releasePluginResource(char const* key) noexcept {
    return mErrors.valueOr(-1, [&] {
        std::scoped_lock const lock(mMutex);
        auto const found = mResources.find(required(key, "the key"));
        if (found == mResources.end()) {
            fail("there is no resource '", key, "'");
        }
        return --found->second.second > 0 ? 0 : mResources.extract(found).mapped().first->release();
    });
}
#endif

} // namespace kiln::api
