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
}  // namespace fusile::detail

namespace fusile::dist {

/// Of each tensor in a tree, such as a model's gradients.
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

}  // namespace fusile::dist
