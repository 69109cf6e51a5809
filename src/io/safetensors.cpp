#include <algorithm>

#include <fusile/io.hpp>

#include "api/host_bytes.hpp"
#include "io/codecs.hpp"
#include "io/formats.hpp"
#include "io/safetensors_header.hpp"

namespace fusile {

NamedTensors io::read_safetensors(Source& source, Device device) {
    const SafetensorsHeader header = parse_safetensors_header(source);
    NamedTensors tensors;
    for (const SafetensorsEntry& entry : header.entries) {
        const auto read = [&](std::span<std::byte> room) {
            source.read(header.data_offset + entry.begin, room);
        };
        const auto reason = [&] {
            return fmt::format("the dtype is '{}', which Fusile does not read",
                               excerpt(entry.unknown_dtype));
        };
        tensors[entry.name] = entry.dtype ? fill_on_host(*entry.dtype, entry.shape, device, read)
                                          : unreadable_tensor(in_entry(entry.name, reason()));
    }
    return tensors;
}

void io::write_safetensors(const Sink& sink, const NamedTensors& tensors,
                           const Metadata& metadata) {
    // The widest elements go first, which leaves every tensor aligned.
    std::vector<SafetensorsEntry> entries;
    for (const auto& [name, tensor] : tensors)
        entries.push_back({name, tensor.dtype(), tensor.shape()});
    std::ranges::stable_sort(entries, std::greater(),
                             [](const auto& entry) { return itemsize(*entry.dtype); });
    std::size_t end = 0;
    for (SafetensorsEntry& entry : entries) {
        entry.begin = end;
        entry.end = end += tensors.at(entry.name).nbytes();
    }
    const std::string header = format_safetensors_header(entries, metadata);

    eval_together(tensors);
    sink(std::as_bytes(std::span(header)));
    for (const SafetensorsEntry& entry : entries) sink(HostBytes(tensors.at(entry.name)).bytes());
}

}  // namespace fusile
