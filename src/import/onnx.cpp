#include <fusile/onnx.hpp>

#include "base/os/library.hpp"
#include "base/types/error.hpp"

namespace fusile {

Graph load_onnx(const std::filesystem::path& path, const OnnxOptions& options) {
    const std::string module = os::module_folder() / "import" / "onnx.so";
    if (!std::filesystem::exists(module)) {
        fail<FileError>(
            "cannot load '{}': Fusile was built without ONNX; install protozero "
            "(libprotozero-dev), and build it again",
            path.string());
    }
    void (*load)(const std::filesystem::path&, const OnnxOptions&, std::optional<Graph>&) =
        os::Library({&module, 1}).function("fusile_load_onnx");
    std::optional<Graph> graph;
    load(path, options, graph);
    return graph.value();
}

}  // namespace fusile
