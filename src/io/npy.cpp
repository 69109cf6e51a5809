#include <algorithm>
#include <bit>

#include <fusile/io.hpp>
#include <fusile/views.hpp>

#include "api/host_bytes.hpp"
#include "base/types/shape.hpp"
#include "io/codecs.hpp"
#include "io/formats.hpp"
#include "io/npy_data.hpp"

namespace fusile {

static_assert(std::endian::native == std::endian::little);

void io::require_data_size(const NpyHeader& header, std::size_t bytes) {
    if (bytes == header.data_bytes()) return;
    fail<FileError>("it is {}: {} of shape {} takes {} bytes, but {} follow the header",
                    bytes < header.data_bytes() ? "truncated" : "too long", header.dtype,
                    format_shape(header.shape), header.data_bytes(), bytes);
}

Tensor io::read_npy_data(const NpyHeader& header, Device device,
                         const std::function<void(std::span<std::byte>)>& read) {
    const Shape shape =
        header.fortran_order ? Shape(header.shape.rbegin(), header.shape.rend()) : header.shape;
    const Tensor stored =
        fill_on_host(header.dtype, shape, device, [&](std::span<std::byte> bytes) {
            read(bytes);
            const std::int64_t width = bytes_of(real_like(header.dtype));
            for (auto number = bytes.begin(); header.big_endian && number != bytes.end();
                 number += width)
                std::reverse(number, number + width);
        });
    return header.fortran_order ? transpose(stored) : stored;
}

std::pair<Tensor, std::size_t> io::read_npy(Source& source, Device device) {
    const NpyHeader header = parse_npy_header(source.text(0, max_npy_header_bytes));
    const std::size_t end = header.data_offset + header.data_bytes();
    // Calling numpy.save again on an open file appends an array. Any other surplus means that the
    // header is wrong, and so would the values be.
    if (source.text(end, npy_magic.size()) != npy_magic)
        require_data_size(header, source.size() - header.data_offset);
    const auto read = [&](std::span<std::byte> room) { source.read(header.data_offset, room); };
    return {read_npy_data(header, device, read), end};
}

void io::write_npy(const Sink& sink, const Tensor& tensor) {
    const std::string header = format_npy_header(tensor.dtype(), tensor.shape());
    const HostBytes data(tensor);
    sink(std::as_bytes(std::span(header)));
    sink(data.bytes());
}

}  // namespace fusile
