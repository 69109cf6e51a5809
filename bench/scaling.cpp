// How the time to trace, fuse and compile a function grows with its number of ops.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <random>

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include <fusile/fusile.hpp>

namespace fu = fusile;

namespace bench {
namespace {

using fu::Tensor;

constexpr std::int64_t side = 16;

/// Draws ops at random, so that few kernels are alike and the compiler meets them all.
class Ops {
public:
    template <class T>
    T any(const T& a, const T& b) {
        switch (random_() % 4) {
        case 0: return a + b;
        case 1: return a - b;
        case 2: return a * b;
        default: return fu::maximum(a, b);
        }
    }

    std::size_t below(std::size_t limit) { return random_() % limit; }

private:
    std::minstd_rand random_{1};
};

Tensor chain(const Tensor& x, int count) {
    Ops ops;
    Tensor y = x;
    for (int op = 0; op < count; ++op) y = ops.any(y, x);
    return y;
}

// Each value of a layer is read by two of the next, on average.
Tensor layers(const Tensor& x, int count) {
    constexpr int width = 50;
    Ops ops;
    std::vector<Tensor> layer(width, x);
    for (int made = 0; made < count; made += width) {
        const std::vector<Tensor> earlier = layer;
        for (Tensor& y : layer) y = ops.any(y, earlier[ops.below(width)]);
    }
    return fu::sum(fu::stack(layer), 0);
}

// One value that every branch reads, and a tree of sums that joins them.
Tensor fan(const Tensor& x, int count) {
    const Tensor shared = fu::softmax(x);
    std::vector<Tensor> branches;
    for (int made = 0; made < count; made += 3) branches.push_back(fu::sum(shared * made, 1));
    for (std::size_t pair = 0; pair + 1 < branches.size(); pair += 2)
        branches.push_back(branches[pair] + branches[pair + 1]);
    return branches.back();
}

Tensor reductions(const Tensor& x, int count) {
    Tensor y = x;
    for (int made = 0; made < count; made += 2) y = y - fu::max(y, made / 6 % 2, fu::keepdims);
    return y;
}

Tensor updates(const Tensor& x, int count) {
    const Tensor rows = fu::argmax(x, 1);
    Tensor y = x;
    for (int made = 0; made < count; made += 2) y = fu::index_add(y, rows, fu::take(x, rows, 0), 0);
    return y;
}

Tensor views(const Tensor& x, int count) {
    Tensor y = x;
    for (int made = 0; made < count; made += 3)
        y = fu::reshape(fu::transpose(fu::reshape(y, {2, -1})), x.shape());
    return y;
}

Tensor gradient(const Tensor& x, int count) {
    return fu::grad([&](const Tensor& weights) {
        Tensor y = x;
        for (int made = 0; made < count; made += 3) y = fu::tanh(fu::matmul(y, weights)) + y;
        return fu::sum(y);
    })(x);
}

Tensor lambda(const Tensor& x, int count) {
    const auto formula = [&](fu::Value<float> first) {
        Ops ops;
        std::array<fu::Value<float>, 2> latest = {first, first + 1};
        for (int op = 0; op < count; ++op) latest = {latest[1], ops.any(latest[1], latest[0])};
        return latest[1];
    };
    return fu::map<float>(formula, x);
}

struct Family {
    std::string name;
    Tensor (*function)(const Tensor&, int);
};

const std::vector<Family> families = {
    {"chain", chain},     {"layers", layers}, {"fan", fan},           {"reductions", reductions},
    {"updates", updates}, {"views", views},   {"gradient", gradient}, {"lambda", lambda}};

template <class Function>
double milliseconds_of(const Function& function, const Tensor& x) {
    const auto start = std::chrono::steady_clock::now();
    fu::eval(function(x));
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
        .count();
}

// The caches take the stages apart. A new `jit` traces again and finds the plan; under an option
// that changes no kernel here, it also fuses again and finds the kernels.
void report_stages(const Family& family, int count, const std::string& device) {
    fu::set_default_device(fu::Device(device));
    const Tensor x = fu::random::uniform(fu::random::key(0), {side, side});
    fu::eval(x);
    const auto fresh = [&] {
        return fu::jit([&](const Tensor& input) { return family.function(input, count); });
    };
    fu::reset_stats();
    const double cold = milliseconds_of(fresh(), x);
    const fu::Stats stats = fu::stats();
    const fu::OptionsScope scope({.tf32 = true});
    const double with_kernels = milliseconds_of(fresh(), x);
    const auto function = fresh();
    const double with_plan = milliseconds_of(function, x);
    const double replay = milliseconds_of(function, x);
    fmt::print("{:12} {:8} {:10.1f} {:10.1f} {:10.1f} {:9} {:9}\n", family.name, count,
               with_plan - replay, with_kernels - with_plan, cold - replay, stats.launches,
               stats.compiles);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
    std::vector<std::string> names;
    std::vector<int> counts = {1'000, 10'000, 100'000};
    std::string device_name = "cpu";
    std::vector<std::string> known;
    for (const bench::Family& family : bench::families) known.push_back(family.name);
    CLI::App app("Times tracing, fusing and compiling ever larger graphs.", "bench_scaling");
    app.add_option("graphs", names, "Which kinds; by default all")->check(CLI::IsMember(known));
    app.add_option("--ops", counts, "The sizes")->check(CLI::PositiveNumber)->capture_default_str();
    app.add_option("--device", device_name, "What to compile for")->capture_default_str();
    CLI11_PARSE(app, argc, argv);

    setenv("FUSILE_CACHE_MAX_BYTES", "0", 1);
    fmt::print("{:12} {:>8} {:>10} {:>10} {:>10} {:>9} {:>9}\n", "graph", "ops", "trace ms",
               "fuse ms", "all ms", "launches", "compiles");
    for (const bench::Family& family : bench::families) {
        if (!names.empty() && std::ranges::count(names, family.name) == 0) continue;
        for (const int count : counts) {
            // A process for each row, so that it finds no earlier row's kernels.
            std::fflush(stdout);
            if (fork() == 0) {
                bench::report_stages(family, count, device_name);
                return 0;
            }
            if (int status = 0; wait(&status) < 0 || status != 0) return 1;
        }
    }
} catch (const std::exception& error) {
    std::fprintf(stderr, "bench_scaling: %s\n", error.what());
    return 1;
}
