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
    if (collective.kind == Exchange::gather) shape.insert(shape.begin(), runtime::own_place().size);
    if (scatters) shape.erase(shape.begin());
    if (!runtime::is_launched()) return call.reshape(x, shape);

    if (is_zero(checked_size(call.op(), shape))) {
        // The ranks still meet, in case another's tensor is not empty.
        exchange(call, {Exchange::sum, std::move(collective.label)},
                 call.filled({int32, 0}, {}, x.device()));
        return call.reshape(x, shape);
    }
    const bool sums = scatters || collective.kind == Exchange::sum;
    const Tensor sent = sums ? call.cast(x, summed_as(x.dtype())) : x;
    return call.cast(call.add(std::move(collective), {&sent, 1}, {{sent.dtype(), shape}}),
                     x.dtype());
}

}  // namespace fusile
