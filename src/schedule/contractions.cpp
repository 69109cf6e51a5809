#include "schedule/contractions.hpp"

#include <numeric>
#include <ranges>

#include "graph/ir/combiners.hpp"
#include "graph/ir/rewriter.hpp"
#include "graph/passes/low_precision.hpp"
#include "loops/plain_factors.hpp"
#include "schedule/fusion/access.hpp"
#include "schedule/policy/blocks.hpp"

namespace fusile::schedule {
namespace {

using graph::ConvShape;
using graph::is;

// Libraries convolve by GEMMs, which have little to reuse with so few filters in a group, or with
// so few channels both in and out.
constexpr double max_filters_kept = 2;
constexpr double max_channels_kept = 4;

bool is_better_kept(const ConvShape& conv) {
    return Estimate(conv.outputs_per_group) <= max_filters_kept ||
           Estimate(Dim::max(conv.inputs_per_group, conv.outputs_per_group)) <= max_channels_kept;
}

Dim span_of_window(const ConvShape::Axis& axis) { return (axis.window - 1) * axis.dilation + 1; }

bool has_equal_phases(const ConvShape::Axis& axis) {
    return known_equal(axis.dilation, 1) && known_multiple(axis.window, axis.stride) &&
           known_at_most(0, axis.padding);
}

// Writes one operation as a sum of products.
class ContractionWriter {
public:
    ContractionWriter(const Program& program, const Operation& operation, graph::Rewriter& out)
        : program_(program),
          operation_(operation),
          out_(out),
          dtype_(program.type(operation.first_result).dtype) {}

    ValueId write() {
        return add(graph::Reshape{}, {in_any_shape()},
                   program_.type(operation_.first_result).shape);
    }

private:
    ValueId in_any_shape() {
        const auto* conv = std::get_if<graph::Conv>(&operation_.primitive);
        if (conv == nullptr) return matmul();
        const ValueId images = out_[operation_.operands[0]];
        const ValueId weights = out_[operation_.operands[1]];
        if (conv->gives_weights) return weights_cotangent(images, weights, conv->shape);
        return conv->shape.is_transposed ? transposed_convolution(images, weights, conv->shape)
                                         : convolution(images, weights, conv->shape);
    }

    ValueId add(graph::Primitive primitive, std::vector<ValueId> operands, const Dims& shape,
                std::optional<DType> dtype = {}) {
        return out_.add(std::move(primitive), std::move(operands),
                        {{dtype.value_or(dtype_), shape}}, operation_.origin);
    }

    ValueId cast(ValueId x, DType dtype) {
        const graph::TensorType type = out_.result().type(x);
        return type.dtype == dtype ? x
                                   : add(graph::Elementwise{ir::Op::cast}, {x}, type.shape, dtype);
    }

    ValueId stored(ValueId x) { return add(graph::Copy{}, {x}, Dims(out_.result().type(x).shape)); }

    ValueId padded(ValueId x, Dims before, const Dims& shape) {
        const ValueId zeros = add(graph::Constant{Number::from(0, dtype_)}, {}, shape);
        return add(graph::Pad{std::move(before)}, {x, zeros}, shape);
    }

    // The factors have the result's axes, and then those that are summed.
    ValueId sum_of_products(ValueId left, ValueId right, int summed) {
        const DType wide = in_whole_words(dtype_);
        const Dims shape = out_.result().type(left).shape;
        const ValueId products = add(graph::Elementwise{ir::Op::multiply},
                                     {cast(left, wide), cast(right, wide)}, shape, wide);
        std::vector<int> axes(summed);
        std::iota(axes.begin(), axes.end(), static_cast<int>(shape.size()) - summed);
        const ValueId sums =
            add(graph::Reduce{axes, contraction_combiner(graph::Contraction::tiled, wide)},
                {products}, {shape.begin(), shape.end() - summed}, wide);
        return cast(sums, dtype_);
    }

    ValueId matmul() {
        const auto [left, a] = place_of_operand(program_, operation_, 0);
        const auto [right, b] = place_of_operand(program_, operation_, 1);
        const Dims shape = {a.shape[0], a.shape[1], b.shape[2], a.shape[2]};
        const graph::AsStrided rows{{a.strides[0], a.strides[1], 0, a.strides[2]}, a.offset};
        const graph::AsStrided columns{{b.strides[0], 0, b.strides[2], b.strides[1]}, b.offset};
        const DType dtype = program_.type(left).dtype;
        const ValueId first = add(rows, {out_[left]}, shape, dtype);
        return sum_of_products(first, add(columns, {out_[right]}, shape, dtype), 1);
    }

    // Returns the padded images, and their strides. A negative padding crops them.
    std::pair<ValueId, Dims> under_windows(ValueId images, const ConvShape& conv) {
        const auto& [down, across] = conv.axes;
        Dims extents = {conv.images, conv.groups * conv.inputs_per_group, down.input, across.input};
        const auto reach = [](const ConvShape::Axis& axis) {
            return (axis.output - 1) * axis.stride + span_of_window(axis);
        };
        if (conv.is_transposed || !known_equal(down.padding, 0) ||
            !known_equal(across.padding, 0)) {
            extents[2] = reach(down);
            extents[3] = reach(across);
            images = padded(images, {0, 0, down.padding, across.padding}, extents);
        }
        return {images, contiguous_strides(extents)};
    }

    // The windows are a view of the padded images.
    ValueId convolution(ValueId images, ValueId weights, const ConvShape& conv) {
        const auto& [down, across] = conv.axes;
        const Dim& inputs = conv.inputs_per_group;
        const auto [source, strides] = under_windows(images, conv);
        const Dims shape = {conv.images, conv.groups,   conv.outputs_per_group,
                            down.output, across.output, inputs,
                            down.window, across.window};
        const Dim taps = down.window * across.window;
        const graph::AsStrided filters{{0, conv.outputs_per_group * inputs * taps, inputs * taps, 0,
                                        0, taps, across.window, 1}};
        const graph::AsStrided windows{{strides[0], strides[1] * inputs, 0,
                                        strides[2] * down.stride, across.stride, strides[1],
                                        strides[2] * down.dilation, across.dilation}};
        const ValueId first = add(filters, {weights}, shape);
        return sum_of_products(first, add(windows, {source}, shape), 3);
    }

    // It sums over the images and their pixels, where a convolution sums over a window.
    ValueId weights_cotangent(ValueId images, ValueId cotangent, const ConvShape& conv) {
        const auto& [down, across] = conv.axes;
        const auto [source, strides] = under_windows(images, conv);
        const Dims shape = {conv.groups, conv.outputs_per_group, conv.inputs_per_group,
                            down.window, across.window,          conv.images,
                            down.output, across.output};
        const Dim pixels = down.output * across.output;
        const Dim per_group = conv.outputs_per_group * pixels;
        const graph::AsStrided outputs{
            {per_group, pixels, 0, 0, 0, conv.groups * per_group, across.output, 1}};
        const graph::AsStrided windows{{strides[1] * conv.inputs_per_group, 0, strides[1],
                                        strides[2] * down.dilation, across.dilation, strides[0],
                                        strides[2] * down.stride, across.stride}};
        const ValueId first = add(outputs, {cotangent}, shape);
        return sum_of_products(first, add(windows, {source}, shape), 3);
    }

    // The results that lie a stride apart are one phase, and meet only every so many taps. So each
    // phase is a plain convolution with those, and the results are interleaved.
    ValueId convolution_by_phases(ValueId images, ValueId weights, const ConvShape& conv) {
        const auto& [down, across] = conv.axes;
        ConvShape phases = conv;
        phases.outputs_per_group *= down.stride * across.stride;
        for (ConvShape::Axis& axis : phases.axes) {
            const Dim taps = axis.window / axis.stride;
            axis = {axis.input, taps, ceil_div(axis.output + axis.padding, axis.stride), 1,
                    taps - 1};
        }
        const Dim taps = down.window * across.window;
        const Dim per_input = conv.outputs_per_group * taps;
        const ValueId flipped =
            add(graph::AsStrided{{conv.inputs_per_group * per_input, taps, across.window, 1,
                                  per_input, -down.stride * across.window, -across.stride},
                                 (down.window - down.stride + 1) * across.window - across.stride},
                {weights},
                {conv.groups, conv.outputs_per_group, down.stride, across.stride,
                 conv.inputs_per_group, phases.axes[0].window, phases.axes[1].window});

        const Dim planes = conv.images * conv.groups * conv.outputs_per_group;
        const Dim& height = phases.axes[0].output;
        const Dim& width = phases.axes[1].output;
        ValueId x = add(graph::Reshape{}, {convolution(images, stored(flipped), phases)},
                        {planes, down.stride, across.stride, height, width});
        x = add(graph::Permute{{0, 3, 1, 4, 2}}, {x},
                {planes, height, down.stride, width, across.stride});
        x = add(graph::Reshape{}, {x}, {planes, height * down.stride, width * across.stride});
        x = stored(x);  // or its readers would each divide their indices again
        return add(graph::Slice{{0, down.padding, across.padding}, {1, 1, 1}}, {x},
                   {planes, down.output, across.output});
    }

    // It is a plain convolution with the filters flipped, of images with zeros between their
    // pixels.
    ValueId transposed_convolution(ValueId images, ValueId weights, ConvShape conv) {
        if (std::ranges::all_of(conv.axes, has_equal_phases))
            return convolution_by_phases(images, weights, conv);
        auto& [down, across] = conv.axes;
        const Dim channels = conv.groups * conv.inputs_per_group;
        const auto spacing = [](const ConvShape::Axis& axis) {
            return known_equal(axis.input, 1) ? 1 : axis.stride;
        };
        const ValueId pixels = add(graph::Reshape{}, {images},
                                   {conv.images * channels, down.input, 1, across.input, 1});
        const ValueId spaced = padded(
            pixels, Dims(5),
            {conv.images * channels, down.input, spacing(down), across.input, spacing(across)});
        for (ConvShape::Axis& axis : conv.axes) {
            axis.input *= spacing(axis);
            axis.stride = 1;
            axis.padding = span_of_window(axis) - 1 - axis.padding;
        }
        const Dim taps = down.window * across.window;
        const Dim per_input = conv.outputs_per_group * taps;
        const ValueId flipped = add(
            graph::AsStrided{{conv.inputs_per_group * per_input, taps, per_input, -1}, taps - 1},
            {weights}, {conv.groups, conv.outputs_per_group, conv.inputs_per_group, taps});
        return convolution(
            add(graph::Reshape{}, {spaced}, {conv.images, channels, down.input, across.input}),
            flipped, conv);
    }

    const Program& program_;
    const Operation& operation_;
    graph::Rewriter& out_;
    DType dtype_;
};

// Fusile's own kernel unpacks the right factor of a skinny product in registers. For a library it
// would have to be stored.
bool is_better_kept(const Program& program, const Operation& matmul, const Target& target) {
    const auto [left, a] = place_of_operand(program, matmul, 0);
    const auto [right, b] = place_of_operand(program, matmul, 1);
    return is_half(program.type(left).dtype) && known_equal(a.strides[2], 1) &&
           is_skinny({a.shape[0], a.shape[1], b.shape[2], a.shape[2]}, target) &&
           graph::is_unpacked(program, right);
}

// By value: whether more than additions and casts is computed from it, element by element.
std::vector<bool> find_activated(const Program& program) {
    std::vector<bool> is_activated(program.values.size());
    for (const Operation& operation : program.operations | std::views::reverse) {
        const auto* elementwise = std::get_if<graph::Elementwise>(&operation.primitive);
        if (elementwise == nullptr && !is<graph::Reshape>(operation.primitive)) continue;
        const bool only_passes_on = elementwise == nullptr || elementwise->op == ir::Op::add ||
                                    elementwise->op == ir::Op::cast;
        if (only_passes_on && !is_activated[operation.first_result]) continue;
        for (const ValueId operand : operation.operands) is_activated[operand] = true;
    }
    return is_activated;
}

// Where its tiles fill a Hopper GPU, Fusile's own GEMM is about as fast as cuBLAS's. Over a longer
// K, an epilogue's own kernel costs too little to make up for the difference.
bool matches_library(const Program& program, const Operation& matmul, const Target& target) {
    constexpr int side = 128;
    constexpr int max_k = 2048;
    if (!target.features.warpgroup_products || !is_half(program.type(matmul.first_result).dtype))
        return false;
    if (Estimate(program.type(matmul.operands[0]).shape.back()) > max_k) return false;
    const auto is_plain = [&](int operand) {
        graph::Layout layout = place_of_operand(program, matmul, operand).layout;
        if (Estimate(Dim::min(layout.shape[1], layout.shape[2])) < 2 * side) return false;
        if (!known_equal(layout.strides[2], 1)) {
            std::swap(layout.shape[1], layout.shape[2]);
            std::swap(layout.strides[1], layout.strides[2]);
        }
        return loops::suits_tensor_map(layout);
    };
    return Estimate(program.type(matmul.first_result).size()) >=
               side * side * target.compute_units &&
           is_plain(0) && is_plain(1);
}

bool is_tiled_sum(const Operation& operation) {
    const auto* reduce = std::get_if<graph::Reduce>(&operation.primitive);
    return reduce != nullptr && reduce->combiner->contraction == graph::Contraction::tiled;
}

bool is_cast(const Operation& operation) {
    const auto* elementwise = std::get_if<graph::Elementwise>(&operation.primitive);
    return elementwise != nullptr && elementwise->op == ir::Op::cast;
}

// Whether the floats are computed from integers, by a few ops. A library would need them stored.
bool is_dequantised(const Program& program, ValueId value, int depth = 16) {
    const Operation& operation = program.producer(value);
    if (is_integer(program.type(value).dtype)) return true;
    if (depth == 0 || is<graph::Expand>(operation.primitive) ||
        !(is_view(operation.primitive) || is<graph::Elementwise>(operation.primitive)))
        return false;
    const int rest = operation.operands.size() > 1 ? depth / 2 : depth - 1;
    return std::ranges::any_of(operation.operands,
                               [&](ValueId x) { return is_dequantised(program, x, rest); });
}

bool has_constant_border(const Operation& operation) {
    const auto* pad = std::get_if<graph::Pad>(&operation.primitive);
    return pad != nullptr && pad->border == graph::Border::constant;
}

// Whether it is a view that reads each element of a padded tensor several times.
bool is_padded_windows(const Program& program, const Operation& view) {
    return is<graph::AsStrided>(view.primitive) &&
           has_constant_border(program.producer(view.operands[0])) &&
           Estimate(program.type(view.first_result).size()) >=
               2 * Estimate(program.type(view.operands[0]).size());
}

}  // namespace

runtime::BasicLibraryCall<Dim> library_call_of(const Program& program, const Operation& operation) {
    const DType dtype = program.type(operation.operands[0]).dtype;
    const Numerics& options = operation.origin.numerics;
    if (const auto* conv = std::get_if<graph::Conv>(&operation.primitive))
        return runtime::BasicConvCall<Dim>{dtype, conv->shape, options.tf32, conv->gives_weights,
                                           conv->gives_weights && !options.deterministic};
    const graph::Layout left = place_of_operand(program, operation, 0).layout;
    const graph::Layout right = place_of_operand(program, operation, 1).layout;
    const auto has_term = [&](std::size_t ndim) {
        return std::any_of(operation.operands.begin() + 2, operation.operands.end(),
                           [&](ValueId term) { return program.type(term).shape.size() == ndim; });
    };
    return runtime::BasicMatmulCall<Dim>{
        .dtype = dtype,
        .batches = left.shape[0],
        .rows = left.shape[1],
        .columns = right.shape[2],
        .k = left.shape[2],
        .left = as_matrices(left).value(),
        .right = as_matrices(right).value(),
        .may_use_tf32 = options.tf32,
        .flushes_subnormals = options.flush_subnormals,
        .has_wide_result = program.type(operation.first_result).dtype != dtype,
        .has_bias = has_term(1),
        .has_addend = has_term(3)};
}

Program expand_contractions(Program program, const Target& target, const LibraryTest& has_library) {
    const std::vector<bool> is_activated = find_activated(program);
    const auto is_our_own = [&](const Operation& operation) {
        const auto* conv = std::get_if<graph::Conv>(&operation.primitive);
        if (conv == nullptr && !is<graph::Matmul>(operation.primitive)) return false;
        if (conv == nullptr && target.processor == Processor::cpu &&
            is_dequantised(program, operation.operands[1]))
            return true;
        if (conv == nullptr && is_activated[operation.first_result] &&
            matches_library(program, operation, target))
            return true;
        return !has_library || !operation.origin.numerics.vendor_libraries ||
               (conv != nullptr ? is_better_kept(conv->shape)
                                : is_better_kept(program, operation, target)) ||
               !has_library(library_call_of(program, operation));
    };
    std::vector<bool> is_expanded;
    for (const Operation& operation : program.operations)
        is_expanded.push_back(is_our_own(operation));
    if (std::ranges::count(is_expanded, true) == 0) return program;

    graph::Rewriter out(program);
    for (std::size_t number = 0; const Operation& operation : program.operations) {
        if (is_expanded[number++]) {
            out.replace(operation.first_result, ContractionWriter(program, operation, out).write());
        } else {
            out.keep(operation);
        }
    }
    return std::move(out).finish();
}

std::vector<Storing> storing_around_contractions(const Program& program) {
    std::vector<Storing> storing(program.operations.size(), Storing::by_cost);
    const auto pass_through = [&](ValueId value) {
        Storing& choice = storing[program.values[value].operation];
        if (choice == Storing::by_cost) choice = Storing::never;
        return program.producer(value).operands[0];
    };
    for (std::size_t number = 0; number < storing.size(); ++number) {
        const Operation& operation = program.operations[number];
        if (is_cast(operation) && is_tiled_sum(program.producer(operation.operands[0])))
            storing[number] = Storing::always;
        if (!is_tiled_sum(operation)) continue;
        pass_through(operation.operands[0]);
        for (ValueId factor : program.producer(operation.operands[0]).operands) {
            if (is_cast(program.producer(factor))) factor = pass_through(factor);
            // The view that repeats it, unless there is just one row.
            if (is_view(program.producer(factor).primitive)) factor = pass_through(factor);
            if (has_constant_border(program.producer(factor))) factor = pass_through(factor);
            storing[program.values[program.before_reshapes(factor)].operation] = Storing::always;
        }
    }
    for (std::size_t number = 0; number < storing.size(); ++number) {
        const Operation& view = program.operations[number];
        if (storing[number] != Storing::never && is_padded_windows(program, view))
            storing[program.values[view.operands[0]].operation] = Storing::always;
    }
    return storing;
}

}  // namespace fusile::schedule
