#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "ir/kernel.hpp"

namespace fusile::source {

/// What differs between the languages of the C family. The printer has the rest.
/// Operands arrive as names or literals, so no spelling needs to guard their precedence.
class Dialect {
public:
    virtual ~Dialect() = default;

    /// All that comes before the kernel's first statement, up to and with its opening brace.
    virtual std::string head(const ir::Kernel& kernel) const = 0;

    virtual std::string type(DType dtype, int width) const = 0;
    virtual std::string literal(Number number) const = 0;
    virtual std::string declaration(const std::string& name, const std::string& type,
                                    bool is_mutable) const = 0;

    /// A lowered op on operands of dtype `operand`. Nothing, where C's operator is right as it is.
    virtual std::optional<std::string> op(ir::Op op, std::span<const std::string> operands,
                                          DType operand, DType result) const = 0;

    /// An id, a vector, an access that is known to be enabled, or a group operation.
    virtual std::string builtin(const ir::Kernel& kernel, const ir::Instruction& instruction,
                                std::span<const std::string> operands) const = 0;
};

std::string array_name(std::uint64_t number);
std::string argument_name(std::uint64_t number);

/// CUDA C++ that needs no header.
const Dialect& cuda_dialect();

}  // namespace fusile::source
