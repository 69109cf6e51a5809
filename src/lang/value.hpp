#pragma once

#include <optional>

#include "lang/control.hpp"
#include "lang/trace.hpp"

namespace fusile::lang {

/// A traced scalar of a known type that behaves as a C++ variable: assigning to it inside `when` or
/// `loop` changes it for what follows.
///
/// It is a plain Expr until it is assigned in a deeper block or read in a deeper loop, where a
/// later assignment could change it. Then it becomes a Variable of the block that declared it.
template <RealElement T>
class Value {
public:
    Value(Expr value) : value_(value.as(dtype_of<T>)), depth_(builder().depth()) {}
    Value(T number) : Value(Expr(number)) {}
    Value(const Value& other) : Value(Expr(other)) {}
    ~Value() = default;

    Value& operator=(Expr value) {
        if (variable_ || builder().depth() > depth_) {
            variable().set(value);
        } else {
            value_ = value.as(dtype_of<T>);
        }
        return *this;
    }
    Value& operator=(T number) { return *this = Expr(number); }
    Value& operator=(const Value& other) {
        if (this != &other) *this = Expr(other);
        return *this;
    }

    operator Expr() const {
        return variable_ || builder().loop_depth() > depth_ ? variable().get() : value_;
    }

private:
    const Variable& variable() const {
        return variable_ ? *variable_ : variable_.emplace(value_, depth_);
    }

    Expr value_;
    int depth_;
    mutable std::optional<Variable> variable_;
};

template <RealElement T>
Value<T> cast(Expr x) {
    return cast(x, dtype_of<T>);
}

template <RealElement T>
Value<T> bitcast(Expr x) {
    return bitcast(x, dtype_of<T>);
}

}  // namespace fusile::lang
