#include "api/print_digits.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace fusile::print {
namespace {

double read_double(std::string_view text) {
    double value = 0;
    std::from_chars(text.data(), text.data() + text.size(), value);
    return value;
}

// Lays out a magnitude that fmt wrote, in whichever notation it chose.
Digits arrange(bool negative, std::string_view magnitude, Notation notation) {
    const std::size_t e = magnitude.find('e');
    std::string digits(magnitude.substr(0, e));
    int point = static_cast<int>(std::min(digits.find('.'), digits.size()));
    if (e != std::string_view::npos) point += std::stoi(std::string(magnitude.substr(e + 1)));
    std::erase(digits, '.');

    Digits result{.whole = negative ? "-" : "", .fraction = ""};
    const std::size_t first = digits.find_first_not_of('0');
    digits = first == std::string::npos ? "" : digits.substr(first);
    digits.erase(digits.find_last_not_of('0') + 1);
    point = digits.empty() ? 1 : point - static_cast<int>(first);

    if (notation == Notation::scientific) {
        result.exponent = point - 1;
        point = 1;
    } else if (point < 1) {
        digits.insert(0, 1 - point, '0');
        point = 1;
    }
    if (std::ssize(digits) < point) digits.resize(point, '0');
    result.whole += digits.substr(0, point);
    result.fraction = digits.substr(point);
    return result;
}

// fmt has no 16-bit float, so this tries more and more digits. Five are always enough.
std::string shortest_float16(double magnitude) {
    const Number wanted = Number::from(magnitude, float16);
    // Floats are twice as dense just below a power of two, so the nearest decimal can be too low
    // while the next one up still reads back. That one is nearest to a point a quarter of a step
    // higher.
    const double higher = magnitude * (1 + 0x1p-12);
    for (int places = 0;; ++places) {
        for (const double near : {magnitude, higher}) {
            std::string text = fmt::format("{:.{}e}", near, places);
            if (Number::from(read_double(text), float16) == wanted) return text;
        }
    }
}

}  // namespace

Digits shortest_digits(Number number, Notation notation) {
    const double value = number.as_double();
    const std::string magnitude = number.dtype == float16
                                      ? shortest_float16(std::fabs(value))
                                      : to_string(Number::from(std::fabs(value), number.dtype));
    return arrange(std::signbit(value), magnitude, notation);
}

Digits rounded_digits(Number number, Notation notation, std::size_t places) {
    const double value = number.as_double();
    const std::string magnitude = notation == Notation::scientific
                                      ? fmt::format("{:.{}e}", std::fabs(value), places)
                                      : fmt::format("{:.{}f}", std::fabs(value), places);
    return arrange(std::signbit(value), magnitude, notation);
}

}  // namespace fusile::print
