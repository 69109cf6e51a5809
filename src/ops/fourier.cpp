// Cooley and Tukey's splitting, with radices so large that each stage is a matrix product that runs
// at full speed. A length with no small factor goes by Bluestein's convolution.

#include "ops/fourier.hpp"

#include <bit>
#include <cmath>
#include <numbers>

#include <fusile/creation.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/joining.hpp>
#include <fusile/linalg.hpp>
#include <fusile/math.hpp>
#include <fusile/views.hpp>

namespace fusile {
namespace {

constexpr std::int64_t max_radix = 64;
// Up to here the whole matrix costs less than the three transforms of a convolution.
constexpr std::int64_t max_direct_length = 512;

// exp(-2 pi i steps / n). Whole quarter turns come off first, so they are exact.
Tensor roots_of_unity(const Tensor& steps, std::int64_t n, DType dtype) {
    const Tensor fourfold = steps % n * 4;
    const Tensor quarters = quotient(fourfold + n / 2, n);
    const Tensor angle = astype(fourfold - quarters * n, real_like(dtype)) *
                         (std::numbers::pi / 2 / static_cast<double>(n));
    const Tensor is_odd = (quarters & 1) == 1;
    const Tensor sign = where((quarters & 2) == 2, full_like(angle, -1), 1);
    return complex(sign * where(is_odd, -sin(angle), cos(angle)),
                   -sign * where(is_odd, cos(angle), sin(angle)));
}

// The twiddle factors: for each row and column, the root of unity to the power of their product.
Tensor table_of_roots(const Call& call, std::int64_t rows, std::int64_t columns, std::int64_t n,
                      const Tensor& model) {
    const DType dtype = position_dtype(std::max(rows * columns, 5 * n));
    return roots_of_unity(
        call.iota(dtype, {rows, 1}, model.device()) * call.iota(dtype, {columns}, model.device()),
        n, model.dtype());
}

// The factor nearest to what equal stages would have, or 1 if there is none.
std::int64_t choose_radix(std::int64_t n) {
    const double bits = std::log2(static_cast<double>(n));
    const double ideal = bits / std::ceil(bits / std::log2(static_cast<double>(max_radix)));
    const auto distance = [&](std::int64_t radix) {
        return std::abs(std::log2(static_cast<double>(radix)) - ideal);
    };
    std::int64_t best = 1;
    for (std::int64_t radix = 2; radix <= max_radix; ++radix) {
        if (n % radix == 0 && (best == 1 || distance(radix) < distance(best))) best = radix;
    }
    return best;
}

Tensor transform_rows(const Call& call, const Tensor& x);

Tensor by_convolution(const Call& call, const Tensor& x) {
    const std::int64_t n = x.dim(1).value();
    const auto length = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(2 * n - 1));
    const Tensor place = call.iota(int64, {1, length}, x.device());
    const Tensor distance = minimum(place, length - place);
    const Tensor whole_chirp = roots_of_unity(distance * distance, 2 * n, x.dtype());
    const Tensor chirp = narrow(whole_chirp, 1, 0, n);
    const Tensor product = transform_rows(call, pad(x * chirp, {{}, {0, length - n}})) *
                           transform_rows(call, conj(whole_chirp));
    return narrow(conj(transform_rows(call, conj(product))), 1, 0, n) * chirp /
           static_cast<double>(length);
}

Tensor transform_rows(const Call& call, const Tensor& x) {
    const std::int64_t n = x.dim(1).value();
    if (n == 1) return x;
    const std::int64_t radix = choose_radix(n);
    if (radix == 1 && n > max_direct_length) return by_convolution(call, x);
    if (radix == 1 || radix == n) return matmul(x, table_of_roots(call, n, n, n, x));
    const std::int64_t rest = n / radix;
    const Tensor short_ones = matmul(matrix_transpose(reshape(x, {-1, radix, rest})),
                                     table_of_roots(call, radix, radix, radix, x));
    const Tensor twiddled = matrix_transpose(short_ones) * table_of_roots(call, radix, rest, n, x);
    const Tensor long_ones = transform_rows(call, reshape(twiddled, {-1, rest}));
    return reshape(matrix_transpose(reshape(long_ones, {-1, radix, rest})), x.dims());
}

}  // namespace

Tensor fourier_transform(const Call& call, const Tensor& x) {
    if (is_empty(x)) return x;
    const Dim rows = element_count(std::span(x.dims()).first(x.ndim() - 1));
    return call.reshape(transform_rows(call, call.reshape(x, {rows, x.dim(-1).value()})), x.dims());
}

}  // namespace fusile
