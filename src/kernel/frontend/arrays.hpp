#pragma once

#include "kernel/frontend/kernel_tracer.hpp"

namespace fusile::frontend {

/// As an int32 or an int64. A value past either's range becomes negative.
lang::Expr as_index(lang::Expr value);

/// Whether `index` is not negative, and the array has so many of its elements or vectors.
lang::Expr is_within(KernelTracer& kernel, const UserArray& array, lang::Expr index);

/// Neighbouring scalars, in the widest accesses that the device has.
std::vector<lang::Expr> load_run(const KernelTracer& kernel, const UserArray& array,
                                 lang::Expr first, int count, lang::Expr enabled);
void store_run(const KernelTracer& kernel, const UserArray& array, lang::Expr first,
               std::span<const lang::Expr> values, lang::Expr enabled);

}  // namespace fusile::frontend
