// The memory of a tensor that was marked for debugging, which is the context's own.
#pragma once

#include "core/api/runtime/loaded.h"

namespace kiln::api {

struct DebugOutput final : VOutputAllocator {
    DebugOutput(LoadedEngine& owner, IOTensor const& described) : engine(owner), tensor(described) {}

    void* allocate(size_t /*binding*/, Span<int64_t> lengths, size_t bytes) noexcept override {
        Checked reportedByCore;
        return guard(reportedByCore, [&] {
            shape.assign(lengths.begin(), lengths.end());
            if (!block || bytes > capacity) {
                block = engine.allocate(bytes);
                capacity = bytes;
            }
            return block.get();
        });
    }

    LoadedEngine& engine;
    IOTensor const& tensor;
    std::shared_ptr<void> block;
    size_t capacity = 0;
    /// In the last run.
    Ints shape;
    bool isShown = true;
};

} // namespace kiln::api
