#include "view.hpp"

#include <atomic>

namespace fusile::python {
namespace {

Tensor with_part(const View& view, const Tensor& whole, const Tensor& values) {
    return view.chain ? view.chain->write(whole, values)
                      : detail::update_strided(whole, view.layout, values);
}

}  // namespace

View View::whole(const Dims& shape, std::shared_ptr<const Lens> lens) {
    if (shape.is_symbolic()) return {{}, std::move(lens), false, detail::ViewChain(shape)};
    return {detail::Strided::whole(shape.values()), std::move(lens)};
}

Tensor View::read(const Tensor& base) const {
    const Tensor source = lens ? lens->get(lens->source.read(base)) : base;
    return chain ? chain->read(source) : detail::as_strided(source, layout);
}

Tensor View::write(const Tensor& base, const Tensor& values) const {
    if (!lens) return with_part(*this, base, values);
    return lens->source.write(base, write_to_source(lens->source.read(base), values));
}

Tensor View::write_to_source(const Tensor& source, const Tensor& values) const {
    return lens->put(source, with_part(*this, lens->get(source), values));
}

const detail::Strided* View::footprint() const {
    return lens ? lens->source.footprint() : chain ? nullptr : &layout;
}

std::uint64_t View::next_id() {
    static std::atomic<std::uint64_t> count = 0;
    return ++count;
}

}  // namespace fusile::python
