// The plugin library's entry points. docs/onnxruntime.md says how a program registers it.
#include "tools/onnxruntime/fused_node.h"
#include "tools/onnxruntime/partition.h"

#include <nlohmann/json.hpp>

namespace kiln::ort {
namespace {

constexpr char const* kName = "KilnExecutionProvider";

Settings settingsIn(SessionOptions const* options) {
    constexpr std::string_view kPrefix = "ep.kilnexecutionprovider.";
    auto const entries = hold<releaseKeyValuePairs>(get<KeyValuePairs*>(getSessionOptionsConfigEntries, options));
    char const* const* keys = nullptr;
    char const* const* values = nullptr;
    size_t count = 0;
    getKeyValuePairs(entries.get(), &keys, &values, &count);
    Settings settings;
    for (size_t index = 0; index < count; ++index) {
        if (std::string_view(keys[index]).starts_with(kPrefix)) {
            settings[keys[index] + kPrefix.size()] = values[index];
        }
    }
    return settings;
}

/// Kiln's part of one session.
class Provider final : public Ep {
public:
    Provider(std::shared_ptr<Workshop> workshop, DeviceMemory* memory)
        : mWorkshop(std::move(workshop)), mMemory(memory) {
        getName = [](Ep const* /*self*/) { return kName; };
        getCapability = [](Ep* self, Graph const* graph, SupportInfo* support) {
            return statusOf([&] { static_cast<Provider*>(self)->claim(graph, support); });
        };
        compile = [](Ep* self, Graph const** graphs, Node const** fused, size_t count, NodeComputeInfo** results,
                     Node** /*contextNodes*/) {
            auto& provider = *static_cast<Provider*>(self);
            return statusOf([&] {
                for (size_t index = 0; index < count; ++index) {
                    results[index] = &provider.mFusedNodes.emplace_back(graphs[index], fused[index],
                                                                        *provider.mWorkshop, provider.mMemory);
                }
            });
        };
        releaseNodeComputeInfos = [](Ep* /*self*/, NodeComputeInfo** /*infos*/, size_t /*count*/) {};
    }

private:
    void claim(Graph const* graph, SupportInfo* support) const {
        // A branch or a loop's body goes with its node.
        if (get<Node const*>(graphGetParentNode, graph) != nullptr) {
            return;
        }
        FusionOptions const options{.dropConstantInitializers = true};
        for (Nodes const& group : groupsFor(graph, *mWorkshop)) {
            check(addNodesToFuse(support, group.data(), group.size(), &options));
        }
    }

    std::shared_ptr<Workshop> mWorkshop;
    DeviceMemory* mMemory;
    std::deque<FusedNode> mFusedNodes;
};

/// ONNX Runtime asks where tensors lie before it gives any option. So a program that wants them on Kiln's device puts
/// the settings into the name under which it registers the library, as a JSON object.
class Factory final : public EpFactory {
public:
    Factory(std::string registration, Logger const* logger) : mRegistration(std::move(registration)) {
        if (size_t const start = mRegistration.find('{'); start != std::string::npos) {
            Settings const settings = nlohmann::json::parse(mRegistration.substr(start));
            mWorkshop = std::make_shared<Workshop>(settings, logger);
            if (VDevice& device = mWorkshop->bench().host().device(); !device.traits().isHost) {
                mMemory = std::make_unique<DeviceMemory>(device);
            }
        }
        describeItself();
        offerProviders();
        offerMemory();
    }

private:
    static Factory& of(EpFactory* self) { return *static_cast<Factory*>(self); }

    void describeItself() {
        getName = [](EpFactory const* /*self*/) { return kName; };
        getVendor = [](EpFactory const* /*self*/) { return "Kiln"; };
        getVendorId = [](EpFactory const* /*self*/) { return uint32_t{0}; };
        getVersion = [](EpFactory const* /*self*/) { return KILN_VERSION; };
        isStreamAware = [](EpFactory const* /*self*/) { return false; };
    }

    void offerProviders() {
        getSupportedDevices = [](EpFactory* self, HardwareDevice const* const* hardware, size_t count, EpDevice** found,
                                 size_t room, size_t* foundCount) {
            // Kiln finds its own device. ONNX Runtime often sees no GPU in a container, but always the CPU.
            auto const* const cpu = std::ranges::find(hardware, hardware + count, DeviceType::kCpu, hardwareDeviceType);
            *foundCount = 0;
            return statusOf([&] {
                if (cpu != hardware + count && room > 0) {
                    *found = of(self).deviceOn(*cpu);
                    *foundCount = 1;
                }
            });
        };
        createEp = [](EpFactory* self, HardwareDevice const* const* /*hardware*/,
                      KeyValuePairs const* const* /*metadata*/, size_t /*count*/, SessionOptions const* options,
                      Logger const* logger, Ep** provider) {
            return statusOf([&] { *provider = of(self).providerFor(settingsIn(options), logger); });
        };
        releaseEp = [](EpFactory* /*self*/, Ep* provider) { delete static_cast<Provider*>(provider); };
    }

    void offerMemory() {
        createAllocator = [](EpFactory* self, MemoryInfo const* /*memory*/, KeyValuePairs const* /*options*/,
                             Allocator** allocator) {
            return statusOf([&] { *allocator = of(self).mMemory ? of(self).mMemory->createAllocator() : nullptr; });
        };
        releaseAllocator = [](EpFactory* /*self*/, Allocator* allocator) { DeviceMemory::releaseAllocator(allocator); };
        createDataTransfer = [](EpFactory* self, DataTransfer** transfer) -> Status* {
            *transfer = of(self).mMemory.get();
            return nullptr;
        };
    }

    EpDevice* deviceOn(HardwareDevice const* hardware) {
        KeyValuePairs* metadata = nullptr;
        createKeyValuePairs(&metadata);
        Held<KeyValuePairs> const held = hold<releaseKeyValuePairs>(metadata);
        addKeyValuePair(metadata, "registration", mRegistration.c_str());
        auto* const device = get<EpDevice*>(createEpDevice, this, hardware, metadata, nullptr);
        check(mMemory ? epDeviceAddAllocatorInfo(device, mMemory->info()) : nullptr);
        return device;
    }

    Provider* providerFor(Settings const& settings, Logger const* logger) const {
        if (mWorkshop && !settings.empty()) {
            fail("the library was registered with settings, so a session cannot set '", settings.begin()->first, "'");
        }
        return new Provider(mWorkshop ? mWorkshop : std::make_shared<Workshop>(settings, logger), mMemory.get());
    }

    std::string mRegistration;
    /// Null unless the registration has settings.
    std::shared_ptr<Workshop> mWorkshop;
    std::unique_ptr<DeviceMemory> mMemory;
};

} // namespace

extern "C" {

KILN_EXPORT Status* CreateEpFactories(char const* registration, ApiBase const* base, Logger const* logger,
                                      EpFactory** factories, size_t /*room*/, size_t* count) noexcept {
    generalTable = base->getApi(1);
    return statusOf([&] {
        release = driver::parseNumber<int>(driver::split(base->getVersionString(), ".").at(1));
        if (base->getApi(kVersion) == nullptr) {
            fail("the provider needs ONNX Runtime 1.", kVersion, " or newer, but this is ", base->getVersionString());
        }
        generalTable = base->getApi(kVersion);
        providerTable = getEpApi();
        *factories = new Factory(registration, logger);
        *count = 1;
    });
}

KILN_EXPORT Status* ReleaseEpFactory(EpFactory* factory) noexcept {
    delete static_cast<Factory*>(factory);
    return nullptr;
}
}

} // namespace kiln::ort
