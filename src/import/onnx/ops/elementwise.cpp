// Arithmetic, comparisons and casts. Those that models work out shapes with also fold on the host.

#include <cmath>

#include "import/onnx/ops/pieces.hpp"

namespace fusile::onnx {
namespace {

using HostOperands = std::span<const HostElement>;
using HostFormula = std::function<HostElement(HostOperands)>;

// Gives nothing unless the host knows every operand, and the bounds of the sizes settle the result.
std::optional<Value> folded(const Values& operands, DType dtype, const HostFormula& formula) {
    Dims shape;
    for (const Value& operand : operands) {
        if (operand.known() == nullptr) return std::nullopt;
        shape = broadcast_shapes("its inputs", shape, operand.dims());
    }
    if (!HostArray::holds(dtype, shape)) return std::nullopt;
    std::vector<HostArray> arrays;
    for (const Value& operand : operands)
        arrays.push_back(operand.known()->broadcast(shape.values()));
    try {
        return HostArray::generate(dtype, shape.values(), [&](std::int64_t i) {
            std::vector<HostElement> elements;
            for (const HostArray& array : arrays) elements.push_back(array.elements[i]);
            return formula(elements);
        });
    } catch (const ShapeError&) {
        return std::nullopt;
    }
}

using Unary = Tensor (*)(const Operand&);
using Binary = Tensor (*)(const Operand&, const Operand&);

template <Unary op>
Results unary(const NodeCall& x) {
    return op(x[0]);
}

template <Binary op>
Results binary(const NodeCall& x) {
    return op(x[0], x[1]);
}

// `formula` takes Dims and doubles alike.
template <Binary op, auto formula>
Value combined(const Value& a, const Value& b) {
    const bool is_comparison = std::is_same_v<decltype(formula(0.0, 0.0)), bool>;
    if (a.dtype() != b.dtype())
        fail<TypeError>("its inputs are {} and {}, and need one dtype", a.dtype(), b.dtype());
    const auto known = folded({a, b}, is_comparison ? bool_ : a.dtype(), [&](HostOperands x) {
        const auto element = []<class T>(const T& y) {
            return HostElement(std::conditional_t<std::is_same_v<T, bool>, Dim, T>(y));
        };
        return is_float(a.dtype()) ? element(formula(as_real(x[0]), as_real(x[1])))
                                   : element(formula(as_size(x[0]), as_size(x[1])));
    });
    return known ? *known : op(a.tensor(), b.tensor());
}

template <Binary op, auto formula>
Results folding(const NodeCall& x) {
    Value total = x.value(0);
    for (std::size_t i = 1; i < x.inputs.size(); ++i)
        total = combined<op, formula>(total, x.value(i));
    return total;
}

// For an op that rounds correctly, and so gives the host's bits on every device.
template <Unary op, double (*formula)(double)>
Results folding_floats(const NodeCall& x) {
    const DType dtype = x.value(0).dtype();
    const auto known =
        folded({x.value(0)}, dtype, [](HostOperands y) { return formula(as_real(y[0])); });
    return known && is_float(dtype) ? *known : op(x[0]);
}

// A division by zero is left to the device, where it does not trap.
const Dim& divisor(const Dim& x) {
    if (x == 0) throw ShapeError("a division by zero");
    return x;
}

struct HostQuotient {
    double operator()(double a, double b) const { return a / b; }
    Dim operator()(const Dim& a, const Dim& b) const { return a / divisor(b); }
};

template <bool is_floored>
struct HostRemainder {
    double operator()(double /*a*/, double /*b*/) const { throw ShapeError("it is not a size"); }
    Dim operator()(const Dim& a, const Dim& b) const {
        const Dim rest = a % divisor(b);
        return is_floored && (a < 0) != (b < 0) ? (rest + b) % b : rest;
    }
};

template <bool is_max>
struct HostExtreme {
    double operator()(double a, double b) const {
        return std::isnan(a) || (a > b) == is_max ? (std::isnan(b) ? b : a) : b;
    }
    Dim operator()(const Dim& a, const Dim& b) const {
        return is_max ? Dim::max(a, b) : Dim::min(a, b);
    }
};

struct HostBoth {
    bool operator()(const auto& a, const auto& b) const { return a != 0 && b != 0; }
};
struct HostEither {
    bool operator()(const auto& a, const auto& b) const { return a != 0 || b != 0; }
};

Tensor divide_or_truncate(const Operand& a, const Operand& b) {
    return is_inexact(a.tensor("Div").dtype()) ? divide(a, b) : quotient(a, b);
}

Results mod_node(const NodeCall& x) {
    return x.flag("fmod") ? folding<fmod, HostRemainder<false>{}>(x)
                          : folding<remainder, HostRemainder<true>{}>(x);
}

Results neg_node(const NodeCall& x) {
    const auto known = folded({x.value(0)}, x.value(0).dtype(), [](HostOperands y) {
        return std::visit([](const auto& number) { return HostElement(-number); }, y[0]);
    });
    return known ? *known : negative(x[0]);
}

Results not_node(const NodeCall& x) {
    const auto known =
        folded({x.value(0)}, bool_, [](HostOperands y) { return Dim(as_size(y[0]) == 0); });
    return known ? *known : logical_not(x[0]);
}

Results where_node(const NodeCall& x) {
    const auto known = folded({x.value(0), x.value(1), x.value(2)}, x.value(1).dtype(),
                              [](HostOperands y) { return as_size(y[0]) != 0 ? y[1] : y[2]; });
    return known ? *known : where(x[0], x[1], x[2]);
}

Results pow_node(const NodeCall& x) {
    const Tensor base = x[0];
    const Tensor exponent = x[1];
    if (!is_float(exponent.dtype()))
        return is_float(base.dtype()) ? powi(base, exponent)
                                      : pow(base, astype(exponent, base.dtype()));
    return astype(pow(is_float(base.dtype()) ? base : astype(base, float64), exponent),
                  base.dtype());
}

Results clip_node(const NodeCall& x) {
    Tensor y = x[0];
    if (x.has("min")) y = maximum(y, x.real("min", 0));
    if (x.has("max")) y = minimum(y, x.real("max", 0));
    if (x.has(1)) y = maximum(y, x[1]);
    return x.has(2) ? minimum(y, x[2]) : y;
}

Value converted_to(const NodeCall& x, const ElementType& type) {
    const Value& given = x.value(0);
    const auto known = type.is_narrow()
                           ? std::nullopt
                           : folded({given}, type.dtype, [](HostOperands y) { return y[0]; });
    const Rounding rounding{x.flag("saturate", true),
                            x.choice("round_mode", {"up", "down", "nearest"})};
    return (known ? *known : type.convert(given.tensor(), rounding)).with_type(type);
}

Results bit_cast_node(const NodeCall& x) {
    const ElementType& type = ElementType::numbered(x.integer("to"));
    if (type.is_narrow() || x.value(0).type().is_narrow())
        throw TypeError("Fusile does not keep the bits of narrow elements");
    const Tensor given = x.value(0).dtype() == bool_ ? astype(x[0], uint8) : x[0];
    return type.dtype == bool_ ? bitcast(given, uint8) != 0 : bitcast(given, type.dtype);
}

Results is_inf_node(const NodeCall& x) {
    const Tensor given = x[0];
    return isinf(given) &&
           where(given > 0, x.flag("detect_positive", true), x.flag("detect_negative", true));
}

}  // namespace

Ops elementwise_ops() {
    using X = const NodeCall&;
    return {
        {"Abs", unary<abs>},
        {"Acos", unary<acos>},
        {"Acosh", unary<acosh>},
        {"Add", folding<add, std::plus{}>},
        {"And", folding<logical_and, HostBoth{}>},
        {"Asin", unary<asin>},
        {"Asinh", unary<asinh>},
        {"Atan", unary<atan>},
        {"Atanh", unary<atanh>},
        {"BitCast", bit_cast_node, "to"},
        {"BitShift",
         [](X x) -> Results {
             return x.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? x[0] << x[1]
                                                                       : x[0] >> x[1];
         },
         "direction"},
        {"BitwiseAnd", binary<bitwise_and>},
        {"BitwiseNot", unary<bitwise_invert>},
        {"BitwiseOr", binary<bitwise_or>},
        {"BitwiseXor", binary<bitwise_xor>},
        {"Cast",
         [](X x) -> Results { return converted_to(x, ElementType::numbered(x.integer("to"))); },
         "round_mode saturate to"},
        {"CastLike", [](X x) -> Results { return converted_to(x, x.value(1).type()); },
         "round_mode saturate"},
        {"Ceil", folding_floats<ceil, ::ceil>},
        {"Clip", clip_node, "max min"},
        {"Cos", unary<cos>},
        {"Cosh", unary<cosh>},
        {"Div", folding<divide_or_truncate, HostQuotient{}>},
        {"Equal", folding<equal, std::equal_to{}>},
        {"Erf", unary<erf>},
        {"Exp", unary<exp>},
        {"Expm1", unary<expm1>},
        {"Floor", folding_floats<floor, ::floor>},
        {"Greater", folding<greater, std::greater{}>},
        {"GreaterOrEqual", folding<greater_equal, std::greater_equal{}>},
        {"IsInf", is_inf_node, "detect_negative detect_positive"},
        {"IsNaN", unary<isnan>},
        {"Less", folding<less, std::less{}>},
        {"LessOrEqual", folding<less_equal, std::less_equal{}>},
        {"Log", unary<log>},
        {"Log1p", unary<log1p>},
        {"Max", folding<maximum, HostExtreme<true>{}>},
        {"Mean",
         [](X x) -> Results { return folding<add, std::plus{}>(x)[0].tensor() / x.inputs.size(); }},
        {"Min", folding<minimum, HostExtreme<false>{}>},
        {"Mod", mod_node, "fmod"},
        {"Mul", folding<multiply, std::multiplies{}>},
        {"Neg", neg_node},
        {"Not", not_node},
        {"Or", folding<logical_or, HostEither{}>},
        {"Pow", pow_node},
        {"Reciprocal", unary<reciprocal>},
        {"Round", unary<rint>},
        {"Sign", unary<sign>},
        {"Sin", unary<sin>},
        {"Sinh", unary<sinh>},
        {"Sqrt", folding_floats<sqrt, ::sqrt>},
        {"Sub", folding<subtract, std::minus{}>},
        {"Sum", folding<add, std::plus{}>},
        {"Tan", unary<tan>},
        {"Tanh", unary<tanh>},
        {"Where", where_node},
        {"Xor", binary<logical_xor>},
    };
}

}  // namespace fusile::onnx
