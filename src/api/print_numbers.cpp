#include "api/print_numbers.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "api/print_digits.hpp"

namespace fusile::print {
namespace {

// The most digits after the point in an array: NumPy's `precision`.
constexpr std::size_t max_places = 8;
// Magnitudes below this are written with an exponent.
constexpr double least_positional = 1e-4;
// So are magnitudes from this limit up, where a narrow float would show digits that it does not
// have.
double positional_limit(DType dtype, double for_float64) {
    return dtype == float16 ? 1e3 : dtype == float32 ? 1e6 : for_float64;
}

Number printable(Number number) {
    return number.dtype == float16 ? number : number.cast(widened(number.dtype));
}

bool is_finite(Number number) { return std::isfinite(number.as_double()); }

std::string format_non_finite(Number number) {
    const double value = number.as_double();
    return std::isnan(value) ? "nan" : value < 0 ? "-inf" : "inf";
}

std::string format_exponent(int exponent, std::size_t width) {
    return fmt::format("e{:+0{}}", exponent, width + 1);
}

Notation choose_notation(std::span<const Number> numbers) {
    double least = std::numeric_limits<double>::infinity();
    double greatest = 0;
    for (const Number number : numbers) {
        const double magnitude = std::fabs(number.as_double());
        if (magnitude == 0 || !is_finite(number)) continue;
        least = std::min(least, magnitude);
        greatest = std::max(greatest, magnitude);
    }
    // NumPy makes these comparisons in the array's dtype.
    const DType dtype = numbers.front().dtype;
    const auto narrow = [&](double value) { return Number::from(value, dtype).as_double(); };
    const bool wide = greatest >= positional_limit(dtype, 1e8) ||
                      least < narrow(least_positional) || narrow(greatest / least) > 1000;
    return wide ? Notation::scientific : Notation::positional;
}

// Finite floats, lined up on their points.
class FloatColumn {
public:
    explicit FloatColumn(std::span<const Number> numbers) : notation_(choose_notation(numbers)) {
        for (const Number number : numbers) {
            if (!is_finite(number)) continue;
            const Digits digits = digits_of(number);
            places_ = std::max(places_, digits.fraction.size());
            if (std::abs(digits.exponent) >= 100) exponent_width_ = 3;
        }
    }

    /// The result is not yet padded on the left.
    std::string format(Number number) const {
        Digits digits = digits_of(number);
        if (notation_ == Notation::positional) {
            return fmt::format("{}.{:{}}", digits.whole, digits.fraction, places_);
        }
        // A short mantissa is filled with the exact value's digits, not with zeros.
        if (digits.fraction.size() < places_) digits = rounded_digits(number, notation_, places_);
        return fmt::format("{}.{:0<{}}{}", digits.whole, digits.fraction, places_,
                           format_exponent(digits.exponent, exponent_width_));
    }

private:
    Digits digits_of(Number number) const {
        Digits digits = shortest_digits(number, notation_);
        if (digits.fraction.size() <= max_places) return digits;
        return rounded_digits(number, notation_, max_places);
    }

    Notation notation_;
    std::size_t places_ = 0;
    std::size_t exponent_width_ = 2;
};

std::vector<std::string> format_floats(std::span<const Number> stored) {
    std::vector<Number> numbers(stored.size());
    std::ranges::transform(stored, numbers.begin(), printable);
    const FloatColumn column(numbers);
    std::vector<std::string> words(numbers.size());
    std::ranges::transform(numbers, words.begin(), [&](Number number) {
        return is_finite(number) ? column.format(number) : format_non_finite(number);
    });
    return words;
}

void pad_on_the_left(std::vector<std::string>& words, std::size_t width) {
    for (const std::string& word : words) width = std::max(width, word.size());
    for (std::string& word : words) word.insert(0, width - word.size(), ' ');
}

std::string with_sign(const std::string& word) { return word.starts_with('-') ? word : '+' + word; }

}  // namespace

std::string format_scalar(Number number) {
    if (number.dtype == bool_) return number.bits != 0 ? "True" : "False";
    if (is_integer(number.dtype)) return to_string(number);
    if (!is_finite(number)) return format_non_finite(number);

    number = printable(number);
    const double magnitude = std::fabs(number.as_double());
    if (magnitude == 0 ||
        (magnitude >= least_positional && magnitude < positional_limit(number.dtype, 1e16))) {
        const Digits digits = shortest_digits(number, Notation::positional);
        return fmt::format("{}.{:0<1}", digits.whole, digits.fraction);
    }
    const Digits digits = shortest_digits(number, Notation::scientific);
    return digits.whole + (digits.fraction.empty() ? "" : ".") + digits.fraction +
           format_exponent(digits.exponent, 2);
}

std::vector<std::string> format_aligned(std::span<const Number> numbers) {
    const DType dtype = numbers.front().dtype;
    std::vector<std::string> words;
    if (is_float(dtype)) {
        words = format_floats(numbers);
    } else {
        for (const Number number : numbers) words.push_back(format_scalar(number));
    }
    pad_on_the_left(words, dtype == bool_ ? std::string_view("False").size() : 0);
    return words;
}

std::string format_scalar(Number real, Number imaginary) {
    const auto format_part = [](Number part) {
        const std::string word = format_scalar(part);
        return word.ends_with(".0") ? word.substr(0, word.size() - 2) : word;
    };
    if (real.bits == 0) return format_part(imaginary) + 'j';
    return fmt::format("({}{}j)", format_part(real), with_sign(format_part(imaginary)));
}

std::vector<std::string> format_aligned(std::span<const Number> reals,
                                        std::span<const Number> imaginaries) {
    std::vector<std::string> words = format_aligned(reals);
    std::vector<std::string> tails = format_floats(imaginaries);
    std::ranges::transform(tails, tails.begin(), with_sign);
    pad_on_the_left(tails, 0);
    for (std::size_t i = 0; i < words.size(); ++i)
        words[i] += tails[i].insert(tails[i].find_last_not_of(' ') + 1, "j");
    return words;
}

}  // namespace fusile::print
