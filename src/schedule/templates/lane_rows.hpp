// A row of memory for each lane of a CPU's vector. Accessing them lane by lane would take an
// instruction for each element, so they move as whole vectors, which are transposed in registers.
#pragma once

#include <functional>
#include <vector>

#include "kernel/dsl/control.hpp"
#include "kernel/dsl/memory.hpp"

namespace fusile::schedule {

class LaneRows {
public:
    struct Row {
        lang::Expr start;
        lang::Expr exists;
    };

    /// The group is one vector. `row_of` gets the number of each lane, as a constant.
    LaneRows(lang::Array array, std::int64_t length, int lanes,
             const std::function<Row(std::int64_t)>& row_of);

    /// These take elements of each row from `first` on, and no more than there are lanes.
    std::vector<lang::Expr> load(lang::Expr first, int count) const;
    void store(lang::Expr first, std::vector<lang::Expr> elements) const;

    /// Calls `body(first, count)` for each such piece of the rows, in a loop.
    void for_each_piece(const std::function<void(lang::Expr, int)>& body) const;

private:
    lang::Expr lane() const { return lang::local_id(rows_[0].start.dtype()); }
    lang::Expr is_enabled(const Row& row, int count) const;

    lang::Array array_;
    std::int64_t length_;
    std::vector<Row> rows_;
};

}  // namespace fusile::schedule
