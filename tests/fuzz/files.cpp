// Any bytes either load, or throw FileError.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include <fusile/fusile.hpp>

namespace {

template <class Load>
void load_or_refuse(const Load& load) {
    try {
        for (const fusile::Tensor& x : fusile::tree::leaves(load())) {
            std::vector<std::byte> bytes(x.nbytes());
            x.copy_to_host(bytes.data());
        }
    } catch (const fusile::FileError&) {
        return;
    }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static const fusile::Device device("check");
    static const int file = memfd_create("input", 0);
    if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) != static_cast<ssize_t>(size))
        std::abort();
    const std::string path = "/proc/self/fd/" + std::to_string(file);
    load_or_refuse([&] { return fusile::load_npy(path, device); });
    load_or_refuse([&] { return fusile::load_npz(path, device); });
    load_or_refuse([&] { return fusile::load_safetensors(path, device); });
    fusile::set_default_device(device);
    load_or_refuse([&] { return fusile::load_graph(path).weights(); });
    return 0;
}
