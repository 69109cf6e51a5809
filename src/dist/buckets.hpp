// A collective costs much the same for a few numbers as for many thousands, so small tensors travel
// together.
#pragma once

#include <functional>
#include <string>

#include <fusile/dist.hpp>

#include "api/call.hpp"

namespace fusile::dist {

/// "(3, 4) float32"
std::string type_text(const Tensor& x);

/// Tensors of one dtype and device.
struct Bucket {
    std::vector<std::size_t> members;
    std::string contents;  // which the ranks compare
};

/// In the order in which they are to travel. In a trace, tensors that are ready early come first.
std::vector<Bucket> fill_buckets(const Call& call, const detail::Tensors& tensors,
                                 BucketOptions options);

/// Exchanges the tensors of a bucket, joined along their last axis, whose length it keeps.
using BucketFunction = std::function<Tensor(const Tensor& x, const std::string& contents)>;

/// What `function` would give for each of `pieces`, if it treats each position of their last axis
/// by itself.
detail::Tensors exchange_buckets(std::span<const Bucket> buckets, const detail::Tensors& pieces,
                                 const BucketFunction& function);

/// What `function` would give for each tensor, if it works element by element.
detail::Tensors in_buckets(const Call& call, const detail::Tensors& tensors, BucketOptions options,
                           const BucketFunction& function);

}  // namespace fusile::dist
