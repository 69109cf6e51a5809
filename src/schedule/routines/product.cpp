#include "schedule/routines/product.hpp"

namespace fusile::schedule {

void plan_product(const Routine& routine, const Product& product) {
    double work = 1;
    for (const std::int64_t extent :
         {product.batches, product.rows, product.columns, product.depth})
        work *= static_cast<double>(extent);
    (routine.is_on_cpu() ? plan_product_in_panels : plan_product_in_tiles)(
        routine, product,
        {.name = product.name,
         .schedule = {},
         .work = work,
         .reads = routine.operands(),
         .writes = routine.results()});
}

SumBlock::SumBlock(int rows, int columns, const std::function<Expr(int, int)>& initial)
    : sums_(rows) {
    for (int row = 0; row < rows; ++row) {
        for (int column = 0; column < columns; ++column)
            sums_[row].emplace_back(initial(row, column));
    }
}

void SumBlock::add_outer_product(std::span<const Expr> lefts, std::span<const Expr> rights) const {
    for (std::size_t row = 0; row < lefts.size(); ++row) {
        for (std::size_t column = 0; column < rights.size(); ++column) {
            const lang::Variable& sum = sums_[row][column];
            sum.set(is_inexact(lefts[row].dtype()) ? fma(lefts[row], rights[column], sum.get())
                                                   : lefts[row] * rights[column] + sum.get());
        }
    }
}

}  // namespace fusile::schedule
