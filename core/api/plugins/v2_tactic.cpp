#include "core/api/plugins/v2_plugin.h"
#include "core/api/plugins/v2_schema.h"
#include "core/api/plugins/vendor_handles.h"

#include <atomic>

namespace kiln::api {
namespace {

/// A context's own clone of a plugin, and the allocator and handles that it may use.
class Attached final : private IGpuAllocator {
public:
    Attached(IPluginV2 const& original, size_t inputCount, Site site, bool isOnHost)
        : mMemory(*site.raw().memory()), mHandles(isOnHost ? VendorHandles() : VendorHandles(original, site)),
          mClone(cloneOf(original)), plugin(*mClone, inputCount) {
        plugin.attach(mHandles.cudnn(), mHandles.cublas(), *this);
    }
    ~Attached() override { plugin.detach(); }

    void useStream(void* stream) const { mHandles.useStream(stream); }

private:
    void* allocate(uint64_t size, uint64_t /*alignment*/, AllocatorFlags /*flags*/) noexcept override {
        Checked ignored;
        return size > 0 ? mMemory.allocate(size, ignored) : nullptr;
    }
    bool deallocate(void* block) noexcept override {
        if (block != nullptr) {
            mMemory.free(block);
        }
        return true;
    }
#ifndef KILN_TENSORRT_10
    void free(void* block) noexcept override { deallocate(block); }
#endif

    VMemory& mMemory;
    VendorHandles mHandles;
    PluginPtr mClone;

public:
    V2Plugin const plugin;
    /// What it was last configured for. A context keeps launchers for several sets of shapes.
    Ints lengths = {-1};
    size_t workspaceBytes = 0;
};

class PluginKernel final : public Kernel {
public:
    PluginKernel(Node node, int64_t tactic, IPluginRegistry& registry, bool isOnHost)
        : mName(node.name()), mStored(node.as<StoredPlugin>()), mTactic(tactic), mInputCount(node.inputCount()),
          mRegistry(registry), mIsOnHost(isOnHost) {}
    ~PluginKernel() override {
        if (mPlugin) {
            mPlugin->terminate();
        }
    }

    void load(Site /*site*/) override {
        PluginPtr plugin = deserializePlugin(mRegistry, mStored.plugin, mName.c_str());
        V2Plugin(*plugin, mInputCount).initialize();
        mPlugin = std::move(plugin);
    }

    Launcher configure(Shapes shapes, Site site) const override {
        auto& attached = site.state<Attached>(mKey.c_str(), *mPlugin, mInputCount, site, mIsOnHost);
        V2Plugin const& plugin = attached.plugin;
        PluginTensors tensors;
        for (size_t index = 0; index < mStored.size(); ++index) {
            tensors.push_back(plugin.describe(toShape(shapes.evaluate(mStored.shape(index))), mStored.dataType(index),
                                              mStored.format(index)));
            tensors.back().desc.scale = mStored.scales.empty() ? 1 : static_cast<float>(mStored.scales.at(index));
        }
        // The older interfaces are configured once, for any batch.
        Ints lengths = plugin.seesBatch() ? shapes.evaluate(mStored.lengths) : Ints();
        auto const batch = static_cast<int32_t>(plugin.seesBatch() ? 0 : shapes.input().dims[0]);
        return [this, &attached, batch, tensors, lengths, descs = descsOf(tensors),
                addresses = std::vector<void*>(tensors.size())](Run run) mutable {
            if (attached.lengths != lengths) {
                attached.plugin.setTactic(mTactic);
                attached.plugin.configure(tensors, maxBatchOf(mStored));
                attached.workspaceBytes = attached.plugin.workspaceBytes(tensors, maxBatchOf(mStored));
                attached.lengths = lengths;
            }
            for (size_t index = 0; index < addresses.size(); ++index) {
                addresses[index] =
                    index < mInputCount ? const_cast<void*>(run.in(index)) : run.out(index - mInputCount);
            }
            for (size_t output = 0; output < mStored.aliases.size(); ++output) {
                // Other steps may still read the input, so the plugin changes a copy, which is the output.
                if (int64_t const input = mStored.aliases[output];
                    input >= 0 && addresses.at(input) != run.out(output)) {
                    run.site().copy(run.out(output), addresses[input], bytesOf(run.output(output)),
                                    Direction::kWithinDevice);
                    addresses[input] = run.out(output);
                }
            }
            void* const workspace = attached.workspaceBytes > 0 ? run.workspace(attached.workspaceBytes) : nullptr;
            attached.useStream(run.stream());
            attached.plugin.enqueue(descs, batch, addresses, workspace, run.stream());
        };
    }

private:
    static inline std::atomic<uint64_t> sCount = 0;

    std::string const mKey = text("tensorrt.plugin.", ++sCount);
    std::string mName;
    StoredPlugin mStored;
    int64_t mTactic;
    size_t mInputCount;
    IPluginRegistry& mRegistry;
    bool mIsOnHost;
    PluginPtr mPlugin;
};

} // namespace

Proposals PluginTactic::offer(Task const& task) const {
    auto const stored = task.as<StoredPlugin>();
    Proposal proposal = task.propose(Layout::kLinear);
    for (size_t index = 0, inputs = proposal.inputs.size(); index < stored.size(); ++index) {
        (index < inputs ? proposal.inputs[index] : proposal.outputs[index - inputs]).type =
            stored.coding(index) == Coding::kPlain ? stored.type(index) : Type::kUInt8;
    }
    proposal.workspaceBytes = static_cast<uint64_t>(stored.workspaceBytes);
    // A plugin may wait or allocate, so it cannot be recorded.
    proposal.runsOnHost = true;
    Proposals proposals(std::max<size_t>(stored.tactics.size(), 1), proposal);
    for (size_t index = 0; index < stored.tactics.size(); ++index) {
        proposals[index].variant = text(stored.tactics[index], stored.combination);
    }
    if (stored.tactics.empty() && !stored.combination.empty()) {
        proposals[0].variant = text(0, stored.combination);
    }
    return proposals;
}

KernelPtr PluginTactic::create(Task const& task, std::string const& variant) const {
    return std::make_unique<PluginKernel>(task.self(), variant.empty() ? 0 : std::stoll(variant), mRegistry,
                                          task.device->traits().isHost);
}

} // namespace kiln::api
