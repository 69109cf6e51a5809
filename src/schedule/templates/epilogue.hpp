// A GEMM's epilogue: elementwise ops that its kernel applies to each accumulator before storing.
#pragma once

#include <optional>

#include "loops/lower/tiles.hpp"
#include "schedule/loops.hpp"

namespace fusile::schedule {

class Epilogue {
public:
    /// Makes the nest an epilogue, if it is elementwise and reads `gemm` once, at its own index.
    static std::optional<Epilogue> of(Nest nest, graph::ValueId gemm, const Dim& columns,
                                      const Target& target, const Numbering& numbering);

    /// The kernel binds these buffers after the GEMM's operands.
    const std::vector<NestBuffer>& buffers() const { return nest_.buffers; }
    int scalars() const;

    /// Emits the epilogue for one accumulator. Rows are numbered through all the batches.
    using Writer =
        std::function<void(lang::Expr row, lang::Expr column, lang::Expr sum, lang::Expr exists)>;
    /// Declares the buffers in the kernel that is being traced.
    Writer start(Arguments& arguments) const;

private:
    Nest nest_;
    int sum_ = 0;  // the term that stands for the accumulator
    Schedule schedule_{nest_, Processor::gpu};
    const Numbering* numbering_ = nullptr;
};

}  // namespace fusile::schedule
