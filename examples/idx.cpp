#include "idx.hpp"

#include <cerrno>
#include <memory>
#include <span>
#include <system_error>
#include <vector>

#include <fmt/core.h>
#include <zlib.h>

#include <fusile/creation.hpp>
#include <fusile/error.hpp>

namespace examples {
namespace {

[[noreturn]] void reject(const std::filesystem::path& path, std::string_view cause) {
    throw fusile::FileError(fmt::format("cannot read '{}': {}", path.string(), cause));
}

std::vector<std::byte> gunzip(const std::filesystem::path& path) {
    const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
    if (!file) reject(path, std::generic_category().message(errno));
    std::vector<std::byte> bytes;
    std::vector<std::byte> chunk(1 << 20);
    while (const std::size_t count = gzfread(chunk.data(), 1, chunk.size(), file.get())) {
        bytes.insert(bytes.end(), chunk.data(), chunk.data() + count);
    }
    int status = Z_OK;
    const char* const message = gzerror(file.get(), &status);  // starts with the path
    if (status != Z_OK) throw fusile::FileError(fmt::format("cannot read {}", message));
    return bytes;
}

std::int64_t big_endian(std::span<const std::byte> bytes) {
    std::int64_t value = 0;
    for (const std::byte byte : bytes) value = value * 256 + std::to_integer<int>(byte);
    return value;
}

}  // namespace

fusile::Tensor load_idx(const std::filesystem::path& path, int axes) {
    constexpr std::int64_t of_bytes = 0x0800;
    const std::size_t header_size = 4 * (1 + axes);
    const std::vector<std::byte> contents = gunzip(path);
    const std::span<const std::byte> file = contents;
    const auto field = [&](std::size_t index) { return big_endian(file.subspan(4 * index, 4)); };
    if (file.size() <= header_size || field(0) != of_bytes + axes) {
        reject(path, fmt::format("it is not an IDX file of {}", axes == 1 ? "labels" : "images"));
    }
    fusile::Shape shape;
    for (int axis = 0; axis < axes; ++axis) shape.push_back(field(1 + axis));
    try {
        return fusile::from_bytes(file.subspan(header_size), fusile::uint8, shape,
                                  fusile::Device("cpu"));
    } catch (const fusile::ShapeError& error) {
        reject(path, error.what());
    }
}

}  // namespace examples
