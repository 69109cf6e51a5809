// What every target can run. test_targets.py has the references.

#include <fusile/aot.hpp>

namespace fu = fusile;

FUSILE_GRAPH(score, fu::Static<float, 33, 70> x, fu::Static<float, 70, 19> w) {
    return fu::softmax(fu::matmul(x, w), -1);
}

FUSILE_GRAPH(several, fu::Static<std::int16_t, 5, 3> x, const fu::Static<fu::Float16, 3>& y) {
    return {x, fu::argmax(x, 1), x > 0, y * 2, y * 2, fu::reshape(x, {15})};
}

FUSILE_GRAPH(embedded, fu::Static<float, 3> x) {
    static const fu::Tensor table = fu::tensor<float>({1, 10, 100});
    return {x * table, table};
}

FUSILE_GRAPH(descend, fu::Static<float, 8, 3> x, fu::State<float, 3> w,
             fu::State<std::int32_t> steps) {
    const auto loss = [](const fu::Tensor& v, const fu::Tensor& rows) {
        return fu::mean(fu::square(fu::matmul(rows, v) - 1));
    };
    const auto [value, slope] = fu::value_and_grad(loss)(w, x);
    w -= 0.125 * slope;
    steps += 1;
    return value;
}

FUSILE_GRAPH(remember, fu::State<float, 4, 2> cache, fu::Static<std::int32_t, 1> place,
             fu::Static<float, 1, 2> row) {
    cache = fu::index_set(cache, place, row);
    return {};
}

FUSILE_GRAPH(exchange, fu::State<float, 2> a, fu::State<float, 2> b) {
    const fu::Tensor old = a;
    a = b;
    b = old;
    return old;
}

FUSILE_GRAPH(collatz, fu::Static<std::int32_t> start) {
    using Walk = std::array<fu::Tensor, 2>;
    const auto step = [](const Walk& walk) {
        const fu::Tensor& n = walk[0];
        return Walk{fu::cond(
                        n % 2, [&] { return 3 * n + 1; }, [&] { return n >> 1; }),
                    walk[1] + 1};
    };
    return fu::while_loop([](const Walk& walk) { return walk[0] > 1; }, step,
                          Walk{start, fu::zeros_like(start)})[1];
}

// More launches than one of WebGPU's submissions takes.
FUSILE_GRAPH(smooth, fu::State<float, 3> level, fu::Static<float, 301, 3> samples) {
    const auto step = [](const fu::Tensor& y, const fu::Tensor& x) {
        return std::pair(0.5 * fu::flip(y) + x, fu::sum(y));
    };
    const auto [last, sums] = fu::scan(step, level, samples);
    level = last;
    return sums;
}

FUSILE_GRAPH(histogram, fu::Static<std::uint32_t, 1000> keys, fu::State<std::uint32_t, 16> bins) {
    static const auto count = fu::kernel(
        "count \"these\" `$`", [](fu::In<std::uint32_t> given, fu::InOut<std::uint32_t> totals) {
            auto i = fu::global_id();
            fu::when(i < given.size(), [&] { fu::atomic_add(totals[given[i]], 1U); });
        });
    count.launch(fu::threads(keys.size()), keys, bins);
    return {};
}

FUSILE_GRAPH(routines, fu::Static<float, 2, 3, 9, 9> images,
             fu::Static<float, 5, 3, 3, 3> filters) {
    const fu::Tensor rows = fu::reshape(images, {2, -1});
    return {fu::conv2d(images, filters), fu::sort(rows), fu::cumulative_sum(rows, 1)};
}

FUSILE_GRAPH(large, fu::Static<float, 300, 400> x) {
    return fu::sum(fu::tanh(fu::matmul(x, fu::transpose(x)) / 64), 0);
}

FUSILE_GRAPH(waves, fu::Static<float, 37> x) {
    return {fu::sin(x * 1e6), fu::exp(x), fu::erf(x), fu::log1p(x * x), fu::fft::rfft(x)};
}
