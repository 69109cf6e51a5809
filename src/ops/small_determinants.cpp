// Elimination with partial pivoting, in which each new entry is a 2 x 2 minor. That is as stable as
// LU, where the expansion by cofactors cancels, and yet exact for small whole numbers.

#include "ops/small_determinants.hpp"

#include <fusile/creation.hpp>
#include <fusile/custom_rules.hpp>
#include <fusile/reductions.hpp>

#include "api/tracing.hpp"
#include "ops/gathering.hpp"
#include "ops/matrices.hpp"

namespace fusile {
namespace {

// `a * d - b * c` by Kahan's method, which takes back the rounding of the second product.
Tensor minor_of(const Tensor& a, const Tensor& b, const Tensor& c, const Tensor& d) {
    const Tensor rounded = -(b * c);
    return fma(a, d, rounded) - fma(b, c, rounded);
}

// A normal number, so that it has a reciprocal.
Tensor power_of_two_near(const Tensor& size) {
    const DType dtype = size.dtype();
    const std::uint64_t exponent = Number::highest(dtype).bits;  // the bits of infinity
    const std::uint64_t least = exponent & -exponent;
    return bitcast(
        clip(bitcast(size, unsigned_like(dtype)) & exponent, least, exponent - 2 * least), dtype);
}

Tensor determinant_of(Entries a) {
    const std::size_t order = a.size();
    if (order == 1) return a[0][0];
    // Negating one row of an exchange keeps the determinant.
    for (std::size_t i = 1; i < order; ++i) {
        const Tensor swaps = abs(a[i][0]) > abs(a[0][0]);
        for (std::size_t j = 0; j < order; ++j) {
            const Tensor upper = a[0][j];
            a[0][j] = where(swaps, a[i][j], upper);
            a[i][j] = where(swaps, -upper, a[i][j]);
        }
    }
    // With the first column scaled to about 1, the minors are no larger than LU's entries.
    const Tensor unit = power_of_two_near(abs(a[0][0]));
    const Tensor scale = reciprocal(unit);
    const Tensor pivot = a[0][0] * scale;
    Entries minors(order - 1);
    for (std::size_t i = 1; i < order; ++i) {
        const Tensor below = a[i][0] * scale;
        for (std::size_t j = 1; j < order; ++j)
            minors[i - 1].push_back(minor_of(pivot, a[0][j], below, a[i][j]));
    }
    // Each row but the first was multiplied by the pivot.
    Tensor rest = determinant_of(std::move(minors));
    for (std::size_t i = 2; i < order; ++i) rest = rest / where(pivot == 0, 1, pivot);
    return rest * unit;
}

Tensor cofactors_of(const Tensor& a) {
    const Call call("det", a);
    if (a.dim(-1).value() == 2) {
        const Tensor opposite = flip(a, {-2, -1});
        return where(eye(2, {.dtype = bool_}, a.device()), opposite, -opposite);
    }
    const Tensor position = call.iota(int32, {3}, a.device());
    const auto further = [&](int down, int right) {
        const Tensor rows = take_unchecked(call, a, (position + down) % 3, a.ndim() - 2);
        return take_unchecked(call, rows, (position + right) % 3, a.ndim() - 1);
    };
    return minor_of(further(1, 1), further(1, 2), further(2, 1), further(2, 2));
}

}  // namespace

Tensor small_determinants(const Tensor& matrices) {
    const auto determinants = [](const Tensor& a) { return determinant_of(entries_of(a)); };
    if (matrices.dim(-1).value() == 1 || !awaits_transform({&matrices, 1}))
        return determinants(matrices);
    // The chain rule would go through a pivot, which can be 0.
    const auto rule = [](const Tensor& a, const Tensor& /*result*/, const Tensor& da) {
        return sum(cofactors_of(a) * da, {-2, -1});
    };
    return custom_jvp(determinants, rule)(matrices);
}

}  // namespace fusile
