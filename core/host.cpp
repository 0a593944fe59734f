// The entry point of libkiln.
#include "core/builder/builder.h"
#include "core/graph/copy.h"
#include "core/plan/timing_cache.h"
#include "core/runtime/describe.h"

namespace kiln::core {
namespace {

GraphImpl const& implOf(VGraph const& graph) { return static_cast<GraphImpl const&>(graph); }

class HostImpl final : public Implements<VHost> {
public:
    HostImpl(Settings const& settings, VLog* log) : mPlatform(std::make_shared<Platform>(settings, log)) {}

    VEnvironment const* environment() const noexcept override { return &mPlatform->environment(); }
    bool install(PluginDescriptor const& plugin, VErrorSink& error) noexcept override {
        return guard(error, [&] { return mPlatform->catalog().add(plugin, ""), true; });
    }
    void describePlugins(VByteSink& json) noexcept override { describePlatform(*mPlatform, json); }
    VGraph* createGraph() noexcept override { return makeGraph(mPlatform).release(); }
    VTimingCache* createTimingCache() noexcept override { return new TimingCache; }
    bool build(VGraph const& graph, BuildRequest const& request, VByteSink& plan, VErrorSink& error) noexcept override {
        return guard(error, [&] { return buildPlan(mPlatform, implOf(graph), request, plan), true; });
    }
    VEngine* load(LoadRequest const& request, VErrorSink& error) noexcept override {
        return guard(error, [&] { return loadEngine(mPlatform, request).release(); });
    }
    VGraph* optimize(VGraph const& graph, BuildRequest const& request, VErrorSink& error) noexcept override {
        return guard(error, [&] { return optimizeGraph(mPlatform, implOf(graph), request).release(); });
    }
    VDevice* device(Span<Setting> settings, VErrorSink& error) noexcept override {
        return guard(
            error, [&] { return mPlatform->choose(mPlatform->environment().with(settingsOf(settings))).device.get(); });
    }
    bool saveGraph(VGraph const& graph, VByteSink& bytes, VErrorSink& error) noexcept override {
        return guard(error,
                     [&] { return writeGraphFile(*copyGraph(implOf(graph)), mPlatform->catalog(), bytes), true; });
    }
    VGraph* loadGraph(Span<char> bytes, VErrorSink& error) noexcept override {
        return guard(error, [&] { return readGraphFile(copyBytes(bytes), mPlatform).release(); });
    }

private:
    std::shared_ptr<Platform> mPlatform;
};

} // namespace
} // namespace kiln::core

kiln::VHost* kilnCreateHost(kiln::Setting const* settings, size_t count, kiln::VLog* log,
                            kiln::VErrorSink* error) noexcept {
    kiln::Checked unheard;
    return kiln::guard(error != nullptr ? *error : unheard,
                       [&] { return new kiln::core::HostImpl(kiln::core::settingsOf({settings, count}), log); });
}
