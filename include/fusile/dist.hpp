// Many processes, called ranks, that an MPI launcher started. Without a launcher there is one.
//
// Every rank makes the same collective calls in the same order, on tensors of one shape and dtype.
// Any other call throws CollectiveError on every rank. A collective starts when it is called, and
// in a traced function keeps its place in that order whether or not its result is used.
#pragma once

#include <cstdint>

#include <fusile/defaults.hpp>
#include <fusile/tree.hpp>

namespace fusile::dist {

struct InitOptions {
    /// How long a collective waits for the other ranks to reach it.
    double timeout_seconds = 600;
};

/// Joins the job, as the first use of any function here would. A program that uses MPI itself calls
/// MPI_Init first; otherwise Fusile starts MPI, and ends it at exit.
void init(InitOptions options = {});

int rank();
int size();
/// Among the ranks of this machine. Use it to choose a GPU.
int local_rank();

enum class Reduction : std::uint8_t { sum, mean, min, max, prod };

/// Combines the ranks' tensors, element by element. The dtype stays, but for a mean of integers.
Tensor all_reduce(const Operand& x, Reduction reduction = Reduction::sum);

/// The ranks' tensors, joined along an axis in the order of the ranks.
Tensor all_gather(const Operand& x, Axis axis = 0);

/// This rank's part of `all_reduce(x)`, cut along an axis into `size()` equal parts.
Tensor reduce_scatter(const Operand& x, Reduction reduction = Reduction::sum, Axis axis = 0);

/// The root's tensor. Of the others', only the shape and the dtype count.
Tensor broadcast(const Operand& x, int root = 0);

/// Waits until every rank has come here, and this one's earlier work on the device is done.
void barrier(Device device = default_device(), CallSite site = CallSite::current());

struct BucketOptions {
    /// Tensors of one dtype travel together, up to this many bytes at a time.
    std::int64_t bucket_bytes = 25 << 20;
};

}  // namespace fusile::dist

namespace fusile::detail {
Tensors all_reduce(const Tensors& leaves, dist::Reduction reduction, dist::BucketOptions options,
                   CallSite site);
Tensors broadcast(const Tensors& leaves, int root, dist::BucketOptions options, CallSite site);
Tensors shard(const Tensors& leaves, CallSite site);
Tensors reduce_to_shards(const Tensors& leaves, dist::Reduction reduction,
                         dist::BucketOptions options, CallSite site);
Tensors unshard(const Tensors& shards, const Tensors& like, dist::BucketOptions options,
                CallSite site);
/// Gives the shards, and then the norm.
Tensors clip_shard_norm(const Tensors& shards, const Operand& max_norm);
}  // namespace fusile::detail

namespace fusile::dist {

/// Of each tensor in a tree, such as a model's gradients. Under `jit`, a bucket travels as soon as
/// its tensors are ready, while the rest are computed.
template <detail::Branch T>
T all_reduce(const T& tensors, Reduction reduction = Reduction::sum, BucketOptions options = {},
             CallSite site = CallSite::current()) {
    return tree::with_leaves(tensors,
                             detail::all_reduce(tree::leaves(tensors), reduction, options, site));
}

/// Of each tensor in a tree. The numbers and strings in it stay this rank's own.
template <detail::Branch T>
T broadcast(const T& tensors, int root = 0, BucketOptions options = {},
            CallSite site = CallSite::current()) {
    return tree::with_leaves(tensors,
                             detail::broadcast(tree::leaves(tensors), root, options, site));
}

/// This rank's shard of each tensor in a tree: the tensor is flattened, padded with zeros and cut
/// into `size()` equal parts. An optimiser that is given shards keeps only its share of the state.
template <class T>
T shard(const T& tensors, CallSite site = CallSite::current()) {
    return tree::with_leaves(tensors, detail::shard(tree::leaves(tensors), site));
}

/// `shard(all_reduce(tensors))`. A sum or a mean takes only half the traffic of that.
template <class T>
T reduce_to_shards(const T& tensors, Reduction reduction = Reduction::sum,
                   BucketOptions options = {}, CallSite site = CallSite::current()) {
    return tree::with_leaves(
        tensors, detail::reduce_to_shards(tree::leaves(tensors), reduction, options, site));
}

/// The whole tensors, from every rank's shards. They get the shapes and the dtypes of `like`, whose
/// values are not read.
template <class T>
T unshard(const T& shards, const T& like, BucketOptions options = {},
          CallSite site = CallSite::current()) {
    detail::require_alike("unshard", "the shards and `like`", shards, like);
    return tree::with_leaves(
        like, detail::unshard(tree::leaves(shards), tree::leaves(like), options, site));
}

/// `nn::clip_grad_norm` for shards, by the norm of all the ranks' together.
template <class T>
std::pair<T, Tensor> clip_shard_norm(const T& shards, const Operand& max_norm) {
    detail::Tensors clipped = detail::clip_shard_norm(tree::leaves(shards), max_norm);
    Tensor norm = std::move(clipped.back());
    clipped.pop_back();
    return {tree::with_leaves(shards, std::move(clipped)), std::move(norm)};
}

}  // namespace fusile::dist
