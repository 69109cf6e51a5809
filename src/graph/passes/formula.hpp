#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/sizes/dim.hpp"
#include "kernel/ir/op.hpp"

namespace fusile::graph {

/// A number that follows from the scalars of a run. A plan serves other scalars too, so a pass may
/// learn about it only through ScalarGuards.
class Formula {
public:
    /// A float64.
    Formula(double value) : Formula(Number::from(value, float64)) {}
    explicit Formula(Number literal);
    /// The run's scalar of this number, which is `example` in the program at hand.
    static Formula scalar(int number, Number example);
    static Formula size(const Dim& size);
    /// The op must be of real numbers.
    static Formula apply(ir::Op op, DType dtype, std::vector<Formula> operands);

    // These compute in float64.
    friend Formula operator+(const Formula& a, const Formula& b) { return of(ir::Op::add, a, b); }
    friend Formula operator-(const Formula& a, const Formula& b) {
        return of(ir::Op::subtract, a, b);
    }
    friend Formula operator*(const Formula& a, const Formula& b) {
        return of(ir::Op::multiply, a, b);
    }
    friend Formula operator/(const Formula& a, const Formula& b) {
        return of(ir::Op::divide, a, b);
    }
    Formula equals(const Formula& other) const { return of(ir::Op::equal, *this, other); }
    Formula is_at_most(const Formula& limit) const { return of(ir::Op::less_equal, *this, limit); }
    Formula magnitude() const;
    /// Whether it is within this share of `expected`.
    Formula is_near(const Formula& expected, double tolerance) const;

private:
    friend class ScalarGuards;

    struct Node {
        Number example;
        std::optional<int> scalar = {};
        Dim size = 0;
        ir::Op op = {};
        std::vector<Formula> operands = {};
    };

    explicit Formula(Node node) : node_(std::make_shared<const Node>(std::move(node))) {}
    static Formula of(ir::Op op, const Formula& a, const Formula& b);

    Number evaluate(std::span<const std::uint64_t> scalars) const;
    void for_each_leaf(const std::function<void(const Node&)>& visit) const;

    std::shared_ptr<const Node> node_;
};

}  // namespace fusile::graph
