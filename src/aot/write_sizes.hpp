#pragma once

#include "base/sizes/size_program.hpp"
#include "base/types/text.hpp"

namespace fusile::aot {

enum class Language : std::uint8_t { cpp, javascript };

/// Writes the instructions of a size program as statements, each when its result is first wanted.
/// The symbols' values are in an array named `sizes`.
class SizeWriter {
public:
    SizeWriter(LineWriter& out, Language language, const sizes::SizeProgram& program,
               std::size_t symbol_count);

    /// An expression for a register. One that the program only reserves is a loop's counter.
    std::string operator()(int number);
    /// Statements that return false unless the guards hold. The bounds are taken as checked.
    void write_checks();

private:
    std::string literal(std::int64_t value) const;

    LineWriter& out_;
    Language language_;
    const sizes::SizeProgram& program_;
    std::size_t symbol_count_;
    std::map<int, sizes::SizeProgram::Instruction> unwritten_;  // by result
};

}  // namespace fusile::aot
