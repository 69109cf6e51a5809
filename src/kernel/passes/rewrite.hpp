// The framework for passes that replace one instruction at a time.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "kernel/dsl/expr.hpp"
#include "kernel/dsl/trace.hpp"

namespace fusile::lower {

using Replacement = std::optional<lang::Expr>;

/// A rule is given an op whose operands are already in the new kernel. It may emit a replacement in
/// the kernel language, or return nothing to keep the op.
using Rule = std::function<Replacement(ir::Op, std::span<const lang::Expr> operands, DType result)>;

/// A copy of the kernel with `rule` applied to each op. A `when` whose condition has become a
/// constant is replaced by the block that it chooses.
ir::Kernel rewrite(const ir::Kernel& kernel, const Rule& rule);

/// The instruction of the new kernel that gives `value`. Appending to the kernel invalidates it.
inline const ir::Instruction& definition(lang::Expr value) { return lang::builder()[value.id()]; }

std::optional<Number> as_constant(lang::Expr value);

/// Returns the operands of `value` if it is the result of `op`, and otherwise none.
std::vector<lang::Expr> operands_of(lang::Expr value, ir::Op op);

}  // namespace fusile::lower
