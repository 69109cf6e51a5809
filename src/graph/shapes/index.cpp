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
Digit part_of(Digit digit, std::int64_t divisor, std::int64_t extent) {
    digit.divisor *= divisor;
    digit.extent = std::min(extent, ceil_div(digit.source_extent, digit.divisor));
    return digit;
}

std::int64_t floor_div(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

}  // namespace

std::strong_ordering operator<=>(const Digit& a, const Digit& b) {
    if (const auto order = compare_sources(a, b); std::is_neq(order)) return order;
    return std::tie(a.divisor, a.extent) <=> std::tie(b.divisor, b.extent);
}

Index::Index(Digit digit) : terms_{{std::move(digit), 1}} { normalise(); }

Index Index::variable(int id, std::int64_t extent) {
    return Index({id, nullptr, extent, 1, extent});
}

Index operator+(Index a, const Index& b) {
    a.terms_.insert(a.terms_.end(), b.terms_.begin(), b.terms_.end());
    a.offset_ += b.offset_;
    a.normalise();
    return a;
}

Index operator*(Index a, std::int64_t factor) {
    if (factor == 0) return Index();
    for (Index::Term& term : a.terms_) term.scale *= factor;
    a.offset_ *= factor;
    return a;
}

void Index::normalise() {
    do {
        std::vector<Term> flat;
        for (Term& term : terms_) {
            const Digit& digit = term.digit;
            if (digit.extent == 1 || term.scale == 0) continue;
            if (!digit.nested || digit.divisor != 1 || digit.wraps()) {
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
            } else if (high->digit.divisor == low->digit.divisor * low->digit.extent &&
                       high->scale == low->scale * low->digit.extent) {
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

std::pair<std::int64_t, std::int64_t> Index::bounds() const {
    std::pair bounds(offset_, offset_);
    for (const auto& [digit, scale] : terms_) {
        (scale < 0 ? bounds.first : bounds.second) += scale * (digit.extent - 1);
    }
    return bounds;
}

std::pair<Index, Index> Index::divide(std::int64_t divisor) const {
    // Share each term out so that `*this == quotient * divisor + rest`, with `rest` as small as can
    // be.
    Index quotient;
    Index rest(offset_);
    for (const auto& [digit, scale] : terms_) {
        const std::int64_t period = divisor % scale == 0 ? divisor / std::abs(scale) : digit.extent;
        if (period < digit.extent && (digit.extent % period == 0 || !digit.wraps())) {
            quotient.terms_.push_back(
                {part_of(digit, period, ceil_div(digit.extent, period)), scale < 0 ? -1 : 1});
            rest.terms_.push_back({part_of(digit, 1, period), scale});
        } else {
            quotient.terms_.push_back({digit, scale / divisor});
            rest.terms_.push_back({digit, scale % divisor});
        }
    }
    quotient.normalise();
    rest.normalise();
    const auto [least, most] = rest.bounds();
    const std::int64_t carry = floor_div(least, divisor);
    if (most - carry * divisor < divisor) {
        return {quotient + Index(carry), rest + Index(-carry * divisor)};
    }

    const std::int64_t extent = bounds().second + 1;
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

std::int64_t Index::reach() const {
    const auto [least, most] = bounds();
    std::int64_t reach = std::max(-least, most);
    for (const Term& term : terms_) {
        if (term.digit.nested) reach = std::max(reach, term.digit.nested->reach());
    }
    return reach;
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
        const std::int64_t stride = strides[axis];
        std::int64_t extent = shape[axis];
        for (--axis; axis >= 0 && (shape[axis] == 1 || strides[axis] == stride * extent); --axis) {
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
