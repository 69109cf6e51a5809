// The elements that follow a `.npy` header, in a file of their own or in an archive.
#pragma once

#include <functional>
#include <span>

#include <fusile/tensor.hpp>

#include "io/npy_header.hpp"

namespace fusile::io {

/// Throws FileError unless the header's elements take exactly so many bytes.
void require_data_size(const NpyHeader& header, std::size_t bytes);

/// `read` writes the elements as they are stored.
Tensor read_npy_data(const NpyHeader& header, Device device,
                     const std::function<void(std::span<std::byte>)>& read);

}  // namespace fusile::io
