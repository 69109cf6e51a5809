#include "graph/shapes/generalisation.hpp"

#include <algorithm>
#include <map>

#include "base/types/shape.hpp"

namespace fusile::graph {
namespace {

// The search is cubic in these. A size that none explains becomes a symbol of its own.
constexpr std::size_t max_known_sizes = 16;

/// An expression, with its value in each sample.
struct Known {
    Dim size;
    Shape values;
};

std::optional<Shape> product_of(Shape a, const Shape& b) {
    for (std::size_t i = 0; i < a.size(); ++i) {
        const auto product = sizes::evaluate(sizes::Op::multiply, a[i], b[i]);
        if (!product) return std::nullopt;
        a[i] = *product;
    }
    return a;
}

bool is_line(const Shape& values, const Shape& base, std::int64_t slope, std::int64_t offset) {
    return std::ranges::equal(values, base, [&](std::int64_t value, std::int64_t x) {
        return sizes::evaluate(sizes::Op::multiply, slope, x) == value - offset;
    });
}

// A constant times up to `factors` more of the known sizes, as in a reshape.
std::optional<Dim> as_product(const Shape& values, const Shape& so_far,
                              std::span<const Known> known, int factors) {
    if (factors == 0) {
        const auto slope = sizes::evaluate(sizes::Op::quotient, values.back(), so_far.back());
        return slope && is_line(values, so_far, *slope, 0) ? std::optional<Dim>(*slope)
                                                           : std::nullopt;
    }
    for (std::size_t i = 0; i < known.size(); ++i) {
        const auto product = product_of(so_far, known[i].values);
        if (!product) continue;
        if (const auto rest = as_product(values, *product, known.subspan(i), factors - 1))
            return *rest * known[i].size;
    }
    return std::nullopt;
}

// A known size times a constant plus another, as in a slice or a padding.
std::optional<Dim> as_line(const Shape& values, const Known& base) {
    const auto other =
        std::ranges::find_if(base.values, [&](auto x) { return x != base.values.back(); });
    const std::int64_t slope =
        (values.back() - values[other - base.values.begin()]) / (base.values.back() - *other);
    const auto scaled = sizes::evaluate(sizes::Op::multiply, slope, base.values.back());
    if (!scaled || std::abs(*scaled) > max_elements ||
        !is_line(values, base.values, slope, values.back() - *scaled))
        return std::nullopt;
    return slope * base.size + (values.back() - *scaled);
}

std::optional<Dim> explained(const Shape& values, std::span<const Known> known) {
    for (int factors = 1; factors <= 3; ++factors) {
        if (auto size = as_product(values, Shape(values.size(), 1), known, factors)) return size;
    }
    for (const Known& base : known) {
        if (auto size = as_line(values, base)) return size;
    }
    for (std::size_t i = 0; i < known.size(); ++i) {
        for (const Known& other : known.first(i)) {
            Shape sums = known[i].values;
            std::ranges::transform(sums, other.values, sums.begin(), std::plus());
            if (sums == values) return known[i].size + other.size;
        }
    }
    return std::nullopt;
}

}  // namespace

Generalisation::Generalisation(std::span<const Shape> samples) {
    std::map<Shape, int> numbers;
    std::vector<Known> known;
    Shape values(samples.size());
    for (std::size_t place = 0; place < samples[0].size(); ++place) {
        std::ranges::transform(samples, values.begin(), [&](const Shape& x) { return x[place]; });
        const auto [entry, is_new] = numbers.try_emplace(values, std::ssize(expressions_));
        explanations_.push_back(entry->second);
        if (!is_new) continue;
        const auto [least, most] = std::ranges::minmax(values);
        if (least == most || least < -max_elements || most > max_elements) {
            expressions_.emplace_back(values.back());
            continue;
        }
        std::optional<Dim> size = explained(values, known);
        if (!size) {
            // Most extents of 1 leave another structure, and knowing that saves many guards.
            const std::int64_t min = least < 0 ? -max_elements : std::min<std::int64_t>(least, 2);
            size = sizes::symbol(fmt::format("size{}", symbols_.size()), {min, max_elements},
                                 values.back());
            symbols_.push_back(*size);
            sources_.push_back(place);
        }
        if (known.size() < max_known_sizes) known.push_back({*size, values});
        expressions_.push_back(*size);
    }
    program_ = sizes::SizeProgram(symbols_);
    for (const Dim& size : expressions_) registers_.push_back(program_.add(size));
}

Shape Generalisation::values_in(const Shape& sample) const {
    Shape values;
    for (const std::size_t place : sources_) values.push_back(sample[place]);
    return values;
}

bool Generalisation::explains(const Shape& sample) const {
    std::vector<std::int64_t> registers;
    return program_.run(values_in(sample), registers) &&
           std::ranges::equal(sample, explanations_, {}, {},
                              [&](int x) { return registers[registers_[x]]; });
}

}  // namespace fusile::graph
