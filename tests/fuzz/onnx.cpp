// Any bytes either load as an ONNX model, or throw an Error that is not an InternalError.
#include <fusile/fusile.hpp>

#include "input_file.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static const fusile::Device device("check");
    fusile::set_default_device(device);
    try {
        fusile::load_onnx(fusile::testing::file_with(data, size));
    } catch (const fusile::InternalError&) {
        throw;
    } catch (const fusile::Error&) {
        return 0;
    }
    return 0;
}
