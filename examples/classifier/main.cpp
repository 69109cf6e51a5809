// Names the garment in each image of an IDX file, by weights that are part of this program:
//
//     zcat t10k-images-idx3-ubyte.gz | classify

#include <cstdio>
#include <cstring>

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

#ifdef GPU
#include <gpu_model.hpp>
#else
#include <model.hpp>
#endif

int main() {
    constexpr const char* garments[] = {"T-shirt", "trousers", "pullover", "dress", "coat",
                                        "sandal",  "shirt",    "sneaker",  "bag",   "boot"};
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
#endif
    char header[16];
    if (std::fread(header, sizeof header, 1, stdin) != 1 ||
        std::memcmp(header, "\0\0\x08\x03", 4) != 0 ||
        std::memcmp(header + 8, "\0\0\0\x1c\0\0\0\x1c", 8) != 0) {
        std::fputs("classify: the input is not an unzipped IDX file of 28 x 28 images\n", stderr);
        return 1;
    }
#ifdef GPU
    gpu_model::GPU gpu;
#endif
    fusile::Array<std::uint8_t, 28, 28> image;
    fusile::Array<std::int32_t> label;
    fusile::Array<float, 10> chances;
    while (std::fread(image.data(), image.size(), 1, stdin) == 1) {
#ifdef GPU
        const fusile::Status status = gpu.classify_from_host(image, label, chances);
#else
        const fusile::Status status = model::classify(image, label, chances);
#endif
        if (status != FUSILE_OK) {
            std::fprintf(stderr, "classify: the device cannot run the model (status %d)\n", status);
            return 1;
        }
        std::printf("%d %.6f %s\n", label[0], chances[label[0]], garments[label[0]]);
    }
}
