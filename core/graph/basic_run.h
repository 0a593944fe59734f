// What all of core's implementations of VRun share.
#pragma once

#include "core/graph/dim_values.h"

#include <kiln/abi/graph.h>

#include <algorithm>

namespace kiln::core {

class BasicRun : public VRun {
public:
    BasicRun(DimValues& values, VSite& site) : mValues(&values), mSite(&site) {}

    TensorShape const* input(size_t index) const noexcept override { return &inputs[index].shape; }
    TensorShape const* output(size_t index) const noexcept override { return &outputs[index].shape; }
    int64_t evaluate(Dim dim) const noexcept override { return mValues->orUnknown(dim); }
    void const* inputData(size_t index) const noexcept override { return inputs[index].data; }
    void* outputData(size_t index) const noexcept override { return outputs[index].data; }
    void* stream() const noexcept override { return mSite->queue() != nullptr ? mSite->queue()->stream() : nullptr; }
    VSite* site() noexcept override { return mSite; }
    bool resolve(Dim /*symbol*/, int64_t /*value*/, VErrorSink& error) noexcept override {
        error.fail("this node has no symbols");
        return false;
    }
    bool call(VGraph const* /*subgraph*/, Span<Tensor> /*inputs*/, Tensor* /*outputs*/,
              VErrorSink& error) noexcept override {
        error.fail("no subgraph can be run here");
        return false;
    }

    bool hasNothingToWrite() const {
        return std::ranges::all_of(outputs, [](Tensor const& tensor) { return volume(tensor.shape) == 0; });
    }

    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;

protected:
    ~BasicRun() = default;

    DimValues& values() const { return *mValues; }
    bool isResolved(NodeInfo const& node) const {
        return std::ranges::all_of(node.symbols, [this](Dim symbol) { return mValues->knows(symbol); });
    }
    /// True when it was the node's last open symbol.
    bool setSymbol(NodeInfo const& node, Dim symbol, int64_t value) const {
        if (std::ranges::count(node.symbols, symbol) == 0) {
            fail(symbol, " is no symbol of this node");
        }
        mValues->set(*asSymbol(symbol), value);
        return isResolved(node);
    }

private:
    DimValues* mValues;
    VSite* mSite;
};

/// Owns a queue, where there is one, and the state that kernels attach.
class SiteImpl final : public VSite {
public:
    SiteImpl() = default;
    SiteImpl(VDevice& device, VMemory& memory) : mMemory(&memory) {
        Checked checked;
        mQueue.reset(checked(device.createQueue(checked)));
    }

    VQueue* queue() noexcept override { return mQueue.get(); }
    VMemory* memory() noexcept override { return mMemory; }
    VObject* attachment(char const* key) noexcept override {
        ++mAttachmentUses;
        auto const found = mAttachments.find(key);
        return found != mAttachments.end() ? found->second.get() : nullptr;
    }
    void attach(char const* key, VObject* object) noexcept override {
        ++mAttachmentUses;
        mAttachments[key].reset(object);
    }

    bool hasAttachments() const { return !mAttachments.empty(); }
    size_t attachmentUses() const { return mAttachmentUses; }
    void synchronize() {
        Checked checked;
        checked(mQueue->synchronize(checked));
    }

private:
    VMemory* mMemory = nullptr;
    Owned<VQueue> mQueue;
    std::map<std::string, Owned<VObject>, std::less<>> mAttachments;
    size_t mAttachmentUses = 0;
};

} // namespace kiln::core
