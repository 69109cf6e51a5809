// The framework for passes that change how values are held: in another type, or in several parts.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernel/dsl/control.hpp"
#include "kernel/dsl/memory.hpp"

namespace fusile::lower {

/// The new kernel's values that stand for one scalar of the old.
using Parts = std::vector<lang::Expr>;
/// The parts of each element of a vector. A scalar counts as a vector of one.
using Elements = std::vector<Parts>;

/// A load, a store or an atomic of the old kernel, with its operands translated.
struct Access {
    ir::Kind kind;
    std::uint64_t array;
    DType dtype;
    int width;
    lang::Expr index;
    lang::Expr enabled;
    Elements values;  // the values to write
    ir::Op op = ir::Op::add;
    Parts expected = {};
    bool is_atomic_load = false;
};

/// Copies a kernel, and asks its hooks how to write each instruction. By default they change
/// nothing. Variables, loops, vectors and subgroup ops follow from the hooks, part by part.
class Translator {
public:
    explicit Translator(const ir::Kernel& old)
        : old_(old), values_(old.instructions.size()), variables_(old.instructions.size()) {}
    virtual ~Translator() = default;

    ir::Kernel run();

protected:
    /// Whether values of this dtype are held in another way.
    virtual bool changes(DType /*dtype*/) const { return false; }
    virtual ir::Array array(std::uint64_t number) { return old_.arrays[number]; }
    virtual Parts constant(Number number) { return {lang::constant(number)}; }
    virtual Elements argument(std::uint64_t number, DType dtype, int width);
    virtual Parts apply(ir::Op op, std::span<const Parts> operands, DType operand, DType result);
    virtual Elements access(const Access& access);
    /// Translates a shuffle, a broadcast or a ballot of one part. Only `shuffle` uses the lane.
    virtual lang::Expr exchange(const ir::Instruction& instruction, lang::Expr value,
                                lang::Expr lane);

    /// Translates an access of elements that each become two consecutive elements of the new array.
    Elements access_in_pairs(const Access& access);

    const ir::Kernel& old() const { return old_; }
    const lang::Array& new_array(std::uint64_t number) const { return arrays_[number]; }

private:
    void translate(const ir::Block& block);
    Elements translate(ir::Id id);
    void translate_loop(ir::Id id);
    lang::Expr index_of(const ir::Instruction& access) const;
    const Parts& parts(ir::Id id) const { return values_[id].front(); }

    const ir::Kernel& old_;
    std::vector<lang::Array> arrays_;
    std::vector<Elements> values_;
    std::vector<std::vector<lang::Variable>> variables_;
};

}  // namespace fusile::lower
