// What a target with tensor cores can do besides. kernel/ir/kernel.hpp has the meanings.
#pragma once

#include "kernel/dsl/memory.hpp"

namespace fusile::lang {

/// Two 16-bit values.
Expr pair_in_word(Expr low, Expr high);

std::vector<Expr> load_blocks(const Array& shared, Expr index, bool transposed);
std::vector<Expr> multiply_blocks(DType factor, std::span<const Expr> left,
                                  std::span<const Expr> right, std::span<const Expr> sums);

/// Of 16 bytes, which are zeros unless `enabled`.
void copy_async(const Array& to, Expr to_index, const Array& from, Expr from_index, Expr enabled);
void commit_copies();
void wait_for_copies(int batches_left);

}  // namespace fusile::lang
