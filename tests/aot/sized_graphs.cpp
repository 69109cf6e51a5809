// Graphs whose sizes come with each call. test_sizes.py has the references.

#include <fusile/aot.hpp>

namespace fu = fusile;

constexpr fu::BoundedDim rows("rows", {.min = 0, .max = 1000});

FUSILE_GRAPH(scale, fu::Static<float, rows, 3> x, fu::Static<float, 3> weights) {
    return x * weights;
}
