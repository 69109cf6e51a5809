#include "dist/buckets.hpp"

#include <map>

#include <fusile/joining.hpp>
#include <fusile/views.hpp>

#include "base/types/error.hpp"
#include "base/types/text.hpp"
#include "runtime/world.hpp"

namespace fusile::dist {
namespace {

struct Bucket {
    std::vector<std::size_t> members;
    std::int64_t bytes = 0;
};

// In the order of their first members, which is the same on every rank.
std::vector<Bucket> fill_buckets(const detail::Tensors& tensors, std::int64_t capacity) {
    std::vector<Bucket> buckets;
    std::map<std::pair<std::string, DType>, std::size_t> latest;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
        const Tensor& x = tensors[i];
        const std::int64_t bytes = example_of(x.count()) * bytes_of(x.dtype());
        const auto [open, is_first] = latest.try_emplace({x.device().name(), x.dtype()});
        if (is_first || bytes > capacity - buckets[open->second].bytes) {
            open->second = buckets.size();
            buckets.emplace_back();
        }
        buckets[open->second].members.push_back(i);
        buckets[open->second].bytes += bytes;
    }
    return buckets;
}

}  // namespace

std::string type_text(const Tensor& x) {
    return fmt::format("{} {}", format_shape(x.dims()), x.dtype());
}

detail::Tensors in_buckets(const Call& call, const detail::Tensors& tensors, BucketOptions options,
                           const BucketFunction& function) {
    if (options.bucket_bytes < 0)
        fail<ValueError>("{}: bucket_bytes is {}; use 0 or more", call.op(), options.bucket_bytes);
    detail::Tensors results(tensors.size());
    // A rank that is alone sends nothing, and would gain only copies.
    for (const Bucket& bucket :
         fill_buckets(tensors, runtime::is_launched() ? options.bucket_bytes : -1)) {
        if (const std::size_t first = bucket.members[0]; bucket.members.size() == 1) {
            results[first] = function(tensors[first], type_text(tensors[first]));
            continue;
        }
        detail::Tensors pieces;
        std::vector<std::string> types;
        for (const std::size_t i : bucket.members) {
            pieces.push_back(call.reshape(tensors[i], {tensors[i].count()}));
            types.push_back(type_text(tensors[i]));
        }
        const Tensor whole = function(concat(pieces), join(types, ", "));
        for (Dim start = 0; const std::size_t i : bucket.members) {
            results[i] =
                call.reshape(narrow(whole, 0, start, tensors[i].count()), tensors[i].dims());
            start += tensors[i].count();
        }
    }
    return results;
}

}  // namespace fusile::dist
