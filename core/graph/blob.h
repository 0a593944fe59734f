// Shared host memory, aligned for any device.
#pragma once

#include <cstring>
#include <memory>
#include <new>

namespace kiln::core {

constexpr size_t kBlockAlignment = 256;

using Blob = std::shared_ptr<char const>;

constexpr size_t alignUp(size_t bytes) { return (bytes + kBlockAlignment - 1) / kBlockAlignment * kBlockAlignment; }

inline void* allocateAligned(size_t bytes) { return ::operator new(bytes, std::align_val_t{kBlockAlignment}); }
inline void freeAligned(void* block) { ::operator delete(block, std::align_val_t{kBlockAlignment}); }

inline std::shared_ptr<char> allocateBlob(size_t bytes) {
    return {static_cast<char*>(allocateAligned(bytes)), freeAligned};
}

inline Blob copyToBlob(void const* data, size_t bytes) {
    std::shared_ptr<char> blob = allocateBlob(bytes);
    if (bytes > 0) {
        std::memcpy(blob.get(), data, bytes);
    }
    return blob;
}

} // namespace kiln::core
