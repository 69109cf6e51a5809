// A convolution as an implicit GEMM for each image and group. The weights multiply the im2col
// matrix, which has the window of one output pixel in each column and is never stored.

#include <algorithm>

#include "schedule/templates/gemm.hpp"

namespace fusile::schedule {
namespace {

using lang::Expr;
using Conv = BasicConvolution<Dim>;

/// How the GEMM's columns map to output pixels. A CPU needs its lanes to read evenly spaced memory.
enum class Pixels : std::uint8_t {
    any,          // in row-major order
    in_step,      // in row-major order, and each at a fixed offset from its window
    padded_rows,  // each row of pixels starts a new vector
};

Pixels arrange_pixels(const Conv& conv, const Target& target) {
    const auto& [down, across] = conv.axes;
    if (target.processor != Processor::cpu || conv.is_transposed) return Pixels::any;
    if (down.stride == 1 && across.stride == 1 && known_equal(across.input, across.output))
        return Pixels::in_step;
    return Estimate(3 * across.output) > target.subgroup_size ? Pixels::padded_rows : Pixels::any;
}

/// Finds the input's coordinate along one axis.
class WindowAxis {
public:
    WindowAxis(const Conv::Axis& axis, bool is_transposed, Arguments& arguments)
        : dtype_(index_dtype_for({Dim::max(axis.input, axis.output) * axis.stride +
                                  axis.window * axis.dilation + axis.padding})),
          extent_(arguments.size(axis.input)),
          padding_(arguments.size(axis.padding)),
          dilation_(arguments.size(axis.dilation)),
          stride_(axis.stride <= max_literal_stride ? arguments.literal(axis.stride.value())
                                                    : arguments.size(axis.stride)) {
        if (is_transposed) spacing_ = arguments.divisor(axis.stride);
    }

    Expr extent() const { return extent_; }
    Expr shift(Expr tap) const { return tap * dilation_ - padding_; }

    Expr coordinate(Expr output, Expr tap) const {
        return spacing_ ? spacing_->quotient(maximum(output - shift(tap), 0))
                        : output * stride_ + shift(tap);
    }

    Expr holds(Expr output, Expr tap) const {
        if (spacing_) {
            const Expr input = coordinate(output, tap);
            return input < extent_ && input * stride_ == output - shift(tap);
        }
        // This uses the narrowest integers that fit, since a CPU computes it for each lane.
        const DType word = unsigned_like(dtype_);
        return cast(output * stride_, word) + cast(shift(tap), word) < cast(extent_, word);
    }

private:
    // If a short stride is a constant, a CPU replaces the gather by a load and a shuffle.
    static constexpr std::int64_t max_literal_stride = 4;

    DType dtype_;
    Expr extent_;
    Expr padding_;
    Expr dilation_;
    Expr stride_;
    std::optional<Divisor> spacing_;
};

class ConvOperands final : public GemmOperands {
public:
    ConvOperands(const Conv& conv, Pixels pixels, const Dim& pitch, const Bindings& bound)
        : bound_(bound),
          pixels_(pixels),
          is_transposed_(conv.is_transposed),
          down_(conv.axes[0], conv.is_transposed, bound.arguments),
          across_(conv.axes[1], conv.is_transposed, bound.arguments),
          groups_(bound.arguments.divisor(conv.groups)),
          taps_(bound.arguments.divisor(conv.axes[0].window * conv.axes[1].window)),
          window_width_(bound.arguments.divisor(conv.axes[1].window)),
          pitch_(bound.arguments.divisor(pitch)),
          inputs_(bound.arguments.size(conv.inputs_per_group)),
          outputs_(bound.arguments.size(conv.outputs_per_group)),
          output_width_(bound.arguments.size(conv.axes[1].output)),
          output_area_(bound.arguments.size(conv.axes[0].output * conv.axes[1].output)) {}

    Expr left(Expr batch, Expr row, Expr step, Expr exists) const override {
        const Expr group = groups_.remainder(batch);
        if (!is_transposed_)
            return bound_.reads[1].load((group * outputs_ + row) * (inputs_ * taps_.size()) + step,
                                        exists);
        const Expr filter = (group * inputs_ + taps_.quotient(step)) * outputs_ + row;
        return bound_.reads[1].load(filter * taps_.size() + taps_.remainder(step), exists);
    }

    Expr right(Expr batch, Expr step, Column column, Expr exists) const override {
        const auto [y, x] = pixel_of(column);
        const Expr tap_y = window_width_.quotient(taps_.remainder(step));
        const Expr tap_x = window_width_.remainder(taps_.remainder(step));
        const Expr plane =
            (batch * inputs_ + taps_.quotient(step)) * (down_.extent() * across_.extent());
        const Expr place = pixels_ == Pixels::in_step
                               ? plane + down_.shift(tap_y) * across_.extent() +
                                     across_.shift(tap_x) + column.number()
                               : plane + down_.coordinate(y, tap_y) * across_.extent() +
                                     across_.coordinate(x, tap_x);
        return bound_.reads[0].load(place,
                                    exists && down_.holds(y, tap_y) && across_.holds(x, tap_x));
    }

    void store(Expr batch, Expr row, Column column, Expr value, Expr exists) const override {
        const auto [y, x] = pixel_of(column);
        const bool is_padded = pixels_ == Pixels::padded_rows;
        const lang::Array& result = bound_.writes[0];
        result.store((batch * outputs_ + row) * output_area_ +
                         (is_padded ? y * output_width_ + x : column.number()),
                     cast(value, result.dtype()), is_padded ? exists && x < output_width_ : exists);
    }

private:
    std::pair<Expr, Expr> pixel_of(Column column) const {
        if (pixels_ == Pixels::padded_rows)
            return {pitch_.quotient(column.start), pitch_.remainder(column.start) + column.lane};
        return {pitch_.quotient(column.number()), pitch_.remainder(column.number())};
    }

    const Bindings& bound_;
    Pixels pixels_;
    bool is_transposed_;
    WindowAxis down_;
    WindowAxis across_;
    Divisor groups_;
    Divisor taps_;
    Divisor window_width_;
    Divisor pitch_;  // columns for each row of pixels
    Expr inputs_;
    Expr outputs_;
    Expr output_width_;
    Expr output_area_;
};

}  // namespace

void plan_conv(const TemplateOp& op, const Conv& conv) {
    const Conv::Axis& down = conv.axes[0];
    const Conv::Axis& across = conv.axes[1];
    if (op.try_library(runtime::BasicConvCall<Dim>{op.results()[0].dtype, conv, op.options().tf32},
                       {"{} of {} x {}, windows of {} x {}",
                        {conv.images, down.input, across.input, down.window, across.window}})) {
        return;
    }
    const Pixels pixels = arrange_pixels(conv, op.target());
    const Dim pitch =
        round_up(across.output, pixels == Pixels::padded_rows ? op.target().subgroup_size : 1);
    plan_gemm(op, {.name = "conv_gemm",
                   .batches = conv.images * conv.groups,
                   .m = conv.outputs_per_group,
                   .n = down.output * pitch,
                   .k = conv.inputs_per_group * down.window * across.window,
                   .operands = [&](const Bindings& bound) {
                       return std::make_unique<ConvOperands>(conv, pixels, pitch, bound);
                   }});
}

}  // namespace fusile::schedule
