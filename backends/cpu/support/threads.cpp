#include "backends/cpu/support/threads.h"

#include <charconv>

#include <omp.h>

namespace kiln::cpu {

int threadCount(Environment const& settings) {
    constexpr int kMaxThreads = 1024;
    std::string const given = settings.setting("threads");
    if (given.empty()) {
        return omp_get_num_procs();
    }
    int threads = 0;
    char const* const end = given.data() + given.size();
    if (std::from_chars(given.data(), end, threads).ptr != end || threads < 1 || threads > kMaxThreads) {
        fail("the setting 'threads' is '", given, "'; expected a whole number from 1 to ", kMaxThreads);
    }
    return threads;
}

} // namespace kiln::cpu
