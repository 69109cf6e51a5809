#include "base/os/thread_pool.hpp"

#include <immintrin.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <exception>
#include <future>
#include <memory>
#include <optional>
#include <system_error>
#include <thread>

#include <fusile/options.hpp>

#include "base/os/exit.hpp"
#include "base/os/fork.hpp"
#include "base/os/interrupts.hpp"

namespace fusile::os {
namespace {

// Waking a sleeping thread takes about this long, so kernels in quick succession never pay for it.
constexpr std::chrono::microseconds spin_time{100};
constexpr std::chrono::milliseconds time_between_polls{10};

template <class Condition>
int wait_for(const std::atomic<int>& word, Condition holds) {
    const auto give_up = std::chrono::steady_clock::now() + spin_time;
    while (true) {
        const int seen = word.load();
        if (holds(seen)) return seen;
        if (std::chrono::steady_clock::now() < give_up) {
            _mm_pause();
        } else {
            word.wait(seen);
        }
    }
}

struct Job {
    std::int64_t count;
    const std::function<void(std::int64_t)>& task;
    int helpers;  // the most threads that may join the caller
    bool is_guarded = ForkGuard::is_held();
    std::atomic<std::int64_t> next = 0;
    std::atomic_flag failed = {};
    std::exception_ptr error = {};

    void work() {
        std::optional<ForkGuard> guard;
        if (is_guarded) guard.emplace(ForkGuard::OnBehalf());
        try {
            for (std::int64_t i = next++; i < count; i = next++) task(i);
        } catch (...) {
            next = count;
            if (!failed.test_and_set()) error = std::current_exception();
        }
    }
};

// Returns whether the system could start the thread.
bool start_thread(std::function<void()> body) {
    // Threads inherit this mask, which leaves the program's signals to its own threads.
    sigset_t all;
    sigset_t callers;
    sigfillset(&all);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, fault);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    bool has_started = true;
    try {
        std::thread(std::move(body)).detach();
    } catch (const std::system_error&) {
        has_started = false;
    }
    pthread_sigmask(SIG_SETMASK, &callers, nullptr);
    return has_started;
}

// Never destroyed: its threads sleep through the exit, and a forked child has none of them.
class Pool {
public:
    explicit Pool(Pool* before_fork) : before_fork_(before_fork) {}

    bool is_of_this_process() const { return generation_ == fork_generation(); }

    void run(Job& job) {
        Job* none = nullptr;
        if (!job_.compare_exchange_strong(none, &job)) return job.work();
        if (threads_ < job.helpers) grow_to(job.helpers);
        open_ = true;
        ++round_;
        round_.notify_all();
        job.work();
        open_ = false;
        wait_for(helpers_, [](int helpers) { return helpers == 0; });
        job_ = nullptr;
    }

private:
    void grow_to(int threads) {
        // If the system runs out of threads, callers share the work with however many there are.
        while (threads_ < threads && start_thread([this, number = threads_] { serve(number); }))
            ++threads_;
    }

    [[noreturn]] void serve(int number) {
        pthread_setname_np(pthread_self(), "fusile");
        for (int served = 0;;) {
            served = wait_for(round_, [&](int round) { return round != served; });
            ++helpers_;
            if (open_ && number < job_.load()->helpers) job_.load()->work();
            if (--helpers_ == 0) helpers_.notify_all();
        }
    }

    [[maybe_unused]] Pool* before_fork_;  // stays reachable, or leak checkers would report it
    int generation_ = fork_generation();
    std::atomic<Job*> job_ = nullptr;
    int threads_ = 0;                 // only the owner of the job changes it
    std::atomic<bool> open_ = false;  // whether a thread that wakes late may still join the job
    std::atomic<int> round_ = 0;
    std::atomic<int> helpers_ = 0;
};

Pool& pool() {
    static Mutex mutex;
    static Pool* current = nullptr;
    const std::lock_guard lock(mutex);
    if (current == nullptr || !current->is_of_this_process()) current = new Pool(current);
    return *current;
}

}  // namespace

int thread_count() {
    static const int count = [] {
        cpu_set_t allowed;
        const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
        return known ? CPU_COUNT(&allowed) : static_cast<int>(std::thread::hardware_concurrency());
    }();
    return count;
}

void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& task) {
    const int wanted = count > 1 && !is_exiting_thread() ? options().threads : 1;
    Job job{count, task, (wanted > 0 ? std::min(wanted, thread_count()) : thread_count()) - 1};
    if (job.helpers > 0) {
        pool().run(job);
    } else {
        job.work();
    }
    if (job.error) std::rethrow_exception(job.error);
}

void run_interruptibly(std::function<void()> task) {
    if (!is_interruptible() || options().threads == 1 || is_exiting_thread()) return task();
    struct Abandoned {};
    const auto packaged = std::make_shared<std::packaged_task<void()>>(std::move(task));
    const auto waiter = std::make_shared<bool>();
    std::future<void> result = packaged->get_future();
    const auto body = [packaged, chosen = options(), waiter = std::weak_ptr(waiter)] {
        const OptionsScope same_options(chosen);
        const InterruptScope until_abandoned([&] {
            if (waiter.expired()) throw Abandoned();
        });
        (*packaged)();
    };
    if (!start_thread(body)) (*packaged)();
    while (result.wait_for(time_between_polls) != std::future_status::ready) InterruptScope::poll();
    result.get();
}

}  // namespace fusile::os
