// Lists of tensors. Among derivatives, a tensor without a value stands for zeros.
#pragma once

#include <span>
#include <vector>

#include <fusile/transforms/flat.hpp>

#include "api/call.hpp"

namespace fusile::transforms {

using detail::FlatFunction;
using detail::Tensors;
using Flags = std::vector<bool>;
using Types = std::vector<graph::TensorType>;

template <class List>
List joined(List first, const std::same_as<List> auto&... others) {
    (first.insert(first.end(), others.begin(), others.end()), ...);
    return first;
}

template <class List>
List head(const List& list, std::size_t count) {
    return {list.begin(), list.begin() + count};
}

template <class List>
List tail(const List& list, std::size_t start) {
    return {list.begin() + start, list.end()};
}

/// Hands a list out in pieces.
class Pieces {
public:
    explicit Pieces(Tensors all) : all_(std::move(all)) {}

    Tensors next(std::size_t count) {
        taken_ += count;
        return {all_.begin() + (taken_ - count), all_.begin() + taken_};
    }
    /// One for each flag that is set, and no value for the others.
    Tensors next(const Flags& flags);
    Tensors rest() { return next(all_.size() - taken_); }

private:
    Tensors all_;
    std::size_t taken_ = 0;
};

bool any_set(const Flags& flags);
Flags have_values(const Tensors& tensors);
/// Those whose flags are set.
Tensors chosen(const Tensors& tensors, const Flags& flags);

inline graph::TensorType type_of(const Tensor& x) { return {x.dtype(), x.dims()}; }
Types types_of(const Tensors& tensors);
Flags are_inexact(const Types& types);

Tensor or_zeros(const Call& call, const Tensor& derivative, const Tensor& model);
Tensors or_zeros(const Call& call, Tensors derivatives, const Tensors& models);
Tensor plus(const Tensor& derivative, const Tensor& other);

/// Throws unless `given` has these types. The two are named as `which`.
void require_types(const Call& call, const char* which, const Types& wanted, const Tensors& given);

}  // namespace fusile::transforms
