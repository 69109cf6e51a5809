// A .fusile file: a safetensors file whose tensors are the weights, with the graph in its metadata.

#include <map>

#include <fusile/graph.hpp>
#include <fusile/onnx.hpp>

#include "api/call.hpp"
#include "api/host_bytes.hpp"
#include "api/stored.hpp"
#include "api/tracing.hpp"
#include "base/os/float_mode.hpp"
#include "graph/format/limits.hpp"
#include "graph/format/reader.hpp"
#include "graph/format/writer.hpp"
#include "graph/ir/infer.hpp"
#include "io/formats.hpp"
#include "io/safetensors_header.hpp"

namespace fusile {
namespace {

constexpr std::string_view reserved_prefix = "fusile.";
constexpr const char* version_key = "fusile.version";
constexpr const char* graph_key = "fusile.graph";
constexpr const char* checksum_key = "fusile.checksum";

// Safetensors has no complex128, so that is stored as pairs of float64.
graph::TensorType as_stored(graph::TensorType type) {
    if (type.dtype != complex128) return type;
    type.shape.emplace_back(2);
    return {float64, std::move(type.shape)};
}

Tensor as_stored(const Tensor& weight) {
    const graph::Stored& stored = *node_of(weight)->stored();
    return Call("save", CallSite())
        .stored(stored.buffers[result_of(weight)], as_stored({weight.dtype(), weight.dims()}),
                weight.device(), stored.checks);
}

void require_checksum(std::string_view what, std::string_view bytes, const std::string& checksum,
                      const char* key) {
    if (to_string(digest_of(bytes)) == checksum) return;
    fail<FileError>(
        "{} does not match its checksum; the file is damaged, or else remove '{}' after an edit",
        what, key);
}

void require_known_version(const Metadata& metadata) {
    const auto found = metadata.find(version_key);
    if (found == metadata.end() || !metadata.contains(graph_key))
        throw FileError("it is a safetensors file with no graph; use load_safetensors");
    if (found->second == std::to_string(graph_format::version)) return;
    fail<FileError>(
        "it has version '{}' of the format, and this release of Fusile reads up to {}; use a newer "
        "release",
        io::excerpt(found->second), graph_format::version);
}

Graph read_graph_file(io::Source& source) {
    io::SafetensorsHeader header = io::parse_safetensors_header(source);
    Metadata& metadata = header.metadata;
    require_known_version(metadata);
    if (metadata.contains(checksum_key))
        require_checksum("its graph", metadata[graph_key], metadata[checksum_key], checksum_key);

    std::map<std::string_view, const io::SafetensorsEntry*> entries;
    for (const io::SafetensorsEntry& entry : header.entries) entries[entry.name] = &entry;
    // Each goes straight into its buffer. A mapping would fault if the file were truncated later.
    const auto read_weight = [&](const std::string& name, const graph::TensorType& type,
                                 const std::optional<std::string>& checksum) {
        const std::string what = fmt::format("the tensor '{}'", io::excerpt(name, 100));
        const io::SafetensorsEntry* entry = entries[name];
        if (entry == nullptr) fail<FileError>("{} is missing", what);
        if (!entry->dtype || graph::TensorType{*entry->dtype, entry->shape} != as_stored(type))
            fail<FileError>("{} is not {}", what, to_string(as_stored(type)));
        return fill_on_host(type.dtype, type.shape.values(), default_device(), [&](auto room) {
            source.read(header.data_offset + entry->begin, room);
            if (checksum) require_checksum(what, io::as_text(room), *checksum, "checksum");
        });
    };
    const Graph graph = graph_format::read_graph(metadata[graph_key], read_weight);
    std::erase_if(metadata,
                  [](const auto& entry) { return entry.first.starts_with(reserved_prefix); });
    return graph.with_metadata(std::move(metadata));
}

// It is read back, so that no file is written that is past a reader's limits.
graph_format::Document readable_document(const Graph& graph) {
    graph_format::Document document = graph_format::write_graph(graph);
    graph_format::read_graph(document.text, [&](const std::string& name, const auto&...) {
        return document.weights.at(name);
    });
    return document;
}

}  // namespace

void Graph::save(const std::filesystem::path& path) const {
    const OutsideTraces outside;
    const os::StandardFloatMode mode;
    const auto refuse = [&](std::string_view why) {
        fail<ValueError>("cannot save '{}': {}", path.string(), why);
    };
    for (const auto& entry : metadata_) {
        if (entry.first.starts_with(reserved_prefix))
            refuse(fmt::format("the format reserves the metadata key '{:.60}'", entry.first));
    }
    graph_format::Document document;
    try {
        document = readable_document(*this);
    } catch (const ValueError& error) {
        refuse(error.what());
    } catch (const FileError& error) {
        refuse(error.what());
    }
    Metadata metadata = metadata_;
    metadata[version_key] = std::to_string(graph_format::version);
    metadata[checksum_key] = to_string(digest_of(document.text));
    metadata[graph_key] = std::move(document.text);
    for (auto& entry : document.weights) entry.second = as_stored(entry.second);
    save_safetensors(path, document.weights, metadata);
}

Graph load_graph(const std::filesystem::path& path) {
    if (path.extension() == ".onnx") return load_onnx(path);
    const os::StandardFloatMode mode;
    return io::decode_file(path, read_graph_file);
}

}  // namespace fusile
