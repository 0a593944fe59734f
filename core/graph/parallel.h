#pragma once

#include "core/graph/cancellation.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <vector>

namespace kiln::core {

/// Calls `work` for each index below `count`, on all cores, and passes on an exception of any.
inline void parallelFor(size_t count, std::function<void(size_t)> const& work) {
    std::atomic<size_t> next = 0;
    auto const drain = [&] {
        try {
            for (size_t index = next++; index < count; index = next++) {
                throwIfCancelled();
                work(index);
            }
        } catch (...) {
            next = count; // The other threads stop too.
            throw;
        }
    };
    std::vector<std::future<void>> helpers;
    while (helpers.size() + 1 < std::min<size_t>(count, std::thread::hardware_concurrency())) {
        helpers.push_back(std::async(std::launch::async, drain));
    }
    drain();
    std::ranges::for_each(helpers, &std::future<void>::get);
}

} // namespace kiln::core
