// A checkpoint in several safetensors files, whose index says which has each tensor.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <fusile/io.hpp>

#include "io/source.hpp"

namespace fusile::io {

struct ShardIndex {
    std::map<std::string, std::filesystem::path> shard_of;  // relative to the index's folder
    Metadata metadata;
};

/// Throws FileError with the cause.
ShardIndex parse_shard_index(Source& source);

NamedTensors load_shards(const ShardIndex& index, const std::filesystem::path& folder,
                         Device device);

}  // namespace fusile::io
