// Apart from the other graphs, since they are scheduled for one thread.

#include <fusile/aot.hpp>

namespace fu = fusile;

FUSILE_GRAPH(multiply, fu::Static<float, 128, 128> a, fu::Static<float, 128, 128> b) {
    return fu::matmul(a, b);
}

FUSILE_GRAPH(chain, fu::Static<float, 8, 4, 4> links) {
    const std::vector<fu::Tensor> all = fu::unstack(links);
    fu::Tensor pose = all[0];
    for (int link = 1; link < 8; ++link) pose = fu::matmul(pose, all[link]);
    return pose;
}
