// The header of a safetensors file: a length, and JSON that says where each tensor lies after it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <fusile/io.hpp>

namespace fusile::io {

struct SafetensorsEntry {
    std::string name;
    DType dtype = float32;
    Shape shape;
    std::size_t begin = 0;  // in bytes, from the end of the header
    std::size_t end = 0;
};

struct SafetensorsHeader {
    std::vector<SafetensorsEntry> entries;  // in the order of their data
    Metadata metadata;
    std::size_t data_offset = 0;
};

/// Throws FileError with the cause, unless the entries fill the rest of the file exactly.
SafetensorsHeader parse_safetensors_header(std::string_view file);

/// All that precedes the data. Throws for a name or a dtype that the format cannot hold.
std::string format_safetensors_header(const std::vector<SafetensorsEntry>& entries,
                                      const Metadata& metadata);

}  // namespace fusile::io
