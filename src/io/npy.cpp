#include <algorithm>
#include <bit>

#include <fusile/creation.hpp>
#include <fusile/io.hpp>
#include <fusile/views.hpp>

#include "core/shape.hpp"
#include "io/formats.hpp"
#include "io/npy_data.hpp"
#include "tensor/host_bytes.hpp"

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

Tensor load_npy(const std::filesystem::path& path, Device device) {
    return io::decode_file(path, [&](os::Bytes file) {
        const io::NpyHeader header = io::parse_npy_header(io::as_text(file));
        os::Bytes data = file.subspan(header.data_offset);
        // Calling numpy.save again on an open file appends an array. Any other surplus means that
        // the header is wrong, and so would the values be.
        if (data.size() > header.data_bytes() &&
            io::as_text(data.subspan(header.data_bytes())).starts_with(io::npy_magic))
            data = data.first(header.data_bytes());
        io::require_data_size(header, data.size());
        if (!header.big_endian && !header.fortran_order)
            return from_bytes(data, header.dtype, header.shape, device);
        return io::read_npy_data(header, device, [&](std::span<std::byte> room) {
            std::ranges::copy(data, room.begin());
        });
    });
}

void save_npy(const std::filesystem::path& path, const Tensor& tensor) {
    const std::string header = io::format_npy_header(tensor.dtype(), tensor.shape());
    os::write_atomically(path, {std::as_bytes(std::span(header)), HostBytes(tensor).bytes()},
                         os::Durability::durable);
}

}  // namespace fusile
