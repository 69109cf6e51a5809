#include <algorithm>

#include <fusile/io.hpp>

#include "core/error.hpp"

namespace fusile {
namespace {

enum class FileFormat : std::uint8_t { npy, npz, safetensors };

FileFormat format_named_by(const std::filesystem::path& path) {
    std::string extension = path.extension().string();
    std::ranges::transform(extension, extension.begin(),
                           [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; });
    if (extension == ".npy") return FileFormat::npy;
    if (extension == ".npz") return FileFormat::npz;
    if (extension == ".safetensors") return FileFormat::safetensors;
    fail<FileError>("'{}' names no format; end it with .npy, .npz or .safetensors", path.string());
}

}  // namespace

NamedTensors load(const std::filesystem::path& path, Device device) {
    const FileFormat format = format_named_by(path);
    if (format == FileFormat::npy) return {{"", load_npy(path, device)}};
    return format == FileFormat::npz ? load_npz(path, device) : load_safetensors(path, device);
}

void save(const std::filesystem::path& path, const NamedTensors& tensors) {
    const FileFormat format = format_named_by(path);
    const bool is_lone = tensors.size() == 1 && tensors.contains("");
    if (is_lone != (format == FileFormat::npy)) {
        fail<FileError>(
            "cannot save '{}': .npy holds one tensor without a name, and .npz and .safetensors "
            "hold named ones",
            path.string());
    }
    if (is_lone) return save_npy(path, tensors.at(""));
    format == FileFormat::npz ? save_npz(path, tensors) : save_safetensors(path, tensors);
}

}  // namespace fusile
