// The passes, each in a file of its own. pipeline.cpp has their order, and docs/numerics.md what
// they may change.
#pragma once

#include "base/types/target.hpp"
#include "graph/ir/program.hpp"
#include "graph/passes/scalar_guards.hpp"

namespace fusile::graph {

/// What a pass may know, beyond the program.
struct PassContext {
    /// The number of an op's first scalar among those of a run. Nothing if its values are final.
    std::optional<int> number_of(const Operation& operation) const {
        if (!first_scalar || !operation.first_scalar) return std::nullopt;
        return *first_scalar + *operation.first_scalar;
    }

    const Target& target;
    ScalarGuards& guards;
    /// Where the program's scalars start. Nothing in a body that a pass made.
    std::optional<int> first_scalar = 0;
};

/// Keeps the inputs, and the ops that check indices or communicate.
Program eliminate_dead_code(Program program);

/// Computes the exact ops of constants whose values are final.
Program fold_constants(Program program);

/// Drops what cancels, and makes `x ** 2` a product.
Program simplify_algebra(Program program, const PassContext& context);

Program merge_common_subexpressions(Program program, const PassContext& context);

// These put the library's own op in the place of one that was written out.
Program recognise_gelu(Program program, const PassContext& context);
Program recognise_norms(Program program, const PassContext& context);
Program recognise_softmax(Program program, const PassContext& context);
Program recognise_attention(Program program, const PassContext& context);

/// Under `fast_math`, moves the brackets of `(a @ b) @ c` or `a @ (b @ c)` where that is cheaper.
Program order_contractions(Program program);

/// Where the target has `dot_bytes`, writes products of 8-bit integers with it.
Program pack_byte_products(Program program, const Target& target);

/// Has a product or attention write its result transposed, where that saves a copy.
Program propagate_layouts(Program program);

/// Has a float32 product on tensor cores read the narrower floats that its operands were cast from.
Program narrow_products(Program program, const Target& target);

/// Compiles in the masks and the shifts with which a product's factor is unpacked.
Program compile_in_unpacking(Program program, const PassContext& context);

/// Makes elementwise ops of a short reduction along an axis that is stacked, or taken apart.
Program write_out_stacked_reductions(Program program);

/// Turns pads and concatenations into updates, or the reverse, where that moves less memory.
Program choose_piecewise_forms(Program program, const Target& target);

}  // namespace fusile::graph
