// Shared host memory, aligned for any device.
#pragma once

#include <cstring>
#include <memory>
#include <new>

namespace kiln::core {

constexpr size_t kBlockAlignment = 256;

using Blob = std::shared_ptr<char const>;

constexpr size_t alignUp(size_t bytes) { return (bytes + kBlockAlignment - 1) / kBlockAlignment * kBlockAlignment; }

inline std::shared_ptr<char> allocateBlob(size_t bytes) {
    static constexpr std::align_val_t kAlignment{kBlockAlignment};
    return {static_cast<char*>(::operator new(bytes, kAlignment)),
            [](char* block) { ::operator delete(block, kAlignment); }};
}

inline Blob copyToBlob(void const* data, size_t bytes) {
    std::shared_ptr<char> blob = allocateBlob(bytes);
    if (bytes > 0) {
        std::memcpy(blob.get(), data, bytes);
    }
    return blob;
}

} // namespace kiln::core
