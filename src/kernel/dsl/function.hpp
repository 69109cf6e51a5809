#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "kernel/dsl/expr.hpp"
#include "kernel/ir/function.hpp"

namespace fusile::lang {

using FunctionBody = std::function<std::vector<Expr>(std::span<const Expr> parameters)>;

/// `finish` may change the traced instructions.
std::shared_ptr<const ir::Function> trace_function(std::vector<DType> parameters,
                                                   const FunctionBody& body,
                                                   ir::Kernel (*finish)(ir::Kernel) = nullptr);

/// Writes the function out in the kernel being traced.
std::vector<Expr> call(const ir::Function& function, std::span<const Expr> arguments);

/// Likewise, but its loops run only where `enabled` is true: they might not end on other values.
std::vector<Expr> call(const ir::Function& function, std::span<const Expr> arguments, Expr enabled);

}  // namespace fusile::lang
