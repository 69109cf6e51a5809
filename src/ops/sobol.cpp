#include <bit>

#include <fusile/creation.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/random.hpp>
#include <fusile/views.hpp>

#include "api/promotion.hpp"
#include "base/types/error.hpp"
#include "ops/sobol_numbers.hpp"
#include "ops/table/op.hpp"

namespace fusile::random {
namespace {

constexpr int sobol_bits = 32;

// One row for each bit of a point's number, and one column for each dimension.
Tensor direction_numbers(std::int64_t dimensions, Device device) {
    std::vector<std::uint32_t> table(sobol_bits * dimensions);
    const std::uint16_t* next = sobol_numbers;
    for (std::int64_t dimension = 0; dimension < dimensions; ++dimension) {
        const auto at = [&](int bit) -> std::uint32_t& {
            return table[bit * dimensions + dimension];
        };
        const unsigned polynomial = *next++;
        const int degree = static_cast<int>(std::bit_width(polynomial)) - 1;
        for (int bit = 0; bit < sobol_bits; ++bit) {
            if (degree == 0 || bit < degree) {
                at(bit) = (degree == 0 ? 1U : *next++) << (sobol_bits - 1 - bit);
                continue;
            }
            at(bit) = at(bit - degree) >> degree;
            for (int back = 1; back <= degree; ++back)
                at(bit) ^= (polynomial >> (degree - back) & 1) * at(bit - back);
        }
    }
    return tensor(table, {sobol_bits, dimensions}, device);
}

}  // namespace

Tensor sobol(const Dim& count, std::int64_t dimensions, const SobolOptions& options,
             Device device) {
    const Call call("sobol", CallSite());
    require_kind(call, ir::Domain::floats, options.dtype);
    if (dimensions < 1 || dimensions > sobol_dimensions)
        fail<ValueError>("sobol: {} dimensions were asked for; use 1 to {}", dimensions,
                         sobol_dimensions);
    constexpr std::int64_t period = std::int64_t{1} << sobol_bits;
    const Dim end = options.skip + count;
    if (exceeds(0, count) || exceeds(0, options.skip) || exceeds(end, period))
        fail<ValueError>("sobol: points {} up to {} are not among the first 2^32", options.skip,
                         end);
    if (options.key) device = options.key->device();

    const Tensor number = call.iota(uint32, {count, 1}, device, {options.skip});
    const Tensor gray_code = number ^ number >> 1;
    const Tensor directions = direction_numbers(dimensions, device);
    Tensor words =
        call.expand(options.key ? bits(*options.key, {dimensions}) : zeros({}, uint32, device),
                    {count, dimensions});
    for (int bit = 0; bit < sobol_bits && !known_at_most(end, std::int64_t{1} << bit); ++bit)
        words ^= (gray_code >> bit & 1) * narrow(directions, 0, bit, 1);

    // Only the bits that the dtype holds are kept, so that no point is rounded up to 1. A shifted
    // point goes to the middle of its cell, so that it is not 0 either.
    const DType dtype = options.dtype;
    const int digits = dtype == float64         ? 33
                       : dtype == float32       ? 24
                       : dtype == float16       ? 11
                       : dtype == bfloat16      ? 8
                       : dtype == float8_e4m3fn ? 4
                                                : 3;
    const int kept = std::min(options.key ? digits - 1 : digits, sobol_bits);
    const Tensor cells = astype(words >> (sobol_bits - kept), widened(dtype));
    return astype(
        (options.key ? cells + 0.5 : cells) / static_cast<double>(std::int64_t{1} << kept), dtype);
}

FUSILE_FIELDS(SobolOptions, skip, key, dtype)

FUSILE_OP(random::sobol, "count, dimensions", "Points of Sobol's sequence in the unit cube.");

}  // namespace fusile::random
