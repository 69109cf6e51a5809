// To show that `factor * atom + rest` is never negative, find the sign of `factor`, put the bound
// of `atom` on that side in its place, and go on with the result.
#include "base/sizes/proofs.hpp"

#include <algorithm>

#include <fusile/error.hpp>

#include "base/sizes/assumptions.hpp"
#include "base/sizes/polynomial.hpp"

namespace fusile {
namespace sizes {
namespace {

constexpr int max_proof_steps = 64;
// A larger bound is no more than the absence of one, and would overflow.
constexpr std::int64_t max_useful_bound = std::int64_t{1} << 40;

class Prover {
public:
    bool is_natural(const Dim& x) {
        const Range range = range_of(x);
        if (range.min >= 0) return true;
        if (DimParts::example(x) < 0 || --steps_left_ < 0) return false;
        return std::ranges::any_of(atoms_of(x),
                                   [&](const AtomPtr& atom) { return eliminates(atom, x); });
    }

private:
    // The most deeply nested first, since their bounds are in terms of the others.
    static std::vector<AtomPtr> atoms_of(const Dim& x) {
        std::vector<AtomPtr> atoms;
        for (const Monomial& term : terms_of(x)) {
            for (const AtomPtr& atom : term.factors) {
                if (std::ranges::count(atoms, atom->digest, &Atom::digest) == 0)
                    atoms.push_back(atom);
            }
        }
        std::ranges::stable_sort(atoms, std::greater(), &Atom::depth);
        return atoms;
    }

    bool eliminates(const AtomPtr& atom, const Dim& x) {
        Terms with;
        Terms without;
        for (Monomial& term : terms_of(x)) {
            const auto found = std::ranges::find(term.factors, atom->digest, &Atom::digest);
            const bool has_it = found != term.factors.end();
            if (has_it) term.factors.erase(found);
            (has_it ? with : without).push_back(std::move(term));
        }
        const Dim factor = sum_of(std::move(with));
        const Dim rest = sum_of(std::move(without));
        const auto holds_at = [&](const Dim& bound) { return is_natural(factor * bound + rest); };

        const Dim& a = atom->left;
        const Dim& b = atom->right;
        if (atom->op == Op::min || atom->op == Op::max) {
            const bool one_suffices = is_natural(atom->op == Op::max ? factor : -factor);
            if (one_suffices ? holds_at(a) || holds_at(b) : holds_at(a) && holds_at(b)) return true;
        }
        const bool rises = is_natural(factor);
        if (!rises && !is_natural(-factor)) return false;
        if ((atom->op == Op::quotient || atom->op == Op::remainder) && is_natural(a) &&
            is_natural(b - 1)) {
            if (atom->op == Op::remainder && !rises && (holds_at(b - 1) || holds_at(a)))
                return true;
            // The quotient times the divisor lies between `a - b + 1` and `a`.
            if (atom->op == Op::quotient && is_natural(factor * (rises ? a - b + 1 : a) + rest * b))
                return true;
        }
        const std::int64_t bound = rises ? atom->range.min : atom->range.max;
        return std::abs(bound) <= max_useful_bound && holds_at(bound);
    }

    int steps_left_ = max_proof_steps;
};

bool proves_at_most(const Dim& a, const Dim& b) {
    try {
        return Prover().is_natural(b - a);
    } catch (const ShapeError&) {
        return false;  // a step overflowed
    }
}

}  // namespace
}  // namespace sizes

bool always_equal(const Dim& a, const Dim& b) { return sizes::digest_of(a) == sizes::digest_of(b); }

bool always_at_most(const Dim& a, const Dim& b) {
    if (example_of(a) > example_of(b)) return false;
    if (sizes::range_of(a).max <= sizes::range_of(b).min) return true;
    // No op on sizes is named by `symbol`, which leaves it free for proofs.
    return sizes::Assumptions::remembered(
               {sizes::Op::symbol, sizes::digest_of(a), sizes::digest_of(b)},
               [&] { return Dim(sizes::proves_at_most(a, b)); }) == 1;
}

bool always_multiple(const Dim& a, const Dim& factor) {
    return example_of(factor) != 0 && example_of(a) % example_of(factor) == 0 &&
           always_equal(a % factor, 0);
}

}  // namespace fusile
