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

/// Inlines the function into the kernel being traced.
std::vector<Expr> call(const ir::Function& function, std::span<const Expr> arguments);

/// Inlines it so that its loops run only where `enabled` is true, since they might not end on the
/// values of masked lanes.
std::vector<Expr> call(const ir::Function& function, std::span<const Expr> arguments, Expr enabled);

}  // namespace fusile::lang
