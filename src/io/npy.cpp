#include <algorithm>
#include <bit>
#include <memory>
#include <vector>

#include <fusile/creation.hpp>
#include <fusile/eval.hpp>
#include <fusile/io.hpp>
#include <fusile/views.hpp>

#include "core/dtype.hpp"
#include "core/error.hpp"
#include "core/files.hpp"
#include "core/shape.hpp"
#include "io/npy_header.hpp"

namespace fusile {
namespace {

static_assert(std::endian::native == std::endian::little);

std::string_view as_text(os::Bytes bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

os::Bytes find_data(os::Bytes file, const io::NpyHeader& header) {
    const os::Bytes rest = file.subspan(header.data_offset);
    const std::size_t needed = element_count(header.shape) * itemsize(header.dtype);
    // Calling numpy.save again on an open file appends an array. Any other surplus means that the
    // header is wrong, and so would the values be.
    if (rest.size() < needed ||
        (rest.size() > needed && !as_text(rest.subspan(needed)).starts_with(io::npy_magic))) {
        fail<FileError>("it is {}: {} of shape {} takes {} bytes, but {} follow the header",
                        rest.size() < needed ? "truncated" : "too long", header.dtype,
                        format_shape(header.shape), needed, rest.size());
    }
    return rest.first(needed);
}

std::vector<std::byte> swap_byte_order(os::Bytes data, std::int64_t width) {
    std::vector<std::byte> swapped(data.begin(), data.end());
    for (auto element = swapped.begin(); element != swapped.end(); element += width) {
        std::reverse(element, element + width);
    }
    return swapped;
}

Tensor decode(os::Bytes file, Device device) {
    io::NpyHeader header = io::parse_npy_header(as_text(file));
    const os::Bytes data = find_data(file, header);
    if (header.fortran_order) std::ranges::reverse(header.shape);
    const Tensor stored = header.big_endian
                              ? from_bytes(swap_byte_order(data, bytes_of(header.dtype)),
                                           header.dtype, header.shape, device)
                              : from_bytes(data, header.dtype, header.shape, device);
    return header.fortran_order ? transpose(stored) : stored;
}

}  // namespace

Tensor load_npy(const std::filesystem::path& path, Device device) {
    const os::MappedFile file(path);
    try {
        return decode(file.bytes(), device);
    } catch (const FileError& error) {
        fail<FileError>("cannot load '{}': {}", path.string(), error.what());
    }
}

void save_npy(const std::filesystem::path& path, const Tensor& tensor) {
    const std::string header = io::format_npy_header(tensor.dtype(), tensor.shape());
    eval(tensor);  // first, so that a tensor too large to store is the device's MemoryError
    const auto size = static_cast<std::size_t>(tensor.nbytes());
    const auto data = std::make_unique_for_overwrite<std::byte[]>(size);
    tensor.copy_to_host(data.get());
    os::write_atomically(path, {std::as_bytes(std::span(header)), os::Bytes(data.get(), size)},
                         os::Durability::durable);
}

}  // namespace fusile
