// Long loops whose memory, and number of compiles, must not grow with their length.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <thread>

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include <fusile/fusile.hpp>
#include <fusile/interrupts.hpp>

namespace fu = fusile;

namespace bench {
namespace {

using fu::Tensor;
using Clock = std::chrono::steady_clock;

constexpr std::int64_t megabyte = 1'000'000;

double seconds_since(Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
}

double mebibytes(std::int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

std::int64_t resident_bytes() {
    std::int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return pages * sysconf(_SC_PAGESIZE);
}

void require(bool holds, const char* what) {
    if (!holds) throw std::runtime_error(fmt::format("wrong result: {}", what));
}

// One loop's sizes and measurements.
class Run {
public:
    explicit Run(double scale) : scale_(scale) {}

    std::int64_t scaled(std::int64_t size) const {
        return std::max<std::int64_t>(static_cast<std::int64_t>(static_cast<double>(size) * scale_),
                                      2);
    }

    // Calls `step` so many times, and takes the memory after each.
    void repeat(std::int64_t steps, const std::function<void(std::int64_t)>& step) {
        for (std::int64_t i = 0; i < steps; ++i) {
            step(i);
            Half& half = halves_[2 * i < steps ? 0 : 1];
            half.taken = std::max(half.taken, taken_bytes());
            half.resident = std::max(half.resident, resident_bytes());
        }
        steps_ = steps;
    }

    void remark(std::string text) { remark_ = std::move(text); }

    static void print_heading() {
        fmt::print("{:17} {:>6} {:>9} {:>9} {:>9} {:>9} {:>9} {:>9} {:>8} {:>8}\n", "loop", "steps",
                   "peak", "1st half", "2nd half", "at end", "RSS 1st", "RSS 2nd", "compiles",
                   "seconds");
    }

    void print(const char* name) const {
        fmt::print("{:17} {:6} {:9.0f} {:9.0f} {:9.0f} {:9.0f} {:9.0f} {:9.0f} {:8} {:8.2f}  {}\n",
                   name, steps_, mebibytes(fu::stats().peak_bytes), mebibytes(halves_[0].taken),
                   mebibytes(halves_[1].taken), mebibytes(taken_bytes()),
                   mebibytes(halves_[0].resident), mebibytes(halves_[1].resident),
                   fu::stats().compiles, seconds_since(start_), remark_);
    }

private:
    struct Half {
        std::int64_t taken = 0;
        std::int64_t resident = 0;
    };

    static std::int64_t taken_bytes() { return fu::stats().live_bytes + fu::stats().cached_bytes; }

    double scale_;
    Clock::time_point start_ = Clock::now();
    std::array<Half, 2> halves_;
    std::int64_t steps_ = 0;
    std::string remark_;
};

// In memory, as data from a file would be.
Tensor stored(const fu::Shape& shape, double value,
              const fu::Device& device = fu::default_device()) {
    Tensor x = fu::full(shape, value, fu::float32, device);
    fu::async_eval(x);
    return x;
}

void watch_state(Run& run) {
    Tensor x = stored({1'000'000}, 3);
    float last = 3;
    run.repeat(run.scaled(6000), [&](std::int64_t) {
        x = x - 0.01 * fu::sin(x);
        const auto now = fu::max(fu::abs(x)).item<float>();
        require(now <= std::exchange(last, now), "x falls towards 0");
    });
}

constexpr std::int64_t batch_count = 200;
constexpr std::int64_t batch_bytes = 100 * megabyte;

void total_unread(Run& run) {
    const std::int64_t size = run.scaled(batch_bytes / 4);
    Tensor total = fu::zeros({});
    run.repeat(batch_count, [&](std::int64_t) { total += fu::sum(stored({size}, 1)); });
    require(std::abs(total.item<double>() / static_cast<double>(size * batch_count) - 1) < 1e-4,
            "the total");
}

void list_unread(Run& run) {
    const std::int64_t size = run.scaled(batch_bytes / 4);
    std::vector<Tensor> losses;
    run.repeat(batch_count, [&](std::int64_t i) {
        losses.push_back(fu::mean(stored({size}, static_cast<double>(i))));
    });
    for (int i = 0; i < batch_count; ++i)
        require(std::abs(losses[i].item<double>() - i) < 0.01, "a mean");
}

void list_under_limit(Run& run) {
    const fu::OptionsScope scope({.memory_limit = run.scaled(batch_bytes) * 5 / 2});
    list_unread(run);
}

constexpr std::int64_t hidden_units = 4096;
constexpr std::int64_t most_rows = 8192;  // whose hidden layer takes 128 MiB

// Twice through the sizes, which rise and fall.
void many_signatures(Run& run) {
    const std::int64_t sizes = run.scaled(320);
    const Tensor first = stored({32, hidden_units}, 1.0 / 32);
    const Tensor second = stored({hidden_units, 32}, 1.0 / hidden_units);
    const auto network =
        fu::jit([&](const Tensor& x) { return fu::max(fu::matmul(fu::matmul(x, first), second)); },
                {.max_signatures = static_cast<int>(sizes)});
    run.repeat(2 * sizes, [&](std::int64_t i) {
        const std::int64_t rows = most_rows * (i * 7 % sizes + 1) / sizes;
        require(network(stored({rows, 32}, 1)).item<float>() == 1, "the network's output");
    });
}

void signatures_under_limit(Run& run) {
    const std::int64_t largest = most_rows * hidden_units * 4;
    const fu::OptionsScope scope({.memory_limit = largest * 3 / 2});
    many_signatures(run);
    stored({largest / 4}, 0);  // which fits only once the scratch is freed
}

void calls_after_spike(Run& run) {
    std::vector<Tensor> spike(run.scaled(140));
    for (Tensor& x : spike) x = stored({100 * megabyte / 4}, 0);
    spike.clear();
    const Tensor small = stored({1000}, 1);
    run.repeat(10'000, [&](std::int64_t i) { fu::eval(small * i); });
}

void add_to_rows(Run& run, bool reads) {
    const std::int64_t rows = run.scaled(40'000);
    Tensor x = stored({rows, 1000}, 0);
    run.repeat(rows, [&](std::int64_t i) {
        x = fu::set_subscript(x, {i}, fu::subscript(x, {i}) + 1);
        if (reads) require(fu::subscript(x, {i, 0}).item<float>() == 1, "a row");
    });
    require(fu::min(x).item<float>() == 1 && fu::max(x).item<float>() == 1, "the rows");
}

struct Interrupted {};

// The seconds from the moment that an interrupt is wanted to the end of `work`.
double delay_of_interrupt(double after, const std::function<void()>& work) {
    const Clock::time_point start = Clock::now();
    const fu::InterruptScope scope([&] {
        if (seconds_since(start) >= after) throw Interrupted();
    });
    try {
        work();
    } catch (const Interrupted&) {
        // As it should be. Work that ignores the interrupt counts to its end.
    }
    return std::max(seconds_since(start) - after, 0.0);
}

// An endless loop that updates its input, beside a thread that evaluates.
void interrupt_update(Run& run) {
    const Tensor endless = fu::while_loop([](const Tensor& x) { return fu::take(x, 0) >= 0; },
                                          [](const Tensor& x) { return fu::index_add(x, 0, 1); },
                                          stored({run.scaled(100 * megabyte / 4)}, 0));
    std::atomic<std::int64_t> evaluations = 0;
    const std::jthread other([&, small = stored({1000}, 1)](const std::stop_token& stop) {
        for (; !stop.stop_requested(); ++evaluations) fu::eval(small + 1);
    });
    double worst = 0;
    run.repeat(10, [&](std::int64_t) {
        worst = std::max(worst, delay_of_interrupt(0.5, [&] { fu::eval(endless); }));
    });
    run.remark(fmt::format("ends within {:.0f} ms; another thread evaluated {} times", worst * 1e3,
                           evaluations.load()));
}

// At ever later moments, in a graph of many kernels and then in one large kernel.
void interrupt_compile(Run& run) {
    const Tensor x = stored({16, 16}, 1);
    const auto many = [](Tensor y) {
        for (int i = 0; i < 30'000; ++i) y = y - fu::mean(y, i % 2);
        return y;
    };
    const auto large = [](const Tensor& y) {
        return fu::map<float>(
            [](auto z) {
                for (int i = 0; i < 30'000; ++i) z = fu::sqrt(z * z + static_cast<float>(i));
                return z;
            },
            y);
    };
    double worst = 0;
    run.repeat(6, [&](std::int64_t i) {
        const auto work = [&] { fu::eval(i < 3 ? fu::jit(many)(x) : large(x)); };
        worst = std::max(worst, delay_of_interrupt(0.5 * static_cast<double>(1 + i % 3), work));
    });
    run.remark(fmt::format("ends within {:.0f} ms", worst * 1e3));
}

// Through the driver's own API, so that the build needs no CUDA toolkit.
template <class... Arguments>
void call_cuda(const char* name, Arguments... arguments) {
    static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
    if (function == nullptr || function(arguments...) != 0)
        throw std::runtime_error(fmt::format("{} failed", name));
}

void stream_per_request(Run& run) {
    const fu::Device gpu = fu::default_device();
    void* const context = fu::native_handles(gpu).context;
    if (context == nullptr) return run.remark("needs CUDA");
    call_cuda("cuCtxSetCurrent", context);
    // All stay open, so that no two requests have the same handle.
    std::vector<void*> streams(run.scaled(1000));
    for (void*& stream : streams) call_cuda("cuStreamCreate", &stream, 1U);
    run.repeat(std::ssize(streams), [&](std::int64_t i) {
        const fu::Device device(gpu.name(), {.context = context, .stream = streams[i]});
        const Tensor request = stored({100 * megabyte / 4}, 1, device);
        require(fu::max(request * i).item<double>() == static_cast<double>(i), "a request");
    });
}

struct Loop {
    const char* name;
    void (*function)(Run&);
};

constexpr auto loops = std::to_array<Loop>({
    {"state", watch_state},
    {"total", total_unread},
    {"losses", list_unread},
    {"losses/limit", list_under_limit},
    {"signatures", many_signatures},
    {"signatures/limit", signatures_under_limit},
    {"spike", calls_after_spike},
    {"rows", [](Run& run) { add_to_rows(run, false); }},
    {"rows/read", [](Run& run) { add_to_rows(run, true); }},
    {"interrupt/update", interrupt_update},
    {"interrupt/compile", interrupt_compile},
    {"streams", stream_per_request},
});

// A process for each loop, so that it finds no other's memory or kernels.
bool measure(const Loop& loop, const std::string& device, double scale) {
    std::fflush(stdout);
    if (fork() != 0) {
        int status = 0;
        return wait(&status) >= 0 && status == 0;
    }
    int status = 0;
    try {
        fu::set_default_device(fu::Device(device));
        Run run(scale);
        loop.function(run);
        run.print(loop.name);
    } catch (const std::exception& error) {
        fmt::print("{:17} {}\n", loop.name, error.what());
        status = 1;
    }
    std::fflush(stdout);
    std::_Exit(status);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
    std::vector<std::string> names;
    std::string device = "cpu";
    double scale = 1;
    std::vector<std::string> known;
    for (const bench::Loop& loop : bench::loops) known.emplace_back(loop.name);
    CLI::App app("Shows the memory, in MiB, and the compiles of long loops.", "bench_memory");
    app.add_option("loops", names, "Which; by default all")->check(CLI::IsMember(known));
    app.add_option("--device", device, "Where they run")->capture_default_str();
    app.add_option("--scale", scale, "Multiplies their sizes; at 1 the largest takes 14 GB")
        ->check(CLI::PositiveNumber)
        ->capture_default_str();
    CLI11_PARSE(app, argc, argv);

    setenv("FUSILE_CACHE_MAX_BYTES", "0", 1);
    bench::Run::print_heading();
    bool has_failed = false;
    for (const bench::Loop& loop : bench::loops) {
        if (names.empty() || std::ranges::count(names, loop.name) != 0)
            has_failed |= !bench::measure(loop, device, scale);
    }
    return has_failed ? 1 : 0;
}
