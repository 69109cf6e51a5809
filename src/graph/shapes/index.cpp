#include "graph/shapes/index.hpp"

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "base/types/shape.hpp"

namespace fusile::graph {
namespace {

std::strong_ordering compare_sources(const Digit& a, const Digit& b) {
    if (a.nested && b.nested && a.nested != b.nested) return *a.nested <=> *b.nested;
    return std::tuple(a.nested != nullptr, a.variable) <=>
           std::tuple(b.nested != nullptr, b.variable);
}

// `digit / divisor % extent`, where that is again a digit of the same source.
Digit part_of(Digit digit, const Dim& divisor, const Dim& extent) {
    digit.divisor *= divisor;
    digit.extent = Dim::min(extent, ceil_div(digit.source_extent, digit.divisor));
    return digit;
}

}  // namespace

std::strong_ordering operator<=>(const Digit& a, const Digit& b) {
    if (const auto by_source = compare_sources(a, b); std::is_neq(by_source)) return by_source;
    const auto by_divisor = order(a.divisor, b.divisor);
    return std::is_neq(by_divisor) ? by_divisor : order(a.extent, b.extent);
}

Index::Index(Digit digit) : terms_{{std::move(digit), 1}} { normalise(); }

Index Index::variable(int id, const Dim& extent) { return Index({id, nullptr, extent, 1, extent}); }

Index operator+(Index a, const Index& b) {
    a.terms_.insert(a.terms_.end(), b.terms_.begin(), b.terms_.end());
    a.offset_ += b.offset_;
    a.normalise();
    return a;
}

Index operator*(Index a, const Dim& factor) {
    if (known_equal(factor, 0)) return Index();
    for (Index::Term& term : a.terms_) term.scale *= factor;
    a.offset_ *= factor;
    return a;
}

void Index::normalise() {
    do {
        std::vector<Term> flat;
        for (Term& term : terms_) {
            const Digit& digit = term.digit;
            if (known_equal(digit.extent, 1) || known_equal(term.scale, 0)) continue;
            if (!digit.nested || !digit.is_lowest() || digit.wraps()) {
                flat.push_back(std::move(term));
                continue;
            }
            const Index whole = *digit.nested * term.scale;
            flat.insert(flat.end(), whole.terms_.begin(), whole.terms_.end());
            offset_ += whole.offset_;
        }
        terms_ = std::move(flat);
        std::sort(terms_.begin(), terms_.end());
    } while (merge_neighbours());
}

// Joins one pair: the same digit twice, or a digit and the next higher one in their proper ratio.
bool Index::merge_neighbours() {
    for (auto low = terms_.begin(); low != terms_.end(); ++low) {
        for (auto high = low + 1; high != terms_.end(); ++high) {
            if (std::is_neq(compare_sources(low->digit, high->digit))) break;
            if (low->digit == high->digit) {
                low->scale += high->scale;
            } else if (known_equal(high->digit.divisor, low->digit.divisor * low->digit.extent) &&
                       known_equal(high->scale, low->scale * low->digit.extent)) {
                low->digit = part_of(low->digit, 1, low->digit.extent * high->digit.extent);
            } else {
                continue;
            }
            terms_.erase(high);
            return true;
        }
    }
    return false;
}

std::pair<Dim, Dim> Index::bounds() const {
    std::pair bounds(offset_, offset_);
    for (const auto& [digit, scale] : terms_) {
        (scale < 0 ? bounds.first : bounds.second) += scale * (digit.extent - 1);
    }
    return bounds;
}

std::pair<Index, Index> Index::divide(const Dim& divisor) const {
    // Share each term out so that `*this == quotient * divisor + rest`, with `rest` as small as can
    // be.
    Index quotient;
    Index rest(offset_);
    for (const auto& [digit, scale] : terms_) {
        const Dim size = scale < 0 ? -scale : scale;
        const bool divides = known_multiple(divisor, size);
        const Dim period = divides ? divisor / size : digit.extent;
        if (!known_at_most(digit.extent, period) &&
            (known_multiple(digit.extent, period) || !digit.wraps())) {
            quotient.terms_.push_back(
                {part_of(digit, period, ceil_div(digit.extent, period)), scale < 0 ? -1 : 1});
            rest.terms_.push_back({part_of(digit, 1, period), scale});
        } else if (!known_multiple(scale, divisor) && (divides || known_at_most(size, divisor))) {
            rest.terms_.push_back({digit, scale});
        } else {
            quotient.terms_.push_back({digit, scale / divisor});
            rest.terms_.push_back({digit, scale % divisor});
        }
    }
    quotient.normalise();
    rest.normalise();
    const auto [least, most] = rest.bounds();
    const Dim carry = floor_div(least, divisor);
    if (known_at_most(most - carry * divisor + 1, divisor)) {
        return {quotient + Index(carry), rest + Index(-carry * divisor)};
    }

    const Dim extent = bounds().second + 1;
    const Digit whole{0, std::make_shared<const Index>(*this), extent, 1, extent};
    return {Index(part_of(whole, divisor, extent)), Index(part_of(whole, 1, divisor))};
}

Index Index::substitute(int id, const Index& replacement) const {
    Index result(offset_);
    for (const auto& [digit, scale] : terms_) {
        if (!digit.nested && digit.variable != id) {
            result = result + Index(digit) * scale;
            continue;
        }
        const Index source = digit.nested ? digit.nested->substitute(id, replacement) : replacement;
        const Index high = source.divide(digit.divisor).first;
        result = result + (digit.wraps() ? high.divide(digit.extent).second : high) * scale;
    }
    return result;
}

void Index::for_each_variable(const std::function<void(int)>& visit) const {
    for (const Term& term : terms_) {
        if (term.digit.nested) {
            term.digit.nested->for_each_variable(visit);
        } else {
            visit(term.digit.variable);
        }
    }
}

bool Index::stays_within(std::int64_t limit) const {
    const auto [least, most] = bounds();
    return assume_at_most(-least, limit) && assume_at_most(most, limit) &&
           std::ranges::all_of(terms_, [&](const Term& term) {
               return !term.digit.nested || term.digit.nested->stays_within(limit);
           });
}

int Index::depth() const {
    int depth = 0;
    for (const Term& term : terms_) {
        if (term.digit.nested) depth = std::max(depth, term.digit.nested->depth() + 1);
    }
    return depth;
}

Index Layout::locate(Index position) const {
    Index place(offset);
    for (auto axis = std::ssize(shape) - 1; axis >= 0;) {
        // Axes that continue one another are one axis, and need no division between them.
        const Dim& stride = strides[axis];
        Dim extent = shape[axis];
        for (--axis; axis >= 0 &&
                     (known_equal(shape[axis], 1) || known_equal(strides[axis], stride * extent));
             --axis) {
            extent *= shape[axis];
        }
        if (axis < 0) return place + position * stride;
        auto [outer, coordinate] = position.divide(extent);
        place = place + coordinate * stride;
        position = std::move(outer);
    }
    return place;
}

}  // namespace fusile::graph
