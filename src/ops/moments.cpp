#include "ops/moments.hpp"

#include <fusile/elementwise.hpp>

#include "api/tracing.hpp"
#include "kernel/dsl/function.hpp"
#include "ops/composite.hpp"
#include "ops/reduction.hpp"

namespace fusile {
namespace {

/// For Blue's algorithm, which sums the squares at three scales in one pass.
struct SquareScales {
    double least_plain_total;  // below it, squares that underflowed could count
    double greatest_plain_total;
    double up;     // makes the square of the least subnormal a normal number
    double down;   // leaves room for 2^32 of the greatest squares
    double floor;  // its neighbours have normal squares
};

constexpr SquareScales float32_scales{0x1p-64, 0x1p126, 0x1p86, 0x1p-80, 0x1p-62};
constexpr SquareScales float64_scales{0x1p-800, 0x1p1022, 0x1p563, 0x1p-560, 0x1p-510};

Tensor squared_size(const Tensor& x) {
    return is_complex(x.dtype()) ? square(real(x)) + square(imag(x)) : square(x);
}

// Sums the terms in one tuple reduction, which stays one loop even when it is nested in another.
// That form has no cheap derivative.
std::vector<Tensor> sum_together(const Reduction& rows, std::vector<Tensor> terms) {
    if (awaits_transform(terms)) {
        for (Tensor& x : terms) x = rows.reduce(ir::Op::add, x);
        return terms;
    }
    const std::size_t count = terms.size();
    const auto add = [&](std::span<const lang::Expr> x) {
        std::vector<lang::Expr> sums;
        for (std::size_t i = 0; i < count; ++i) sums.push_back(x[i] + x[count + i]);
        return sums;
    };
    const DType dtype = terms[0].dtype();
    return rows.reduce(make_combiner(lang::trace_function(std::vector(2 * count, dtype), add),
                                     std::vector(count, Number::from(0, dtype)), true),
                       terms);
}

// Whether float32 holds every sum of so many copies of one number, and so their mean.
bool has_exact_mean(DType given, const Dim& count, const Target* target) {
    const int spare_bits = given == bfloat16 ? 16 : given == float16 ? 13 : 0;
    return target != nullptr && target->features.ieee_arithmetic &&
           known_at_most(count, std::int64_t{1} << spare_bits);
}

Reduction rows_of(const Application& x) {
    return {x.call, x[0], x.get<std::vector<int>>("axes"), keepdims};
}

graph::TensorType residual_type(const Application& x) {
    require_dtype(x.call, x[0], float32);
    return {float32, rows_of(x).shape()};
}

Tensor residual_in_steps(const Application& x) {
    const Reduction rows = rows_of(x);
    return has_exact_mean(x.get<bool>("is_bfloat16") ? bfloat16 : float16, rows.length(), x.target)
               ? x.call.constant({float32, 0}, rows.shape(), x[0].device())
               : mean(x[0], rows.axes(), keepdims);
}

// The mean of the deviations of 16-bit floats, which most targets need not compute. It has no
// derivative, so it stays whole under a transform too.
const auto& residual_op =
    graph::define_composite({.name = "mean_residual",
                             .attributes = {{"axes", std::vector{-1}}, {"is_bfloat16", false}},
                             .result_type = residual_type,
                             .decompose = residual_in_steps});

}  // namespace

SumOfSquares::SumOfSquares(const Call& call, const Tensor& x, const Axes& axes) {
    const Reduction rows(call, x, axes, keepdims);
    const auto [least, greatest, up, down, floor] =
        real_like(x.dtype()) == float32 ? float32_scales : float64_scales;
    // Scaled down, ordinary numbers would have subnormal squares, which are slow on a CPU. The
    // floor prevents that, and is lost in the rounding of any sum that is used.
    const auto squares_at = [&](double scale, double offset) {
        const auto of_part = [&](const Tensor& part) {
            return square(offset == 0 ? part * scale : part * scale + offset);
        };
        return is_complex(x.dtype()) ? of_part(real(x)) + of_part(imag(x)) : of_part(x);
    };
    const std::vector<Tensor> sums =
        sum_together(rows, {squared_size(x), squares_at(up, 0), squares_at(down, floor)});
    const Tensor is_small = sums[0] < least;
    const Tensor is_large = sums[0] > greatest;
    total = where(is_small, sums[1], where(is_large, sums[2], sums[0]));
    unit = where(is_small, 1 / up, where(is_large, 1 / down, call.constant_like(1, total)));
}

Deviations::Deviations(const Call& call, const Tensor& x, std::vector<int> axes, DType given,
                       const Target* target)
    : call_(call),
      axes_(std::move(axes)),
      count_(Reduction(call, x, axes_, keepdims).length()),
      has_error_(!has_exact_mean(given, count_, target)),
      centre_(mean(x, axes_, keepdims)),
      rough_(x - centre_) {
    const Tensor detached = call.detach(rough_);
    if (!has_error_) {
        error_ = call.constant_like(0, centre_);
    } else if (target == nullptr && is_half(given) && !is_empty(x)) {
        error_ = call.add(graph::Composite{&residual_op, {axes_, given == bfloat16}},
                          {&detached, 1}, {{float32, centre_.dims()}});
    } else {
        error_ = mean(detached, axes_, keepdims);
    }
}

Tensor Deviations::values() const { return has_error_ ? rough_ - error_ : rough_; }

Tensor Deviations::sum_of_squares() const {
    return less_the_error(sum(squared_size(rough_), axes_, keepdims), error_);
}

SumOfSquares Deviations::scaled_sum_of_squares() const {
    SumOfSquares squares(call_, rough_, axes_);
    squares.total = less_the_error(squares.total, error_ * reciprocal(squares.unit));
    return squares;
}

// Rounding must not take the result below 0. An infinite sum stays so.
Tensor Deviations::less_the_error(const Tensor& squares, const Tensor& error) const {
    if (!has_error_) return squares;
    const Tensor excess =
        minimum(squared_size(error) * call_.size_like(count_, squares), call_.detach(squares));
    return squares - where(isinf(squares), 0, excess);
}

}  // namespace fusile
