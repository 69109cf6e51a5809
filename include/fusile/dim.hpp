// Sizes that may be known only when a graph is run.
#pragma once

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <fusile/call_site.hpp>
#include <fusile/shape.hpp>

namespace fusile {

namespace sizes {
struct Polynomial;
struct DimParts;
}  // namespace sizes

/// The values that a named size may take.
struct DimBounds {
    std::int64_t min = 1;
    /// Compiling ahead of time needs one.
    std::optional<std::int64_t> max = {};
};

/// An extent or a position: an integer, or an expression of named sizes.
///
/// `/` and `%` round as they do on integers. Arithmetic that overflows 64 bits throws ShapeError.
/// So does a comparison whose answer depends on the named sizes, as `value` does, so that nothing
/// holds for one size by accident.
class Dim {
public:
    Dim() = default;
    template <std::integral T>
    Dim(T value) : value_(static_cast<std::int64_t>(value)) {}
    /// A named size. The name is an identifier, and stands for one size throughout a graph.
    explicit Dim(std::string name, DimBounds bounds = {});

    bool is_symbolic() const { return polynomial_ != nullptr; }
    std::int64_t value(CallSite site = CallSite::current()) const {
        return is_symbolic() ? specialise(site) : value_;
    }
    /// It never leaves these, though it may not reach them.
    DimBounds bounds() const;

    friend Dim operator+(const Dim& a, const Dim& b) {
        std::int64_t x = 0;
        return are_numbers(a, b) && !__builtin_add_overflow(a.value_, b.value_, &x) ? Dim(x)
                                                                                    : sum(a, b);
    }
    friend Dim operator-(const Dim& a, const Dim& b) {
        std::int64_t x = 0;
        return are_numbers(a, b) && !__builtin_sub_overflow(a.value_, b.value_, &x)
                   ? Dim(x)
                   : sum(a, product(b, -1));
    }
    friend Dim operator*(const Dim& a, const Dim& b) {
        std::int64_t x = 0;
        return are_numbers(a, b) && !__builtin_mul_overflow(a.value_, b.value_, &x) ? Dim(x)
                                                                                    : product(a, b);
    }
    friend Dim operator/(const Dim& a, const Dim& b) {
        return are_numbers(a, b) && b.value_ > 0 ? Dim(a.value_ / b.value_) : quotient(a, b);
    }
    friend Dim operator%(const Dim& a, const Dim& b) {
        return are_numbers(a, b) && b.value_ > 0 ? Dim(a.value_ % b.value_) : remainder(a, b);
    }
    Dim operator-() const { return 0 - *this; }
    Dim& operator+=(const Dim& other) { return *this = *this + other; }
    Dim& operator-=(const Dim& other) { return *this = *this - other; }
    Dim& operator*=(const Dim& other) { return *this = *this * other; }
    Dim& operator/=(const Dim& other) { return *this = *this / other; }

    /// Unlike `std::min` and `std::max`, these need not know which it is.
    static Dim min(const Dim& a, const Dim& b);
    static Dim max(const Dim& a, const Dim& b);

    friend bool operator==(const Dim& a, const Dim& b) {
        return are_numbers(a, b) ? a.value_ == b.value_ : are_equal(a, b);
    }
    friend bool operator<=(const Dim& a, const Dim& b) {
        return are_numbers(a, b) ? a.value_ <= b.value_ : is_at_most(a, b);
    }
    friend bool operator!=(const Dim& a, const Dim& b) { return !(a == b); }
    friend bool operator>=(const Dim& a, const Dim& b) { return b <= a; }
    friend bool operator<(const Dim& a, const Dim& b) { return !(b <= a); }
    friend bool operator>(const Dim& a, const Dim& b) { return !(a <= b); }

private:
    friend struct sizes::DimParts;

    static bool are_numbers(const Dim& a, const Dim& b) { return !a.polynomial_ && !b.polynomial_; }
    static Dim sum(const Dim& a, const Dim& b);
    static Dim product(const Dim& a, const Dim& b);
    static Dim quotient(const Dim& a, const Dim& b);
    static Dim remainder(const Dim& a, const Dim& b);
    static bool are_equal(const Dim& a, const Dim& b);
    static bool is_at_most(const Dim& a, const Dim& b);
    std::int64_t specialise(CallSite site) const;

    std::int64_t value_ = 0;  // of a symbolic one, at the example sizes
    std::shared_ptr<const sizes::Polynomial> polynomial_;
};

/// A shape whose extents may be symbolic: `{x.dim(0), -1, 64}`, or any `Shape`.
class Dims : public std::vector<Dim> {
public:
    using vector::vector;
    Dims(const Shape& shape) : vector(shape.begin(), shape.end()) {}
    Dims(std::vector<Dim> dims) : vector(std::move(dims)) {}

    bool is_symbolic() const;
    /// The `value` of each.
    Shape values(CallSite site = CallSite::current()) const;
};

/// "7", "batch", "384 * batch * length + 1".
std::string to_string(const Dim& size);
std::ostream& operator<<(std::ostream& stream, const Dim& size);

namespace detail {
/// With a value for each of its named sizes.
Shape shape_at(const Dims& shape, const std::map<std::string, std::int64_t>& values);
}  // namespace detail

}  // namespace fusile
