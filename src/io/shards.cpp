#include "io/shards.hpp"

#include <set>

#include <nlohmann/json.hpp>

#include "io/codecs.hpp"
#include "io/formats.hpp"

namespace fusile::io {
namespace {

constexpr std::size_t max_index_bytes = 100'000'000;

std::filesystem::path shard_path(const std::string& name) {
    std::filesystem::path path = std::filesystem::path(name).lexically_normal();
    if (path.empty() || path.is_absolute() || *path.begin() == ".." ||
        name.find('\0') != std::string::npos)
        fail<FileError>("the shard '{}' is not a file in the index's folder", excerpt(name, 100));
    return path;
}

}  // namespace

ShardIndex parse_shard_index(Source& source) {
    if (source.size() > max_index_bytes) throw FileError("it passes an index's limit of 100 MB");
    ShardIndex index;
    try {
        const auto document = nlohmann::json::parse(source.text(0, source.size()));
        if (!document.contains("weight_map") || !document["weight_map"].is_object())
            throw FileError("it is not the index of a sharded checkpoint: it has no 'weight_map'");
        for (const auto& [name, shard] : document["weight_map"].items())
            index.shard_of[name] = shard_path(shard);
        if (!document.contains("metadata")) return index;
        for (const auto& [name, value] : document["metadata"].items()) {
            if (value.is_primitive())
                index.metadata[name] = value.is_string() ? value.get<std::string>() : value.dump();
        }
    } catch (const nlohmann::json::exception& error) {
        fail<FileError>("it is malformed, or is not UTF-8: {}", excerpt(error.what(), 160));
    }
    return index;
}

NamedTensors load_shards(const ShardIndex& index, const std::filesystem::path& folder,
                         Device device) {
    std::set<std::filesystem::path> shards;
    for (const auto& [name, shard] : index.shard_of) shards.insert(shard);
    // A download that is incomplete shows before gigabytes are read.
    for (const std::filesystem::path& shard : shards) const os::InputFile opened(folder / shard);

    NamedTensors tensors;
    for (const std::filesystem::path& shard : shards) {
        const auto read = [&](Source& source) { return read_safetensors(source, device); };
        for (auto& [name, tensor] : decode_file(folder / shard, read)) {
            const auto listed = index.shard_of.find(name);
            if (listed == index.shard_of.end() || listed->second == shard)
                tensors.emplace(name, std::move(tensor));
        }
    }
    for (const auto& [name, shard] : index.shard_of) {
        if (!tensors.contains(name))
            fail<FileError>("it puts '{}' in '{}', which has no such tensor", excerpt(name, 100),
                            shard.string());
    }
    return tensors;
}

}  // namespace fusile::io
