// Tensors in files. A file that cannot be loaded throws FileError, which names it and the cause.
// A file that is already there is replaced only by a complete one.
#pragma once

#include <filesystem>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>

#include <fusile/tensor.hpp>

namespace fusile {

using NamedTensors = std::map<std::string, Tensor>;

/// A member whose dtype Fusile lacks, such as fp8 or strings, keeps its name but has no value, and
/// using it throws FileError. This gives the reason, and nothing for any other tensor.
std::optional<std::string> why_unreadable(const Tensor& member);

/// NumPy's `.npy`, which loads in either byte order and either axis order.
Tensor load_npy(const std::filesystem::path& path, Device device = default_device());
void save_npy(const std::filesystem::path& path, const Tensor& tensor);

struct NpzOptions {
    /// Deflate, as `numpy.savez_compressed` does.
    bool compress = false;
};

/// NumPy's `.npz`, compressed or not.
NamedTensors load_npz(const std::filesystem::path& path, Device device = default_device());
void save_npz(const std::filesystem::path& path, const NamedTensors& tensors,
              NpzOptions options = {});

using Metadata = std::map<std::string, std::string>;

/// The safetensors format, which has every dtype but complex128. A path that ends in `.json` is
/// the index of a sharded checkpoint, and gives the tensors of all the shards.
NamedTensors load_safetensors(const std::filesystem::path& path, Device device = default_device());
Metadata load_safetensors_metadata(const std::filesystem::path& path);
void save_safetensors(const std::filesystem::path& path, const NamedTensors& tensors,
                      const Metadata& metadata = {});

/// In the format that the path's extension names. The one tensor of a `.npy` has the empty name.
NamedTensors load(const std::filesystem::path& path, Device device = default_device());
void save(const std::filesystem::path& path, const NamedTensors& tensors);

enum class FileFormat : std::uint8_t { npy, npz, safetensors };

struct SaveOptions {
    bool compress = false;   ///< for `.npz`
    Metadata metadata = {};  ///< for safetensors
};

/// From a binary stream's position on. By default its first bytes tell the format. A stream that
/// can seek is left after the array of a `.npy`, so several can be read in turn.
NamedTensors load_from(std::istream& stream, std::optional<FileFormat> format = {},
                       Device device = default_device());
/// Of safetensors. A stream that can seek is left where it was.
Metadata load_metadata_from(std::istream& stream);
void save_to(std::ostream& stream, FileFormat format, const NamedTensors& tensors,
             const SaveOptions& options = {});

}  // namespace fusile
