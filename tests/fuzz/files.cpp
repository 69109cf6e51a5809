// Any bytes either load, or throw FileError.
#include <fusile/fusile.hpp>

#include "input_file.hpp"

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
    const std::string path = fusile::testing::file_with(data, size);
    load_or_refuse([&] { return fusile::load_npy(path, device); });
    load_or_refuse([&] { return fusile::load_npz(path, device); });
    load_or_refuse([&] { return fusile::load_safetensors(path, device); });
    load_or_refuse([&] {
        const fusile::Gguf gguf = fusile::load_gguf(path, device);
        return std::pair(gguf.tensors, gguf.quantized);
    });
    fusile::set_default_device(device);
    load_or_refuse([&] { return fusile::load_graph(path).weights(); });
    return 0;
}
