#include <algorithm>

#include <fmt/core.h>

#include "support/program_writer.hpp"

namespace fusile::testing {
namespace {

struct Along {
    ProgramWriter& writer;
    Drawn x;
    int axis;

    std::int64_t extent() const { return x.shape()[axis]; }
    /// A length for the axis that keeps the result small.
    std::int64_t other_extent() const {
        return std::min(writer.any_extent(),
                        std::max<std::int64_t>(max_drawn_size * extent() / x.size(), 1));
    }
    Shape shape_with(std::int64_t length) const {
        Shape shape = x.shape();
        shape[axis] = length;
        return shape;
    }

    Drawn indices(const Shape& shape) const {
        const auto end = static_cast<int>(std::min<std::int64_t>(extent(), 100));
        const DType dtype = writer.pick(std::array{int64, int64, int32, int8, uint8});
        return writer.input(dtype, shape, dtype == uint8 ? 0 : -end, end - 1);
    }

    Drawn list_of_indices() const {
        const std::int64_t count = other_extent();
        return indices(x.ndim() < 4 && count % 2 == 0 ? Shape{2, count / 2} : Shape{count});
    }

    Drawn values(const Shape& shape) const {
        const auto same = std::ranges::find(writer.pool, shape, &Drawn::shape);
        return same != writer.pool.end() ? writer.cast(writer.cast(*same, int8), x.dtype())
                                         : writer.input(x.dtype(), shape, 0, 9);
    }

    Drawn note(const std::string& name, std::vector<Drawn> others,
               const std::function<Tensor(const Tensors&, int)>& op, reference::Array array) const {
        others.insert(others.begin(), x);
        return writer.note(
            fmt::format("{} along {}", name, axis), others,
            [op, given = axis](const Tensors& v) { return op(v, given); }, std::move(array));
    }
};

Drawn sliced(const Along& on) {
    const std::int64_t step = on.writer.pick(std::array{1, 1, 1, -1, 2, -3});
    const std::int64_t skipped = std::min<std::int64_t>(on.writer.below(3), on.extent() - 1);
    const std::int64_t first = step > 0 ? skipped : on.extent() - 1 - skipped;
    const std::int64_t count = (on.extent() - 1 - skipped) / std::abs(step) + 1;
    std::vector<Slice> slices(on.axis + 1);
    slices[on.axis] = {.start = first, .step = step};
    return on.note(
        fmt::format("slice[{}::{}]", first, step), {},
        [=](const Tensors& v, int) { return slice(v[0], slices); },
        reference::stride(on.x.array, on.axis, first, step, count));
}

Drawn gathered(const Along& on) {
    const Drawn indices = on.list_of_indices();
    return on.note(
        "take", {indices}, [](const Tensors& v, int axis) { return take(v[0], v[1], axis); },
        reference::take(on.x.array, indices.array, on.axis));
}

Drawn gathered_by_line(const Along& on) {
    const Drawn indices = on.indices(on.shape_with(on.other_extent()));
    return on.note(
        "take_along_axis", {indices},
        [](const Tensors& v, int axis) { return take_along_axis(v[0], v[1], axis); },
        reference::take_along_axis(on.x.array, indices.array, on.axis));
}

Drawn scattered(const Along& on) {
    const Drawn indices = on.list_of_indices();
    const Drawn values = on.values(reference::take(on.x.array, indices.array, on.axis).shape);
    return on.note(
        "index_add", {indices, values},
        [](const Tensors& v, int axis) { return index_add(v[0], v[1], v[2], axis); },
        reference::index_add(on.x.array, indices.array, values.array, on.axis));
}

Drawn patched(const Along& on) {
    const std::int64_t start = on.writer.below(on.extent());
    const std::int64_t end = start + 1 + on.writer.below(on.extent() - start);
    const Drawn values = on.values(on.shape_with(end - start));
    return on.note(
        fmt::format("slice_scatter[{}]", start), {values},
        [=](const Tensors& v, int axis) { return slice_scatter(v[0], v[1], axis, start); },
        reference::concat({reference::stride(on.x.array, on.axis, 0, 1, start), values.array,
                           reference::stride(on.x.array, on.axis, end, 1, on.extent() - end)},
                          on.axis));
}

Drawn joined(const Along& on) {
    const Drawn other =
        on.values(on.shape_with(on.writer.below(2) == 0 ? on.extent() : on.other_extent()));
    return on.note(
        "concat", {other}, [](const Tensors& v, int axis) { return concat(v, axis); },
        reference::concat({on.x.array, other.array}, on.axis));
}

Drawn padded(const Along& on) {
    const auto mode = static_cast<PadMode>(on.writer.below(4));
    std::vector<Padding> widths(on.x.ndim());
    widths[on.axis] = {on.writer.below(4), on.writer.below(4)};
    return on.note(
        fmt::format("pad[mode {}, {}]", static_cast<int>(mode), widths[on.axis].before.value()), {},
        [=](const Tensors& v, int) { return pad(v[0], widths, {mode}); },
        reference::pad(on.x.array, on.axis, widths[on.axis], mode));
}

Drawn rolled(const Along& on) {
    const std::int64_t shift = on.writer.below(on.extent());
    const std::int64_t cut = on.extent() - shift;
    return on.note(
        fmt::format("roll[{}]", shift), {},
        [=](const Tensors& v, int axis) { return roll(v[0], shift, axis); },
        reference::concat({reference::stride(on.x.array, on.axis, cut, 1, shift),
                           reference::stride(on.x.array, on.axis, 0, 1, cut)},
                          on.axis));
}

Drawn accumulated(const Along& on) {
    return on.note(
        "cumulative_sum", {}, [](const Tensors& v, int axis) { return cumulative_sum(v[0], axis); },
        reference::cumulative_sum(on.x.array, on.axis));
}

Drawn sorted(const Along& on) {
    const SortOptions options{.descending = on.writer.below(2) == 0};
    const reference::Array order = reference::argsort(on.x.array, on.axis, options.descending);
    if (on.writer.below(2) == 0)
        return on.note(
            "argsort", {}, [=](const Tensors& v, int axis) { return argsort(v[0], axis, options); },
            order);
    return on.note(
        "sort", {}, [=](const Tensors& v, int axis) { return sort(v[0], axis, options); },
        reference::take_along_axis(on.x.array, order, on.axis));
}

// Over the last axis, whichever was drawn.
Drawn multiplied(const Along& drawn) {
    const Along on{drawn.writer, drawn.writer.numeric(drawn.x), drawn.x.ndim() - 1};
    const std::int64_t columns = std::min(on.other_extent(), 4 * max_drawn_size / on.extent());
    const Drawn factor = on.writer.input(on.x.dtype(), {on.extent(), columns},
                                         to_string(on.x.dtype()).starts_with('u') ? 0 : -3, 3);
    return on.note(
        "matmul", {factor}, [](const Tensors& v, int) { return matmul(v[0], v[1]); },
        reference::matmul(on.x.array, factor.array));
}

// The axis becomes the channels, and those after it the positions.
Drawn convolved(const Along& drawn) {
    ProgramWriter& writer = drawn.writer;
    const Shape& shape = drawn.x.shape();
    const std::int64_t batch = reference::size_of({shape.begin(), shape.begin() + drawn.axis});
    const std::int64_t length = drawn.x.size() / batch / drawn.extent();
    const DType dtype = drawn.x.dtype() == float64 ? float64 : float32;
    const Along on{
        writer, writer.reshaped(writer.cast(drawn.x, dtype), {batch, drawn.extent(), length}), 1};
    const std::int64_t padding = writer.below(2);
    const std::int64_t window = std::min<std::int64_t>(1 + writer.below(3), length + 2 * padding);
    const Conv1dOptions options{.stride = 1 + writer.below(2), .padding = padding};
    const std::int64_t outputs = std::clamp<std::int64_t>(on.other_extent(), 1, 17);
    const Drawn weights = writer.input(dtype, {outputs, on.extent(), window}, -3, 3);
    return on.note(
        fmt::format("conv1d[stride {}, padding {}]", options.stride, padding), {weights},
        [=](const Tensors& v, int) {
            // cuDNN's Winograd and Fourier algorithms only come near a whole number.
            const Tensor near = conv1d(v[0], v[1], options);
            return near + detach(round(near) - near);
        },
        reference::conv1d(on.x.array, weights.array, options.stride, padding));
}

}  // namespace

Drawn any_op_along(ProgramWriter& writer, const Drawn& x, int axis) {
    constexpr std::array moves = {sliced,  sliced, sliced, gathered, gathered, gathered_by_line,
                                  patched, joined, padded, rolled,   sorted};
    constexpr std::array sums = {scattered,  scattered,  accumulated,
                                 multiplied, multiplied, convolved};
    if (writer.below(3) > 0) return writer.pick(moves)({writer, x, axis});
    const auto op = writer.pick(sums);
    return op({writer, writer.summable(x), axis});
}

}  // namespace fusile::testing
