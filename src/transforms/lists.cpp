#include "transforms/lists.hpp"

#include <algorithm>

#include <fusile/elementwise.hpp>

#include "base/types/error.hpp"

namespace fusile::transforms {

Tensors Pieces::next(const Flags& flags) {
    Tensors spread;
    for (const bool flag : flags) spread.push_back(flag ? all_[taken_++] : Tensor());
    return spread;
}

bool any_set(const Flags& flags) {
    return std::find(flags.begin(), flags.end(), true) != flags.end();
}

Flags have_values(const Tensors& tensors) {
    Flags flags;
    for (const Tensor& x : tensors) flags.push_back(x.has_value());
    return flags;
}

Tensors chosen(const Tensors& tensors, const Flags& flags) {
    Tensors some;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
        if (flags[i]) some.push_back(tensors[i]);
    }
    return some;
}

Types types_of(const Tensors& tensors) {
    Types types;
    for (const Tensor& x : tensors) types.push_back(type_of(x));
    return types;
}

Flags are_inexact(const Types& types) {
    Flags flags;
    for (const graph::TensorType& type : types) flags.push_back(is_inexact(type.dtype));
    return flags;
}

Tensor or_zeros(const Call& call, const Tensor& derivative, const Tensor& model) {
    return derivative.has_value() ? derivative : call.constant_like(false, model);
}

Tensors or_zeros(const Call& call, Tensors derivatives, const Tensors& models) {
    for (std::size_t i = 0; i < derivatives.size(); ++i)
        derivatives[i] = or_zeros(call, derivatives[i], models[i]);
    return derivatives;
}

Tensor plus(const Tensor& derivative, const Tensor& other) {
    return !derivative.has_value() ? other : !other.has_value() ? derivative : derivative + other;
}

void require_types(const Call& call, const char* which, const Types& wanted, const Tensors& given) {
    if (wanted.size() != given.size())
        fail<ValueError>("{}: {} have {} and {} tensors", call.op(), which, wanted.size(),
                         given.size());
    for (std::size_t i = 0; i < wanted.size(); ++i) {
        const std::string where = wanted.size() > 1 ? fmt::format(" in tensor {}", i + 1) : "";
        if (wanted[i].shape != given[i].dims()) {
            fail<ShapeError>("{}: {} differ{}, with shapes {} and {}; use broadcast_to or reshape",
                             call.op(), which, where, format_shape(wanted[i].shape),
                             format_shape(given[i].dims()));
        }
        if (wanted[i].dtype != given[i].dtype()) {
            fail<TypeError>("{}: {} differ{}, with dtypes {} and {}; convert one with astype",
                            call.op(), which, where, wanted[i].dtype, given[i].dtype());
        }
    }
}

}  // namespace fusile::transforms
