// Sharded optimisers, as in ZeRO. An optimiser works element by element, so it can be given flat
// parts of the parameters and of their gradients, and needs to know nothing of ranks.

#include <fusile/dist.hpp>
#include <fusile/joining.hpp>
#include <fusile/reductions.hpp>
#include <fusile/views.hpp>

#include "base/types/error.hpp"
#include "base/types/text.hpp"
#include "dist/buckets.hpp"
#include "dist/reducing.hpp"
#include "ops/exchanging.hpp"
#include "ops/nn/clipping.hpp"
#include "ops/table/op.hpp"

namespace fusile::dist {
namespace {

using detail::Tensors;

Dim shard_length(const Tensor& whole) { return ceil_div(whole.count(), Dim(size())); }

// One row for each rank.
Tensor as_shards(const Call& call, const Tensor& whole) {
    const Dim length = shard_length(whole);
    Tensor flat = call.reshape(whole, {whole.count()});
    if (const Dim padding = length * size() - whole.count(); !known_equal(padding, 0))
        flat = concat({flat, call.filled({whole.dtype(), 0}, {padding}, whole.device())});
    return call.reshape(flat, {size(), length});
}

Tensors take_shards(const Call& call, const Tensors& tensors) {
    Tensors shards;
    for (const Tensor& x : tensors)
        shards.push_back(call.reshape(narrow(as_shards(call, x), 0, rank(), 1), {shard_length(x)}));
    return shards;
}

Tensors reduce_shards(const Call& call, const Tensors& tensors, Reduction reduction,
                      BucketOptions options) {
    Tensors pieces;
    for (const Tensor& x : tensors) pieces.push_back(as_shards(call, x));
    const auto reduce = [&](const Tensor& x, const std::string& contents) {
        return reduce_to_own_row(
            call, fmt::format("reduce_to_shards ({}) of {}", name_of(reduction), contents), x,
            reduction);
    };
    return exchange_buckets(fill_buckets(call, tensors, options), pieces, reduce);
}

Tensors gather_shards(const Call& call, const Tensors& shards, const Tensors& like,
                      BucketOptions options) {
    if (shards.size() != like.size())
        fail<ValueError>("unshard: {} shards cannot make {} tensors", shards.size(), like.size());
    Tensors pieces;
    for (std::size_t i = 0; i < shards.size(); ++i) {
        if (shards[i].ndim() != 1 || shards[i].dim(0) != shard_length(like[i])) {
            fail<ShapeError>(
                "unshard: among {} ranks, a shard of shape {} has shape ({},), and not {}; make it "
                "with shard, in a job of this size",
                size(), format_shape(like[i].dims()), shard_length(like[i]),
                format_shape(shards[i].dims()));
        }
        pieces.push_back(call.cast(shards[i], like[i].dtype()));
    }
    // A bucket's size is that of what arrives.
    if (options.bucket_bytes > 0) options.bucket_bytes /= size();
    const auto gather = [&](const Tensor& x, const std::string& contents) {
        return exchange(call, {Exchange::gather, "unshard of " + contents}, x);
    };
    Tensors whole = exchange_buckets(fill_buckets(call, pieces, options), pieces, gather);
    for (std::size_t i = 0; i < whole.size(); ++i) {
        const Tensor flat = call.reshape(whole[i], {whole[i].count()});
        whole[i] = call.reshape(narrow(flat, 0, 0, like[i].count()), like[i].dims());
    }
    return whole;
}

// The table of ops has lists of tensors in place of trees.

Tensors shard_list(const Tensors& tensors) { return shard(tensors); }

Tensors reduce_list_to_shards(const Tensors& tensors, Reduction reduction, BucketOptions options) {
    return reduce_to_shards(tensors, reduction, options);
}

Tensors unshard_list(const Tensors& shards, const Tensors& like, BucketOptions options) {
    return detail::unshard(shards, like, options, CallSite::current());
}

}  // namespace

FUSILE_OP_AS(dist::shard, shard_list, "tensors", "This rank's flat part of each array.");
FUSILE_OP_AS(dist::reduce_to_shards, reduce_list_to_shards, "tensors, reduction='sum'",
             "This rank's flat part of each array of `all_reduce(tensors)`.");
FUSILE_OP_AS(dist::unshard, unshard_list, "shards, like",
             "The whole arrays, with the shapes and the dtypes of `like`.");
FUSILE_OP_AS(dist::clip_shard_norm, detail::clip_shard_norm, "shards, max_norm",
             "`nn.clip_grad_norm` by the norm of all the ranks' shards, and then that norm.");

}  // namespace fusile::dist

namespace fusile::detail {

Tensors shard(const Tensors& leaves, CallSite site) {
    return dist::take_shards({"shard", site}, leaves);
}

Tensors reduce_to_shards(const Tensors& leaves, dist::Reduction reduction,
                         dist::BucketOptions options, CallSite site) {
    return dist::reduce_shards({"reduce_to_shards", site}, leaves, reduction, options);
}

Tensors unshard(const Tensors& shards, const Tensors& like, dist::BucketOptions options,
                CallSite site) {
    return dist::gather_shards({"unshard", site}, shards, like, options);
}

Tensors clip_shard_norm(const Tensors& shards, const Operand& max_norm) {
    const Call call("clip_shard_norm", max_norm);
    return nn::clip_by_norm(call, shards, max_norm, [&](const Tensor& own) {
        return vector_norm(exchange(call, {Exchange::gather, "clip_shard_norm"}, own));
    });
}

}  // namespace fusile::detail
