#include "core/loader/catalog.h"

#include <kiln/sdk/manifest.h>

#include <algorithm>
#include <set>

namespace kiln::core {
namespace {

class Registrar final : public VRegistrar {
public:
    void addOp(VOp* op) noexcept override { plugin.ops.emplace_back(op); }
    void addRewrite(VRewrite* rewrite) noexcept override { plugin.rewrites.emplace_back(rewrite); }
    void addTactic(VTactic* tactic) noexcept override { plugin.tactics.emplace_back(tactic); }
    void addBackend(VBackend* backend) noexcept override { plugin.backends.emplace_back(backend); }
    void addCalibrator(VCalibrationAlgorithm* algorithm) noexcept override {
        plugin.calibrators.emplace_back(algorithm);
    }

    Plugin plugin;
};

class OptionList final : public VManifest {
public:
    void addOption(char const* key, OptionKind kind) noexcept override { options.emplace(key, kind); }
    VGraph* addSample(char const* /*name*/) noexcept override { return nullptr; }

    Options options;
};

void checkVersion(PluginDescriptor const& descriptor) {
    if (descriptor.abiMajor != kAbiMajor || descriptor.abiMinor > kAbiMinor) {
        fail("it was built for the plugin interface ", descriptor.abiMajor, ".", descriptor.abiMinor,
             ", and this Kiln has ", kAbiMajor, ".", kAbiMinor);
    }
    if (descriptor.size < sizeof(PluginDescriptor) || descriptor.name == nullptr || descriptor.registerAll == nullptr) {
        fail("its descriptor is incomplete");
    }
}

template <typename Items, typename Index>
void checkNames(char const* kind, Items const& items, Index const& index) {
    std::set<std::string> own;
    for (auto const& item : items) {
        if (item == nullptr || !own.insert(item->name()).second) {
            fail("it registers a null or repeated ", kind);
        }
        if (auto const taken = index.find(item->name()); taken != index.end()) {
            fail("the ", kind, " '", item->name(), "' is already defined by the plugin '", taken->second.second->name,
                 "'");
        }
    }
}

template <typename Items, typename Index>
void enter(Items const& items, Plugin const& plugin, Index& index) {
    for (auto const& item : items) {
        index[item->name()] = {item.get(), &plugin};
    }
}

} // namespace

Options optionsOf(PluginDescriptor const& descriptor) {
    checkVersion(descriptor);
    OptionList list;
    readManifest(descriptor, list);
    for (auto const& [key, kind] : list.options) {
        bool const isOwn = key.find('.') != std::string::npos || key.starts_with(text(descriptor.name, "-"));
        if (!isOwn || kind < OptionKind::kText || kind > OptionKind::kNumbers) {
            fail("its option '", key, "' needs a kind, and a key such as '", descriptor.name, ".NAME'");
        }
    }
    return std::move(list.options);
}

void Catalog::add(PluginDescriptor const& descriptor, std::string const& path) {
    Options options = optionsOf(descriptor);
    add({descriptor.name, path, std::move(options)}, descriptor.registerAll);
}

void Catalog::add(Plugin plugin, std::function<bool(VRegistrar&, VErrorSink&)> const& registerAll) {
    Registrar registrar;
    registrar.plugin = std::move(plugin);
    Checked checked;
    try {
        if (!checked(guard(checked, [&] { return registerAll(registrar, checked); }))) {
            fail("it gave no reason");
        }
    } catch (Error const& error) {
        fail("it failed to register: ", error.what());
    }

    std::scoped_lock const lock(mMutex);
    if (auto const twin = std::ranges::find(mPlugins, registrar.plugin.name, &Plugin::name); twin != mPlugins.end()) {
        fail("a plugin named '", twin->name, "' is already loaded", twin->path.empty() ? "" : " from ", twin->path);
    }
    checkNames("op", registrar.plugin.ops, mOps);
    checkNames("rewrite", registrar.plugin.rewrites, mRewrites);
    checkNames("tactic", registrar.plugin.tactics, mTactics);
    checkNames("back end", registrar.plugin.backends, mBackends);
    checkNames("calibrator", registrar.plugin.calibrators, mCalibrators);
    Plugin const& added = mPlugins.emplace_back(std::move(registrar.plugin));
    enter(added.ops, added, mOps);
    enter(added.rewrites, added, mRewrites);
    enter(added.tactics, added, mTactics);
    enter(added.backends, added, mBackends);
    enter(added.calibrators, added, mCalibrators);
}

void Catalog::noteSkipped(SkippedPlugin plugin) {
    std::scoped_lock const lock(mMutex);
    mSkipped.push_back(std::move(plugin));
}

VOp const* Catalog::findOp(std::string const& name) const {
    std::scoped_lock const lock(mMutex);
    auto const found = mOps.find(name);
    return found != mOps.end() ? found->second.first : nullptr;
}

std::string Catalog::providerOf(VOp const& op) const {
    std::scoped_lock const lock(mMutex);
    return mOps.at(op.name()).second->name;
}

template <typename Item>
std::vector<Item const*> Catalog::listOf(Index<Item> const& index) const {
    std::scoped_lock const lock(mMutex);
    std::vector<Item const*> items;
    for (auto const& entry : index) {
        items.push_back(entry.second.first);
    }
    return items;
}

std::vector<VRewrite const*> Catalog::rewrites() const { return listOf(mRewrites); }
std::vector<VTactic const*> Catalog::tactics() const { return listOf(mTactics); }
std::vector<VBackend const*> Catalog::backends() const { return listOf(mBackends); }
std::vector<VCalibrationAlgorithm const*> Catalog::calibrators() const { return listOf(mCalibrators); }

std::vector<Plugin const*> Catalog::plugins() const {
    std::scoped_lock const lock(mMutex);
    std::vector<Plugin const*> all;
    for (Plugin const& plugin : mPlugins) {
        all.push_back(&plugin);
    }
    std::ranges::sort(all, {}, &Plugin::name);
    return all;
}

std::vector<SkippedPlugin> Catalog::skipped() const {
    std::scoped_lock const lock(mMutex);
    return mSkipped;
}

} // namespace kiln::core
