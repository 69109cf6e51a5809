// A GEMM whose operands can have any layout in memory. It serves both matmul and convolution.
#pragma once

#include <memory>

#include "schedule/templates/template_op.hpp"

namespace fusile::schedule {

/// A column's number, as a part that is the same in all of a CPU's lanes plus the lane's number. On
/// a GPU the second part is 0.
struct Column {
    lang::Expr start;
    lang::Expr lane;

    lang::Expr number() const { return start + lane; }
};

/// Reads the operands and writes the result, each in its own dtype. `step` is a position along K.
/// Where `exists` is false, the position may be out of range and a load gives 0.
class GemmOperands {
public:
    using Expr = lang::Expr;

    virtual ~GemmOperands() = default;
    virtual Expr left(Expr batch, Expr row, Expr step, Expr exists) const = 0;
    virtual Expr right(Expr batch, Expr step, Column column, Expr exists) const = 0;
    virtual void store(Expr batch, Expr row, Column column, Expr value, Expr exists) const = 0;
};

/// Multiplies `batches` pairs of matrices, each M x K by K x N.
struct Gemm {
    std::string name;
    Dim batches = 1;
    Dim m = 1;
    Dim n = 1;
    Dim k = 1;
    /// Whether each operand is contiguous along K.
    bool is_left_k_major = true;
    bool is_right_k_major = false;
    std::function<std::unique_ptr<GemmOperands>(const Bindings&)> operands;
};

/// Launches one kernel, which reads the op's operands and writes its result.
void plan_gemm(const TemplateOp& op, const Gemm& gemm);

/// A long chain of additions loses accuracy, so a large K is summed in blocks, and the blocks' sums
/// are added in a tree, the cascade. Returns the number of levels in that tree.
int cascade_levels(Dim blocks);

/// A block of accumulators in registers.
class AccumulatorBlock {
public:
    using Expr = lang::Expr;

    /// Starts the accumulators at zero.
    AccumulatorBlock(int rows, int columns, DType dtype);

    void add_outer_product(std::span<const Expr> lefts, std::span<const Expr> rights) const;
    Expr at(int row, int column) const { return sums_[row][column].get(); }
    void clear() const;

    /// Gives the index at which the partial sum of a row and a column is kept at each level.
    using Place = std::function<Expr(Expr level, int row, int column)>;

    /// Merges the accumulators, which hold the sums of block number `block` of K, with the partial
    /// sums of the earlier blocks in `waiting`. After the last block, the accumulators hold the
    /// totals.
    void cascade(const lang::Array& waiting, const Place& place, Expr block, Expr is_last) const;

private:
    void for_each(
        const std::function<void(const lang::Variable&, int row, int column)>& visit) const;

    std::vector<std::vector<lang::Variable>> sums_;
};

// The CPU's and the GPU's parts of `plan_gemm`. Each fills in the kernel's layout and launches it.
void plan_gemm_in_panels(const TemplateOp& op, const Gemm& gemm, TemplateKernel kernel);
void plan_gemm_in_tiles(const TemplateOp& op, const Gemm& gemm, TemplateKernel kernel);

}  // namespace fusile::schedule
