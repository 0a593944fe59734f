#include "backends/cpu/support/threads.h"

#include <omp.h>

namespace kiln::cpu {

int threadCount(Environment const& settings) {
    constexpr int kMaxThreads = 1024;
    return static_cast<int>(settings.integer("threads", omp_get_num_procs(), 1, kMaxThreads));
}

} // namespace kiln::cpu
