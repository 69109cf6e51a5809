// What a binding needs to build mutable arrays with views on top of tensors, which are values.
// Programs never name any of it, and <fusile/fusile.hpp> does not include it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <fusile/tensor.hpp>

namespace fusile::detail {

/// Where a view's elements lie among those of its base, which are counted in row-major order.
struct Strided {
    Shape shape;
    std::vector<std::int64_t> strides;
    std::int64_t offset = 0;

    static Strided whole(const Shape& shape);
    /// Whether the elements are neighbours, in row-major order.
    bool is_contiguous() const;
    /// The places of the first and the last element in the base. It is not empty.
    std::pair<std::int64_t, std::int64_t> span() const;
    /// Whether it may have one element of the base at two places.
    bool may_repeat() const;

    friend bool operator==(const Strided&, const Strided&) = default;
};

/// False only if the two have no element in common.
bool may_overlap(const Strided& a, const Strided& b);

/// Where the elements lie in the base of `outer` that lie at `inner` among its own. Nothing, if no
/// strides can say it.
std::optional<Strided> compose(const Strided& outer, const Strided& inner);

/// A tensor with no elements behind it.
Tensor placeholder(DType dtype, const Dims& shape, Device device);
/// Where the elements of `view` lie in the base, if pending view ops alone have just made it from
/// `source`, whose own lie at `layout`. Nothing, if not, or if no strides can say it.
std::optional<Strided> layout_of(const Tensor& view, const Tensor& source, const Strided& layout);

Tensor as_strided(const Tensor& base, const Strided& layout);
/// `base`, with `values` in the places of a layout that repeats none. They have its shape.
Tensor update_strided(const Tensor& base, const Strided& layout, const Tensor& values);

}  // namespace fusile::detail
