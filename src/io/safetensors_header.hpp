// The header of a safetensors file: a length, and JSON that says where each tensor lies after it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <fusile/io.hpp>

#include "io/source.hpp"

namespace fusile::io {

struct SafetensorsEntry {
    std::string name;
    std::optional<DType> dtype;
    Shape shape;
    std::size_t begin = 0;  // in bytes, from the end of the header
    std::size_t end = 0;
    std::string unknown_dtype = {};  // its code, if there is no `dtype`
};

struct SafetensorsHeader {
    std::vector<SafetensorsEntry> entries;  // in the order of their data
    Metadata metadata;
    std::size_t data_offset = 0;
};

/// Throws FileError with the cause, unless the entries fill the rest of the file exactly.
SafetensorsHeader parse_safetensors_header(Source& source);

/// All that precedes the data. Throws for a name or a dtype that the format cannot hold.
std::string format_safetensors_header(const std::vector<SafetensorsEntry>& entries,
                                      const Metadata& metadata);

}  // namespace fusile::io
