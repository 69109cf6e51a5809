// Apart from the other graphs, since it is scheduled for one thread.

#include <fusile/aot.hpp>

namespace fu = fusile;

FUSILE_GRAPH(multiply, fu::Static<float, 128, 128> a, fu::Static<float, 128, 128> b) {
    return fu::matmul(a, b);
}
