#pragma once

#include <optional>

#include <fusile/tensor.hpp>

namespace fusile::detail {

/// `last - first`, if the way that these integers without axes were computed fixes it, as for `i`
/// and `i + 4`.
std::optional<Dim> fixed_distance(const Tensor& first, const Tensor& last);

}  // namespace fusile::detail
