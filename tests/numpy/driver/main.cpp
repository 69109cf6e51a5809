// Lets the Python tests call the library. Each line of input is `[function, argument...]`, and each
// line of output `{"result": ...}` or `{"error": its class, "message": ...}`. Raw bytes follow the
// request of `from_bytes`, and the answer to `to_bytes`.
#include <cxxabi.h>

#include <functional>
#include <iostream>
#include <typeinfo>

#include "values.hpp"

namespace driver {
namespace {

using Function = std::function<Json(Json)>;

// An argument that is left out is null.
template <class Result, class... Parameters, std::size_t... places>
Json invoke(Result (*function)(Parameters...), Json& request, std::index_sequence<places...>) {
    request[sizeof...(places) + 1];
    if constexpr (std::is_void_v<Result>) {
        function(read(request[places + 1], As<std::decay_t<Parameters>>())...);
        return nullptr;
    } else {
        return written(function(read(request[places + 1], As<std::decay_t<Parameters>>())...));
    }
}

template <class Result, class... Parameters>
Function wrap(Result (*function)(Parameters...)) {
    return [function](Json request) {
        return invoke(function, request, std::index_sequence_for<Parameters...>());
    };
}

Tensor receive(DType dtype, const Shape& shape) {
    std::vector<char> bytes(zeros(shape, dtype).nbytes());
    std::cin.read(bytes.data(), std::ssize(bytes));
    return from_bytes(std::as_bytes(std::span(bytes)), dtype, shape);
}

std::vector<std::byte> payload;

std::map<std::string, Function> all_functions() {
    using Axis = int;
    using Integers = const std::vector<std::int64_t>&;
    using Ints = const std::vector<int>&;
    using Tensors = std::vector<Tensor>;
    using X = const Operand&;
#define OP(name) \
    { #name, wrap(fusile::name) }
    // clang-format off
    return {
        OP(astype), OP(bitcast), OP(where), OP(add), OP(subtract), OP(multiply), OP(negative),
        OP(abs), OP(square), OP(fma), OP(mul_hi), OP(sign), OP(signbit), OP(copysign),
        OP(nextafter), OP(complex), OP(real), OP(imag), OP(conj), OP(divide), OP(reciprocal),
        OP(floor_divide), OP(remainder), OP(quotient), OP(fmod), OP(minimum), OP(maximum),
        OP(relu), OP(clip), OP(fmin), OP(fmax), OP(floor), OP(ceil), OP(trunc), OP(round),
        OP(rint), OP(round_away), OP(equal), OP(not_equal), OP(less), OP(less_equal),
        OP(greater), OP(greater_equal), OP(isnan), OP(isinf), OP(isfinite), OP(logical_and),
        OP(logical_or), OP(logical_xor), OP(logical_not), OP(bitwise_and), OP(bitwise_or),
        OP(bitwise_xor), OP(bitwise_invert), OP(bitwise_left_shift), OP(bitwise_right_shift),
        OP(popcount), OP(count_leading_zeros), OP(count_trailing_zeros), OP(sqrt), OP(rsqrt),
        OP(cbrt), OP(exp), OP(exp2), OP(expm1), OP(log), OP(log2), OP(log10), OP(log1p),
        OP(sin), OP(cos), OP(tan), OP(asin), OP(acos), OP(atan), OP(sinh), OP(cosh), OP(tanh),
        OP(asinh), OP(acosh), OP(atanh), OP(erf), OP(erfc), OP(erfinv), OP(sigmoid),
        OP(degrees), OP(radians), OP(atan2), OP(hypot), OP(rhypot), OP(logaddexp), OP(pow),
        OP(powi), OP(sum), OP(prod), OP(mean), OP(var), OP(std), OP(vector_norm), OP(min),
        OP(max), OP(ptp), OP(all), OP(any), OP(count_nonzero), OP(argmin), OP(argmax),
        OP(softmax), OP(log_softmax), OP(logsumexp), OP(cumulative_sum), OP(cumulative_prod),
        OP(full), OP(zeros), OP(ones), OP(full_like), OP(zeros_like), OP(ones_like),
        OP(linspace), OP(eye), OP(tril), OP(triu), OP(meshgrid), OP(reshape), OP(permute_dims),
        OP(transpose), OP(matrix_transpose), OP(swapaxes), OP(moveaxis), OP(broadcast_to),
        OP(expand_dims), OP(squeeze), OP(flip), OP(slice), OP(narrow), OP(chunk), OP(unstack),
        OP(tile), OP(diagonal), OP(sliding_window_view), OP(concat), OP(stack), OP(repeat),
        OP(pad), OP(take), OP(take_along_axis), OP(index_add), OP(index_set), OP(scatter),
        OP(scatter_add), OP(scatter_min), OP(scatter_max), OP(nonzero), OP(masked_select),
        OP(masked_scatter), OP(sort), OP(argsort), OP(top_k), OP(searchsorted), OP(unique_all),
        OP(unique_counts), OP(unique_inverse), OP(unique_values), OP(matmul), OP(vecdot),
        OP(outer), OP(trace), OP(solve), OP(inv), OP(cholesky), OP(conv1d), OP(conv2d),
        OP(conv_transpose1d), OP(conv_transpose2d), OP(max_pool1d), OP(max_pool2d),
        OP(avg_pool1d), OP(avg_pool2d), OP(random::key), OP(random::fold_in), OP(random::bits),
        OP(random::uniform), OP(random::normal), OP(random::integers), OP(random::permutation),
        OP(random::categorical), OP(load_npy), OP(save_npy), OP(load_npz), OP(save_npz),
        OP(load_safetensors), OP(load_safetensors_metadata), OP(save_safetensors),
        OP(set_options), OP(nn::linear), OP(nn::embedding), OP(nn::conv1d), OP(nn::conv2d),
        OP(nn::layer_norm), OP(nn::rms_norm), OP(nn::batch_norm), OP(nn::gelu), OP(nn::silu),
        OP(nn::dropout), OP(nn::cross_entropy), OP(nn::attention),
        // One overload each.
        {"split", wrap<Tensors, X, std::int64_t, Axis>(split)},
        {"split_at", wrap<Tensors, X, Integers, Axis>(split)},
        {"roll", wrap<Tensor, X, std::int64_t, const Axes&>(roll)},
        {"roll_each", wrap<Tensor, X, Integers, Ints>(roll)},
        {"slice_scatter", wrap<Tensor, X, X, const std::vector<Slice>&>(slice_scatter)},
        {"slice_scatter_at", wrap<Tensor, X, X, Axis, std::int64_t>(slice_scatter)},
        {"tensordot", wrap<Tensor, X, X, int>(tensordot)},
        {"tensordot_over", wrap<Tensor, X, X, Ints, Ints>(tensordot)},
        {"einsum", wrap<Tensor, std::string_view, const Tensors&, CallSite>(einsum)},
        {"random::split", wrap<Tensors, X, std::int64_t>(random::split)},
        {"eval", wrap<void, const Tensors&>(eval)},
        {"to_string", wrap<std::string, const Tensor&>(to_string)},
        {"from_bytes", wrap(receive)},
        {"to_bytes", wrap(+[](const Tensor& x) { payload = x.to_bytes(); })},
        {"forget", wrap(+[] { tensors.clear(); })},
    };
    // clang-format on
}

std::string class_of(const Error& error) {
    const std::unique_ptr<char, void (*)(void*)> name(
        abi::__cxa_demangle(typeid(error).name(), nullptr, nullptr, nullptr), std::free);
    return name.get() + std::string_view("fusile::").size();
}

}  // namespace
}  // namespace driver

int main() {
    using driver::Json;
    const auto functions = driver::all_functions();
    for (std::string line; std::getline(std::cin, line); std::cout.flush()) {
        const Json request = Json::parse(line);
        Json answer;
        try {
            answer["result"] = functions.at(request[0])(request);
        } catch (const fusile::Error& error) {
            answer = {{"error", driver::class_of(error)}, {"message", error.what()}};
        }
        std::cout << answer << '\n';
        std::cout.write(reinterpret_cast<const char*>(driver::payload.data()),
                        std::ssize(driver::payload));
        driver::payload.clear();
    }
}
