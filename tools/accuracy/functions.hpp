// The math functions, each beside its value in the C library's long double.
#pragma once

#include <span>
#include <string_view>

#include <fusile/fusile.hpp>

namespace accuracy {

namespace fu = fusile;

using Exact = long double;

struct UnaryFunction {
    std::string_view name;
    fu::Tensor (*on_device)(const fu::Operand&);
    Exact (*exact)(Exact);
};

struct BinaryFunction {
    std::string_view name;
    fu::Tensor (*on_device)(const fu::Operand&, const fu::Operand&);
    Exact (*exact)(Exact, Exact);
    /// Where the result is a sum that can cancel: the term whose last place measures its error.
    Exact (*largest_term)(Exact, Exact) = nullptr;
};

std::span<const UnaryFunction> unary_functions();
std::span<const BinaryFunction> binary_functions();

}  // namespace accuracy
