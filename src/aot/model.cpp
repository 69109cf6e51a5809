#include "aot/model.hpp"

#include <algorithm>

#include "base/types/shape.hpp"

namespace fusile::aot {

std::int64_t Port::bytes() const { return element_count(shape) * bytes_of(dtype); }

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

std::vector<std::int64_t> Variant::temporaries() const {
    std::vector<std::int64_t> sizes;
    for (const Routine& routine : routines) {
        sizes.resize(std::max(sizes.size(), routine.temporaries.size()));
        for (std::size_t i = 0; i < routine.temporaries.size(); ++i)
            sizes[i] = std::max(sizes[i], routine.temporaries[i]);
    }
    return sizes;
}

bool Model::has(Platform platform) const {
    return std::ranges::count(variants, platform, &Variant::platform) > 0;
}

}  // namespace fusile::aot
