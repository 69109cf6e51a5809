#include "base/sizes/dim.hpp"

#include <algorithm>
#include <array>
#include <ostream>
#include <utility>

#include "base/types/error.hpp"
#include "base/types/names.hpp"
#include "base/types/shape.hpp"

namespace fusile {
namespace {

// Nothing is decided on it. Small, so that no product of extents overflows.
constexpr std::int64_t usual_example = 3;
// An expression shares its parts, so its text can be far larger than it is.
constexpr std::size_t max_text_length = 1000;

void append_text(std::string& text, const Dim& size);

void append_text(std::string& text, const sizes::Atom& atom) {
    constexpr std::array names = {
        "",         "add",           "multiply",    " / ",        " % ",      "min",
        "max",      "gcd",           "bit_width",   "reciprocal", "to_real",  "to_integer",
        "real_add", "real_multiply", "real_divide", "real_min",   "real_max", "real_less"};
    const auto operand = [&](const Dim& x, bool is_bracketed) {
        is_bracketed = is_bracketed && x.is_symbolic() && sizes::as_symbol(x) == nullptr;
        text += is_bracketed ? "(" : "";
        append_text(text, x);
        text += is_bracketed ? ")" : "";
    };
    if (atom.op == sizes::Op::symbol) {
        text += atom.name;
        return;
    }
    const char* name = names[static_cast<int>(atom.op)];
    const bool is_infix = atom.op == sizes::Op::quotient || atom.op == sizes::Op::remainder;
    text += is_infix ? "(" : name + std::string("(");
    operand(atom.left, is_infix);
    text += is_infix ? name : ", ";
    operand(atom.right, is_infix);
    text += ')';
}

void append_text(std::string& text, const Dim& size) {
    if (!size.is_symbolic() || text.size() > max_text_length) {
        text += size.is_symbolic() ? "..." : std::to_string(example_of(size));
        return;
    }
    // The terms lie in the order of their digests, which would change with the symbols' bounds.
    sizes::Terms terms = sizes::terms_of(size);
    const auto names_of = [](const sizes::Monomial& term) {
        std::string names;
        for (const sizes::AtomPtr& factor : term.factors) names += factor->name;
        return std::tuple(term.coefficient < 0, -std::ssize(term.factors), names);
    };
    for (sizes::Monomial& term : terms)
        std::ranges::stable_sort(term.factors, {}, &sizes::Atom::name);
    std::ranges::stable_sort(terms, {}, names_of);
    for (bool is_first = true; const auto& [coefficient, factors] : terms) {
        const std::string digits = std::to_string(coefficient).substr(coefficient < 0 ? 1 : 0);
        text += coefficient < 0 ? (is_first ? "-" : " - ") : (is_first ? "" : " + ");
        is_first = false;
        const char* separator = "";
        if (digits != "1" || factors.empty()) {
            text += digits;
            separator = " * ";
        }
        for (const sizes::AtomPtr& factor : factors) {
            text += std::exchange(separator, " * ");
            append_text(text, *factor);
        }
    }
}

}  // namespace

Dim::Dim(std::string name, DimBounds bounds) {
    if (!is_identifier(name))
        fail<ValueError>("Dim: '{:.60}' is no name; use letters, digits and _", name);
    const std::int64_t most = bounds.max.value_or(max_elements);
    if (bounds.min < 0 || most < std::max<std::int64_t>(bounds.min, 1) || most > max_elements) {
        fail<ValueError>("Dim: {} cannot go from {} to {}; use 0 <= min <= max and 0 < max < 2^59",
                         name, bounds.min, most);
    }
    *this = sizes::symbol(std::move(name), {bounds.min, most},
                          std::clamp(usual_example, bounds.min, most));
}

DimBounds Dim::bounds() const {
    const auto [least, most] = sizes::range_of(*this);
    return {least, is_symbolic() && most >= max_elements ? std::nullopt : std::optional(most)};
}

Dim Dim::sum(const Dim& a, const Dim& b) { return sizes::apply(sizes::Op::add, a, b); }
Dim Dim::product(const Dim& a, const Dim& b) { return sizes::apply(sizes::Op::multiply, a, b); }
Dim Dim::quotient(const Dim& a, const Dim& b) { return sizes::apply(sizes::Op::quotient, a, b); }
Dim Dim::remainder(const Dim& a, const Dim& b) { return sizes::apply(sizes::Op::remainder, a, b); }

Dim Dim::min(const Dim& a, const Dim& b) {
    return are_numbers(a, b) ? Dim(std::min(a.value_, b.value_))
                             : sizes::apply(sizes::Op::min, a, b);
}

Dim Dim::max(const Dim& a, const Dim& b) {
    return are_numbers(a, b) ? Dim(std::max(a.value_, b.value_))
                             : sizes::apply(sizes::Op::max, a, b);
}

bool Dims::is_symbolic() const { return std::ranges::any_of(*this, &Dim::is_symbolic); }

Shape Dims::values(CallSite site) const {
    Shape shape;
    shape.reserve(size());
    for (const Dim& extent : *this) shape.push_back(extent.value(site));
    return shape;
}

Dim ceil_div(const Dim& a, const Dim& b) {
    const bool is_symbolic = a.is_symbolic() || b.is_symbolic();
    return is_symbolic && always_multiple(a, b) ? a / b : (a + b - 1) / b;
}

Dim floor_div(const Dim& a, const Dim& b) {
    return always_at_most(0, a) ? a / b : (a - (a % b + b) % b) / b;
}

std::string to_string(const Dim& size) {
    std::string text;
    append_text(text, size);
    return text;
}

std::ostream& operator<<(std::ostream& stream, const Dim& size) {
    return stream << to_string(size);
}

}  // namespace fusile
