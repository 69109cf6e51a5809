#include "aot/model.hpp"

#include <algorithm>

#include "base/types/shape.hpp"

namespace fusile::aot {

Dim Port::bytes() const {
    Dim product = bytes_of(dtype);
    for (const Dim& extent : shape) product *= extent;
    return product;
}

std::vector<Dim> Signature::symbols() const {
    std::vector<Dim> all;
    for (const Size& size : sizes) all.push_back(size.symbol);
    return all;
}

Piece Blob::add(std::string_view bytes) {
    const auto [found, is_new] =
        pieces_.try_emplace(digest_of(bytes), Piece{std::ssize(bytes_), std::ssize(bytes)});
    if (is_new) {
        bytes_ += bytes;
        // The padding also ends a kernel's source, and lets a GPU read whole vectors.
        bytes_.resize(round_up(std::ssize(bytes_) + 1, 64));
    }
    return found->second;
}

std::vector<std::int64_t> TargetCode::temporaries() const {
    std::vector<std::int64_t> sizes;
    for (const CompiledGraph& graph : graphs) {
        for (const Variant& variant : graph.variants) {
            sizes.resize(std::max(sizes.size(), variant.temporaries.size()));
            for (std::size_t i = 0; i < variant.temporaries.size(); ++i)
                sizes[i] = std::max(sizes[i], variant.temporaries[i]);
        }
    }
    return sizes;
}

bool Model::has(Platform platform) const {
    return std::ranges::count(targets, platform, &TargetCode::platform) > 0;
}

}  // namespace fusile::aot
