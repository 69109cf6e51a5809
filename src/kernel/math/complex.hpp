// Complex arithmetic and functions on pairs of floats. Special cases and branch cuts are those of
// the Python array API standard, which has C99 Annex G's.
#pragma once

#include "kernel/dsl/expr.hpp"

namespace fusile::lang {

struct Complex {
    Expr real;
    Expr imag;
};

inline Complex operator+(const Complex& a, const Complex& b) {
    return {a.real + b.real, a.imag + b.imag};
}
inline Complex operator-(const Complex& a, const Complex& b) {
    return {a.real - b.real, a.imag - b.imag};
}
inline Complex operator-(const Complex& z) { return {-z.real, -z.imag}; }
inline Complex operator*(const Complex& z, Expr scale) { return {z.real * scale, z.imag * scale}; }
inline Complex operator*(const Complex& a, const Complex& b) {
    return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
}
Complex operator/(const Complex& a, const Complex& b);

inline Complex select(Expr condition, const Complex& a, const Complex& b) {
    return {select(condition, a.real, b.real), select(condition, a.imag, b.imag)};
}

Complex fma(const Complex& a, const Complex& b, const Complex& c);
Complex sign(const Complex& z);
Complex sqrt(const Complex& z);
Complex pow(const Complex& base, const Complex& exponent);
Complex exp(const Complex& z);
Complex expm1(const Complex& z);
Complex log(const Complex& z);
Complex log1p(const Complex& z);

Complex sinh(const Complex& z);
Complex cosh(const Complex& z);
Complex tanh(const Complex& z);
Complex asin(const Complex& z);
Complex acos(const Complex& z);
Complex atanh(const Complex& z);

/// Returns i conj(z). It turns an odd hyperbolic function into its circular one, such as sinh into
/// sin.
inline Complex mirrored(const Complex& z) { return {z.imag, z.real}; }

}  // namespace fusile::lang
