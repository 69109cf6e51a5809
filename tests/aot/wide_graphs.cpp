// What WebGPU cannot run.

#include <fusile/aot.hpp>

namespace fu = fusile;

FUSILE_GRAPH(doubles, fu::Static<double, 21> x) {
    return {fu::exp(x), fu::sin(x), fu::pow(fu::abs(x), x), fu::erfc(x), fu::fmod(x, 0.3)};
}

FUSILE_GRAPH(halve, fu::Static<float, 2> x) { return x * 0.5; }

FUSILE_GRAPH(halve_and_flush, fu::Static<float, 2> x) {
    fu::set_options({.flush_subnormals = true});
    return x * 0.5;
}
