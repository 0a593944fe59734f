#include "kernels/cpu/parallel.h"

#include <array>
#include <atomic>

#include <omp.h>

namespace kiln::cpu {
namespace {

constexpr int kMaxShares = 64;

/// How many tasks of one share are taken. It has a cache line to itself.
struct alignas(64) Cursor {
    std::atomic<int64_t> taken{0};
};

} // namespace

void runTasks(int threads, int64_t tasks, TaskFunction function, void const* closure) {
    if (threads == 1 || tasks <= 1) {
        for (int64_t task = 0; task < tasks; ++task) {
            function(closure, task, 0);
        }
        return;
    }
    int const shares = std::min(threads, kMaxShares);
    std::array<Cursor, kMaxShares> cursors;
    // Always the whole team: OpenMP ends and restarts threads when a team's size changes.
#pragma omp parallel num_threads(threads)
    {
        int const worker = omp_get_thread_num();
        for (int visit = 0; visit < shares; ++visit) {
            int const share = (worker + visit) % shares;
            Range const range = partOf(tasks, shares, share);
            std::atomic<int64_t>& taken = cursors[share].taken;
            while (taken.load(std::memory_order_relaxed) < range.size()) {
                int64_t const task = range.first + taken.fetch_add(1, std::memory_order_relaxed);
                if (task < range.last) {
                    function(closure, task, worker);
                }
            }
        }
    }
}

} // namespace kiln::cpu
