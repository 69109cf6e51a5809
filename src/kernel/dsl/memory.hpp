// What a kernel is given: arrays and launch arguments.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernel/dsl/expr.hpp"

namespace fusile::lang {

/// Declares the next launch argument.
Expr argument(DType dtype);

/// Returns the elements of a short vector. A scalar counts as a vector of one.
std::vector<Expr> elements_of(Expr vector);

/// A buffer, or a shared or a local array. Where `enabled` is false no memory is touched, and a
/// load gives 0.
class Array {
public:
    /// Declares the kernel's next array.
    explicit Array(ir::Array description);
    /// Refers to an array that the kernel has already declared.
    static Array of(std::uint64_t number);

    std::uint64_t number() const { return number_; }
    DType dtype() const { return dtype_; }

    Expr load(Expr index, Expr enabled = true) const;
    void store(Expr index, Expr value, Expr enabled = true) const;

    /// Accesses consecutive elements with the fewest instructions. `index` must be a multiple of
    /// their number.
    std::vector<Expr> load_vector(Expr index, int width, Expr enabled = true) const;
    void store_vector(Expr index, std::span<const Expr> values, Expr enabled = true) const;

    /// Hints that the element will be needed soon. Use it only if the target has prefetches.
    void prefetch(Expr index) const;
    /// Loads what other groups' atomics have written. The target's groups must start in order.
    Expr atomic_load(Expr index, Expr enabled) const;

    /// Each atomic returns the element's previous value.
    Expr atomic(ir::Op op, Expr index, Expr value, Expr enabled = true) const;
    Expr atomic_add(Expr index, Expr value, Expr enabled = true) const {
        return atomic(ir::Op::add, index, value, enabled);
    }
    Expr compare_exchange(Expr index, Expr expected, Expr value, Expr enabled = true) const;
    Expr atomic_exchange(Expr index, Expr value, Expr enabled = true) const;

private:
    Array(std::uint64_t number, DType dtype) : number_(number), dtype_(dtype) {}

    ir::Instruction access(ir::Kind kind, int width, Expr index, Expr enabled) const;
    ir::Instruction write(ir::Kind kind, Expr index, Expr value, Expr enabled) const;

    std::uint64_t number_;
    DType dtype_;
};

inline Array shared_array(DType dtype, std::int64_t length) {
    return Array({.dtype = dtype, .space = ir::Space::shared, .length = length});
}

}  // namespace fusile::lang
