// What a symbolic Dim is: a sum of products of atoms, each of which is a symbol or an op that is
// not a ring's, such as a quotient. The form is canonical, so the products and quotients of a chain
// of reshapes cancel, and equal sizes have equal digests.
#pragma once

#include <limits>
#include <span>

#include <fusile/dim.hpp>

#include "base/sizes/op.hpp"
#include "base/types/hash.hpp"

namespace fusile::sizes {

struct Range {
    std::int64_t min = -std::numeric_limits<std::int64_t>::max();
    std::int64_t max = std::numeric_limits<std::int64_t>::max();
};

struct Atom {
    Op op = Op::symbol;
    Dim left;
    Dim right;
    std::string name;  // of a symbol
    Range range;
    std::int64_t example = 0;
    int depth = 0;
    Digest digest = {};
};
using AtomPtr = std::shared_ptr<const Atom>;

struct Monomial {
    std::int64_t coefficient = 1;
    std::vector<AtomPtr> factors = {};  // by digest
};
using Terms = std::vector<Monomial>;

struct Polynomial {
    Terms terms;  // the highest degree first
    Range range;
    Digest digest;
};

struct DimParts {
    static std::int64_t example(const Dim& x) { return x.value_; }
    static const Polynomial* polynomial(const Dim& x) { return x.polynomial_.get(); }
    static Dim join(std::int64_t example, std::shared_ptr<const Polynomial> polynomial) {
        Dim x = example;
        x.polynomial_ = std::move(polynomial);
        return x;
    }
};

/// A symbol whose bounds meet is that number.
Dim symbol(std::string name, Range range, std::int64_t example);
/// Null unless the size is just a symbol.
const Atom* as_symbol(const Dim& x);
/// Appends those of the size's symbols that are not there yet.
void collect_symbols(const Dim& x, std::vector<Dim>& symbols);

/// The op, simplified. Throws ShapeError if it overflows, divides by zero or grows past all reason.
Dim apply(Op op, const Dim& a, const Dim& b = 0);

Terms terms_of(const Dim& x);
/// The terms may be in any order, and repeat.
Dim sum_of(Terms terms);
Dim as_dim(AtomPtr atom);
Range range_of(const Dim& x);
/// Equal for sizes of the same form.
Digest digest_of(const Dim& x);

/// `a / b`, if that leaves no remainder at any size, term by term.
std::optional<Dim> exact_quotient(const Dim& a, const Dim& b);
/// The largest monomial that divides every term of both.
Dim common_factor(const Dim& a, const Dim& b);

}  // namespace fusile::sizes
