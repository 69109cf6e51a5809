#include "base/sizes/polynomial.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>

#include "base/sizes/assumptions.hpp"
#include "base/sizes/proofs.hpp"
#include "base/types/error.hpp"

namespace fusile::sizes {
namespace {

// A shape has at most 32 axes, and real sizes have a few terms. These bound a damaged file's work.
constexpr std::size_t max_terms = 256;
constexpr std::size_t max_degree = 64;
constexpr int max_depth = 256;

std::int64_t saturated(Wide x) {
    return static_cast<std::int64_t>(std::clamp<Wide>(x, Range().min, Range().max));
}

Range product_of(Range a, Range b) {
    const auto [least, most] = std::minmax(
        {Wide{a.min} * b.min, Wide{a.min} * b.max, Wide{a.max} * b.min, Wide{a.max} * b.max});
    return {saturated(least), saturated(most)};
}

Range range_of_op(Op op, Range a, Range b) {
    const std::int64_t size_of_a = std::max(-a.min, a.max);
    const std::int64_t size_of_b = std::max(-b.min, b.max);
    const bool are_natural = a.min >= 0 && b.min >= 0 && b.max > 0;
    if (op == Op::quotient) {
        return are_natural ? Range{a.min / b.max, a.max / std::max<std::int64_t>(b.min, 1)}
                           : Range{-size_of_a, size_of_a};
    }
    if (op == Op::remainder)
        return {a.min >= 0 ? 0 : 1 - size_of_b, std::min(size_of_a, size_of_b - 1)};
    if (op == Op::min) return {std::min(a.min, b.min), std::min(a.max, b.max)};
    if (op == Op::max) return {std::max(a.min, b.min), std::max(a.max, b.max)};
    if (op == Op::gcd) return {0, std::max(size_of_a, size_of_b)};
    if (op == Op::bit_width)
        return a.min >= 0 ? Range{*evaluate(op, a.min, 0), *evaluate(op, a.max, 0)} : Range{0, 64};
    return op == Op::to_integer ? Range{0, std::int64_t{1} << 62} : Range();
}

std::int64_t checked(Op op, std::int64_t a, std::int64_t b) {
    if (const auto value = evaluate(op, a, b)) return *value;
    throw ShapeError(b == 0 ? "a size is divided by zero" : "a size does not fit 64 bits");
}

bool precedes(const AtomPtr& a, const AtomPtr& b) { return a->digest < b->digest; }

// Graded and then lexicographic, which is an order that division can rely on.
bool is_higher(const Monomial& a, const Monomial& b) {
    if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
    return std::ranges::lexicographical_compare(a.factors, b.factors, precedes);
}

void append_product(Terms& terms, const Monomial& a, const Terms& b) {
    for (const Monomial& term : b) {
        Monomial& product = terms.emplace_back();
        product.coefficient = checked(Op::multiply, a.coefficient, term.coefficient);
        std::ranges::merge(a.factors, term.factors, std::back_inserter(product.factors), precedes);
    }
}

Terms normalised(Terms terms) {
    std::ranges::sort(terms, is_higher);
    Terms merged;
    for (Monomial& term : terms) {
        if (merged.empty() || is_higher(merged.back(), term)) {
            merged.push_back(std::move(term));
        } else {
            std::int64_t& coefficient = merged.back().coefficient;
            coefficient = checked(Op::add, coefficient, term.coefficient);
        }
    }
    std::erase_if(merged, [](const Monomial& term) { return term.coefficient == 0; });
    return merged;
}

/// `a == quotient * b + rest`, where the leading term of `b` divides no term of `rest`.
struct Division {
    Division(const Dim& a, const Dim& b) {
        const Terms divisor = terms_of(b);
        Terms quotients;
        Terms rests;
        for (Terms left = terms_of(a); !left.empty();) {
            const Monomial& high = left.front();
            if (divisor.empty() || quotients.size() + rests.size() > max_terms) {
                rest = a;
                return;
            }
            if (evaluate(Op::remainder, high.coefficient, divisor[0].coefficient) != 0 ||
                !std::ranges::includes(high.factors, divisor[0].factors, precedes)) {
                rests.push_back(high);
                left.erase(left.begin());
                continue;
            }
            Monomial part{high.coefficient / divisor[0].coefficient};
            std::ranges::set_difference(high.factors, divisor[0].factors,
                                        std::back_inserter(part.factors), precedes);
            append_product(left, {checked(Op::multiply, part.coefficient, -1), part.factors},
                           divisor);
            left = normalised(std::move(left));
            quotients.push_back(std::move(part));
        }
        quotient = sum_of(std::move(quotients));
        rest = sum_of(std::move(rests));
    }

    bool is_exact() const { return !rest.is_symbolic() && DimParts::example(rest) == 0; }

    Dim quotient;
    Dim rest;
};

int depth_of(const Dim& x) {
    int depth = 0;
    for (const Monomial& term : terms_of(x)) {
        for (const AtomPtr& factor : term.factors) depth = std::max(depth, factor->depth);
    }
    return depth;
}

Dim atom_of(Op op, const Dim& a, const Dim& b) {
    if (!a.is_symbolic() && !b.is_symbolic())
        return checked(op, DimParts::example(a), DimParts::example(b));
    const Range range = range_of_op(op, range_of(a), range_of(b));
    if (range.min == range.max) return range.min;
    const int depth = 1 + std::max(depth_of(a), depth_of(b));
    if (depth > max_depth) fail<ShapeError>("a size is nested more than {} deep", max_depth);
    ByteWriter identity;
    identity.write(op, digest_of(a), digest_of(b));
    return as_dim(std::make_shared<const Atom>(
        Atom{op, a, b, "", range, checked(op, DimParts::example(a), DimParts::example(b)), depth,
             identity.digest()}));
}

Dim divided(Op op, const Dim& a, const Dim& b) {
    const auto choose = [&](const Dim& quotient, const Dim& rest) {
        return op == Op::quotient ? quotient : rest;
    };
    const Division parts(a, b);
    if (parts.is_exact()) return choose(parts.quotient, 0);
    // Rounding toward zero splits over a sum only if no part is negative.
    if (!always_at_most(0, a) || !always_at_most(1, b)) return atom_of(op, a, b);
    if (always_at_most(a + 1, b)) return choose(0, a);
    const bool borrows = !always_at_most(0, parts.rest);
    const Dim rest = borrows ? parts.rest + b : parts.rest;
    const Dim whole = borrows ? parts.quotient - 1 : parts.quotient;
    if (!always_at_most(0, rest)) return atom_of(op, a, b);
    if (always_at_most(rest + 1, b)) return choose(whole, rest);
    return choose(whole, 0) + atom_of(op, rest, b);
}

Dim simplified(Op op, const Dim& a, const Dim& b) {
    if (op == Op::add) {
        Terms terms = terms_of(a);
        std::ranges::move(terms_of(b), std::back_inserter(terms));
        return sum_of(std::move(terms));
    }
    if (op == Op::multiply) {
        const Terms right = terms_of(b);
        Terms terms;
        for (const Monomial& term : terms_of(a)) append_product(terms, term, right);
        return sum_of(std::move(terms));
    }
    if (op == Op::quotient || op == Op::remainder) return divided(op, a, b);
    if (op != Op::min && op != Op::max) return atom_of(op, a, b);
    if (always_at_most(a, b)) return op == Op::min ? a : b;
    if (always_at_most(b, a)) return op == Op::min ? b : a;
    return digest_of(a) < digest_of(b) ? atom_of(op, a, b) : atom_of(op, b, a);
}

}  // namespace

Dim symbol(std::string name, Range range, std::int64_t example) {
    if (range.min == range.max) return range.min;
    ByteWriter identity;
    identity.write(name, range, example);
    return as_dim(std::make_shared<const Atom>(
        Atom{Op::symbol, 0, 0, std::move(name), range, example, 0, identity.digest()}));
}

const Atom* as_symbol(const Dim& x) {
    const Polynomial* polynomial = DimParts::polynomial(x);
    if (polynomial == nullptr || polynomial->terms.size() != 1) return nullptr;
    const auto& [coefficient, factors] = polynomial->terms[0];
    return coefficient == 1 && factors.size() == 1 && factors[0]->op == Op::symbol
               ? factors[0].get()
               : nullptr;
}

void collect_symbols(const Dim& x, std::vector<Dim>& symbols) {
    std::set<Digest> seen;
    for (const Dim& known : symbols) seen.insert(as_symbol(known)->digest);
    for (std::vector<Dim> pending = {x}; !pending.empty();) {
        const Terms terms = terms_of(pending.back());
        pending.pop_back();
        for (const Monomial& term : terms) {
            for (const AtomPtr& atom : term.factors) {
                if (!seen.insert(atom->digest).second) continue;
                if (atom->op == Op::symbol) symbols.push_back(as_dim(atom));
                pending.insert(pending.end(), {atom->left, atom->right});
            }
        }
    }
}

Dim apply(Op op, const Dim& a, const Dim& b) {
    if (!a.is_symbolic() && !b.is_symbolic())
        return checked(op, DimParts::example(a), DimParts::example(b));
    return Assumptions::remembered({op, digest_of(a), digest_of(b)},
                                   [&] { return simplified(op, a, b); });
}

Terms terms_of(const Dim& x) {
    if (const Polynomial* polynomial = DimParts::polynomial(x)) return polynomial->terms;
    return DimParts::example(x) == 0 ? Terms() : Terms{{DimParts::example(x)}};
}

Dim sum_of(Terms terms) {
    terms = normalised(std::move(terms));
    if (terms.empty()) return 0;
    if (terms[0].factors.empty()) return terms[0].coefficient;
    if (terms.size() > max_terms || terms[0].factors.size() > max_degree)
        fail<ShapeError>("a size has more than {} terms or {} factors", max_terms, max_degree);

    std::int64_t example = 0;
    Range range{0, 0};
    ByteWriter identity;
    for (const auto& [coefficient, factors] : terms) {
        std::int64_t value = coefficient;
        Range own{coefficient, coefficient};
        identity.write(coefficient, factors.size());
        for (const AtomPtr& factor : factors) {
            value = checked(Op::multiply, value, factor->example);
            own = product_of(own, factor->range);
            identity.write(factor->digest);
        }
        example = checked(Op::add, example, value);
        range = {saturated(Wide{range.min} + own.min), saturated(Wide{range.max} + own.max)};
    }
    return DimParts::join(example, std::make_shared<const Polynomial>(
                                       Polynomial{std::move(terms), range, identity.digest()}));
}

Dim as_dim(AtomPtr atom) { return sum_of({{1, {std::move(atom)}}}); }

Range range_of(const Dim& x) {
    if (const Polynomial* polynomial = DimParts::polynomial(x)) return polynomial->range;
    const std::int64_t value = std::max(DimParts::example(x), Range().min);
    return {value, value};
}

Digest digest_of(const Dim& x) {
    const Polynomial* polynomial = DimParts::polynomial(x);
    return polynomial != nullptr ? polynomial->digest
                                 : Digest{static_cast<std::uint64_t>(DimParts::example(x)), 0};
}

std::optional<Dim> exact_quotient(const Dim& a, const Dim& b) {
    const Division parts(a, b);
    return parts.is_exact() ? std::optional(parts.quotient) : std::nullopt;
}

Dim common_factor(const Dim& a, const Dim& b) {
    std::optional<Monomial> common;
    for (const Dim* x : {&a, &b}) {
        for (const Monomial& term : terms_of(*x)) {
            if (!common) common = term;
            Monomial both{std::gcd(common->coefficient, term.coefficient)};
            std::ranges::set_intersection(common->factors, term.factors,
                                          std::back_inserter(both.factors), precedes);
            common = std::move(both);
        }
    }
    return common ? sum_of({*common}) : 0;
}

}  // namespace fusile::sizes
