// A subgroup's lanes form a grid over the accumulator matrix. Each lane holds evenly spaced rows,
// and evenly spaced runs of columns in those. With 32 lanes that is the tensor cores' own layout,
// which has 8 x 4 lanes and runs of 2.
//
// For tensor cores an operand is four blocks of 8 x 8, ordered down and then across, and a lane
// holds one word with a pair of elements from each. Otherwise a lane holds all the rows of the left
// operand and all the columns of the right that its sums need, so that no lane waits for another.

#include <algorithm>

#include "kernel/dsl/blocks.hpp"
#include "kernel/dsl/control.hpp"
#include "kernel/frontend/arrays.hpp"

namespace fusile::detail {
namespace {

using frontend::expr;
using frontend::id_of;
using frontend::KernelTracer;
using lang::Expr;

constexpr int block_side = 8;

struct LaneGrid {
    explicit LaneGrid(const Target& target)
        : lanes(target.subgroup_size),
          across(std::min(lanes, target.processor == Processor::cpu ? matrix_side : 4)),
          run(target.processor == Processor::cpu ? 1 : 2) {}

    int rows() const { return matrix_side * across / lanes; }
    int columns() const { return matrix_side / across; }

    Expr lane() const { return lang::local_id(int32) % lanes; }
    Expr row(int i) const {
        return across == lanes ? lang::constant(i, int32) : lane() / across + i * (lanes / across);
    }
    Expr column(int j) const {
        return (across == lanes ? lane() : lane() % across) * run +
               (j / run * across * run + j % run);
    }

    int lanes;
    int across;
    int run;
};

bool goes_to_tensor_cores(const KernelTracer& kernel, MatrixUse use, DType dtype) {
    return kernel.target().features.tensor_cores && is_half(dtype) && use != MatrixUse::sum;
}

/// A matrix in an array, whose bounds are checked once.
class MatrixInMemory {
public:
    MatrixInMemory(KernelTracer& kernel, const MatrixPlace& place)
        : array(kernel.array(place.array)),
          is_row_major(place.order == MatrixOrder::row_major),
          first_(frontend::as_index(expr(place.first.id))),
          stride_(cast(expr(place.stride.id), first_.dtype())) {
        kernel.enter_subgroup_op(place.first.site);
        const Expr is_aligned = ((first_ | stride_) & (block_side - 1)) == 0;
        const Expr last = first_ + stride_ * (matrix_side - 1);
        enabled =
            kernel.admit(is_aligned && is_within(kernel, array, minimum(first_, last)) &&
                             is_within(kernel, array, maximum(first_, last) + (matrix_side - 1)),
                         place.first.site);
        if (kernel.target().features.finds_faults) first_ = select(is_aligned, first_, -block_side);
    }

    Expr in_line(Expr line, Expr position) const {
        return first_ + cast(line, first_.dtype()) * stride_ + cast(position, first_.dtype());
    }
    Expr place(Expr row, Expr column) const {
        return is_row_major ? in_line(row, column) : in_line(column, row);
    }
    Expr at(Expr row, Expr column) const { return array.storage.load(place(row, column), enabled); }

    const frontend::UserArray& array;
    bool is_row_major;
    Expr enabled = true;

private:
    Expr first_;
    Expr stride_;
};

std::vector<Expr> load_blocks(const LaneGrid& grid, const MatrixInMemory& matrix, bool is_left) {
    const Expr lane = grid.lane();
    if (matrix.array.space == ir::Space::shared) {
        const Expr start = matrix.is_row_major
                               ? matrix.in_line(lane % matrix_side, lane / matrix_side * block_side)
                               : matrix.in_line(lane / matrix_side * block_side + lane % block_side,
                                                lane & block_side);
        return lang::load_blocks(matrix.array.storage, select(matrix.enabled, start, 0),
                                 matrix.is_row_major != is_left);
    }
    std::vector<Expr> words;
    for (int block = 0; block < 4; ++block) {
        const auto half = [&](int which) {
            const Expr row = is_left ? grid.row(0) : grid.column(which);
            const Expr column = is_left ? grid.column(which) : grid.row(0);
            return matrix.at(row + block % 2 * block_side, column + block / 2 * block_side);
        };
        words.push_back(pair_in_word(half(0), half(1)));
    }
    return words;
}

Fragment fragment_of(const std::vector<Expr>& values) {
    Fragment fragment;
    for (const Expr value : values) fragment.emplace_back(id_of(value));
    return fragment;
}

std::vector<Expr> values_of(const Fragment& fragment) {
    std::vector<Expr> values;
    for (const Traced& value : fragment) values.push_back(expr(value.get()));
    return values;
}

void multiply_blocks(const std::vector<Expr>& a, const std::vector<Expr>& b, std::vector<Expr>& c,
                     DType operand_dtype) {
    for (int half = 0; half < 2; ++half) {
        const std::array places = {2 * half, 2 * half + 1, 4 + 2 * half, 5 + 2 * half};
        const std::vector<Expr> sums = lang::multiply_blocks(
            operand_dtype, a, std::span(b).subspan(2 * half, 2),
            std::array{c[places[0]], c[places[1]], c[places[2]], c[places[3]]});
        for (std::size_t i = 0; i < places.size(); ++i) c[places[i]] = sums[i];
    }
}

}  // namespace

Fragment filled_matrix(MatrixUse use, Id id) {
    const KernelTracer& kernel = KernelTracer::current("matrices");
    const LaneGrid grid(kernel.target());
    const Expr value = expr(id);
    if (goes_to_tensor_cores(kernel, use, value.dtype()))
        return fragment_of(std::vector(4, pair_in_word(value, value)));
    return fragment_of(std::vector((use == MatrixUse::right ? matrix_side : grid.rows()) *
                                       (use == MatrixUse::left ? matrix_side : grid.columns()),
                                   value));
}

Fragment load_matrix(MatrixUse use, const MatrixPlace& place) {
    KernelTracer& kernel = KernelTracer::current("matrices");
    const LaneGrid grid(kernel.target());
    const MatrixInMemory matrix(kernel, place);
    if (goes_to_tensor_cores(kernel, use, matrix.array.storage.dtype()))
        return fragment_of(load_blocks(grid, matrix, use == MatrixUse::left));
    std::vector<Expr> values;
    for (int i = 0; i < (use == MatrixUse::right ? matrix_side : grid.rows()); ++i) {
        for (int j = 0; j < (use == MatrixUse::left ? matrix_side : grid.columns()); ++j)
            values.push_back(matrix.at(use == MatrixUse::right ? i : grid.row(i),
                                       use == MatrixUse::left ? j : grid.column(j)));
    }
    return fragment_of(values);
}

void store_matrix(const Fragment& sums, const MatrixPlace& place) {
    KernelTracer& kernel = KernelTracer::current("matrices");
    const LaneGrid grid(kernel.target());
    const MatrixInMemory matrix(kernel, place);
    const std::vector<Expr> values = values_of(sums);
    const int run = matrix.is_row_major ? grid.run : 1;
    for (int i = 0; i < grid.rows(); ++i) {
        for (int j = 0; j < grid.columns(); j += run) {
            store_run(kernel, matrix.array, matrix.place(grid.row(i), grid.column(j)),
                      std::span(values).subspan(i * grid.columns() + j, run), matrix.enabled);
        }
    }
}

void add_product(Fragment& sums, const Fragment& left, const Fragment& right, DType operand_dtype,
                 CallSite site) {
    KernelTracer& kernel = KernelTracer::current("matrices");
    kernel.enter_subgroup_op(site);
    const LaneGrid grid(kernel.target());
    std::vector<Expr> a = values_of(left);
    std::vector<Expr> b = values_of(right);
    std::vector<Expr> c = values_of(sums);
    if (goes_to_tensor_cores(kernel, MatrixUse::left, operand_dtype)) {
        multiply_blocks(a, b, c, operand_dtype);
    } else {
        const DType dtype = c[0].dtype();
        for (Expr& value : b) value = cast(value, dtype);
        for (int step = 0; step < matrix_side; ++step) {
            for (int i = 0; i < grid.rows(); ++i) {
                const Expr x = cast(a[i * matrix_side + step], dtype);
                for (int j = 0; j < grid.columns(); ++j) {
                    const Expr y = b[step * grid.columns() + j];
                    Expr& sum = c[i * grid.columns() + j];
                    sum = is_float(dtype) ? lang::fma(x, y, sum) : x * y + sum;
                }
            }
        }
    }
    for (std::size_t i = 0; i < c.size(); ++i) sums[i] = Traced(id_of(c[i]));
}

}  // namespace fusile::detail
