#include "kernels/cpu/parallel.h"

#include <array>
#include <atomic>
#include <thread>

#include <omp.h>
#include <pthread.h>

namespace kiln::cpu {
namespace {

/// Tasks in one share for each worker.
class Job {
public:
    Job(int threads, int64_t tasks, TaskFunction function, void const* closure)
        : mThreads(threads), mTasks(tasks), mFunction(function), mClosure(closure) {}

    /// Returns when every task has been begun by someone.
    void work(int worker) {
        int const shares = std::min(mThreads, kMaxShares);
        for (int visit = 0; visit < shares && worker < mThreads; ++visit) {
            int const share = (worker + visit) % shares;
            Range const range = partOf(mTasks, shares, share);
            std::atomic<int64_t>& taken = mCursors[share].taken;
            while (taken.load(std::memory_order_relaxed) < range.size()) {
                int64_t const task = range.first + taken.fetch_add(1, std::memory_order_relaxed);
                if (task < range.last) {
                    mFunction(mClosure, task, worker);
                }
            }
        }
    }

private:
    static constexpr int kMaxShares = 64;

    /// It has a cache line to itself.
    struct alignas(64) Cursor {
        std::atomic<int64_t> taken{0};
    };

    int mThreads;
    int64_t mTasks;
    TaskFunction mFunction;
    void const* mClosure;
    std::array<Cursor, kMaxShares> mCursors;
};

/// Spins for about as long as a task takes, then offers the core to other threads between looks.
template <typename Condition>
void waitUntil(Condition const& condition) {
    constexpr int kSpins = 10000;
    for (int spins = 0; !condition(); spins += spins < kSpins ? 1 : 0) {
        if (spins == kSpins) {
            std::this_thread::yield();
        }
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
    }
}

/// A leader, who is worker 0, and helpers who join its jobs as they get to.
class Team {
public:
    void lead(Job& job) {
        mJob = &job;
        ++mJobCount;
        job.work(0);
        // A helper counts itself in before it looks, so one that has seen the job is waited for.
        mJob = nullptr;
        waitUntil([&] { return mHelping == 0; });
    }

    void help(int worker) {
        for (int64_t seen = 0; !mIsDismissed;) {
            waitUntil([&] { return mJobCount != seen || mIsDismissed; });
            seen = mJobCount;
            ++mHelping;
            if (Job* const job = mJob) {
                job->work(worker);
            }
            --mHelping;
        }
    }

    void dismiss() { mIsDismissed = true; }
    int64_t jobCount() const { return mJobCount; }

private:
    std::atomic<Job*> mJob = nullptr;
    std::atomic<int64_t> mJobCount = 0;
    std::atomic<bool> mIsDismissed = false;
    alignas(64) std::atomic<int> mHelping = 0;
};

/// The team that this thread leads.
thread_local Team* standingTeam = nullptr;

/// A forked process would wait for ever for the pool's threads, which it does not inherit. So they end first.
[[maybe_unused]] int const kForkHandler =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);

} // namespace

int64_t withStandingTeam(int threads, void (*function)(void* closure), void* closure) {
    if (threads == 1 || standingTeam != nullptr) {
        function(closure);
        return 0;
    }
    Team team;
    // Always all the threads: OpenMP ends and restarts them when a team's size changes.
#pragma omp parallel num_threads(threads)
    if (omp_get_thread_num() == 0) {
        standingTeam = &team;
        function(closure);
        standingTeam = nullptr;
        team.dismiss();
    } else {
        team.help(omp_get_thread_num());
    }
    return team.jobCount();
}

void runTasks(int threads, int64_t tasks, TaskFunction function, void const* closure) {
    if (threads == 1 || tasks <= 1) {
        for (int64_t task = 0; task < tasks; ++task) {
            function(closure, task, 0);
        }
        return;
    }
    Job job(threads, tasks, function, closure);
    withStandingTeam(threads, [&] { standingTeam->lead(job); });
}

} // namespace kiln::cpu
