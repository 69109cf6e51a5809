#include "ops/exchanging.hpp"

#include "api/tracing.hpp"
#include "base/types/error.hpp"
#include "runtime/world.hpp"

namespace fusile {

DType summed_as(DType dtype) {
    if (itemsize(dtype) >= 4) return dtype;
    return is_float(dtype) ? float32 : int32;
}

Tensor exchange(const Call& call, graph::Collective collective, const Tensor& x) {
    if (ForeignTarget::is_in_force())
        fail<ValueError>("{}: a collective needs MPI, which compiled graphs do not link",
                         call.op());
    Dims shape = x.dims();
    const bool scatters = collective.kind == Exchange::scatter_sum;
    collective.ranks = runtime::own_place().size;
    if (collective.kind == Exchange::gather) shape.insert(shape.begin(), collective.ranks);
    if (scatters) shape.erase(shape.begin());
    // An exported graph keeps the collective, or a job of several ranks would run it with no
    // exchange.
    if (!runtime::is_launched() && !is_exporting()) return call.reshape(x, shape);

    if (is_zero(checked_size(call.op(), shape))) {
        // The ranks still rendezvous, in case another's tensor is not empty.
        exchange(call, {Exchange::sum, std::move(collective.label)},
                 call.filled({int32, 0}, {}, x.device()));
        return call.reshape(x, shape);
    }
    const bool sums = scatters || collective.kind == Exchange::sum;
    const Tensor sent = sums ? call.cast(x, summed_as(x.dtype())) : x;
    return call.cast(call.add(std::move(collective), {&sent, 1}, {{sent.dtype(), shape}}),
                     x.dtype());
}

Tensor exchange_again(const Call& call, const graph::Collective& collective, const Tensor& x) {
    if (const int ranks = runtime::own_place().size; collective.ranks != ranks) {
        fail<ValueError>(
            "{} at {}: the graph was exported in a job of {} ranks, and this one has {}; export it "
            "again here",
            call.op(), to_string(call.origin().site), collective.ranks, ranks);
    }
    return exchange(call, collective, x);
}

}  // namespace fusile
