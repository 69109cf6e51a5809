// Each format's reader and writer. A reader's FileError gives only the cause.
#pragma once

#include <functional>
#include <utility>

#include <fusile/io.hpp>

#include "io/source.hpp"

namespace fusile::io {

/// Takes the bytes of a save, in order.
using Sink = std::function<void(os::Bytes)>;

/// The first array, and where it ends.
std::pair<Tensor, std::size_t> read_npy(Source& source, Device device);
NamedTensors read_npz(Source& source, Device device);
NamedTensors read_safetensors(Source& source, Device device);

void write_npy(const Sink& sink, const Tensor& tensor);
void write_npz(const Sink& sink, const NamedTensors& tensors, NpzOptions options);
void write_safetensors(const Sink& sink, const NamedTensors& tensors, const Metadata& metadata);

}  // namespace fusile::io
