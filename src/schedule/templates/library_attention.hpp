// Attention by a vendor's library.
#pragma once

#include "schedule/templates/template_op.hpp"

namespace fusile::schedule {

/// Plans an Attention, if a library takes it.
bool try_attention_library(const TemplateOp& op, const Program& program,
                           const Operation& operation);

/// A library's VJP needs the attention's result. So one is offered only where the program has that,
/// and is then given it as an operand.
Program offer_attention_vjps(Program program, const LibraryTest& has_library);
/// Plans one that was taken.
void plan_attention_vjp_in_library(const TemplateOp& op, const Program& program,
                                   const Operation& operation);

}  // namespace fusile::schedule
