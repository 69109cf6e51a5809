#include "picture.hpp"

#include <fmt/core.h>
#include <png.h>

#include <fusile/fusile.hpp>

namespace kmeans {

namespace fu = fusile;

void save_picture(const std::filesystem::path& path, const fu::Tensor& images) {
    constexpr std::int64_t zoom = 4;
    const fu::Tensor strip = fu::permute_dims(fu::round(images).astype(fu::uint8), {1, 0, 2});
    const fu::Tensor enlarged =
        fu::broadcast_to(fu::expand_dims(strip, {1, 4}),
                         {strip.shape(0), zoom, strip.shape(1), strip.shape(2), zoom});
    const std::vector<std::uint8_t> pixels = enlarged.to_vector<std::uint8_t>();

    png_image picture{};
    picture.version = PNG_IMAGE_VERSION;
    picture.format = PNG_FORMAT_GRAY;
    picture.height = static_cast<png_uint_32>(strip.shape(0) * zoom);
    picture.width = static_cast<png_uint_32>(pixels.size() / picture.height);
    if (png_image_write_to_file(&picture, path.c_str(), 0, pixels.data(), 0, nullptr) == 0) {
        throw fu::FileError(fmt::format("cannot write '{}': {}", path.string(), picture.message));
    }
}

}  // namespace kmeans
