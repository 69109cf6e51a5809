// Matrix products whose factors can lie in memory in any way. A convolution is one.
#pragma once

#include <memory>

#include "schedule/templates/routine.hpp"

namespace fusile::schedule {

/// A column, as a part that all of a CPU's lanes share and a part that counts them. On a GPU the
/// second is 0.
struct Column {
    lang::Expr start;
    lang::Expr lane;

    lang::Expr number() const { return start + lane; }
};

/// Reads the factors and writes the result, in their own dtypes. Where `exists` is false the place
/// may be out of range, and a factor is 0.
class Factors {
public:
    using Expr = lang::Expr;

    virtual ~Factors() = default;
    virtual Expr left(Expr batch, Expr row, Expr step, Expr exists) const = 0;
    virtual Expr right(Expr batch, Expr step, Column column, Expr exists) const = 0;
    virtual void store(Expr batch, Expr row, Column column, Expr value, Expr exists) const = 0;
};

struct Product {
    std::string name;
    Dim batches = 1;
    Dim rows = 1;
    Dim columns = 1;
    Dim depth = 1;
    /// Whether a factor's neighbouring steps are neighbours in memory.
    bool left_lies_along_depth = true;
    bool right_lies_along_depth = false;
    std::function<std::unique_ptr<Factors>(const Bindings&)> factors;
};

/// Launches one kernel, which reads the routine's operands and writes its result.
void plan_product(const Routine& routine, const Product& product);

/// A long chain of additions loses accuracy, so a deep product is summed in blocks, and the blocks'
/// sums in a tree. This is the number of that tree's levels.
int cascade_levels(Dim blocks);

/// A block of sums in registers.
class SumBlock {
public:
    using Expr = lang::Expr;

    /// Zeros.
    SumBlock(int rows, int columns, DType dtype);

    void add_outer_product(std::span<const Expr> lefts, std::span<const Expr> rights) const;
    Expr at(int row, int column) const { return sums_[row][column].get(); }
    void clear() const;

    /// Where the sum at a row and a column waits at each level.
    using Place = std::function<Expr(Expr level, int row, int column)>;

    /// These are the sums of just one block of the depth, whose number is `block`. They join those
    /// of the earlier blocks in `waiting`. After the last block they are the totals.
    void cascade(const lang::Array& waiting, const Place& place, Expr block, Expr is_last) const;

private:
    void for_each(
        const std::function<void(const lang::Variable&, int row, int column)>& visit) const;

    std::vector<std::vector<lang::Variable>> sums_;
};

// The two halves of `plan_product`. They fill in the kernel's layout.
void plan_product_in_panels(const Routine& routine, const Product& product, RoutineKernel kernel);
void plan_product_in_tiles(const Routine& routine, const Product& product, RoutineKernel kernel);

}  // namespace fusile::schedule
