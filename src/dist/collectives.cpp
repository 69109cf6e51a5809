#include <fusile/dist.hpp>

#include <array>

#include <fusile/elementwise.hpp>
#include <fusile/reductions.hpp>
#include <fusile/views.hpp>

#include "api/tracing.hpp"
#include "base/types/error.hpp"
#include "dist/buckets.hpp"
#include "dist/reducing.hpp"
#include "ops/exchanging.hpp"
#include "ops/table/op.hpp"
#include "runtime/world.hpp"

namespace fusile::dist {
namespace {

constexpr std::array reduction_names{"sum", "mean", "min", "max", "prod"};

bool adds(Reduction reduction) {
    return reduction == Reduction::sum || reduction == Reduction::mean;
}

Tensor add_up(const Call& call, graph::Collective collective, const Tensor& x,
              Reduction reduction) {
    if (reduction == Reduction::sum) {
        if (x.dtype() == bool_)
            fail<TypeError>("{}: bool has no sum; use max, or convert it with astype", call.op());
        return exchange(call, std::move(collective), x);
    }
    const DType dtype = is_inexact(x.dtype()) ? x.dtype() : default_float();
    const Tensor total = exchange(call, std::move(collective), call.cast(x, summed_as(dtype)));
    return call.cast(total / size(), dtype);
}

// The libraries' minimum and maximum may lose a NaN, and none of the three has a derivative without
// the other ranks' values. So each rank gathers those.
Tensor reduce(const Call& call, std::string label, const Tensor& x, Reduction reduction) {
    if (adds(reduction)) return add_up(call, {Exchange::sum, std::move(label)}, x, reduction);
    const Tensor all = exchange(call, {Exchange::gather, std::move(label)}, x);
    if (reduction == Reduction::prod) return call.cast(prod(all, 0), x.dtype());
    return reduction == Reduction::min ? min(all, 0) : max(all, 0);
}

detail::Tensors reduce_all(const Call& call, const detail::Tensors& tensors, Reduction reduction,
                           BucketOptions options) {
    return in_buckets(call, tensors, options, [&](const Tensor& x, const std::string& contents) {
        return reduce(call, fmt::format("all_reduce ({}) of {}", name_of(reduction), contents), x,
                      reduction);
    });
}

detail::Tensors broadcast_all(const Call& call, const detail::Tensors& tensors, int root,
                              BucketOptions options) {
    if (root < 0 || root >= size())
        fail<ValueError>("broadcast: the root is {}, and the ranks are 0 to {}", root, size() - 1);
    return in_buckets(call, tensors, options, [&](const Tensor& x, const std::string& contents) {
        const std::string label = fmt::format("broadcast from rank {} of {}", root, contents);
        return exchange(call, {Exchange::broadcast, label, root}, x);
    });
}

}  // namespace

const char* name_of(Reduction reduction) { return reduction_names.at(static_cast<int>(reduction)); }

Tensor reduce_to_own_row(const Call& call, std::string label, const Tensor& x,
                         Reduction reduction) {
    if (adds(reduction))
        return add_up(call, {Exchange::scatter_sum, std::move(label)}, x, reduction);
    return squeeze(narrow(reduce(call, std::move(label), x, reduction), 0, rank(), 1), 0);
}

void init(InitOptions options) {
    if (!(options.timeout_seconds > 0))
        fail<ValueError>("init: timeout_seconds is {}; use more than 0", options.timeout_seconds);
    runtime::set_rendezvous_timeout(options.timeout_seconds);
    runtime::own_place();
}

int rank() { return runtime::own_place().rank; }
int size() { return runtime::own_place().size; }
int local_rank() { return runtime::own_place().local_rank; }

Tensor all_reduce(const Operand& x, Reduction reduction) {
    const Call call("all_reduce", x);
    return reduce_all(call, {x.tensor(call.op())}, reduction, {})[0];
}

Tensor all_gather(const Operand& x, Axis axis) {
    const Call call("all_gather", x);
    const Tensor& given = x.tensor(call.op());
    const Tensor own = given.ndim() == 0 ? call.reshape(given, {1}) : given;
    axis = resolve_axis(call.op(), axis, own.dims());
    const std::string label =
        fmt::format("all_gather along axis {} of {}", static_cast<int>(axis), type_text(given));
    Dims shape = own.dims();
    shape[axis] *= size();
    return call.reshape(moveaxis(exchange(call, {Exchange::gather, label}, own), 0, axis), shape);
}

Tensor reduce_scatter(const Operand& x, Reduction reduction, Axis axis) {
    const Call call("reduce_scatter", x);
    const Tensor& whole = x.tensor(call.op());
    axis = resolve_axis(call.op(), axis, whole.dims());
    if (whole.dim(axis) % size() != 0) {
        fail<ShapeError>(
            "reduce_scatter: axis {} of shape {} does not divide among {} ranks; pad it",
            static_cast<int>(axis), format_shape(whole.dims()), size());
    }
    const Dim share = whole.dim(axis) / size();
    const std::string label =
        fmt::format("reduce_scatter ({}) along axis {} of {}", name_of(reduction),
                    static_cast<int>(axis), type_text(whole));
    Dims parts = whole.dims();
    parts[axis] = share;
    parts.insert(parts.begin() + axis, size());
    return reduce_to_own_row(call, label, moveaxis(call.reshape(whole, parts), axis, 0), reduction);
}

Tensor broadcast(const Operand& x, int root) {
    const Call call("broadcast", x);
    return broadcast_all(call, {x.tensor(call.op())}, root, {})[0];
}

void barrier(Device device, CallSite site) {
    const Call call("barrier", site);
    exchange(call, {Exchange::sum, "barrier"}, call.filled({int32, 0}, {}, device));
    if (TensorTrace::innermost() == nullptr) synchronize(device);
}

namespace {

dynamic::Any any_all_reduce(dynamic::Given x, Reduction reduction, BucketOptions options) {
    if (!x.is_list()) return all_reduce(x.to<Operand>(), reduction);
    return dynamic::written(all_reduce(x.to<std::vector<Tensor>>(), reduction, options));
}

dynamic::Any any_broadcast(dynamic::Given x, int root, BucketOptions options) {
    if (!x.is_list()) return broadcast(x.to<Operand>(), root);
    return dynamic::written(broadcast(x.to<std::vector<Tensor>>(), root, options));
}

}  // namespace

FUSILE_FIELDS(InitOptions, timeout_seconds)

FUSILE_OP(dist::init, "", "Joins the job, as the first use of any function here would.");
FUSILE_OP(dist::rank, "", "The number of this process among the ranks.");
FUSILE_OP(dist::size, "", "How many ranks there are.");
FUSILE_OP(dist::local_rank, "", "Among the ranks of this machine. Use it to choose a GPU.");
FUSILE_OP_AS(dist::all_reduce, any_all_reduce, "x, reduction='sum'",
             "Combines the ranks' arrays, or lists of arrays, element by element.");
FUSILE_OP_AS(dist::broadcast, any_broadcast, "x, root=0", "The root's array, or list of arrays.");
FUSILE_OP(dist::all_gather, "x, axis=0", "The ranks' arrays, joined in the order of the ranks.");
FUSILE_OP(dist::reduce_scatter, "x, reduction='sum', axis=0",
          "This rank's part of `all_reduce(x)`, split along an axis into equal parts.");
FUSILE_OP(dist::barrier, "device", "Waits until every rank has come here.");

}  // namespace fusile::dist

namespace fusile::detail {

Tensors all_reduce(const Tensors& leaves, dist::Reduction reduction, dist::BucketOptions options,
                   CallSite site) {
    return dist::reduce_all({"all_reduce", site}, leaves, reduction, options);
}

Tensors broadcast(const Tensors& leaves, int root, dist::BucketOptions options, CallSite site) {
    return dist::broadcast_all({"broadcast", site}, leaves, root, options);
}

}  // namespace fusile::detail
