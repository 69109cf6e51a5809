#pragma once

#include <span>
#include <vector>

#include "kernel/dsl/expr.hpp"

namespace fusile::lang {

/// Copies a kernel's instructions into the kernel being traced. A subclass replaces some of them.
class Copier {
public:
    explicit Copier(const ir::Kernel& old) : old_(old), renamed_(old.instructions.size()) {}
    virtual ~Copier() = default;

    /// Returns a whole new kernel, which starts with the old one's arrays and arguments.
    ir::Kernel run();
    virtual void copy_block(std::span<const ir::Id> block);

protected:
    /// A `when` whose condition has become a constant is replaced by the block that it chooses.
    virtual void copy(ir::Id id);
    /// Calls `copy`, and attributes what it emits to the instruction's source line.
    void visit(ir::Id id);

    /// The instruction with its operands in the new kernel, and without its blocks.
    ir::Instruction with_new_operands(ir::Id id) const;
    Expr value_of(ir::Id id) const { return Expr::of(renamed_[id]); }
    Expr operand_of(ir::Id id, std::size_t place) const {
        return value_of(old_[id].operands[place]);
    }
    void define(ir::Id id, Expr value) { renamed_[id] = value.id(); }

    const ir::Kernel& old() const { return old_; }

private:
    const ir::Kernel& old_;
    std::vector<ir::Id> renamed_;
};

}  // namespace fusile::lang
