#include "transforms/slice_sum.hpp"

#include <algorithm>

#include "ops/pieces.hpp"
#include "transforms/lists.hpp"

namespace fusile::transforms {
namespace {

// Trying every row for each slice would take quadratic time.
constexpr std::ptrdiff_t max_rows_tried = 64;

}  // namespace

bool SliceSum::Row::can_take(const Part& part) const {
    for (int other = 0; other < part.values.ndim(); ++other) {
        if (other != axis && (!known_equal(part.starts[other], parts[0].starts[other]) ||
                              !known_equal(part.values.dim(other), parts[0].values.dim(other))))
            return false;
    }
    return known_at_most(end(), part.starts[axis]);
}

int SliceSum::first_cut_axis(const Part& part) const {
    int axis = 0;
    while (axis + 1 < std::ssize(shape_) && known_equal(part.values.dim(axis), shape_[axis]))
        ++axis;
    return axis;
}

Tensor SliceSum::spread(const Call& call, const Row& row) const {
    Tensors pieces;
    Dim end = row.parts[0].starts[row.axis];
    for (const auto& [starts, values] : row.parts) {
        Dims gap = values.dims();
        gap[row.axis] = starts[row.axis] - end;
        pieces.push_back(call.constant({values.dtype()}, gap, values.device()));
        pieces.push_back(values);
        end = starts[row.axis] + values.dim(row.axis);
    }
    return among_zeros(call, add_concat(call, pieces, row.axis), row.parts[0].starts, shape_);
}

Tensor SliceSum::added_to(Tensor sum) && {
    std::ranges::stable_sort(parts_, [](const Part& a, const Part& b) {
        return std::ranges::lexicographical_compare(a.starts, b.starts, {}, example_of, example_of);
    });
    const Call call(origin_);
    std::vector<Part> distinct;
    for (Part& part : parts_) {
        if (!distinct.empty() && known_equal(distinct.back().starts, part.starts) &&
            known_equal(distinct.back().values.dims(), part.values.dims())) {
            distinct.back().values = plus(distinct.back().values, part.values);
        } else {
            distinct.push_back(std::move(part));
        }
    }
    std::vector<Row> rows;
    for (Part& part : distinct) {
        const auto last_tried = rows.rbegin() + std::min(std::ssize(rows), max_rows_tried);
        const auto found = std::find_if(rows.rbegin(), last_tried,
                                        [&](const Row& row) { return row.can_take(part); });
        Row& row = found != last_tried ? *found : rows.emplace_back(Row{first_cut_axis(part), {}});
        row.parts.push_back(std::move(part));
    }
    for (const Row& row : rows) sum = plus(sum, spread(call, row));
    return sum;
}

}  // namespace fusile::transforms
