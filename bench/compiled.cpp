// Times the graphs that the build compiled, each in turn with its peer. The arguments name
// workloads.

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <thread>

#include <fmt/core.h>
#include <compiled_matmul.hpp>
#include <compiled_suite.hpp>

#include "measure.hpp"

namespace bench {
namespace {

using Clock = std::chrono::steady_clock;

/// A caller's parallel-for. Its threads spin while it lives, so it lives only for a burst.
class SpinningPool {
public:
    explicit SpinningPool(int threads) {
        for (int i = 1; i < threads; ++i) {
            helpers_.emplace_back([this, i](const std::stop_token& stop) {
                for (int served = 0; !stop.stop_requested();) {
                    if (round_ == served) continue;
                    ++served;
                    if (i < count_) task_(context_, i);
                    --unfinished_;
                }
            });
        }
    }

    static void run(void* pool, int count, void (*task)(void*, int), void* context) {
        auto& self = *static_cast<SpinningPool*>(pool);
        self.count_ = count;
        self.task_ = task;
        self.context_ = context;
        self.unfinished_ = static_cast<int>(self.helpers_.size());
        ++self.round_;
        task(context, 0);
        while (self.unfinished_ > 0) std::this_thread::yield();
    }

private:
    int count_ = 0;
    void (*task_)(void*, int) = nullptr;
    void* context_ = nullptr;
    std::atomic<int> round_ = 0;
    std::atomic<int> unfinished_ = 0;
    std::vector<std::jthread> helpers_;
};

template <class Call>
double seconds_per_call(int calls, const Call& call) {
    const auto start = Clock::now();
    for (int i = 0; i < calls; ++i) call();
    return std::chrono::duration<double>(Clock::now() - start).count() / calls;
}

/// The median of each, over alternating bursts.
template <class First, class Second>
std::pair<double, double> side_by_side(const First& first, const Second& second) {
    constexpr int rounds = 15;
    constexpr double burst_seconds = 0.02;
    first(2);
    second(2);
    const int calls = static_cast<int>(std::ceil(burst_seconds / second(3)));
    std::array<std::array<double, rounds>, 2> times{};
    for (int round = 0; round < rounds; ++round) {
        times[0][round] = first(calls);
        times[1][round] = second(calls);
    }
    for (auto& each : times) std::ranges::sort(each);
    return {times[0][rounds / 2], times[1][rounds / 2]};
}

// Memory from the same allocator as the JIT's.
fu::Tensor room_for(std::size_t bytes) {
    return fu::zeros({static_cast<std::int64_t>(bytes) + 1}, fu::uint8);
}

void* address_of(const fu::Tensor& x) { return const_cast<void*>(fu::data_pointer(x)); }

void compare_with_jit(const Workload& workload) {
    const fusile_graph& graph = *std::ranges::find(
        compiled_suite_graphs, std::string_view(workload.name), &fusile_graph::name);
    const int threads = static_cast<int>(std::thread::hardware_concurrency());
    const Tensors inputs = random_inputs(workload, fu::Device("cpu"));
    Tensors held = inputs;
    for (int i = static_cast<int>(inputs.size()); i < graph.parameter_count; ++i)
        held.push_back(room_for(graph.parameters[i].bytes));
    std::vector<void*> buffers(held.size());
    std::ranges::transform(held, buffers.begin(), address_of);
    const fu::Tensor workspace =
        room_for(graph.workspace_bytes + (threads - 1) * graph.thread_bytes);

    const auto compiled = [&](int calls) {
        SpinningPool pool(threads);
        const fu::Resources resources(address_of(workspace), workspace.size(),
                                      {SpinningPool::run, &pool, threads});
        const auto call = [&] {
            if (graph.run(buffers.data(), resources.get()) != FUSILE_OK)
                throw fu::Error("a call failed");
        };
        call();  // the threads have started
        return seconds_per_call(calls, call);
    };
    const auto [ahead, just_in_time] =
        side_by_side(compiled, [&](int calls) { return time_burst(workload, inputs, calls); });
    const fu::Tensor expected = workload.function(inputs)[0];
    const fu::Tensor found = fu::borrow(buffers[inputs.size()], expected.dtype(), expected.shape());
    fmt::print(
        "{:18} {:10.1f} us, just in time {:10.1f} us: {:.2f} of its speed; they differ by {:.1g}\n",
        workload.name, ahead * 1e6, just_in_time * 1e6, just_in_time / ahead,
        (fu::max(fu::abs(found - expected)) / fu::max(fu::abs(expected))).item<float>());
}

void time_smallest_call() {
    fu::Array<float, 4> a = {1, 2, 3, 4};
    fu::Array<float, 4> sum;
    const auto burst = [&](int calls) {
        return seconds_per_call(calls, [&] { compiled_suite::add_four(a, a, sum); });
    };
    fmt::print("{:18} {:10.1f} ns\n", "add_four", side_by_side(burst, burst).first * 1e9);
}

void compare_with_openblas() {
    void* blas = dlopen("libopenblas.so.0", RTLD_NOW);
    if (blas == nullptr) throw fu::Error("OpenBLAS is not installed");
    using Gemm = void(int, int, int, int, int, int, float, const float*, int, const float*, int,
                      float, float*, int);
    reinterpret_cast<void (*)(int)>(dlsym(blas, "openblas_set_num_threads"))(1);
    const auto gemm = reinterpret_cast<Gemm*>(dlsym(blas, "cblas_sgemm"));
    static fu::Array<float, 128, 128> a;
    static fu::Array<float, 128, 128> b;
    static fu::Array<float, 128, 128> product;
    static fu::Workspace<compiled_matmul::multiply_workspace_bytes> workspace;
    std::ranges::fill(a, 0.5F);
    std::ranges::fill(b, 1.5F);
    constexpr int row_major = 101;
    constexpr int as_stored = 111;
    const auto by_fusile = [&] { compiled_matmul::multiply(a, b, product, workspace); };
    const auto by_blas = [&] {
        gemm(row_major, as_stored, as_stored, 128, 128, 128, 1, a.data(), 128, b.data(), 128, 0,
             product.data(), 128);
    };
    const auto [own, theirs] =
        side_by_side([&](int calls) { return seconds_per_call(calls, by_fusile); },
                     [&](int calls) { return seconds_per_call(calls, by_blas); });
    fmt::print("{:18} {:10.1f} us, OpenBLAS ({}) {:.1f} us: {:.2f} of its speed, on one thread\n",
               "matmul_128", own * 1e6,
               reinterpret_cast<char* (*)()>(dlsym(blas, "openblas_get_corename"))(), theirs * 1e6,
               theirs / own);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
    for (const bench::Workload& workload :
         bench::select_workloads(bench::fusion_suite(false), {argv + 1, argv + argc}))
        bench::compare_with_jit(workload);
    bench::time_smallest_call();
    bench::compare_with_openblas();
} catch (const std::exception& error) {
    std::fprintf(stderr, "bench_compiled: %s\n", error.what());
    return 1;
}
