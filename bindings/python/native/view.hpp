// Which of a base's elements an array shows. Views hold no values, and need no GIL.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include <fusile/arrays/strided.hpp>

namespace fusile::python {

struct Lens;

struct View {
    /// Among the elements of what the lens gives, or without one, among those of the base.
    detail::Strided layout;
    std::shared_ptr<const Lens> lens = nullptr;
    bool is_read_only = false;
    std::uint64_t id = next_id();

    Tensor read(const Tensor& base) const;
    /// The base, with these values in the view's places.
    Tensor write(const Tensor& base, const Tensor& values) const;
    /// A layout in the base that covers the view.
    const detail::Strided& footprint() const;

    static std::uint64_t next_id();
};

/// A part of a view that strides cannot describe: a row whose number is a tensor, or the real
/// parts.
struct Lens {
    View source;
    DType dtype = bool_;
    std::function<Tensor(const Tensor& whole)> get;
    std::function<Tensor(const Tensor& whole, const Tensor& part)> put;
};

}  // namespace fusile::python
