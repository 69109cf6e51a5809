// Tensor-core instructions (ldmatrix, mma) and asynchronous copies. kernel/ir/kernel.hpp defines
// them.
#pragma once

#include "kernel/dsl/memory.hpp"

namespace fusile::lang {

/// Packs two 16-bit values into a uint32.
Expr pair_in_word(Expr low, Expr high);

/// Rounds two float32s to a 16-bit dtype, and packs them likewise.
Expr round_pair(Expr low, Expr high, DType dtype);

std::vector<Expr> load_blocks(const Array& shared, Expr index, bool transposed);
std::vector<Expr> multiply_blocks(DType operand_dtype, std::span<const Expr> left,
                                  std::span<const Expr> right, std::span<const Expr> sums);

/// Starts to copy 16 bytes to shared memory. Zeros are written instead where `enabled` is false.
void copy_async(const Array& to, Expr to_index, const Array& from, Expr from_index, Expr enabled);
void commit_copies();
void wait_for_copies(int batches_left);

}  // namespace fusile::lang
