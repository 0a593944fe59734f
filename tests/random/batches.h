// Calibration data that lies in memory, with the cache that a build makes of it.
#pragma once

#include "tools/conformance/host_tensor.h"

#include <kiln/abi/calibration.h>

#include <span>

namespace kiln::test {

class Batches final : public VCalibrationSource {
public:
    explicit Batches(std::vector<Tensors> const& batches) : mBatches(batches) {}

    Span<TensorRange> ranges() noexcept override { return {}; }
    /// It cuts nothing off, so that only rounding is left to forgive.
    char const* algorithm() noexcept override { return "minmax"; }
    Profile const* profile() noexcept override { return nullptr; }
    Span<char> readCache(VErrorSink& /*error*/) noexcept override { return mCache; }
    bool writeCache(Span<char> cache, VErrorSink& /*error*/) noexcept override {
        mCache.assign(cache.begin(), cache.end());
        return true;
    }
    bool hasData() noexcept override { return true; }
    size_t batchCount() noexcept override { return mBatches.size(); }
    void* queryInterface(char const* /*id*/, uint32_t /*version*/) noexcept override { return nullptr; }

    int64_t readBatch(size_t index, BatchInput* inputs, size_t count, VErrorSink& /*error*/) noexcept override {
        if (index >= mBatches.size()) {
            return 0;
        }
        for (BatchInput& input : std::span(inputs, count)) {
            HostTensor const& tensor = mBatches[index].at(input.name);
            input.shape = tensor.shape;
            input.data = tensor.bytes.data();
        }
        return 1;
    }

private:
    std::vector<Tensors> const& mBatches;
    std::string mCache;
};

} // namespace kiln::test
