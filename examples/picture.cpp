#include "picture.hpp"

#include <fmt/core.h>
#include <png.h>

#include <fusile/elementwise.hpp>
#include <fusile/error.hpp>

namespace examples {

namespace fu = fusile;

void save_picture(const std::filesystem::path& path, const fu::Tensor& greys) {
    const std::vector<std::uint8_t> pixels =
        fu::round(greys).astype(fu::uint8).to_vector<std::uint8_t>();

    png_image picture{};
    picture.version = PNG_IMAGE_VERSION;
    picture.format = PNG_FORMAT_GRAY;
    picture.height = static_cast<png_uint_32>(greys.shape(0));
    picture.width = static_cast<png_uint_32>(greys.shape(1));
    if (png_image_write_to_file(&picture, path.c_str(), 0, pixels.data(), 0, nullptr) == 0) {
        throw fu::FileError(fmt::format("cannot write '{}': {}", path.string(), picture.message));
    }
}

}  // namespace examples
