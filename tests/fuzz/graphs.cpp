// The input is the JSON of a .fusile file's graph.
#include "graphs.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static const fusile::Device device("check");
    fusile::set_default_device(device);
    fusile::testing::load_and_run({reinterpret_cast<const char*>(data), size});
    return 0;
}
