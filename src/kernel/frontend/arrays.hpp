#pragma once

#include "kernel/frontend/kernel_tracer.hpp"

namespace fusile::frontend {

/// Converts a value to an int32 or an int64 index. A value too large for that becomes negative.
lang::Expr as_index(lang::Expr value);

/// Whether `index` is within the array, counted in its elements or its vectors.
lang::Expr is_within(KernelTracer& kernel, const UserArray& array, lang::Expr index);

/// Loads or stores consecutive scalars with the widest accesses that the device has.
std::vector<lang::Expr> load_run(const KernelTracer& kernel, const UserArray& array,
                                 lang::Expr first, int count, lang::Expr enabled);
void store_run(const KernelTracer& kernel, const UserArray& array, lang::Expr first,
               std::span<const lang::Expr> values, lang::Expr enabled);

}  // namespace fusile::frontend
