// It has the signature of the manual's encoder.fusile.
#include <fusile/aot.hpp>

namespace fu = fusile;

constexpr fu::BoundedDim batch("batch", {.max = 2});
constexpr fu::BoundedDim length("length", {.max = 17});

FUSILE_GRAPH(encoder, fu::Static<std::int64_t, batch, length> ids,
             fu::Static<std::int64_t, batch, length> mask) {
    return fu::reshape(fu::sum(ids * mask, 1), {-1, 1}) * fu::ones({384});
}
