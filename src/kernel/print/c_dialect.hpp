#pragma once

#include "kernel/print/dialect.hpp"

namespace fusile::source {

/// What C, CUDA and OpenCL C have in common. 16-bit floats are held as their bits.
class CDialect : public Dialect {
public:
    std::string function_head(const std::string& name, std::span<const Parameter> parameters,
                              std::span<const Parameter> results) const final;
    std::string literal(Number number) const final;
    std::string declaration(const std::string& name, const std::string& type,
                            bool is_mutable) const override;
    std::optional<std::string> op(ir::Op op, Operands x, DType operand,
                                  DType result) const override;

protected:
    virtual std::string_view scalar_type(DType dtype) const;
    /// The qualifiers that come before a function's result type.
    virtual std::string_view function_prefix() const = 0;
    static std::string argument_name(std::uint64_t number);
    std::string reinterpreted(const std::string& x, DType from, DType to) const;

    /// Reinterprets a float32 or a float64 as an integer of the same width, or the reverse.
    virtual std::string float_bitcast(const std::string& x, DType from, DType to) const = 0;
    virtual std::string converted(const std::string& x, DType from, DType to) const;
    /// The function for an op that has no operator: one on floats, a count of bits, or `mul_hi`
    /// of 32 or 64 bits.
    virtual std::string function_name(ir::Op op, DType dtype) const = 0;

private:
    std::optional<std::string> wrapping_op(ir::Op op, Operands x, DType dtype) const;
};

}  // namespace fusile::source
