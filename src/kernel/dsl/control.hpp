// Branches, loops and variables of the kernel being traced, and operations across a group.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "kernel/dsl/expr.hpp"

namespace fusile::lang {

void when(Expr condition, const std::function<void()>& body,
          const std::function<void()>& otherwise = {});

/// Traces `for (i = begin; i < end; i += step) body(i)`. At least one bound must be a traced value.
void loop(Expr begin, Expr end, Expr step, const std::function<void(Expr)>& body);

/// A value that outlives the branch or the iteration that sets it. Copies refer to the same
/// variable.
class Variable {
public:
    explicit Variable(Expr initial);
    /// Declares the variable in the enclosing block at `depth`, where `initial` must be visible.
    Variable(Expr initial, int depth);

    static Variable of(ir::Id id) { return Variable(id, nullptr); }

    Expr get() const;
    void set(Expr value) const;
    ir::Id id() const { return id_; }

private:
    Variable(ir::Id id, std::nullptr_t /*is_declared*/) : id_(id) {}

    ir::Id id_;
};

std::vector<Expr> values_of(std::span<const Variable> variables);
void assign(std::span<const Variable> variables, std::span<const Expr> values);

/// `while (running) body()`.
void repeat(const Variable& running, const std::function<void()>& body);

Expr group_id(DType dtype);
Expr group_count(DType dtype);
Expr local_id(DType dtype);

void barrier();
/// `words` is the number of an array. The target must have grid barriers.
void grid_barrier(std::uint64_t words);
Expr shuffle_xor(Expr value, int lane_bits);
Expr shuffle(Expr value, Expr lane);
Expr broadcast_first(Expr value);
Expr ballot(Expr condition);

}  // namespace fusile::lang
