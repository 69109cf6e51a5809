// Index arithmetic with known extents.
//
// An Index is `offset + sum(scale * digit)`, where a digit is `source / divisor % extent` and its
// source is a variable or, rarely, another Index. The form is canonical enough that the divisions
// of a chain of views cancel, neighbouring axes merge, and equal accesses compare equal.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include <fusile/shape.hpp>

namespace fusile::graph {

class Index;

struct Digit {
    int variable = 0;                     // the source, unless there is `nested`
    std::shared_ptr<const Index> nested;  // never negative
    std::int64_t source_extent = 1;       // the source is below this
    std::int64_t divisor = 1;
    std::int64_t extent = 1;

    /// Whether `% extent` changes anything.
    bool wraps() const { return (source_extent - 1) / divisor >= extent; }
    bool is_of(int some_variable) const { return !nested && variable == some_variable; }

    friend std::strong_ordering operator<=>(const Digit& a, const Digit& b);
    friend bool operator==(const Digit& a, const Digit& b) { return std::is_eq(a <=> b); }
};

class Index {
public:
    struct Term {
        Digit digit;
        std::int64_t scale = 1;

        friend auto operator<=>(const Term&, const Term&) = default;
    };

    explicit Index(std::int64_t constant = 0) : offset_(constant) {}
    /// A variable that takes the values below `extent`.
    static Index variable(int id, std::int64_t extent);

    const std::vector<Term>& terms() const { return terms_; }
    std::int64_t offset() const { return offset_; }

    friend Index operator+(Index a, const Index& b);
    friend Index operator*(Index a, std::int64_t factor);

    /// Quotient and remainder. The index must never be negative.
    std::pair<Index, Index> divide(std::int64_t divisor) const;

    Index substitute(int id, const Index& replacement) const;

    void for_each_variable(const std::function<void(int)>& visit) const;
    /// No part of computing the index is larger than this in magnitude.
    std::int64_t reach() const;
    /// How many levels of nested sources there are.
    int depth() const;

    friend auto operator<=>(const Index&, const Index&) = default;

private:
    explicit Index(Digit digit);

    std::pair<std::int64_t, std::int64_t> bounds() const;
    void normalise();
    bool merge_neighbours();

    std::vector<Term> terms_;
    std::int64_t offset_ = 0;
};

/// Where each element of a shape lies: at `offset + sum(coordinate * stride)`.
struct Layout {
    Shape shape;
    std::vector<std::int64_t> strides;
    std::int64_t offset = 0;

    /// The place of the element whose row-major position is `position`.
    Index locate(Index position) const;
};

}  // namespace fusile::graph
