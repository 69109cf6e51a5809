// In attention, a thread owns a few rows of queries or of keys, and keeps them and their sums in
// shared memory. The whole group goes through the other operand's rows together, a few at a time,
// so one load of each element serves all threads. On a GPU several threads divide a row's features,
// because shared memory holds too few rows to occupy the device otherwise.
#pragma once

#include <functional>
#include <vector>

#include "schedule/templates/scores.hpp"

namespace fusile::schedule {

struct RowsTiling {
    /// `features` counts the elements that are kept for one row, over all tensors.
    RowsTiling(const TemplateOp& op, std::int64_t features);

    int rows_at_once() const { return group_size / threads_per_row; }
    int block_rows() const { return rows_at_once() * owned; }
    lang::Expr thread_in_row(DType index) const {
        return lang::local_id(index) & (threads_per_row - 1);
    }

    DType dtype;
    int threads_per_row = 1;
    int group_size;
    int owned;   // rows that a thread owns
    int others;  // rows of the other operand in one step
};

/// The rows of one tensor that this thread owns.
class OwnRows {
public:
    using Exprs = std::vector<lang::Expr>;
    using Grid = std::vector<Exprs>;  // by own row, and then by row of the other operand

    /// Starts the rows at zero.
    OwnRows(const RowsTiling& tiling, std::int64_t features);
    OwnRows(const RowsTiling& tiling, std::int64_t features, const Heads& source,
            const Exprs& starts);

    /// Returns the dot product of each own row with each of the other rows.
    Grid times(const Heads& others, const Exprs& starts) const;

    /// Scales each own row by its factor, if factors are given, and adds the weighted other rows to
    /// it.
    void add(const Grid& weights, const Heads& others, const Exprs& starts,
             const Exprs& factors = {}) const;

    /// Scales the rows by their factors, and stores those that exist in a row-major result.
    void write(const lang::Array& result, const Exprs& rows, const Exprs& exist,
               const Exprs& factors) const;

private:
    OwnRows(const RowsTiling& tiling, std::int64_t features, std::nullptr_t /*is_unfilled*/);

    lang::Expr place(lang::Expr feature, int row) const;
    lang::Expr in_row(lang::Expr feature) const;
    void for_each_element(const std::function<void(lang::Expr feature, int row)>& visit) const;
    void for_each_feature(const Heads& others, const Exprs& starts,
                          const std::function<void(lang::Expr, const Exprs&)>& visit) const;

    const RowsTiling& tiling_;
    std::int64_t features_;
    std::int64_t share_;  // features for each thread
    lang::Array shared_;
};

}  // namespace fusile::schedule
