// Which of a base's elements an array shows. Views hold no values, and need no GIL.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include <fusile/arrays/strided.hpp>
#include <fusile/arrays/view_chain.hpp>

namespace fusile::python {

struct Lens;

struct View {
    /// Among the elements of what the lens gives, or without one, among those of the base.
    detail::Strided layout;
    std::shared_ptr<const Lens> lens = nullptr;
    bool is_read_only = false;
    /// It takes the place of the layout, once a size or a position is known only at run time.
    std::optional<detail::ViewChain> chain = {};
    std::uint64_t id = next_id();

    /// All of a base, or of what a lens gives.
    static View whole(const Dims& shape, std::shared_ptr<const Lens> lens = nullptr);

    /// Whether the layout alone says where its elements lie in the base.
    bool is_strided() const { return !lens && !chain; }
    Dims shape() const { return chain ? chain->shape() : Dims(layout.shape); }
    Dims strides() const { return chain ? chain->strides() : Dims(layout.strides); }

    Tensor read(const Tensor& base) const;
    /// The base, with these values in the view's places.
    Tensor write(const Tensor& base, const Tensor& values) const;
    /// The same for the source of the lens, which there must be, in place of the base.
    Tensor write_to_source(const Tensor& source, const Tensor& values) const;
    /// A layout in the base that covers the view. Null if there is none.
    const detail::Strided* footprint() const;

    static std::uint64_t next_id();
};

/// A part of a view that strides cannot describe: a row or a window whose position is a tensor, or
/// the real parts.
struct Lens {
    View source;
    DType dtype = bool_;
    std::function<Tensor(const Tensor& whole)> get;
    std::function<Tensor(const Tensor& whole, const Tensor& part)> put;
};

}  // namespace fusile::python
