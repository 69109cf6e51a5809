// In attention an invocation owns a few rows, of queries or else of keys, and keeps them and their
// sums in shared memory. The whole group goes through the other side's rows together, a few at a
// time, so each of those elements is one load for all. On a GPU a few invocations share a row's
// features, since shared memory has too few rows to occupy it otherwise.
#pragma once

#include <functional>
#include <vector>

#include "schedule/templates/scores.hpp"

namespace fusile::schedule {

struct RowsTiling {
    /// `features` is the sum over all that an invocation keeps of one row.
    RowsTiling(const Routine& routine, std::int64_t features);

    int teams() const { return group_size / team; }
    int block_rows() const { return teams() * owned; }
    lang::Expr member(DType index) const { return lang::local_id(index) & (team - 1); }

    DType dtype;
    int team = 1;  // the invocations that share a row
    int group_size;
    int owned;
    int others;
};

/// The invocation's rows of one tensor.
class OwnRows {
public:
    using Exprs = std::vector<lang::Expr>;
    using Grid = std::vector<Exprs>;  // by own row, and then by the other side's

    /// Zeros.
    OwnRows(const RowsTiling& tiling, std::int64_t features);
    OwnRows(const RowsTiling& tiling, std::int64_t features, const Heads& source,
            const Exprs& starts);

    /// Each row's product with each of the others.
    Grid times(const Heads& others, const Exprs& starts) const;

    /// Adds the others, weighted, to each row, after multiplying it by its factor if there are any.
    void add(const Grid& weights, const Heads& others, const Exprs& starts,
             const Exprs& factors = {}) const;

    /// To those rows of a row-major result that exist.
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
    std::int64_t share_;  // of one invocation
    lang::Array shared_;
};

}  // namespace fusile::schedule
