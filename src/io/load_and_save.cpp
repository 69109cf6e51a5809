// The formats' readers and writers, on paths and on streams.

#include <algorithm>
#include <ostream>

#include <fusile/io.hpp>

#include "io/codecs.hpp"
#include "io/formats.hpp"
#include "io/npy_header.hpp"
#include "io/safetensors_header.hpp"
#include "io/shards.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

using Path = std::filesystem::path;

std::string extension_of(const Path& path) {
    std::string extension = path.extension().string();
    std::ranges::transform(extension, extension.begin(),
                           [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; });
    return extension;
}

bool is_shard_index(const Path& path) { return extension_of(path) == ".json"; }

FileFormat format_named_by(const Path& path) {
    const std::string extension = extension_of(path);
    if (extension == ".npy") return FileFormat::npy;
    if (extension == ".npz") return FileFormat::npz;
    if (extension == ".safetensors") return FileFormat::safetensors;
    fail<FileError>("'{}' names no format; end it with .npy, .npz or .safetensors", path.string());
}

FileFormat format_found_in(io::Source& source) {
    const std::string start = source.text(0, io::npy_magic.size());
    if (start == io::npy_magic) return FileFormat::npy;
    return io::is_zip(start) ? FileFormat::npz : FileFormat::safetensors;
}

// A file of which nothing can be read is refused at once.
NamedTensors unless_all_unreadable(NamedTensors tensors) {
    if (!tensors.empty() &&
        std::ranges::none_of(tensors, [](const auto& entry) { return entry.second.has_value(); }))
        throw FileError(*why_unreadable(tensors.begin()->second));
    return tensors;
}

void require_fit(FileFormat format, const NamedTensors& tensors, const std::string& destination) {
    if ((tensors.size() == 1 && tensors.contains("")) == (format == FileFormat::npy)) return;
    fail<FileError>(
        "cannot save {}: .npy holds one tensor without a name, and .npz and .safetensors hold "
        "named ones",
        destination);
}

template <class Write>
void write_durably(const Path& path, const Write& write) {
    os::Draft draft(path);
    write([&](os::Bytes bytes) { draft.write(bytes); });
    draft.commit(os::Durability::durable);
}

template <class Decode>
auto decode_stream(std::istream& stream, const Decode& decode) {
    try {
        io::StreamSource source(stream);
        if (source.size() == 0) throw FileError("it is empty, or is at its end");
        return decode(source);
    } catch (const FileError& error) {
        fail<FileError>("cannot load from a stream: {}", error.what());
    }
}

}  // namespace

Tensor load_npy(const Path& path, Device device) {
    return io::decode_file(path,
                           [&](io::Source& source) { return io::read_npy(source, device).first; });
}

NamedTensors load_npz(const Path& path, Device device) {
    return io::decode_file(path, [&](io::Source& source) {
        return unless_all_unreadable(io::read_npz(source, device));
    });
}

NamedTensors load_safetensors(const Path& path, Device device) {
    return io::decode_file(path, [&](io::Source& source) {
        return unless_all_unreadable(
            is_shard_index(path)
                ? io::load_shards(io::parse_shard_index(source), path.parent_path(), device)
                : io::read_safetensors(source, device));
    });
}

Metadata load_safetensors_metadata(const Path& path) {
    return io::decode_file(path, [&](io::Source& source) {
        return is_shard_index(path) ? io::parse_shard_index(source).metadata
                                    : io::parse_safetensors_header(source).metadata;
    });
}

NamedTensors load(const Path& path, Device device) {
    if (extension_of(path) == ".gguf")
        fail<FileError>("'{}' may hold quantised weights; use load_gguf", path.string());
    const FileFormat format =
        is_shard_index(path) ? FileFormat::safetensors : format_named_by(path);
    if (format == FileFormat::npy) return {{"", load_npy(path, device)}};
    return format == FileFormat::npz ? load_npz(path, device) : load_safetensors(path, device);
}

void save_npy(const Path& path, const Tensor& tensor) {
    write_durably(path, [&](const io::Sink& sink) { io::write_npy(sink, tensor); });
}

void save_safetensors(const Path& path, const NamedTensors& tensors, const Metadata& metadata) {
    write_durably(path,
                  [&](const io::Sink& sink) { io::write_safetensors(sink, tensors, metadata); });
}

void save(const Path& path, const NamedTensors& tensors) {
    const FileFormat format = format_named_by(path);
    require_fit(format, tensors, fmt::format("'{}'", path.string()));
    if (format == FileFormat::npy) return save_npy(path, tensors.at(""));
    format == FileFormat::npz ? save_npz(path, tensors) : save_safetensors(path, tensors);
}

NamedTensors load_from(std::istream& stream, std::optional<FileFormat> format, Device device) {
    return decode_stream(stream, [&](io::StreamSource& source) -> NamedTensors {
        if (!format) format = format_found_in(source);
        if (format == FileFormat::npy) {
            const auto [tensor, end] = io::read_npy(source, device);
            source.move_to(end);
            return {{"", tensor}};
        }
        NamedTensors tensors = format == FileFormat::npz ? io::read_npz(source, device)
                                                         : io::read_safetensors(source, device);
        source.move_to(source.size());
        return unless_all_unreadable(std::move(tensors));
    });
}

Metadata load_metadata_from(std::istream& stream) {
    return decode_stream(stream, [](io::StreamSource& source) {
        Metadata metadata = io::parse_safetensors_header(source).metadata;
        source.move_to(0);
        return metadata;
    });
}

void save_to(std::ostream& stream, FileFormat format, const NamedTensors& tensors,
             const SaveOptions& options) {
    require_fit(format, tensors, "to a stream");
    if (!options.metadata.empty() && format != FileFormat::safetensors)
        throw ValueError("save_to: only safetensors can hold metadata");
    const auto require_good = [&] {
        if (!stream) throw FileError("cannot save to a stream: it is not open, or has failed");
    };
    const io::Sink sink = [&](os::Bytes bytes) {
        stream.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
        require_good();
    };
    switch (format) {
    case FileFormat::npy: io::write_npy(sink, tensors.at("")); break;
    case FileFormat::npz: io::write_npz(sink, tensors, {options.compress}); break;
    case FileFormat::safetensors: io::write_safetensors(sink, tensors, options.metadata); break;
    }
    stream.flush();
    require_good();
}

FUSILE_FIELDS(NpzOptions, compress)

FUSILE_OP(load, "path", "The arrays of a file, in the format that its extension names.");
FUSILE_OP(save, "path, arrays", "Saves in the format that the extension names.");
FUSILE_OP(load_npy, "path", "The array of a .npy file.");
FUSILE_OP(save_npy, "path, array", "Saves a .npy file.");
FUSILE_OP(load_npz, "path", "The arrays of a .npz file.");
FUSILE_OP(save_npz, "path, arrays", "Saves a .npz file.");
FUSILE_OP(load_safetensors, "path", "The arrays of a safetensors file, or of all its shards.");
FUSILE_OP(load_safetensors_metadata, "path", "The metadata of a safetensors file.");
FUSILE_OP(save_safetensors, "path, arrays, metadata=None", "Saves a safetensors file.");

}  // namespace fusile
