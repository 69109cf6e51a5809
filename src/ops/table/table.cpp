// Every op that can be called by name. It does not see the kernel language, whose overloads would
// hide which function a name means.

#include <map>

#include <fusile/elementwise.hpp>
#include <fusile/math.hpp>

#include "api/call.hpp"
#include "base/types/error.hpp"
#include "ops/table/op.hpp"

namespace fusile::dynamic {
namespace {

using Ints = std::vector<int>;
using Tensors = std::vector<Tensor>;

// One for each op that has overloads.

Tensor any_arange(Scalar start, std::optional<Scalar> stop, Scalar step, std::optional<DType> dtype,
                  Device device) {
    return arange(stop ? start : 0, stop.value_or(start), step, dtype, device);
}

Tensors any_split(const Operand& x, Given at, Axis axis) {
    return at.as<List>() != nullptr ? split(x, read(at, As<Shape>()), axis)
                                    : split(x, read(at, As<std::int64_t>()), axis);
}

Tensor any_roll(const Operand& x, const Shape& shifts, const Axes& axes) {
    return shifts.size() == 1 ? roll(x, shifts[0], axes)
                              : roll(x, shifts, axes.list().value_or(Ints()));
}

Tensor any_slice_scatter(const Operand& x, const Operand& values, Given at, std::int64_t start) {
    return at.as<List>() != nullptr ? slice_scatter(x, values, read(at, As<std::vector<Slice>>()))
                                    : slice_scatter(x, values, read(at, As<Axis>()), start);
}

Tensor any_tensordot(const Operand& a, const Operand& b, Given axes,
                     const std::optional<Ints>& axes_of_b) {
    return axes_of_b ? tensordot(a, b, read(axes, As<Ints>()), *axes_of_b)
                     : tensordot(a, b, read(axes, As<int>()));
}

Any any_all_reduce(Given x, dist::Reduction reduction, dist::BucketOptions options) {
    if (x.as<List>() == nullptr) return dist::all_reduce(read(x, As<Operand>()), reduction);
    return written(dist::all_reduce(read(x, As<Tensors>()), reduction, options));
}

Any any_broadcast(Given x, int root, dist::BucketOptions options) {
    if (x.as<List>() == nullptr) return dist::broadcast(read(x, As<Operand>()), root);
    return written(dist::broadcast(read(x, As<Tensors>()), root, options));
}

using Table = std::map<std::string, Op, std::less<>>;

std::string with_dot(std::string name) {
    const std::size_t colons = name.find("::");
    return colons == std::string::npos ? name : name.replace(colons, 2, ".");
}

Table make_table() {
    const Any none;
#define OP(name, ...) \
    { with_dot(#name), Op(fusile::name __VA_OPT__(, List{__VA_ARGS__})) }
    // clang-format off
    return {
        OP(astype), OP(bitcast), OP(where), OP(add), OP(subtract), OP(multiply), OP(negative),
        OP(positive), OP(abs), OP(square), OP(fma), OP(mul_hi), OP(sign), OP(signbit), OP(copysign),
        OP(nextafter), OP(complex), OP(real), OP(imag), OP(conj), OP(divide), OP(reciprocal),
        OP(floor_divide), OP(remainder), OP(quotient), OP(fmod), OP(minimum), OP(maximum), OP(relu),
        OP(clip), OP(fmin), OP(fmax), OP(floor), OP(ceil), OP(trunc), OP(round), OP(rint),
        OP(round_away), OP(equal), OP(not_equal), OP(less), OP(less_equal), OP(greater),
        OP(greater_equal), OP(isnan), OP(isinf), OP(isfinite), OP(logical_and), OP(logical_or),
        OP(logical_xor), OP(logical_not), OP(bitwise_and), OP(bitwise_or), OP(bitwise_xor),
        OP(bitwise_invert), OP(bitwise_left_shift), OP(bitwise_right_shift), OP(popcount),
        OP(count_leading_zeros), OP(count_trailing_zeros),

        OP(sqrt), OP(rsqrt), OP(cbrt), OP(exp), OP(exp2), OP(expm1), OP(log), OP(log2), OP(log10),
        OP(log1p), OP(sin), OP(cos), OP(tan), OP(asin), OP(acos), OP(atan), OP(sinh), OP(cosh),
        OP(tanh), OP(asinh), OP(acosh), OP(atanh), OP(erf), OP(erfc), OP(erfinv), OP(sigmoid),
        OP(degrees), OP(radians), OP(atan2), OP(hypot), OP(rhypot), OP(logaddexp), OP(pow),
        OP(powi),

        OP(sum, none), OP(prod, none), OP(mean, none), OP(var, none), OP(std, none),
        OP(vector_norm, none), OP(min, none), OP(max, none), OP(ptp, none), OP(all, none),
        OP(any, none), OP(count_nonzero, none), OP(argmin, none), OP(argmax, none),
        OP(logsumexp, none), OP(cumulative_sum, none), OP(cumulative_prod, none),
        OP(softmax, Scalar(-1)), OP(log_softmax, Scalar(-1)),

        OP(full, none), OP(zeros, none), OP(ones, none), OP(full_like, none), OP(zeros_like, none),
        OP(ones_like, none), OP(linspace), OP(eye), OP(tril, Scalar(0)), OP(triu, Scalar(0)),
        OP(meshgrid, std::string("xy")),

        OP(reshape), OP(permute_dims), OP(transpose), OP(matrix_transpose), OP(swapaxes),
        OP(moveaxis), OP(broadcast_to), OP(broadcast_arrays), OP(expand_dims, Scalar(0)),
        OP(squeeze, none), OP(flip, none), OP(slice), OP(narrow), OP(chunk, Scalar(0)),
        OP(unstack, Scalar(0)), OP(tile), OP(diagonal, Scalar(0), Scalar(-2), Scalar(-1)),
        OP(sliding_window_view, Scalar(-1)), OP(concat, Scalar(0)), OP(stack, Scalar(0)),
        OP(repeat, none), OP(diff, Scalar(-1)), OP(pad),

        OP(subscript), OP(set_subscript), OP(take, none), OP(take_along_axis, Scalar(-1)),
        OP(index_add, Scalar(0)), OP(index_set, Scalar(0)), OP(scatter, Scalar(-1)),
        OP(scatter_add, Scalar(-1)), OP(scatter_min, Scalar(-1)), OP(scatter_max, Scalar(-1)),
        OP(nonzero), OP(masked_select), OP(masked_scatter), OP(sort, Scalar(-1)),
        OP(argsort, Scalar(-1)), OP(top_k, Scalar(-1)), OP(searchsorted), OP(isin), OP(unique_all),
        OP(unique_counts), OP(unique_inverse), OP(unique_values),

        OP(matmul), OP(vecdot, Scalar(-1)), OP(outer), OP(cross, Scalar(-1)), OP(matrix_power),
        OP(trace, Scalar(0), Scalar(-2), Scalar(-1)), OP(solve), OP(inv), OP(cholesky), OP(det),
        OP(slogdet), OP(qr), OP(svd), OP(svdvals), OP(eigh), OP(eigvalsh), OP(eig), OP(eigvals),
        OP(matrix_rank), OP(pinv), OP(matrix_norm), OP(conv1d), OP(conv2d), OP(conv_transpose1d),
        OP(conv_transpose2d), OP(max_pool1d), OP(max_pool2d), OP(avg_pool1d), OP(avg_pool2d),

        OP(fft::fft, Scalar(-1)), OP(fft::ifft, Scalar(-1)), OP(fft::rfft, Scalar(-1)),
        OP(fft::irfft, Scalar(-1)), OP(fft::hfft, Scalar(-1)), OP(fft::ihfft, Scalar(-1)),
        OP(fft::fftn, none), OP(fft::ifftn, none), OP(fft::rfftn, none), OP(fft::irfftn, none),
        OP(fft::fftshift, none), OP(fft::ifftshift, none), OP(fft::fftfreq), OP(fft::rfftfreq),

        OP(random::key), OP(random::fold_in), OP(random::bits, std::string("uint32")),
        OP(random::uniform), OP(random::normal, none), OP(random::integers, std::string("int64")),
        OP(random::permutation, Scalar(0)), OP(random::categorical, Scalar(-1)),

        OP(nn::linear, none), OP(nn::embedding), OP(nn::conv1d, none), OP(nn::conv2d, none),
        OP(nn::layer_norm, none, none), OP(nn::rms_norm, none), OP(nn::batch_norm), OP(nn::gelu),
        OP(nn::silu), OP(nn::dropout), OP(nn::cross_entropy), OP(nn::attention),

        OP(dist::init), OP(dist::rank), OP(dist::size), OP(dist::local_rank), OP(dist::barrier),
        OP(dist::all_gather, Scalar(0)), OP(dist::reduce_scatter, std::string("sum"), Scalar(0)),

        OP(load), OP(save), OP(load_npy), OP(save_npy), OP(load_npz), OP(save_npz),
        OP(load_safetensors), OP(load_safetensors_metadata), OP(save_safetensors, none),
        OP(synchronize), OP(empty_cache),

        {"arange", Op(any_arange, {none, Scalar(1), none})},
        {"split", Op(any_split, {Scalar(0)})},
        {"roll", Op(any_roll, {none})},
        {"slice_scatter", Op(any_slice_scatter, {Scalar(0)})},
        {"tensordot", Op(any_tensordot, {Scalar(2), none})},
        {"einsum", Op(+[](std::string_view text, const Tensors& x) { return einsum(text, x); })},
        {"broadcast_shapes", Op(+[](const std::vector<Shape>& x) { return broadcast_shapes(x); })},
        {"random.split", Op(+[](const Operand& key, std::int64_t n) { return random::split(key, n); },
                            {Scalar(2)})},
        {"dist.all_reduce", Op(any_all_reduce, {std::string("sum")})},
        {"dist.broadcast", Op(any_broadcast, {Scalar(0)})},
        {"to_device", Op(+[](const Tensor& x, Device device) { return x.to(device); })},
        {"to_string", Op(+[](const Tensor& x) { return to_string(x); })},
        {"set_options", Op(+[](const OptionChanges& changes) { set_options(changes); })},
        {"eval", Op(+[](const Tensors& x) { eval(x); })},
        {"async_eval", Op(+[](const Tensors& x) { async_eval(x); })},
    };
    // clang-format on
#undef OP
}

// Never destroyed: tensors name their ops by its keys.
const Table& table() {
    static const Table& ops = *new Table(make_table());
    return ops;
}

}  // namespace

Any call(std::string_view op, const List& arguments, const Named& keywords, CallSite site) {
    const auto found = table().find(op);
    if (found == table().end()) fail<ValueError>("there is no op '{:.60}'", op);
    const char* name = found->first.c_str() + (found->first.find('.') + 1);  // as C++ names it
    const Call named(name, site);
    return found->second({name, arguments, keywords});
}

std::vector<std::string_view> op_names() {
    std::vector<std::string_view> names;
    for (const auto& [name, op] : table()) names.emplace_back(name);
    return names;
}

}  // namespace fusile::dynamic
