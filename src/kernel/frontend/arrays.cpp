#include "kernel/frontend/arrays.hpp"

#include <algorithm>
#include <bit>

#include "base/types/error.hpp"
#include "base/types/shape.hpp"
#include "kernel/dsl/control.hpp"
#include "kernel/passes/user_kernels.hpp"

namespace fusile::frontend {
namespace {

using detail::Measure;
using lang::Expr;

Expr is_below(Expr index, Expr bound) {
    const DType word = unsigned_like(index.dtype());
    return bitcast(index, word) < bitcast(bound, word);
}

int widest_access(const KernelTracer& kernel, const UserArray& array, int count) {
    return lower::widest_access({array.storage.dtype(), array.space}, count, kernel.target());
}

Expr measure_of(KernelTracer& kernel, const UserArray& array, Measure what, int axis, DType dtype) {
    if (is_buffer(array.space)) {
        constexpr std::array quantities = {Quantity::Of::size, Quantity::Of::extent,
                                           Quantity::Of::stride};
        if (what == Measure::stride && axis + 1 == std::ssize(array.shape))
            return lang::constant(1, dtype);
        return kernel.argument({quantities[static_cast<int>(what)], dtype, array.parameter, axis});
    }
    return expr(detail::constant(what == Measure::size ? element_count(array.shape)
                                 : what == Measure::extent
                                     ? array.shape[axis]
                                     : contiguous_strides(array.shape)[axis].value(),
                                 dtype));
}

/// Returns the flat index, and whether every coordinate is within its axis.
std::pair<Expr, Expr> flatten(KernelTracer& kernel, const UserArray& array,
                              const std::vector<detail::Subscript>& subscripts) {
    if (subscripts.size() != array.shape.size()) {
        fail<ShapeError>(
            "an array of {} axes is given {} coordinates at {}; x[i] counts through all its axes",
            array.shape.size(), subscripts.size(), to_string(subscripts.begin()->site));
    }
    const auto is_wide = [](const detail::Subscript& x) {
        return itemsize(expr(x.id).dtype()) == 8;
    };
    const DType dtype = std::ranges::any_of(subscripts, is_wide) ? int64 : int32;
    measure_of(kernel, array, Measure::size, 0,
               dtype);  // so that a launch refuses positions that overflow
    Expr position = lang::constant(0, dtype);
    Expr holds = lang::constant(true, bool_);
    int axis = 0;
    for (const detail::Subscript& subscript : subscripts) {
        const Expr coordinate = cast(as_index(expr(subscript.id)), dtype);
        if (kernel.wants_bounds())
            holds = holds &&
                    is_below(coordinate, measure_of(kernel, array, Measure::extent, axis, dtype));
        position =
            position + coordinate * measure_of(kernel, array, Measure::stride, axis++, dtype);
    }
    return {position, holds};
}

// Returns an index that is certainly out of bounds. A device that reports faults knows nothing of
// axes, and may see just the low word of an index.
Expr surely_outside(KernelTracer& kernel, const UserArray& array, Expr position) {
    const std::int64_t farthest = Number::highest(int32).as_int64() / array.width;
    return select(is_within(kernel, array, position), -1,
                  minimum(maximum(position, -farthest), farthest));
}

const UserArray& array_at(KernelTracer& kernel, const detail::Location& location) {
    Tracer::current().require_open(location.home);
    kernel.come_from(location.site);
    return kernel.array(location.array);
}

}  // namespace

Expr as_index(Expr value) {
    return itemsize(value.dtype()) < 4 ? cast(value, int32)
                                       : bitcast(value, signed_like(value.dtype()));
}

Expr is_within(KernelTracer& kernel, const UserArray& array, Expr index) {
    if (!kernel.wants_bounds()) return true;
    return is_below(index,
                    is_buffer(array.space)
                        ? kernel.argument({Quantity::Of::bound, index.dtype(), array.parameter})
                        : lang::constant(element_count(array.shape), index.dtype()));
}

std::vector<Expr> load_run(const KernelTracer& kernel, const UserArray& array, Expr first,
                           int count, Expr enabled) {
    const int width = widest_access(kernel, array, count);
    std::vector<Expr> values;
    for (int i = 0; i < count; i += width) {
        for (const Expr value : array.storage.load_vector(first + i, width, enabled))
            values.push_back(value);
    }
    return values;
}

void store_run(const KernelTracer& kernel, const UserArray& array, Expr first,
               std::span<const Expr> values, Expr enabled) {
    const int width = widest_access(kernel, array, static_cast<int>(values.size()));
    for (std::size_t i = 0; i < values.size(); i += width)
        array.storage.store_vector(first + i, values.subspan(i, width), enabled);
}

}  // namespace fusile::frontend

namespace fusile::detail {

using frontend::expr;
using frontend::id_of;
using frontend::KernelTracer;
using frontend::UserArray;
using lang::Expr;

Id number_parameter(int position) {
    KernelTracer& kernel = KernelTracer::current("parameters");
    if (kernel.parameter(position).role == KernelParameter::Role::input)  // it came as a tensor
        return id_of(kernel.array(array_parameter(position)).storage.load(0));
    return id_of(kernel.argument(
        {frontend::Quantity::Of::number, kernel.parameter(position).dtype, position}));
}

ArrayId array_parameter(int position) {
    KernelTracer& kernel = KernelTracer::current("parameters");
    const KernelParameter& parameter = kernel.parameter(position);
    const ir::Space space =
        parameter.role == KernelParameter::Role::input ? ir::Space::input : ir::Space::output;
    return kernel.add({lang::Array({parameter.dtype, space}), space,
                       kernel.width_of(parameter.width), position,
                       Shape(kernel.variant().ndims[position])});
}

int launch_width() { return KernelTracer::current("a Vec without a width").variant().vector_width; }

ArrayId declare_array(bool is_shared, DType dtype, int width, const Shape& shape) {
    constexpr std::int64_t max_local_bytes = 16 << 10;
    KernelTracer& kernel = KernelTracer::current("arrays");
    const char* name = is_shared ? "Shared" : "Local";
    const ir::Space space = is_shared ? ir::Space::shared : ir::Space::local;
    const std::int64_t length =
        std::min<std::int64_t>(checked_size(name, shape), 1LL << 40) * kernel.width_of(width);
    if (length == 0) fail<ShapeError>("{}: the shape {} is empty", name, format_shape(shape));
    if (!is_shared && length * bytes_of(dtype) > max_local_bytes)
        fail<ValueError>("Local: the shape {} takes more than 16 KiB; use a tensor",
                         format_shape(shape));
    const lang::Array storage({dtype, space, length});
    if (!is_shared)
        trace_loop(constant(0, int32), constant(length, int32), constant(1, int32), 1,
                   [&](Id i) { storage.store(expr(i), 0); });
    return kernel.add({storage, space, kernel.width_of(width), 0, shape});
}

int ndim_of(ArrayId array) {
    return static_cast<int>(KernelTracer::current("arrays").array(array).shape.size());
}

Id measure(ArrayId id, Measure what, int axis, DType dtype) {
    KernelTracer& kernel = KernelTracer::current("arrays");
    const UserArray& array = kernel.array(id);
    const int ndim = static_cast<int>(array.shape.size());
    if (what != Measure::size && (axis < -ndim || axis >= ndim))
        fail<ShapeError>("a kernel asks for axis {} of an array of {} axes", axis, ndim);
    return id_of(frontend::measure_of(kernel, array, what, axis < 0 ? axis + ndim : axis, dtype));
}

Location locate(ArrayId id, const std::vector<Subscript>& subscripts, bool is_flat) {
    KernelTracer& kernel = KernelTracer::current("arrays");
    const UserArray& array = kernel.array(id);
    const Subscript& first = *subscripts.begin();
    const Expr given = frontend::as_index(expr(first.id));
    auto [position, holds] = is_flat ? std::pair(given, is_within(kernel, array, given))
                                     : frontend::flatten(kernel, array, subscripts);
    if (kernel.variant().is_portable) position = select(holds, position, -1);
    if (kernel.target().features.finds_faults)
        position = select(holds, position, frontend::surely_outside(kernel, array, position));
    return {id.number, id_of(position * array.width), id_of(kernel.admit(holds, first.site)),
            first.site, frontend::Tracer::current().block()};
}

std::vector<Id> load(const Location& location) {
    KernelTracer& kernel = KernelTracer::current("arrays");
    const UserArray& array = frontend::array_at(kernel, location);
    std::vector<Id> ids;
    for (const Expr value :
         load_run(kernel, array, expr(location.index), array.width, expr(location.enabled)))
        ids.push_back(id_of(value));
    return ids;
}

void store(const Location& location, std::span<const Id> values) {
    KernelTracer& kernel = KernelTracer::current("arrays");
    std::vector<Expr> run;
    for (const Id value : values) run.push_back(expr(value));
    store_run(kernel, frontend::array_at(kernel, location), expr(location.index), run,
              expr(location.enabled));
}

Id atomic(const Location& location, ir::Op op, const std::vector<Id>& operands) {
    KernelTracer& kernel = KernelTracer::current("atomics");
    const UserArray& array = frontend::array_at(kernel, location);
    const DType dtype = array.storage.dtype();
    const auto refuse = [&](std::string_view why) {
        fail<TypeError>("the atomic on {} at {}: {}", dtype, to_string(location.site), why);
    };
    if (array.space == ir::Space::local)
        refuse("no other invocation sees a fu::Local; use plain operators");
    if (itemsize(dtype) < 4) refuse("atomics take 32 or 64 bits; use a wider type");
    if (itemsize(dtype) == 8 && !kernel.target().features.wide_atomics)
        refuse("this device has none of 64 bits; use 32");
    if (is_float(dtype) && op != ir::Op::add && op != ir::Op::subtract)
        refuse("floats have atomic_add and atomic_sub alone; use the bits as integers");

    const Expr index = expr(location.index);
    const Expr enabled = expr(location.enabled);
    const Expr value = expr(*std::prev(operands.end()));
    if (op == ir::Op::cast) return id_of(array.storage.atomic_exchange(index, value, enabled));
    if (op == ir::Op::select)
        return id_of(
            array.storage.compare_exchange(index, expr(*operands.begin()), value, enabled));
    if (op == ir::Op::subtract) return id_of(array.storage.atomic_add(index, -value, enabled));
    return id_of(array.storage.atomic(op, index, value, enabled));
}

}  // namespace fusile::detail
