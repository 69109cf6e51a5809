#include "ops/elimination.hpp"

#include <fusile/creation.hpp>
#include <fusile/joining.hpp>

#include "ops/gathering.hpp"
#include "ops/matrices.hpp"
#include "ops/small_matrices.hpp"

namespace fusile::elimination {
namespace {

using Kind = EliminationKind;
namespace small = lang::small;

constexpr std::int64_t max_elementwise_side = 4;
// A system of this order and as many right sides about fills a GPU thread's registers.
constexpr std::int64_t max_unrolled_side = 12;
// Larger blocks need fewer launches, but pad a small matrix too much.
constexpr std::int64_t min_order_for_large_blocks = 256;

bool have_sides_up_to(std::span<const Tensor> operands, std::int64_t side) {
    return std::ranges::all_of(operands,
                               [&](const Tensor& x) { return known_at_most(x.dim(-1), side); });
}

bool is_unrolled(std::span<const Tensor> operands) {
    return have_sides_up_to(operands,
                            max_unrolled_side / (is_complex(operands[0].dtype()) ? 2 : 1));
}

// The tiniest matrices take any number of right sides, by treating each as a system of its own.
std::optional<Tensor> solve_unrolled(const Call& call, const Tensor& a, const Tensor& b,
                                     small::Matrix (*solver)(const small::Matrix&,
                                                             const small::Matrix&)) {
    const auto formula = [&](const SmallMatrices& x) { return SmallMatrices{solver(x[0], x[1])}; };
    if (is_elementwise({&a, 1}) && !is_elementwise({&b, 1})) {
        const Tensor columns = expand_dims(matrix_transpose(b), -1);
        Dims shape = columns.dims();
        shape.back() = a.dim(-1);
        const std::array systems = {call.expand(expand_dims(a, -3), shape), columns};
        return matrix_transpose(squeeze(map_matrices(call, systems, formula)[0], -1));
    }
    if (!is_unrolled(std::array{a, b})) return std::nullopt;
    return map_matrices(call, std::array{a, b}, formula)[0];
}

/// Brings matrices to the form that the blocked kernels take: one batch axis, and whole blocks.
class Blocks {
public:
    Blocks(const Call& call, const Tensor& a)
        : call_(call),
          batch_(a.dims().begin(), a.dims().end() - 2),
          order_(a.dim(-1).value()),
          block_(order_ >= min_order_for_large_blocks && !is_complex(a.dtype()) ? 32 : 16),
          spare_(round_up(order_, block_) - order_) {}

    /// With an identity in the corner that is added.
    Tensor square(const Tensor& a) const {
        const Tensor padded = pad(flat(a), {{}, {0, spare_}, {0, spare_}});
        const Tensor row = call_.positions(padded, 1);
        return spare_ == 0 ? padded
                           : where(row >= order_ && row == call_.positions(padded, 2), 1, padded);
    }
    Tensor sides(const Tensor& b) const { return pad(flat(b), {{}, {0, spare_}, {}}); }

    Tensor eliminate(Kind kind, const std::vector<Tensor>& operands) const {
        return call_.add(graph::Elimination{kind, block_}, operands,
                         {{operands.back().dtype(), operands.back().dims()}});
    }

    /// Cuts the padding off, and gives the batch its shape again.
    Tensor restored(const Tensor& x, const Dim& rows, const Dim& columns) const {
        Dims shape = batch_;
        shape.insert(shape.end(), {rows, columns});
        return call_.reshape(narrow(narrow(x, 1, 0, rows), 2, 0, columns), shape);
    }

private:
    Tensor flat(const Tensor& x) const {
        return call_.reshape(x, {element_count(batch_), order_, x.dim(-1)});
    }

    const Call& call_;
    Dims batch_;
    std::int64_t order_;
    int block_;
    std::int64_t spare_;
};

struct LuFactors {
    Tensor packed;
    Tensor sources;  // as one row
};

LuFactors lu_in_blocks(const Call& call, const Tensor& a) {
    const Blocks blocks(call, a);
    const Tensor columns = matrix_transpose(blocks.square(a));
    const Dim& padded = columns.dim(2);
    const Tensor numbers =
        call.expand(call.cast(call.positions(columns, 2), a.dtype()), {columns.dim(0), 1, padded});
    const Tensor work = blocks.eliminate(Kind::lu, {concat({columns, numbers}, 1)});
    return {blocks.restored(matrix_transpose(work), a.dim(-1), a.dim(-1)),
            blocks.restored(narrow(work, 1, padded, 1), 1, a.dim(-1))};
}

}  // namespace

bool is_elementwise(std::span<const Tensor> operands) {
    return have_sides_up_to(operands, max_elementwise_side);
}

Tensor lu(const Call& call, const Tensor& a) {
    if (is_unrolled({&a, 1}))
        return map_matrices(call, {&a, 1}, [](const SmallMatrices& x) {
            return SmallMatrices{small::lu(x[0])};
        })[0];
    const auto [packed, sources] = lu_in_blocks(call, a);
    return concat({packed, sources}, -2);
}

Tensor solve(const Call& call, const Tensor& a, const Tensor& b) {
    if (auto x = solve_unrolled(
            call, a, b, [](const auto& m, const auto& sides) { return small::solve(m, sides); }))
        return *x;
    const auto [packed, sources] = lu_in_blocks(call, a);
    const Tensor shuffled =
        take_along_unchecked(call, b, astype(real(matrix_transpose(sources)), int32), -2);
    const Tensor is_diagonal = eye(a.dim(-1), {.dtype = bool_}, a.device());
    const Tensor y = solve_lower(call, where(is_diagonal, 1, packed), shuffled);
    return flip(solve_lower(call, flip(packed, {-2, -1}), flip(y, -2)), -2);
}

Tensor solve_lower(const Call& call, const Tensor& a, const Tensor& b) {
    if (auto x = solve_unrolled(call, a, b, [](const auto& m, const auto& sides) {
            return small::solve_lower(m, sides);
        }))
        return *x;
    const Blocks blocks(call, a);
    return blocks.restored(blocks.eliminate(Kind::substitute, {blocks.square(a), blocks.sides(b)}),
                           b.dim(-2), b.dim(-1));
}

Tensor cholesky(const Call& call, const Tensor& a) {
    if (is_unrolled({&a, 1}))
        return map_matrices(call, {&a, 1}, [](const SmallMatrices& x) {
            return SmallMatrices{small::cholesky(x[0])};
        })[0];
    const Blocks blocks(call, a);
    const Tensor upper = blocks.eliminate(Kind::cholesky, {adjoint(blocks.square(a))});
    return tril(blocks.restored(adjoint(upper), a.dim(-1), a.dim(-1)));
}

}  // namespace fusile::elimination
