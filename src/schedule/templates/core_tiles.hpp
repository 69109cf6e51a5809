// What the attention kernels on tensor cores share. A warpgroup owns 64 rows, of queries or of
// keys, and the group copies the other side to shared memory a block ahead.
#pragma once

#include "kernel/dsl/blocks.hpp"
#include "kernel/dsl/tile_products.hpp"
#include "schedule/templates/scores.hpp"

namespace fusile::schedule {

/// Whether tensor cores can take these operands, each of which has rows of features.
bool suits_tensor_cores(const TemplateOp& op, std::initializer_list<int> operands);

/// Names the schedule and sizes the launch, for groups that own `rows` of each of `heads`.
TemplateKernel on_tensor_cores(TemplateKernel kernel, const Dim& heads, const Dim& rows,
                               int block_rows, int block_columns, int warpgroups);

/// Waits until all that the group has fetched is there.
inline void await_copies() {
    lang::wait_for_copies(0);
    lang::barrier();
}

/// The rows of one head of an operand.
struct HeadRows {
    /// The group starts to copy rows from `first` on. Those past the end become zeros.
    void fetch(const lang::TileRows& tile, lang::Expr first) const;
    /// The 64 rows from `first` on. They are loaded into registers, or else the group starts to
    /// copy them to a new tile.
    lang::LeftOperand as_left_operand(lang::Expr first, bool in_registers) const;

    const Heads& operand;
    lang::Expr batch;
    lang::Expr head;
    lang::Expr length;
    int features;
};

/// Stores one of a thread's two rows of sums, times a factor, as row `row` of the result.
void store_half(const lang::Accumulator& sums, int half, lang::Expr factor,
                const lang::Array& result, lang::Expr row, lang::Expr exists);

/// These launch kernels on tensor cores, if those can take the operands.
bool try_tensor_cores(const TemplateOp& op, const graph::Attention& attention,
                      const TemplateKernel& kernel);
bool try_specialised_warpgroups(const TemplateOp& op, const graph::Attention& attention,
                                TemplateKernel kernel);
bool try_tensor_cores_for_vjp(const TemplateOp& op, const graph::Attention& attention,
                              const TemplateKernel& for_queries, const TemplateKernel& for_keys);

}  // namespace fusile::schedule
