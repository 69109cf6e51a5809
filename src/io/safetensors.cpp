#include <algorithm>

#include <fusile/creation.hpp>
#include <fusile/io.hpp>

#include "io/formats.hpp"
#include "io/safetensors_header.hpp"
#include "tensor/host_bytes.hpp"

namespace fusile {

NamedTensors load_safetensors(const std::filesystem::path& path, Device device) {
    return io::decode_file(path, [&](os::Bytes file) {
        const io::SafetensorsHeader header = io::parse_safetensors_header(io::as_text(file));
        NamedTensors tensors;
        for (const auto& [name, dtype, shape, begin, end] : header.entries)
            tensors[name] = from_bytes(file.subspan(header.data_offset + begin, end - begin), dtype,
                                       shape, device);
        return tensors;
    });
}

Metadata load_safetensors_metadata(const std::filesystem::path& path) {
    return io::decode_file(path, [](os::Bytes file) {
        return io::parse_safetensors_header(io::as_text(file)).metadata;
    });
}

void save_safetensors(const std::filesystem::path& path, const NamedTensors& tensors,
                      const Metadata& metadata) {
    // The widest elements go first, which leaves every tensor aligned.
    std::vector<io::SafetensorsEntry> entries;
    for (const auto& [name, tensor] : tensors)
        entries.push_back({name, tensor.dtype(), tensor.shape()});
    std::ranges::stable_sort(entries, std::greater(),
                             [](const auto& entry) { return itemsize(entry.dtype); });
    std::size_t end = 0;
    for (io::SafetensorsEntry& entry : entries) {
        entry.begin = end;
        entry.end = end += tensors.at(entry.name).nbytes();
    }
    const std::string header = io::format_safetensors_header(entries, metadata);

    io::eval_together(tensors);
    os::Draft draft(path);
    draft.write(std::as_bytes(std::span(header)));
    for (const io::SafetensorsEntry& entry : entries)
        draft.write(HostBytes(tensors.at(entry.name)).bytes());
    draft.commit(os::Durability::durable);
}

}  // namespace fusile
