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

bool is_plain_one(const Dim& x) { return !x.is_symbolic() && x == 1; }

// Drops the terms that are always 0, and replaces a digit that is all of its source by the terms of
// that source.
void flatten(std::vector<Index::Term>& terms, Dim& offset) {
    std::vector<Index::Term> inner;
    std::erase_if(terms, [&](const Index::Term& term) {
        const auto& [digit, scale] = term;
        if (known_equal(digit.extent, 1) || known_equal(scale, 0)) return true;
        if (!digit.nested || !digit.is_lowest() || digit.wraps()) return false;
        const Index whole = *digit.nested * scale;
        inner.insert(inner.end(), whole.terms().begin(), whole.terms().end());
        offset += whole.offset();
        return true;
    });
    terms.insert(terms.end(), inner.begin(), inner.end());
}

// Joins one pair: the same digit twice, or a digit and the next higher one in their proper ratio.
bool merge_neighbours(std::vector<Index::Term>& terms) {
    for (auto low = terms.begin(); low != terms.end(); ++low) {
        for (auto high = low + 1; high != terms.end(); ++high) {
            if (std::is_neq(compare_sources(low->digit, high->digit))) break;
            if (low->digit == high->digit) {
                low->scale += high->scale;
            } else if (known_equal(high->digit.divisor, low->digit.divisor * low->digit.extent) &&
                       known_equal(high->scale, low->scale * low->digit.extent)) {
                low->digit = part_of(low->digit, 1, low->digit.extent * high->digit.extent);
            } else {
                continue;
            }
            terms.erase(high);
            return true;
        }
    }
    return false;
}

}  // namespace

std::strong_ordering operator<=>(const Digit& a, const Digit& b) {
    if (const auto by_source = compare_sources(a, b); std::is_neq(by_source)) return by_source;
    const auto by_divisor = order(a.divisor, b.divisor);
    return std::is_neq(by_divisor) ? by_divisor : order(a.extent, b.extent);
}

std::strong_ordering operator<=>(const Index& a, const Index& b) {
    if (a.terms_ != b.terms_) {
        const auto by_terms = std::lexicographical_compare_three_way(
            a.terms().begin(), a.terms().end(), b.terms().begin(), b.terms().end());
        if (std::is_neq(by_terms)) return by_terms;
    }
    return order(a.offset_, b.offset_);
}

Index::Index(std::vector<Term> terms, Dim constant) : offset_(std::move(constant)) {
    do {
        flatten(terms, offset_);
        std::sort(terms.begin(), terms.end());
    } while (merge_neighbours(terms));
    if (!terms.empty()) terms_ = std::make_shared<const std::vector<Term>>(std::move(terms));
}

Index Index::variable(int id, const Dim& extent) {
    return Index(Digit{id, nullptr, extent, 1, extent});
}

Index operator+(Index a, const Index& b) {
    if (a.terms_ && b.terms_) {
        std::vector<Index::Term> terms;
        terms.reserve(a.terms_->size() + b.terms_->size());
        terms.insert(terms.end(), a.terms_->begin(), a.terms_->end());
        terms.insert(terms.end(), b.terms_->begin(), b.terms_->end());
        return {std::move(terms), a.offset_ + b.offset_};
    }
    if (b.terms_) a.terms_ = b.terms_;
    a.offset_ += b.offset_;
    return a;
}

Index operator*(Index a, const Dim& factor) {
    if (known_equal(factor, 0)) return Index();
    if (a.terms_ && !is_plain_one(factor)) {
        auto scaled = std::make_shared<std::vector<Index::Term>>(*a.terms_);
        for (Index::Term& term : *scaled) term.scale *= factor;
        a.terms_ = std::move(scaled);
    }
    a.offset_ *= factor;
    return a;
}

std::pair<Dim, Dim> Index::bounds() const {
    std::pair bounds(offset_, offset_);
    for (const auto& [digit, scale] : terms()) {
        (scale < 0 ? bounds.first : bounds.second) += scale * (digit.extent - 1);
    }
    return bounds;
}

std::pair<Index, Index> Index::divide(const Dim& divisor) const {
    if (is_plain_one(divisor)) return {*this, Index()};
    // Share each term out so that `*this == quotient * divisor + rest`, with `rest` as small as can
    // be.
    std::vector<Term> high;
    std::vector<Term> low;
    for (const auto& [digit, scale] : terms()) {
        const Dim size = scale < 0 ? -scale : scale;
        const bool divides = known_multiple(divisor, size);
        const Dim period = divides ? divisor / size : digit.extent;
        if (!known_at_most(digit.extent, period) &&
            (known_multiple(digit.extent, period) || !digit.wraps())) {
            high.push_back(
                {part_of(digit, period, ceil_div(digit.extent, period)), scale < 0 ? -1 : 1});
            low.push_back({part_of(digit, 1, period), scale});
        } else if (!known_multiple(scale, divisor) && (divides || known_at_most(size, divisor))) {
            low.push_back({digit, scale});
        } else {
            high.push_back({digit, scale / divisor});
            low.push_back({digit, scale % divisor});
        }
    }
    const Index quotient(std::move(high), 0);
    const Index rest(std::move(low), offset_);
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
    const auto is_unchanged = [&](const Term& term) {
        return !term.digit.nested && term.digit.variable != id;
    };
    if (std::ranges::all_of(terms(), is_unchanged)) return *this;
    Index result(offset_);
    for (const auto& [digit, scale] : terms()) {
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
    for (const Term& term : terms()) {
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
           std::ranges::all_of(terms(), [&](const Term& term) {
               return !term.digit.nested || term.digit.nested->stays_within(limit);
           });
}

int Index::depth() const {
    int depth = 0;
    for (const Term& term : terms()) {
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
