// Threading for every CPU kernel. It is OpenMP's, which oneDNN uses too, so there is only one pool.
#pragma once

#include <algorithm>
#include <cstdint>

namespace kiln::cpu {

constexpr int64_t divideUp(int64_t count, int64_t divisor) { return (count + divisor - 1) / divisor; }
constexpr int64_t roundUp(int64_t count, int64_t multiple) { return divideUp(count, multiple) * multiple; }

struct Range {
    int64_t first;
    int64_t last;

    int64_t size() const { return last - first; }
};

/// Part `index` of `count` items cut into `parts` whose sizes differ by at most one.
constexpr Range partOf(int64_t count, int64_t parts, int64_t index) {
    return {count * index / parts, count * (index + 1) / parts};
}

/// Another core may hold the line that a result goes to. Asking for it early hides the time that it takes to come.
[[gnu::always_inline]] inline void prefetchToWrite(void const* place) {
#ifdef __x86_64__
    // The built-in function would only read it, unless all the code is compiled for newer processors.
    asm("prefetchw %0" : : "m"(*static_cast<char const*>(place)));
#else
    __builtin_prefetch(place, 1);
#endif
}

inline void prefetchToWrite(void const* place, int64_t bytes) {
    constexpr int64_t kLineBytes = 64;
    for (int64_t offset = 0; offset < bytes; offset += kLineBytes) {
        prefetchToWrite(static_cast<char const*>(place) + offset);
    }
}

using TaskFunction = void (*)(void const* closure, int64_t task, int worker);

void runTasks(int threads, int64_t tasks, TaskFunction function, void const* closure);

/// Calls function(closure) with a team standing by for the tasks that it starts, and gives the number of times
/// that the team was called on. OpenMP waits for every thread at the end of a region, which costs a time slice when
/// one has lost its core; a standing team only waits for tasks that were begun. OpenMP regions inside run on one
/// thread.
int64_t withStandingTeam(int threads, void (*function)(void* closure), void* closure);

template <typename Body>
int64_t withStandingTeam(int threads, Body body) {
    return withStandingTeam(threads, [](void* closure) { (*static_cast<Body*>(closure))(); }, &body);
}

/// Calls body(task, worker) for each task; `worker` is below `threads`. Each worker starts on its own run of
/// neighbouring tasks and then takes what others have left, so a slow core delays nothing. `body` must not throw.
template <typename Body>
void parallelTasks(int threads, int64_t tasks, Body const& body) {
    runTasks(
        threads, tasks,
        [](void const* closure, int64_t task, int worker) { (*static_cast<Body const*>(closure))(task, worker); },
        &body);
}

/// Calls body(range) on parts of `count` items, each of which touches about `itemElements` elements.
template <typename Body>
void parallelRanges(int threads, int64_t count, int64_t itemElements, Body const& body) {
    constexpr int64_t kElementsWorthATask = 8192;
    constexpr int64_t kTasksPerThread = 8;
    int64_t const wanted =
        std::clamp<int64_t>(count * itemElements / kElementsWorthATask, 1, threads * kTasksPerThread);
    int64_t const parts = std::min(count, wanted);
    parallelTasks(threads, parts, [&](int64_t part, int) { body(partOf(count, parts, part)); });
}

} // namespace kiln::cpu
