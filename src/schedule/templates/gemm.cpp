#include "schedule/templates/gemm.hpp"

namespace fusile::schedule {
namespace {

// Each level of a cascade adds up 32 sums of the level below.
constexpr int cascade_bits = 5;
constexpr int cascade_radix = 1 << cascade_bits;

}  // namespace

int cascade_levels(Dim blocks) {
    int levels = 1;
    for (; !known_at_most(blocks, cascade_radix); ++levels)
        blocks = ceil_div(blocks, cascade_radix);
    return levels;
}

void plan_gemm(const TemplateOp& op, const Gemm& gemm) {
    const Estimate work = Estimate(gemm.batches) * gemm.m * gemm.n * gemm.k;
    (op.is_on_cpu() ? plan_gemm_in_panels : plan_gemm_in_tiles)(op, gemm,
                                                                {.name = gemm.name,
                                                                 .schedule = {},
                                                                 .work = work,
                                                                 .reads = op.operands(),
                                                                 .writes = op.results()});
}

AccumulatorBlock::AccumulatorBlock(int rows, int columns, DType dtype) : sums_(rows) {
    for (std::vector<lang::Variable>& row : sums_) {
        for (int column = 0; column < columns; ++column) row.emplace_back(lang::constant(0, dtype));
    }
}

void AccumulatorBlock::for_each(
    const std::function<void(const lang::Variable&, int, int)>& visit) const {
    for (int row = 0; row < std::ssize(sums_); ++row) {
        for (int column = 0; column < std::ssize(sums_[row]); ++column)
            visit(sums_[row][column], row, column);
    }
}

void AccumulatorBlock::clear() const {
    for_each([](const lang::Variable& sum, int, int) { sum.set(0); });
}

// Each digit of the block's number counts the sums that its level holds. A level that is full
// carries into the next, as when a counter is incremented.
void AccumulatorBlock::cascade(const lang::Array& waiting, const Place& place, Expr block,
                               Expr is_last) const {
    const lang::Variable digits(block);
    const lang::Variable level(lang::constant(0, block.dtype()));
    const lang::Variable carries(lang::constant(true, bool_));
    lang::repeat(carries, [&] {
        const Expr at = level.get();
        const Expr digit = digits.get() & (cascade_radix - 1);
        lang::when(digit != 0, [&] {
            for_each([&](const lang::Variable& sum, int row, int column) {
                sum.set(sum.get() + waiting.load(place(at, row, column)));
            });
        });
        digits.set(digits.get() >> cascade_bits);
        carries.set(select(is_last, digits.get() != 0, digit == cascade_radix - 1));
        lang::when(!is_last && !carries.get(), [&] {
            for_each([&](const lang::Variable& sum, int row, int column) {
                waiting.store(place(at, row, column), sum.get());
            });
        });
        level.set(at + 1);
    });
}

void AccumulatorBlock::add_outer_product(std::span<const Expr> lefts,
                                         std::span<const Expr> rights) const {
    for (std::size_t row = 0; row < lefts.size(); ++row) {
        for (std::size_t column = 0; column < rights.size(); ++column) {
            const lang::Variable& sum = sums_[row][column];
            sum.set(is_inexact(lefts[row].dtype()) ? fma(lefts[row], rights[column], sum.get())
                                                   : lefts[row] * rights[column] + sum.get());
        }
    }
}

}  // namespace fusile::schedule
