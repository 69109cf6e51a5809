// The values of a traced lambda or kernel.
#pragma once

#include <cstddef>
#include <vector>

#include <fusile/half.hpp>
#include <fusile/lang/trace.hpp>

namespace fusile {

template <class T>
concept Int = RealElement<T> && std::integral<T> && !std::same_as<T, bool>;
template <class T>
concept Float = std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, Float16> ||
                std::same_as<T, BFloat16>;
template <class T>
concept Numeric = Int<T> || Float<T>;

/// What a `Value` can hold.
template <class T>
concept ValueType = Numeric<T> || std::same_as<T, bool>;

namespace detail {

template <ValueType T>
inline constexpr DType dtype_for = [] {
    if constexpr (RealElement<T>) {
        return dtype_of<T>;
    } else {
        return std::same_as<T, Float16> ? float16 : bfloat16;
    }
}();

/// Whether a C++ number or a traced value of type `From` is taken where a `To` is needed.
template <class From, class To, bool is_traced>
constexpr void require_conversion() {
    if constexpr (is_traced) {
        static_assert(
            dtype_for<From> == dtype_for<To>,
            "mixed types: traced values are never promoted; convert one with fu::cast<T>(x)");
    } else {
        static_assert(
            Float<To> || (Int<To> && !Float<From>) || std::same_as<From, bool>,
            "mixed types: this number does not go with an integer or a bool; use fu::cast<T>(x)");
    }
}

/// The width that the launch chose for a `Vec`.
int launch_width();

}  // namespace detail

/// A traced scalar. It behaves as a C++ variable: a copy is a new one, and an assignment inside
/// `fu::when` or `fu::loop` holds for the invocations that run it.
template <ValueType T>
class Value {
public:
    using Element = T;

    /// Zero.
    Value() : Value(false) {}
    template <RealElement N>
    Value(N number) : Value(detail::constant(number, detail::dtype_for<T>)) {
        detail::require_conversion<N, T, false>();
    }
    template <class U>
    Value(const Value<U>& other) : Value(other.id()) {
        detail::require_conversion<U, T, true>();
    }
    explicit Value(detail::Id id) : traced_(id) {}
    Value(const Value&) = default;
    Value& operator=(const Value&) & = default;
    ~Value() = default;

    explicit operator bool() const {
        static_assert(!ValueType<T>,
                      "a traced value is not known to a plain if, while or ?:; use fu::when, "
                      "fu::loop_while or fu::where");
        return false;
    }

    /// Not for programs.
    detail::Id id() const { return traced_.get(); }

private:
    detail::Traced traced_;
};

/// The type of ids and sizes, unless they are asked for in 64 bits.
using Index = Value<std::int32_t>;

/// For `Vec<T>`: as many as `LaunchOptions::vector_width` says.
inline constexpr int launch_width = 0;

/// A few values that are loaded and stored together. Scalar ops work on each.
template <ValueType T, int N = launch_width>
class Vec {
public:
    using Element = T;
    static constexpr int width = N;

    /// The same value in every place.
    Vec(const Value<T>& value = {}) : values_(size(), value) {}
    template <RealElement Number>
    Vec(Number number) : Vec(Value<T>(number)) {}
    Vec(const Vec&) = default;
    /// Assigns each value, as a `Value` is assigned.
    Vec& operator=(const Vec&) & = default;
    ~Vec() = default;

    static int size() { return N == launch_width ? detail::launch_width() : N; }
    Value<T>& operator[](int place) & { return values_.at(place); }
    const Value<T>& operator[](int place) const& { return values_.at(place); }

private:
    std::vector<Value<T>> values_;
};

/// The least and the greatest finite values of a type.
template <Numeric T>
Value<T> min_value() {
    return Value<T>(detail::extreme(detail::dtype_for<T>, false));
}
template <Numeric T>
Value<T> max_value() {
    return Value<T>(detail::extreme(detail::dtype_for<T>, true));
}

/// Any signed or unsigned integer as a `T`: rounded once to a float, or wrapped to an integer.
template <Numeric T>
Value<T> from_int(Int auto number) {
    return Value<T>(detail::constant(number, detail::dtype_for<T>, true));
}

namespace detail {

template <class A>
concept TracedScalar = std::derived_from<A, Value<typename A::Element>>;
template <class A>
concept TracedVec = std::derived_from<A, Vec<typename A::Element, A::width>>;
template <class A>
concept TracedOperand = TracedScalar<A> || TracedVec<A>;
template <class A>
concept ScalarOperand = RealElement<A> || TracedOperand<A>;

template <RealElement... A>
constexpr auto common_element() {
    return std::type_identity<std::common_type_t<A...>>();
}

template <class First, class... Rest>
    requires(TracedOperand<First> || (TracedOperand<Rest> || ...))
constexpr auto common_element() {
    if constexpr (TracedOperand<First>) {
        return std::type_identity<typename First::Element>();
    } else {
        return common_element<Rest...>();
    }
}

/// That of the first traced operand, or else C++'s common type of the numbers.
template <class... A>
using ElementOf = typename decltype(common_element<A...>())::type;

}  // namespace detail
}  // namespace fusile
