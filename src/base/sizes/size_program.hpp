#pragma once

#include <map>
#include <span>

#include "base/sizes/assumptions.hpp"

namespace fusile::sizes {

/// Sizes and guards as straight-line code over registers, in which each part is computed once.
/// The symbols' values are the first registers.
class SizeProgram {
public:
    struct Instruction {
        Op op = Op::add;
        int result = 0;
        int left = 0;
        int right = 0;
    };
    struct Check {
        Guard::Kind kind = Guard::Kind::zero;
        int tested = 0;
        std::size_t after = 0;  // so many instructions, so that a run that fails ends early
    };

    /// A run fails unless the symbols are within their bounds.
    explicit SizeProgram(std::span<const Dim> symbols = {});

    /// The register that holds the size after a run.
    int add(const Dim& size);
    /// The register that holds the op of two others.
    int emit(Op op, int left, int right);
    /// The first of so many registers in a row that are the caller's to set after a run.
    int reserve(int count);
    void require(const Guard& guard);

    /// False if a guard fails, or a size overflows or divides by zero.
    bool run(std::span<const std::int64_t> symbols, std::vector<std::int64_t>& registers) const;

    std::optional<std::int64_t> constant_in(int number) const {
        return is_constant_[number] ? std::optional(registers_[number]) : std::nullopt;
    }
    /// Before a run.
    const std::vector<std::int64_t>& initial_registers() const { return registers_; }
    const std::vector<Instruction>& instructions() const { return instructions_; }
    const std::vector<Check>& checks() const { return checks_; }

private:
    int constant(std::int64_t value);
    int add(const Atom& atom);

    std::vector<std::int64_t> registers_;
    std::vector<bool> is_constant_;  // by register
    std::vector<Instruction> instructions_;
    std::vector<Check> checks_;
    std::map<std::string, int> symbols_;
    std::map<Digest, int> known_;  // constants and atoms
    std::map<std::tuple<Op, int, int>, int> emitted_;
};

}  // namespace fusile::sizes
