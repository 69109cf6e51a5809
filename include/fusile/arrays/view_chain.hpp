// Views whose sizes or positions are known only at run time, for a binding with mutable arrays.
// Programs never name any of it, and <fusile/fusile.hpp> does not include it.
#pragma once

#include <memory>
#include <optional>

#include <fusile/tensor.hpp>

namespace fusile::detail {

/// The view ops that lead from a source to a view. It stands in for `Strided`, whose numbers are
/// integers.
class ViewChain {
public:
    /// All of a row-major source.
    explicit ViewChain(Dims shape);
    /// All of a source that is itself a view, with these strides.
    ViewChain(Dims shape, Dims strides);

    const Dims& shape() const { return shape_; }
    const Dims& strides() const { return strides_; }

    /// This, and then the pending view ops that have just made `view` from `part`, which is what
    /// this reads. Nothing, if other ops did, or a reshape that at some size needs a copy.
    std::optional<ViewChain> followed_by(const Tensor& view, const Tensor& part) const;

    Tensor read(const Tensor& source) const;
    /// `source`, with `values` in the places of a chain that repeats none.
    Tensor write(const Tensor& source, const Tensor& values) const;

    /// Whether they are the same ops.
    friend bool operator==(const ViewChain& a, const ViewChain& b);

private:
    struct Step;

    std::shared_ptr<const Step> last_;
    Dims shape_;
    Dims strides_;  // they tell only whether a reshape is a view
};

}  // namespace fusile::detail
