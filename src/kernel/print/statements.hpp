#pragma once

#include <string>
#include <vector>

#include "base/types/text.hpp"
#include "kernel/print/dialect.hpp"

namespace fusile::source {

/// Writes instructions as the statements that the C family has in common, one for each.
class StatementWriter {
public:
    StatementWriter(const ir::Kernel& kernel, const Dialect& dialect)
        : kernel_(kernel), dialect_(dialect) {}
    virtual ~StatementWriter() = default;

    /// Returns the head, followed by the kernel's body and the closing brace.
    std::string run(const std::string& head);

protected:
    using Texts = std::vector<std::string>;

    virtual std::string name(ir::Id id) const;
    /// Returns the operands in a form that needs no parentheses.
    virtual Texts operands(ir::Id id);
    virtual void write(ir::Id id, const Texts& x);
    virtual void define(ir::Id id, const std::string& expression);
    std::string op(const ir::Instruction& instruction, const Texts& x) const;

    const ir::Kernel& kernel() const { return kernel_; }
    LineWriter& out() { return out_; }

private:
    void write(const ir::Block& block);
    void write_builtin(ir::Id id, const Texts& x);
    std::string declaration(ir::Id id, bool is_mutable) const;
    bool is_guarded(const ir::Instruction& instruction) const;
    std::string zero(const ir::Instruction& like) const;

    const ir::Kernel& kernel_;
    const Dialect& dialect_;
    LineWriter out_;
};

}  // namespace fusile::source
