#pragma once

#include <malloc.h>

extern "C" [[gnu::weak]] size_t __sanitizer_get_current_allocated_bytes();

namespace kiln::test {

/// What all threads have taken from the heap and not given back. A sanitizer has a heap of its own.
inline size_t heapBytes() {
    return __sanitizer_get_current_allocated_bytes != nullptr ? __sanitizer_get_current_allocated_bytes()
                                                              : mallinfo2().uordblks + mallinfo2().hblkhd;
}

} // namespace kiln::test
