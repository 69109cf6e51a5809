#include "view.hpp"

#include <atomic>

namespace fusile::python {

Tensor View::read(const Tensor& base) const {
    return detail::as_strided(lens ? lens->get(lens->source.read(base)) : base, layout);
}

Tensor View::write(const Tensor& base, const Tensor& values) const {
    if (!lens) return detail::update_strided(base, layout, values);
    const Tensor whole = lens->source.read(base);
    return lens->source.write(
        base, lens->put(whole, detail::update_strided(lens->get(whole), layout, values)));
}

const detail::Strided& View::footprint() const { return lens ? lens->source.footprint() : layout; }

std::uint64_t View::next_id() {
    static std::atomic<std::uint64_t> count = 0;
    return ++count;
}

}  // namespace fusile::python
