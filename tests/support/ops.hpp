// The public ops by the names that the reference knows them by.
#pragma once

#include <array>
#include <string_view>

#include <fusile/fusile.hpp>

namespace fusile::testing {

template <class Function>
struct NamedOp {
    std::string_view name;
    Function* function;
};

using UnaryOp = NamedOp<Tensor(const Operand&)>;
using BinaryOp = NamedOp<Tensor(const Operand&, const Operand&)>;
using ReduceOp = NamedOp<Tensor(const Operand&, const Axes&, ReduceOptions)>;

inline constexpr std::array dtypes = {bool_,  int8,   int16,   int32,    int64,   uint8,  uint16,
                                      uint32, uint64, float16, bfloat16, float32, float64};

/// The ops whose results are the same bits everywhere. Only the predicates among them take bool.
inline constexpr auto exact_unary_ops = std::to_array<UnaryOp>({{"negative", negative},
                                                                {"abs", abs},
                                                                {"square", square},
                                                                {"floor", floor},
                                                                {"ceil", ceil},
                                                                {"trunc", trunc},
                                                                {"round", round},
                                                                {"isnan", isnan},
                                                                {"isinf", isinf},
                                                                {"logical_not", logical_not}});

inline constexpr auto arithmetic_ops = std::to_array<BinaryOp>({{"add", add},
                                                                {"subtract", subtract},
                                                                {"multiply", multiply},
                                                                {"minimum", minimum},
                                                                {"maximum", maximum},
                                                                {"floor_divide", floor_divide},
                                                                {"remainder", remainder},
                                                                {"quotient", quotient},
                                                                {"fmod", fmod}});

inline constexpr auto binary_tests = std::to_array<BinaryOp>({{"equal", equal},
                                                              {"not_equal", not_equal},
                                                              {"less", less},
                                                              {"less_equal", less_equal},
                                                              {"greater", greater},
                                                              {"greater_equal", greater_equal},
                                                              {"logical_and", logical_and},
                                                              {"logical_or", logical_or},
                                                              {"logical_xor", logical_xor}});

inline constexpr auto reduce_ops = std::to_array<ReduceOp>(
    {{"sum", sum}, {"min", min}, {"max", max}, {"argmin", argmin}, {"argmax", argmax}});

}  // namespace fusile::testing
