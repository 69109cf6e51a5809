#include "dist/buckets.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>

#include <fusile/joining.hpp>
#include <fusile/views.hpp>

#include "api/handle.hpp"
#include "base/types/error.hpp"
#include "base/types/text.hpp"
#include "runtime/world.hpp"

namespace fusile::dist {
namespace {

using Members = std::vector<std::size_t>;

// The longest chain of traced ops that ends in a tensor. Unlike a node's own depth, it does not
// depend on what a rank has happened to evaluate.
class TracedDepths {
public:
    int of(const Tensor& x) {
        std::vector<const graph::Node*> path = {node_of(x).get()};
        while (!path.empty()) {
            const graph::Node* node = path.back();
            const std::size_t length = path.size();
            int depth = 0;
            if (node->is_traced() && !depths_.contains(node)) {
                for (const graph::Edge& edge : node->operands()) {
                    const auto found = depths_.find(edge.node.get());
                    if (found == depths_.end()) {
                        path.push_back(edge.node.get());
                    } else {
                        depth = std::max(depth, found->second + 1);
                    }
                }
            }
            if (path.size() > length) continue;
            depths_.emplace(node, depth);
            path.pop_back();
        }
        return depths_.at(node_of(x).get());
    }

private:
    std::unordered_map<const graph::Node*, int> depths_;
};

std::vector<Members> fill_in_order(const detail::Tensors& tensors, const Members& order,
                                   std::int64_t capacity) {
    struct Open {
        std::size_t bucket = 0;
        std::int64_t bytes = 0;
    };
    std::vector<Members> buckets;
    std::map<std::pair<std::string, DType>, Open> latest;
    for (const std::size_t i : order) {
        const Tensor& x = tensors[i];
        const std::int64_t bytes = example_of(x.count()) * bytes_of(x.dtype());
        const auto [entry, is_first] = latest.try_emplace({x.device().name(), x.dtype()});
        Open& open = entry->second;
        if (is_first || bytes > capacity - open.bytes) {
            open = {buckets.size()};
            buckets.emplace_back();
        }
        buckets[open.bucket].push_back(i);
        open.bytes += bytes;
    }
    return buckets;
}

}  // namespace

std::string type_text(const Tensor& x) {
    return fmt::format("{} {}", format_shape(x.dims()), x.dtype());
}

std::vector<Bucket> fill_buckets(const Call& call, const detail::Tensors& tensors,
                                 BucketOptions options) {
    if (options.bucket_bytes < 0)
        fail<ValueError>("{}: bucket_bytes is {}; use 0 or more", call.op(), options.bucket_bytes);
    Members order(tensors.size());
    std::iota(order.begin(), order.end(), 0);
    // A rank that is alone sends nothing, and would gain only copies.
    const std::int64_t capacity = runtime::is_launched() ? options.bucket_bytes : -1;
    std::vector<Members> filled = fill_in_order(tensors, order, capacity);
    if (capacity >= 0 && filled.size() > fill_in_order(tensors, order, INT64_MAX).size()) {
        // A backward pass gives the last layer's gradients first, whatever their place in the tree.
        TracedDepths depths;
        const auto depth_of = [&](std::size_t i) { return depths.of(tensors[i]); };
        std::ranges::stable_sort(order, {}, depth_of);
        filled = fill_in_order(tensors, order, capacity);
        std::ranges::stable_sort(filled, {}, [&](const Members& x) { return depth_of(x.back()); });
    }
    const bool is_reordered = !std::ranges::is_sorted(order);

    std::vector<Bucket> buckets;
    for (Members& members : filled) {
        std::vector<std::string> parts;
        // Ranks that trace different functions may find different orders, which must not pass.
        for (const std::size_t i : members)
            parts.push_back((is_reordered ? fmt::format("leaf {} ", i) : "") +
                            type_text(tensors[i]));
        buckets.push_back({std::move(members), join(parts, ", ")});
    }
    return buckets;
}

detail::Tensors exchange_buckets(std::span<const Bucket> buckets, const detail::Tensors& pieces,
                                 const BucketFunction& function) {
    detail::Tensors results(pieces.size());
    for (const auto& [members, contents] : buckets) {
        if (members.size() == 1) {
            results[members[0]] = function(pieces[members[0]], contents);
            continue;
        }
        detail::Tensors joined;
        for (const std::size_t i : members) joined.push_back(pieces[i]);
        const Tensor whole = function(concat(joined, -1), contents);
        for (Dim start = 0; const std::size_t i : members) {
            results[i] = narrow(whole, -1, start, pieces[i].dim(-1));
            start += pieces[i].dim(-1);
        }
    }
    return results;
}

detail::Tensors in_buckets(const Call& call, const detail::Tensors& tensors, BucketOptions options,
                           const BucketFunction& function) {
    const std::vector<Bucket> buckets = fill_buckets(call, tensors, options);
    detail::Tensors pieces = tensors;
    for (const Bucket& bucket : buckets) {
        if (bucket.members.size() == 1) continue;
        for (const std::size_t i : bucket.members)
            pieces[i] = call.reshape(tensors[i], {tensors[i].count()});
    }
    detail::Tensors results = exchange_buckets(buckets, pieces, function);
    for (std::size_t i = 0; i < results.size(); ++i)
        results[i] = call.reshape(results[i], tensors[i].dims());
    return results;
}

}  // namespace fusile::dist
