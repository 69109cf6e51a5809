// A weight of (K, columns) becomes (strips, K, width), in which a strip of the GEMM is one stream
// of memory. A convolution's columns are its filters, and its rows are the pixels of images that
// have their channels last.

#include "graph/passes/packed_weights.hpp"

#include "graph/passes/byte_products.hpp"
#include "graph/passes/channels_last.hpp"

namespace fusile::graph {
namespace {

// Four vectors of AVX-512, or fewer. All targets take the same, so a compiled graph has one copy.
constexpr std::array strip_widths = {64, 48, 32, 16};
// Smaller products are left whole, since they may join a chain of small matrices.
constexpr std::int64_t min_packed_k = 16;

std::optional<int> strip_width_for(const Dim& columns) {
    for (const int width : strip_widths) {
        if (always_multiple(columns, width)) return width;
    }
    return std::nullopt;
}

// The left operand of a product, as a view whose last few axes are summed.
struct Rows {
    ValueId source;
    Dims shape;
    Dims strides;
    int summed_axes = 1;
};

class WeightPacker {
public:
    WeightPacker(const Program& program, ValueId first_weight, const Target& target)
        : program_(program),
          first_weight_(first_weight),
          has_dot_bytes_(target.features.dot_bytes),
          rewriter_(program),
          images_(program, rewriter_) {}

    PackedProgram run() && {
        // Between other convolutions, images would be transposed back and forth.
        const bool packs_filters = std::ranges::all_of(program_.operations, [](const Operation& x) {
            const auto* conv = std::get_if<Conv>(&x.primitive);
            return conv == nullptr || is_dense(*conv);
        });
        for (const Operation& operation : program_.operations) {
            Builder out(rewriter_, operation.origin);
            const bool is_written = is<Matmul>(operation.primitive) ? try_matmul(out, operation)
                                    : is<Conv>(operation.primitive)
                                        ? packs_filters && try_convolution(out, operation)
                                        : images_.try_to_follow(out, operation);
            if (!is_written) rewriter_.keep(operation);
        }
        PackedProgram result{std::move(rewriter_).finish(), {}};
        for (const auto& [key, value] : packed_) result.packed.push_back(value);
        std::ranges::sort(result.packed);
        return result;
    }

private:
    enum class Form : std::uint8_t { strips, filters, words, column_sums };

    static bool is_dense(const Conv& conv) {
        return always_equal(conv.shape.groups, 1) && !conv.shape.is_transposed &&
               !conv.gives_weights;
    }

    // Equal for equal views of the same weight. Nothing for any other value, or one that repeats
    // its weight.
    std::optional<Digest> identity_of(ValueId value) const {
        std::vector<const Operation*> views;
        for (; is_view(program_.producer(value).primitive); value = views.front()->operands[0])
            views.insert(views.begin(), &program_.producer(value));
        return identity_of(value, views);
    }

    std::optional<Digest> identity_of(ValueId source,
                                      std::span<const Operation* const> views) const {
        if (source < first_weight_ || !is<Input>(program_.producer(source).primitive))
            return std::nullopt;
        ByteWriter key;
        key.write(source);
        for (const Operation* view : views) {
            const TensorType& type = program_.type(view->first_result);
            bool is_symbolic = type.shape.is_symbolic();
            map_sizes(view->primitive, [&](const Dim& size) {
                is_symbolic |= size.is_symbolic();
                return size;
            });
            if (is_symbolic || type.size() > program_.type(source).size()) return std::nullopt;
            write_signature(key, view->primitive);
            key.write(type.shape);
        }
        return key.digest();
    }

    ValueId packed(const Digest& weight, Form form, const std::function<ValueId()>& make) {
        const auto found = packed_.find({weight, form});
        return found != packed_.end() ? found->second : (packed_[{weight, form}] = make());
    }

    static ValueId in_strips(Builder& out, ValueId matrix, const Dim& columns) {
        const int width = strip_width_for(columns).value();
        const Dims shape = {out.type(matrix).size() / columns, columns / width, width};
        return out.permute(out.reshape(matrix, shape), {1, 0, 2});
    }

    static ValueId multiply_by_strips(Builder& out, ir::Op op, Rows rows, ValueId strips) {
        const Dims packed = out.type(strips).shape;
        const auto kept = std::ssize(rows.shape) - rows.summed_axes;
        Dims strides(kept);
        strides.insert(strides.end(), {packed[1] * packed[2], 1});
        for (const Dim& stride :
             contiguous_strides(Dims(rows.shape.begin() + kept, rows.shape.end())))
            strides.push_back(stride * packed[2]);
        rows.shape.insert(rows.shape.begin() + kept, {packed[0], packed[2]});
        rows.strides.insert(rows.strides.begin() + kept, {0, 0});
        return sum_over_views(out, op, {rows.source, strips}, {rows.strides, strides}, rows.shape,
                              rows.summed_axes);
    }

    static Rows rows_of(Builder& out, ValueId matrix) {
        const Dims shape = out.type(matrix).shape;
        return {matrix, {shape[1], shape[2]}, {shape[2], 1}};
    }

    bool try_matmul(Builder& out, const Operation& operation) {
        const TensorType& result = program_.type(operation.first_result);
        const Dims& right = program_.type(operation.operands[1]).shape;
        const Dim& columns = right[2];
        if (!always_equal(right[0], 1) || !always_at_most(min_packed_k, right[1]) ||
            !strip_width_for(columns))
            return false;
        const std::optional<ValueId> product = result.dtype == float32
                                                   ? multiply_floats(out, operation, columns)
                                                   : multiply_bytes(out, operation, columns);
        if (product) rewriter_.replace(operation.first_result, out.reshape(*product, result.shape));
        return product.has_value();
    }

    std::optional<ValueId> multiply_floats(Builder& out, const Operation& operation,
                                           const Dim& columns) {
        const std::optional<Digest> weight = identity_of(operation.operands[1]);
        if (!weight) return std::nullopt;
        const ValueId strips = packed(*weight, Form::strips, [&] {
            return in_strips(out, out[operation.operands[1]], columns);
        });
        return multiply_by_strips(out, ir::Op::multiply, rows_of(out, out[operation.operands[0]]),
                                  strips);
    }

    std::optional<ValueId> multiply_bytes(Builder& out, const Operation& operation,
                                          const Dim& columns) {
        const auto product = has_dot_bytes_ ? ByteProduct::find(program_, operation) : std::nullopt;
        const auto weight =
            product ? identity_of(product->right().bytes, product->right().views) : std::nullopt;
        if (!weight) return std::nullopt;
        const ValueId strips = packed(*weight, Form::words, [&] {
            return in_strips(out, product->right_words(out), columns);
        });
        std::optional<ValueId> sums = product->column_sums(out);
        if (sums) sums = packed(*weight, Form::column_sums, [&] { return *sums; });
        const ValueId left = product->left_words(out);
        const ValueId dots = multiply_by_strips(out, ir::Op::dot_bytes, rows_of(out, left), strips);
        return product->finish(out, out.reshape(dots, program_.type(operation.first_result).shape),
                               left, sums);
    }

    // A GEMM reads each element of its left operand alone, so the padding is stored.
    ValueId padded_images(Builder& out, ValueId images, const ConvShape& conv) const {
        const auto& [down, across] = conv.axes;
        const ValueId twin = images_.twin_of(out, images);
        if (images_.has_twin(images) && always_equal(down.padding, 0) &&
            always_equal(across.padding, 0))
            return twin;
        const TensorType type{float32,
                              {conv.images, down.input + 2 * down.padding,
                               across.input + 2 * across.padding, conv.inputs_per_group}};
        const ValueId zeros = out.add(Constant{Number::from(0, float32)}, {}, type);
        const Pad pad{{0, down.padding, across.padding, 0}};
        return out.add(Copy{}, {out.add(pad, {twin, zeros}, type)}, type);
    }

    bool try_convolution(Builder& out, const Operation& operation) {
        const ConvShape& conv = std::get<Conv>(operation.primitive).shape;
        const TensorType& result = program_.type(operation.first_result);
        const std::optional<Digest> weight = identity_of(operation.operands[1]);
        const auto has_whole_windows = [](const ConvShape::Axis& axis) {
            return always_equal(axis.output,
                                (axis.input + 2 * axis.padding - (axis.window - 1) * axis.dilation -
                                 1) / axis.stride +
                                    1) &&
                   always_at_most(0, axis.padding);
        };
        if (result.dtype != float32 || !weight || !strip_width_for(conv.outputs_per_group) ||
            !std::ranges::all_of(conv.axes, has_whole_windows))
            return false;
        const ValueId strips = packed(*weight, Form::filters, [&] {
            return in_strips(out, out.permute(out[operation.operands[1]], {2, 3, 1, 0}),
                             conv.outputs_per_group);
        });
        const auto& [down, across] = conv.axes;
        const ValueId images = padded_images(out, operation.operands[0], conv);
        const Dims strides = contiguous_strides(out.type(images).shape);
        const Rows windows{images,
                           {conv.images, down.output, across.output, down.window, across.window,
                            conv.inputs_per_group},
                           {strides[0], strides[1] * down.stride, strides[2] * across.stride,
                            strides[1] * down.dilation, strides[2] * across.dilation, 1},
                           3};
        const ValueId sums = multiply_by_strips(out, ir::Op::multiply, windows, strips);
        images_.define(
            out, operation.first_result,
            out.reshape(sums, {conv.images, down.output, across.output, conv.outputs_per_group}));
        return true;
    }

    const Program& program_;
    ValueId first_weight_;
    bool has_dot_bytes_;
    Rewriter rewriter_;
    ChannelsLast images_;
    std::map<std::pair<Digest, Form>, ValueId> packed_;
};

}  // namespace

PackedProgram with_packed_weights(const Program& program, ValueId first_weight,
                                  const Target& target) {
    return WeightPacker(program, first_weight, target).run();
}

}  // namespace fusile::graph
