#include "core/loader/catalog.h"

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

void Catalog::add(PluginDescriptor const& descriptor, std::string const& path) {
    checkVersion(descriptor);
    Registrar registrar;
    Checked checked;
    if (!checked(descriptor.registerAll(registrar, checked))) {
        fail("it failed to register");
    }
    registrar.plugin.name = descriptor.name;
    registrar.plugin.path = path;

    std::scoped_lock const lock(mMutex);
    if (auto const twin = std::ranges::find(mPlugins, registrar.plugin.name, &Plugin::name); twin != mPlugins.end()) {
        fail("a plugin named '", twin->name, "' is already loaded", twin->path.empty() ? "" : " from ", twin->path);
    }
    checkNames("op", registrar.plugin.ops, mOps);
    checkNames("rewrite", registrar.plugin.rewrites, mRewrites);
    checkNames("tactic", registrar.plugin.tactics, mTactics);
    checkNames("back end", registrar.plugin.backends, mBackends);
    checkNames("calibrator", registrar.plugin.calibrators, mCalibrators);
    Plugin const& plugin = mPlugins.emplace_back(std::move(registrar.plugin));
    enter(plugin.ops, plugin, mOps);
    enter(plugin.rewrites, plugin, mRewrites);
    enter(plugin.tactics, plugin, mTactics);
    enter(plugin.backends, plugin, mBackends);
    enter(plugin.calibrators, plugin, mCalibrators);
}

void Catalog::noteSkipped(std::string const& path, std::string const& reason) {
    std::scoped_lock const lock(mMutex);
    mSkipped.push_back({path, reason});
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
