#include "support/derivative_cases.hpp"

#include <fusile/fusile.hpp>

#include "api/call.hpp"

namespace fusile::testing {
namespace {

using Cases = std::vector<DerivativeCase>;
using X = const Tensors&;
using Unary = Tensor (*)(const Operand&);
using Binary = Tensor (*)(const Operand&, const Operand&);

Tensor parts_of(const Tensor& z) { return stack({real(z), imag(z)}, -1); }

void add_scalar_cases(Cases& cases) {
    const auto add_real = [&](const std::string& name, Unary op, double low = 0.2,
                              double high = 0.9) {
        cases.push_back({name, {{5}}, [op](X x) { return op(x[0]); }, low, high});
    };
    const auto add_complex = [&](const std::string& name, Unary op) {
        cases.push_back({"complex_" + name,
                         {{5}, {5}},
                         [op](X x) { return parts_of(op(complex(x[0], x[1]))); },
                         -1.5,
                         1.5});
    };
    for (const auto& [name, op] :
         std::map<std::string, Unary>{{"sqrt", sqrt},   {"rsqrt", rsqrt},
                                      {"exp", exp},     {"exp2", exp2},
                                      {"exp10", exp10}, {"expm1", expm1},
                                      {"log", log},     {"log2", log2},
                                      {"log10", log10}, {"log1p", log1p},
                                      {"sin", sin},     {"cos", cos},
                                      {"tan", tan},     {"asin", asin},
                                      {"acos", acos},   {"atan", atan},
                                      {"sinh", sinh},   {"cosh", cosh},
                                      {"tanh", tanh},   {"asinh", asinh},
                                      {"atanh", atanh}, {"reciprocal", reciprocal}}) {
        add_real(name, op);
        add_complex(name, op);
    }
    for (const auto& [name, op] : std::map<std::string, Unary>{
             {"abs", abs}, {"sign", sign}, {"conj", conj}, {"acosh", acosh}})
        add_complex(name, op);
    for (const auto& [name, op] : std::map<std::string, Unary>{{"negative", negative},
                                                               {"abs", abs},
                                                               {"relu", relu},
                                                               {"sign", sign},
                                                               {"cbrt", cbrt},
                                                               {"erf", erf},
                                                               {"erfc", erfc},
                                                               {"sigmoid", sigmoid},
                                                               {"floor", floor},
                                                               {"ceil", ceil},
                                                               {"trunc", trunc},
                                                               {"rint", rint},
                                                               {"round_away", round_away}})
        add_real(name, op, -2, 2);
    add_real("acosh", acosh, 1.2, 3);
    add_real("erfinv", erfinv);

    for (const auto& [name, op] : std::map<std::string, Binary>{{"add", add},
                                                                {"subtract", subtract},
                                                                {"multiply", multiply},
                                                                {"divide", divide},
                                                                {"fmod", fmod},
                                                                {"remainder", remainder},
                                                                {"quotient", quotient},
                                                                {"floor_divide", floor_divide},
                                                                {"copysign", copysign},
                                                                {"minimum", minimum},
                                                                {"maximum", maximum},
                                                                {"fmin", fmin},
                                                                {"fmax", fmax},
                                                                {"nextafter", nextafter},
                                                                {"hypot", hypot},
                                                                {"rhypot", rhypot},
                                                                {"atan2", atan2},
                                                                {"logaddexp", logaddexp}})
        cases.push_back(
            {name, {{3, 1}, {4}}, [binary = op](X x) { return binary(x[0], x[1]); }, -2, 2});
    cases.insert(
        cases.end(),
        {
            {"pow", {{5}, {5}}, [](X x) { return pow(x[0], x[1]); }},
            {"powi", {{5}}, [](X x) { return powi(x[0], 3); }, -2, 2},
            {"fma", {{5}, {5}, {}}, [](X x) { return fma(x[0], x[1], x[2]); }},
            {"where", {{5}, {5}}, [](X x) { return where(x[0] < x[1], x[0] * x[0], x[1]); }},
            {"scale",
             {{5}, {5}},
             [](X x) { return Call("scale", CallSite()).apply(ir::Op::scale, x); }},
            {"through_integers",
             {{5}},
             [](X x) {
                 return x[0] * astype(x[0] * 9, int32) *
                        bitcast(bitcast(x[0], int64) & (-1LL << 52), float64);
             }},
            {"complex_arithmetic",
             {{5}, {5}},
             [](X x) {
                 const Tensor z = complex(x[0], x[1]);
                 return parts_of(pow(z, z * x[0]) / (z - x[1]) + prod(z) + cumulative_sum(z));
             }},
            {"lambda",
             {{6}, {6}},
             [](X x) {
                 const auto [first, second] = map<double, double>(
                     [](auto a, auto b) {
                         auto y = a;
                         loop(3, [&] {
                             when(y < b, [&] { y = y * b + sin(a); }).otherwise([&] {
                                 y = y / (1 + b);
                             });
                         });
                         return std::pair(y, a * b);
                     },
                     x[0], x[1]);
                 return first * second;
             }},
        });
}

Cases view_cases() {
    return {
        {"reshape_permute",
         {{2, 3, 4}},
         [](X x) {
             return reshape(permute_dims(x[0], {2, 0, 1}), {8, 3});
         }},
        {"broadcast",
         {{3, 1}},
         [](X x) {
             return broadcast_to(x[0], {2, 3, 4});
         }},
        {"slice",
         {{5, 6}},
         [](X x) {
             return slice(x[0], {{1, 4}, {5, 0, -2}});
         }},
        {"single_positions",
         {{3, 4, 5}},
         [](X x) {
             return flip(slice(x[0], {{1, 2}, {}, {3, 4}}), 1) *
                    slice(x[0], {{2, 3}, {1, 2}, {1, 4}});
         }},
        {"diagonal", {{2, 4, 5}}, [](X x) { return diagonal(x[0], 1); }},
        {"tile_repeat",
         {{2, 3}},
         [](X x) {
             return repeat(tile(x[0], {2, 1}), 2, 1);
         }},
        {"windows", {{7}}, [](X x) { return sliding_window_view(x[0], 3); }},
        {"concat",
         {{2, 3}, {1, 3}},
         [](X x) {
             return concat({x[0], ones({1, 3}, float64), x[1], x[0]});
         }},
        {"pad",
         {{3, 4}},
         [](X x) {
             return pad(x[0], {{1, 2}}) * pad(x[0], {{2, 1}}, {PadMode::reflect});
         }},
        {"slice_scatter",
         {{5, 3}, {2, 3}},
         [](X x) {
             return slice_scatter(x[0], x[1], {{4, 0, -2}});
         }},
    };
}

// The indices come from the operands, so that vmap meets batches of them.
Cases indexing_cases() {
    static const auto indices = [](const Tensor& x) {
        return astype(floor(x * 10 - 5), int32);
    };  // -3 to 3
    constexpr IndexOptions fill{IndexMode::fill};
    return {
        {"take", {{2, 4}, {5}}, [](X x) { return take(x[0], indices(x[1]), 1); }},
        {"take_one", {{3, 4}, {3, 1}}, [](X x) { return take_along_axis(x[0], indices(x[1])); }},
        {"take_fill", {{2}, {7}}, [=](X x) { return take(x[0], indices(x[1]), 0, fill); }},
        {"index_add",
         {{2, 3}, {6, 3}, {6}},
         [=](X x) { return index_add(x[0], indices(x[2]), x[1], 0, fill); }},
        {"scatter",
         {{2, 4}, {2, 6}, {2, 6}},
         [](X x) { return scatter(x[0], indices(x[2]), x[1]); }},
        {"scatter_min",
         {{2, 2}, {2, 6}, {2, 6}},
         [=](X x) { return scatter_min(x[0], indices(x[2]), x[1], -1, fill); }},
        {"scatter_max",
         {{4}, {6}, {6}},
         [](X x) { return scatter_max(x[0], indices(x[2]), x[1]); }},
        {"sort", {{5, 2}}, [](X x) { return square(sort(x[0], 0)); }},
        {"top_k", {{2, 6}}, [](X x) { return top_k(x[0], 2).values * argmax(x[0]); }},
    };
}

Cases reduction_cases() {
    return {
        {"mean",
         {{2, 3, 4}},
         [](X x) {
             return mean(square(x[0]), {0, 2});
         }},
        {"extremes", {{3, 4}}, [](X x) { return max(x[0], 0) * min(x[0], 1, keepdims); }},
        {"prod",
         {{3, 2, 3}},
         [](X x) {
             return prod(x[0], {0, 2});
         }},
        {"spreads",
         {{3, 4}},
         [](X x) {
             return fusile::std(x[0], 1) + vector_norm(x[0], 1) + vector_norm(x[0], 1, {.ord = 3});
         }},
        {"softmax",
         {{3, 4}},
         [](X x) { return softmax(x[0]) + log_softmax(x[0], 0) + logsumexp(x[0]); }},
        {"cumulative",
         {{2, 7}},
         [](X x) { return cumulative_sum(x[0], 0) * cumulative_prod(x[0], 1); }},
        {"reduce",
         {{2, 5}},
         [](X x) {
             return reduce<double>([](auto a, auto b) { return a + b + a * b; }, 0, x[0], 1);
         }},
        {"recurrence",
         {{6}, {6}},
         [](X x) {
             return associative_scan<double, double>(
                 [](auto a0, auto b0, auto a1, auto b1) {
                     return std::pair(a0 * a1, b0 * a1 + b1);
                 },
                 {1, 0}, {x[0], x[1]})[1];
         }},
    };
}

// The ops on symmetric matrices have derivatives only along such matrices.
Tensor symmetric(const Tensor& x) { return x + matrix_transpose(x); }

Cases product_cases() {
    return {
        {"matmul", {{2, 9, 5}, {3, 5}}, [](X x) { return matmul(x[0], matrix_transpose(x[1])); }},
        {"matmul_batches", {{2, 1, 3, 4}, {3, 4, 2}}, [](X x) { return matmul(x[0], x[1]); }},
        {"matrix_vector", {{9, 5}, {5}}, [](X x) { return matmul(x[0], x[1]); }},
        {"solve", {{2, 2}, {2}}, [](X x) { return solve(x[0] + 2 * eye(2), x[1]); }},
        {"cholesky", {{2, 2}}, [](X x) { return cholesky(symmetric(x[0]) + 4 * eye(2)); }},
        {"det_of_2", {{2, 2, 2}}, [](X x) { return det(x[0]); }},
        {"det_of_3", {{2, 3, 3}}, [](X x) { return det(x[0]); }},
        {"complex_det", {{4, 4}, {4, 4}}, [](X x) { return parts_of(det(complex(x[0], x[1]))); }},
        {"truncated_pinv",
         {{4, 3}},
         [](X x) {
             return pinv(x[0] + 4 * eye(4, {3, 1}), {.rtol = 0.4});
         }},
        {"det", {{2, 4, 4}}, [](X x) { return det(x[0]) + slogdet(x[0] + eye(4)).logabsdet; }},
        {"qr", {{4, 3}}, [](X x) { return concat(tree::leaves(qr(x[0]))); }},
        {"pinv", {{2, 3}}, [](X x) { return pinv(x[0] + eye(2, {3})) * sum(svdvals(x[0])); }},
        {"eigh",
         {{3, 3}},
         [](X x) {
             return eigvalsh(symmetric(x[0])) * square(eigh(symmetric(x[0])).eigenvectors);
         }},
        {"complex_factors",
         {{3, 2}, {3, 2}},
         [](X x) {
             const Tensor z = complex(x[0], x[1]) + eye(3, {2});
             const auto [values, vectors] = eig(narrow(z, 0, 1, 2));
             return parts_of(sum(pinv(z)) + sum(qr(z).q) + sum(values * abs(vectors)));
         }},
        {"fft", {{2, 6}}, [](X x) { return fft::irfft(square(fft::rfft(x[0]))); }},
        {"conv2d",
         {{2, 3, 5, 4}, {3, 3, 3, 2}},
         [](X x) { return conv2d(x[0], x[1], {.padding = 1}); }},
        {"conv2d_strided",
         {{2, 4, 6, 4}, {6, 2, 2, 2}},
         [](X x) {
             return conv2d(x[0], x[1], {.stride = {2, 3}, .dilation = {2, 1}, .groups = 2});
         }},
        {"conv2d_to_a_pixel", {{2, 2, 2, 2}, {3, 2, 2, 2}}, [](X x) { return conv2d(x[0], x[1]); }},
        {"conv_transpose1d",
         {{2, 2, 4}, {2, 3, 3}},
         [](X x) {
             return conv_transpose1d(x[0], x[1], {.stride = 2, .padding = 1, .output_padding = 1});
         }},
        {"conv_transpose1d_pointwise",
         {{2, 3, 4}, {3, 3, 1}},
         [](X x) { return conv_transpose1d(x[0], x[1], {.output_padding = 1, .dilation = 2}); }},
        {"max_pool2d", {{1, 2, 5, 4}}, [](X x) { return max_pool2d(x[0], 2); }},
        {"avg_pool1d",
         {{1, 2, 7}},
         [](X x) { return avg_pool1d(x[0], 3, {.stride = 2, .padding = 1}); }},
    };
}

Tensor cube_by_kernel(const Tensor& x) {
    static const auto cube = kernel("cube", [](In<double> in, Out<double> out) {
        const auto i = global_id();
        when(i < in.size(), [&] { out[i] = in[i] * in[i] * in[i]; });
    });
    Tensor result = zeros_like(x);
    cube.launch(threads(x.size()), x, result);
    return result;
}

Tensor recur(X x, ScanOptions options) {
    const auto step = [&](const std::pair<Tensor, Tensor>& state, const Tensor& row) {
        const auto& [hidden, count] = state;
        return std::pair(std::pair(tanh(hidden * x[2] + row), count + 1), hidden * count);
    };
    const auto [last, stacked] = scan(step, std::pair(x[0], zeros({}, int32)), x[1], options);
    return stacked + last.first;
}

Cases structured_cases() {
    using T = const Tensor&;
    const std::vector<Shape> sequence{{3}, {7, 3}, {3}};
    return {
        {"cond",
         {{}, {3}},
         [](X x) {
             return cond(
                 x[0] < 0.55, [&](T y) { return sin(y) * x[0]; }, [](T y) { return y * y; }, x[1]);
         }},
        {"while_loop",
         {{3}, {3}},
         [](X x) {
             return while_loop([](T y) { return sum(y) < 9; },
                               [&](T y) { return y * 1.3 + sin(x[1] * y); }, x[0]);
         },
         0.2,
         0.3,
         false},
        {"scan", sequence, [](X x) { return recur(x, {}); }},
        {"scan_reversed_in_runs", sequence,
         [](X x) { return recur(x, {.reverse = true, .checkpoint = true}); }},
        {"checkpoint",
         {{3}, {3}},
         [](X x) { return checkpoint([&](T y) { return exp(y * x[1]) * y; })(x[0]); }},
        {"attention",
         {{2, 16, 2}, {1, 17, 2}, {1, 17, 3}},
         [](X x) { return nn::attention(x[0], x[1], x[2], {.is_causal = true}); }},
        {"attention_with_offsets",
         {{16, 2}, {16, 16}},
         [](X x) { return nn::attention(x[0], x[0], x[0], {.mask = x[1]}); }},
        {"attention_vjp",
         {{16, 2}},
         [](X x) { return grad([](T y) { return sum(sin(nn::attention(y, y, y))); })(x[0]); }},
        {"detach", {{3}}, [](X x) { return x[0] * floor(detach(x[0] * 9)); }},
        {"custom_vjp",
         {{3}},
         [](X x) {
             return custom_vjp(cube_by_kernel,
                               [](T y, T /*cube*/, T g) { return 3 * y * y * g; })(x[0]);
         }},
        {"custom_jvp",
         {{3}, {3}},
         [](X x) {
             return custom_jvp([](T a, T b) { return exp(a * b); },
                               [](T a, T b, T y, T da, T db) { return y * (da * b + a * db); })(
                 x[0], x[1]);
         }},
        {"custom_vmap",
         {{3}, {3}},
         [](X x) {
             return custom_vmap([](T a, T b) { return sum(a * b); },
                                [](T a, T b) { return vecdot(a, b); })(x[0], x[1]);
         }},
    };
}

}  // namespace

std::vector<DerivativeCase> derivative_cases() {
    Cases cases;
    add_scalar_cases(cases);
    for (const Cases& some :
         {view_cases(), indexing_cases(), reduction_cases(), product_cases(), structured_cases()})
        cases.insert(cases.end(), some.begin(), some.end());
    return cases;
}

}  // namespace fusile::testing
