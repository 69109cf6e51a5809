#include "samples.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <random>

namespace accuracy {
namespace {

template <class T>
class Draws {
public:
    /// Every exponent is as likely.
    T any() {
        return std::bit_cast<T>(
            static_cast<std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>(
                random_()));
    }
    T within(double size) {
        return static_cast<T>((static_cast<double>(random_() >> 11) * 0x1p-52 - 1) * size);
    }
    /// At any distance from 1, down to the last place.
    T near_one() {
        return 1 + within(std::exp2(-std::fabs(within(std::numeric_limits<T>::digits))));
    }

private:
    std::mt19937_64 random_{1};
};

template <class T>
std::vector<T> special_values() {
    using Limits = std::numeric_limits<T>;
    std::vector<T> values;
    for (const T size : {T{0}, Limits::denorm_min(), Limits::min(), T{0.5}, T{1}, T{2}, T{3},
                         Limits::max(), Limits::infinity(), Limits::quiet_NaN()})
        values.insert(values.end(), {size, -size});
    return values;
}

template <class T>
void add_neighbours(std::vector<T>& values, double centre, int reach) {
    T value = static_cast<T>(centre);
    for (int step = 0; step < reach; ++step) value = std::nextafter(value, T{0});
    for (int step = 0; step <= 2 * reach; ++step, value = std::nextafter(value, 2 * value))
        values.insert(values.end(), {value, -value});
}

}  // namespace

template <class T>
std::vector<T> unary_sample(int count) {
    using Limits = std::numeric_limits<T>;
    Draws<T> draw;
    std::vector<T> values = special_values<T>();
    for (int i = 0; i < count; i += 8) {
        values.insert(values.end(), {draw.any(), draw.within(1), draw.within(4.5), draw.within(30),
                                     draw.within(1.2 * Limits::max_exponent), draw.near_one(),
                                     -draw.near_one(), draw.within(2 * Limits::min())});
    }
    for (const double edge : {0.5, 1.0, 40.0, double{Limits::min()}})
        add_neighbours(values, edge, 20);
    // Where exponentials overflow or underflow.
    for (const double result : {Limits::max(), Limits::min(), Limits::denorm_min()}) {
        for (const double edge :
             {std::log(result), std::log(result) + std::numbers::ln2, std::log2(result)})
            add_neighbours(values, edge, 20);
    }
    // Reducing these cancels most of their bits. At 2^72 the significand below gives a float32
    // within 2e-9 of a multiple of pi / 2.
    for (double multiple = 1; multiple < 1e8; multiple = std::ceil(multiple * 1.1))
        add_neighbours(values, multiple * std::numbers::pi / 2, 1);
    for (int exponent = -23; exponent <= 104; ++exponent)
        add_neighbours(values, std::ldexp(16367173, exponent), 0);
    std::ranges::shuffle(values, std::mt19937(1));  // so that different methods share vectors
    return values;
}

template <class T>
std::pair<std::vector<T>, std::vector<T>> binary_sample(int count) {
    Draws<T> draw;
    std::pair<std::vector<T>, std::vector<T>> pairs;
    const auto add = [&](T a, T b) {
        pairs.first.push_back(a);
        pairs.second.push_back(b);
    };
    for (const T a : special_values<T>()) {
        for (const T b : special_values<T>()) add(a, b);
    }
    for (int i = 0; i < count; i += 7) {
        const T any = draw.any();
        add(any, draw.any());
        add(any, any * draw.within(3));
        add(draw.within(5), draw.within(5));
        add(draw.within(9), std::round(draw.within(40)));
        // Powers over the whole range of results.
        for (const T base : {std::fabs(any), draw.near_one(), 1 + draw.within(0.5)})
            add(base, draw.within(1.2 * std::numeric_limits<T>::max_exponent) / std::log2(base));
    }
    return pairs;
}

template std::vector<float> unary_sample(int);
template std::vector<double> unary_sample(int);
template std::pair<std::vector<float>, std::vector<float>> binary_sample(int);
template std::pair<std::vector<double>, std::vector<double>> binary_sample(int);

}  // namespace accuracy
