// The header of a GGUF file: typed metadata, and then each tensor's shape, type and place.
#pragma once

#include <fusile/gguf.hpp>

#include "io/source.hpp"

namespace fusile::io {

struct GgufEntry {
    std::string name;
    Shape shape;
    std::uint32_t type = 0;
    std::uint64_t offset = 0;  // from the start of the data
};

struct GgufHeader {
    GgufMetadata metadata;
    std::vector<GgufEntry> entries;  // in the order of their data
    std::size_t data_offset = 0;
};

/// Throws FileError with the cause. It does not check the entries' types or places.
GgufHeader parse_gguf_header(Source& source);

}  // namespace fusile::io
