// Index arithmetic over extents, which may be symbolic.
//
// An Index is `offset + sum(scale * digit)`, where a digit is `source / divisor % extent` and its
// source is a variable or, rarely, another Index. The form is canonical enough that the divisions
// of a chain of views cancel, neighbouring axes merge, and equal accesses compare equal.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "base/sizes/dim.hpp"

namespace fusile::graph {

class Index;

struct Digit {
    int variable = 0;                     // the source, unless there is `nested`
    std::shared_ptr<const Index> nested;  // never negative
    Dim source_extent = 1;                // the source is below this
    Dim divisor = 1;
    Dim extent = 1;

    /// Whether `% extent` may change anything.
    bool wraps() const { return !known_at_most(source_extent, divisor * extent); }
    bool is_lowest() const { return known_equal(divisor, 1); }
    bool is_of(int some_variable) const { return !nested && variable == some_variable; }

    friend std::strong_ordering operator<=>(const Digit& a, const Digit& b);
    friend bool operator==(const Digit& a, const Digit& b) { return std::is_eq(a <=> b); }
};

class Index {
public:
    struct Term {
        Digit digit;
        Dim scale = 1;

        /// Whether neighbouring values of the digit are neighbours, in either direction.
        bool is_contiguous() const { return known_equal(scale, 1) || known_equal(scale, -1); }

        friend std::strong_ordering operator<=>(const Term& a, const Term& b) {
            const auto by_digit = a.digit <=> b.digit;
            return std::is_neq(by_digit) ? by_digit : order(a.scale, b.scale);
        }
        friend bool operator==(const Term& a, const Term& b) { return std::is_eq(a <=> b); }
    };

    explicit Index(Dim constant = 0) : offset_(std::move(constant)) {}
    /// A variable that takes the values below `extent`.
    static Index variable(int id, const Dim& extent);

    std::span<const Term> terms() const { return terms_ ? *terms_ : std::span<const Term>(); }
    const Dim& offset() const { return offset_; }

    friend Index operator+(Index a, const Index& b);
    friend Index operator*(Index a, const Dim& factor);

    /// Quotient and remainder. The index must never be negative.
    std::pair<Index, Index> divide(const Dim& divisor) const;

    Index substitute(int id, const Index& replacement) const;

    void for_each_variable(const std::function<void(int)>& visit) const;
    /// The least and the greatest value that it may take.
    std::pair<Dim, Dim> bounds() const;
    /// Whether no part of computing the index is larger than `limit` in magnitude.
    bool stays_within(std::int64_t limit) const;
    /// How many levels of nested sources there are.
    int depth() const;

    friend std::strong_ordering operator<=>(const Index& a, const Index& b);
    friend bool operator==(const Index& a, const Index& b) { return std::is_eq(a <=> b); }

private:
    /// Puts the terms in canonical form.
    Index(std::vector<Term> terms, Dim constant);
    explicit Index(Digit digit) : Index({{std::move(digit), 1}}, 0) {}

    // Fusion copies an index to every op that it reaches, so copies share their terms.
    std::shared_ptr<const std::vector<Term>> terms_;
    Dim offset_ = 0;
};

/// Where each element of a shape lies: at `offset + sum(coordinate * stride)`.
struct Layout {
    Dims shape;
    Dims strides;
    Dim offset = 0;

    /// The place of the element whose row-major position is `position`.
    Index locate(Index position) const;
};

}  // namespace fusile::graph
