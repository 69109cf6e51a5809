#include "base/os/thread_pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <chrono>
#include <csignal>
#include <exception>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <system_error>
#include <thread>
#include <vector>

#include <fusile/options.hpp>

#include "base/os/cores.hpp"
#include "base/os/exit.hpp"
#include "base/os/fork.hpp"
#include "base/os/host.hpp"
#include "base/os/interrupts.hpp"
#include "base/os/processor.hpp"
#include "base/types/error.hpp"

namespace fusile::os {
namespace {

using Clock = std::chrono::steady_clock;

// Waking a sleeping thread takes about this long, so kernels in quick succession never pay for it.
constexpr std::chrono::microseconds spin_time{100};
constexpr std::chrono::milliseconds time_between_polls{10};
// A core fetches cache lines in pairs.
constexpr std::size_t false_sharing_bytes = 128;

// Lets one thread wait for a condition, first spinning and then asleep.
class Waiter {
public:
    void wait_until(const auto& holds) {
        while (!holds()) {
            for (const auto give_up = Clock::now() + spin_time; Clock::now() < give_up;) {
                pause_spinning();
                if (holds()) return;
            }
            sleeps_ = 1;
            if (!holds()) sleeps_.wait(1);
            sleeps_ = 0;
        }
    }

    bool sleeps() const { return sleeps_ != 0; }
    /// Comes after the change to the condition.
    void wake() {
        if (sleeps() && sleeps_.exchange(0) != 0) sleeps_.notify_one();
    }

private:
    std::atomic<int> sleeps_ = 0;
};

struct Job {
    std::int64_t count;
    const std::function<void(std::int64_t)>& task;
    int threads;  // with the caller
    Duration duration;
    bool is_guarded = ForkGuard::is_held();
    std::atomic_flag failed = {};
    std::exception_ptr error = {};

    std::int64_t start_of_share(int thread) const { return count * thread / threads; }

    void run(std::int64_t i) {
        if (failed.test()) return;
        try {
            task(i);
        } catch (...) {
            if (!failed.test_and_set()) error = std::current_exception();
        }
    }
};

// All that passes between a job's caller and one thread. Nothing is written by every thread, since
// such a cache line would take longer to go round sixteen cores than a small kernel takes to run.
struct Seat {
    enum class State : int { idle, invited, working };

    alignas(false_sharing_bytes) std::atomic<State> state = State::idle;
    std::atomic<std::int64_t> tasks_left = 0;  // of its share; not positive between jobs
    Job* job = nullptr;

    alignas(false_sharing_bytes) Waiter helper;
    Waiter caller;

    bool change(State from, State to) { return state.compare_exchange_strong(from, to); }
};

// Returns whether the system could start the thread.
bool start_thread(std::function<void()> body) {
    const UnboundScope on_any_core;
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

// Each thread has the same share of every job, so a chain of kernels finds its data in the cores'
// own caches. A thread that finishes its share steals from the others'. The caller has seat 0.
//
// Never destroyed: its threads sleep through the exit, and a forked child has none of them.
class Pool {
public:
    explicit Pool(Pool* before_fork) : before_fork_(before_fork) {}

    bool is_of_this_process() const { return generation_ == fork_generation(); }

    // Returns false if the pool is busy.
    bool run(Job& job) {
        if (is_busy_.test_and_set(std::memory_order_acquire)) return false;
        // If the system runs out of threads, callers share the work with however many there are.
        while (threads_ < job.threads && start_thread([this, seat = threads_] { serve(seat); }))
            ++threads_;
        job.threads = std::min(job.threads, threads_);
        const std::span helpers = std::span(seats_).first(job.threads).subspan(1);
        invite(job);
        const bool has_let_sleep = !wake(helpers, job.duration);
        work(job, 0, job.threads);
        for (Seat& seat : helpers) dismiss(seat);
        if (has_let_sleep) end_of_brief_jobs_ = Clock::now();
        is_busy_.clear(std::memory_order_release);
        return true;
    }

private:
    using State = Seat::State;

    void invite(Job& job) {
        for (int i = 0; i < job.threads; ++i) {
            seats_[i].job = &job;
            seats_[i].tasks_left.store(job.start_of_share(i + 1) - job.start_of_share(i),
                                       std::memory_order_release);
            seats_[i].state.store(State::invited, std::memory_order_release);
        }
        // One full barrier lets the stores overlap, and orders them before `wake` reads its flags.
        seats_[0].state.exchange(State::idle);
    }

    // Brief jobs wake nobody until they have kept coming for as long as waking takes. Returns
    // whether all the helpers are awake.
    bool wake(std::span<Seat> helpers, Duration duration) {
        const auto sleeps = [](const Seat& seat) { return seat.helper.sleeps(); };
        if (std::ranges::none_of(helpers, sleeps)) return true;
        if (duration == Duration::brief) {
            const Clock::time_point now = Clock::now();
            if (now - end_of_brief_jobs_ > spin_time) start_of_brief_jobs_ = now;
            if (now - start_of_brief_jobs_ < spin_time) return false;
        }
        for (Seat& seat : helpers) seat.helper.wake();
        return true;
    }

    // Goes through so many shares, starting with the thread's own.
    void work(Job& job, int thread, int shares) {
        for (int i = 0; i < shares; ++i) {
            const int owner = (thread + i) % job.threads;
            std::atomic<std::int64_t>& tasks_left = seats_[owner].tasks_left;
            while (tasks_left.load(std::memory_order_relaxed) > 0) {
                if (const std::int64_t left = tasks_left--; left > 0)
                    job.run(job.start_of_share(owner + 1) - left);
            }
        }
    }

    // A helper that has not started is not waited for.
    static void dismiss(Seat& seat) {
        if (seat.state == State::invited && seat.change(State::invited, State::idle)) return;
        seat.caller.wait_until([&] { return seat.state == State::idle; });
    }

    [[noreturn]] void serve(int number) {
        pthread_setname_np(pthread_self(), "fusile");
        for (Seat& seat = seats_[number];;) {
            seat.helper.wait_until([&] { return seat.state == State::invited; });
            if (!seat.change(State::invited, State::working)) continue;
            help_with(*seat.job, number);
            seat.state = State::idle;
            seat.caller.wake();
        }
    }

    void help_with(Job& job, int thread) {
        std::optional<ForkGuard> guard;
        if (job.is_guarded) guard.emplace(ForkGuard::OnBehalf());
        // Looking at the other shares takes as long as a brief task.
        work(job, thread, job.duration == Duration::brief ? 1 : job.threads);
    }

    [[maybe_unused]] Pool* before_fork_;  // stays reachable, or leak checkers would report it
    int generation_ = fork_generation();
    std::vector<Seat> seats_ = std::vector<Seat>(thread_count());

    // Only the caller that has made it busy uses these.
    alignas(false_sharing_bytes) std::atomic_flag is_busy_;
    int threads_ = 1;
    Clock::time_point start_of_brief_jobs_;  // the latest in a row that let a helper sleep
    Clock::time_point end_of_brief_jobs_;
};

Pool& pool() {
    static Mutex mutex;
    static Pool* current = nullptr;
    const std::lock_guard lock(mutex);
    if (current == nullptr || !current->is_of_this_process()) current = new Pool(current);
    return *current;
}

int choose_thread_count() {
    constexpr int max_threads = 1024;
    const std::optional<std::string> text = environment("FUSILE_THREADS");
    if (!text) return std::min(core_count(), cpu_quota().value_or(max_threads));
    int count = 0;
    const char* const end = text->data() + text->size();
    if (std::from_chars(text->data(), end, count).ptr != end || count < 1 || count > max_threads)
        fail<ValueError>("FUSILE_THREADS is '{}'; use a number from 1 to {}", *text, max_threads);
    return count;
}

}  // namespace

int thread_count() {
    static const int count = choose_thread_count();
    return count;
}

int allowed_threads() {
    const int wanted = is_exiting_thread() ? 1 : options().threads;
    return wanted > 0 ? std::min(wanted, thread_count()) : thread_count();
}

void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& task,
                  Duration duration) {
    const int allowed = count > 1 ? allowed_threads() : 1;
    Job job{count, task, static_cast<int>(std::min<std::int64_t>(allowed, count)), duration};
    if (job.threads <= 1 || !pool().run(job)) {
        for (std::int64_t i = 0; i < count; ++i) task(i);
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
