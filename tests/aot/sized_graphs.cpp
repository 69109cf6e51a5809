// Graphs whose sizes come with each call. test_sizes.py has the references.

#include <fusile/aot.hpp>

namespace fu = fusile;

constexpr fu::BoundedDim rows("rows", {.min = 0, .max = 1000});

FUSILE_GRAPH(scale, fu::Static<float, rows, 3> x, fu::Static<float, 3> weights) {
    return x * weights;
}

constexpr fu::BoundedDim batch("batch", {.max = 5});
constexpr fu::BoundedDim length("length", {.max = 70});

// Its temporaries grow at different rates, so their order by size depends on the call.
FUSILE_GRAPH(attend, fu::Static<std::int64_t, batch, length> ids, fu::Static<float, 11, 8> table) {
    const fu::Tensor x = fu::take(table, ids, 0);
    const fu::Tensor scores = fu::softmax(fu::matmul(x, fu::swapaxes(x, 1, 2)), -1);
    return {fu::mean(fu::matmul(scores, x), 1), fu::cumulative_sum(ids, 1)};
}

// The number of passes is a size, and an odd number ends with a copy of symbolic length.
FUSILE_GRAPH(smooth_batch, fu::State<float, batch> level,
             fu::Static<float, length, batch> samples) {
    const auto step = [](const fu::Tensor& y, const fu::Tensor& x) {
        return std::pair(0.5 * fu::flip(y) + x, fu::sum(y));
    };
    const auto [last, sums] = fu::scan(step, level, samples);
    level = last;
    return sums;
}

constexpr fu::BoundedDim past("past", {.min = 0, .max = 9});

// The second result is empty at sizes that are not at the edge of a class.
FUSILE_GRAPH(append, fu::Static<float, past, 2> cache, fu::Static<float, 1, 2> row) {
    return {fu::concat({cache, row}), fu::narrow(cache, 0, 0, cache.dim(0) / 4) * 2,
            fu::sum(cache, 0)};
}
