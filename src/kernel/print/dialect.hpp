#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "kernel/ir/kernel.hpp"

namespace fusile::source {

/// Operands are names or literals, so they never need parentheses.
using Operands = std::span<const std::string>;

struct Parameter {
    std::string name;
    DType dtype;
};

/// What differs between the languages of the C family. The printer handles the rest.
class Dialect {
public:
    virtual ~Dialect() = default;

    /// The text before the kernel's first statement, including its opening brace.
    virtual std::string head(const ir::Kernel& kernel) const = 0;
    /// The same for a function. A single result is returned, and several go through pointers.
    virtual std::string function_head(const std::string& name,
                                      std::span<const Parameter> parameters,
                                      std::span<const Parameter> results) const = 0;
    /// The helper definitions that must precede this function's text.
    virtual std::string_view helpers_for(std::string_view /*function*/) const { return ""; }

    virtual std::string type(DType dtype, int width) const = 0;
    virtual std::string literal(Number number) const = 0;
    virtual std::string declaration(const std::string& name, const std::string& type,
                                    bool is_mutable) const = 0;

    /// Spells a lowered op on operands of dtype `operand`. Returns nothing if C's operator will do.
    virtual std::optional<std::string> op(ir::Op op, Operands operands, DType operand,
                                          DType result) const = 0;

    /// Whether a load at any index is harmless, so that a disabled one needs no branch.
    virtual bool loads_never_fault() const { return false; }

    /// Spells an argument, an id, a vector, a group operation, or an access that is known to be
    /// enabled.
    virtual std::string builtin(const ir::Kernel& kernel, const ir::Instruction& instruction,
                                Operands operands) const = 0;
};

std::string array_name(std::uint64_t number);
/// Returns the word that all the languages use for an atomic of this op, such as "Add" or "Min".
std::string_view atomic_name(ir::Op op);

/// C99, which can print functions but not kernels.
const Dialect& c99_dialect();

/// CUDA C++ that needs no header.
const Dialect& cuda_dialect();

/// OpenCL C 1.2. Every argument after the buffers is a `ulong`.
const Dialect& opencl_dialect();

/// WGSL. Binding 0 is a uniform buffer of 64-bit words: the number of groups, then the arguments.
/// The buffers follow. The groups may be laid out over two axes, with some to spare.
const Dialect& wgsl_dialect();

}  // namespace fusile::source
