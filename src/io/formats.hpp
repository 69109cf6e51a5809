// What all the formats share.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include <fusile/eval.hpp>
#include <fusile/io.hpp>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/shape.hpp"

namespace fusile::io {

inline std::string_view as_text(os::Bytes bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Text from a damaged file, made short and fit for a terminal.
inline std::string excerpt(std::string_view text, std::size_t most = 24) {
    std::string shown(text.substr(0, most));
    std::ranges::replace_if(
        shown, [](char c) { return c < ' ' || c > '~'; }, '?');
    return shown;
}

inline bool is_zip(std::string_view file) {
    return file.starts_with("PK\x03\x04") || file.starts_with("PK\x05\x06");
}
inline bool is_pickle(std::string_view file) { return file.starts_with('\x80'); }

/// The number of elements. Throws FileError for a shape that no tensor can have.
inline std::int64_t claimed_size(const Shape& shape) {
    if (shape.size() > max_ndim) fail<FileError>("it has more than {} axes", max_ndim);
    try {
        return checked_size("its header is wrong", shape);
    } catch (const ShapeError& error) {
        throw FileError(error.what());
    }
}

/// So that they share their work.
inline void eval_together(const NamedTensors& tensors) {
    std::vector<Tensor> all;
    for (const auto& [name, tensor] : tensors) all.push_back(tensor);
    eval(all);
}

/// Maps a file for `decode`, whose FileError gives only the cause.
template <class Decode>
auto decode_file(const std::filesystem::path& path, const Decode& decode) {
    const os::MappedFile file(path);
    try {
        if (file.bytes().empty()) throw FileError("it is empty");
        return decode(file.bytes());
    } catch (const FileError& error) {
        fail<FileError>("cannot load '{}': {}", path.string(), error.what());
    }
}

/// Runs `decode` for one of a file's tensors, and names that in its FileError.
template <class Decode>
auto decode_entry(std::string_view name, const Decode& decode) {
    try {
        return decode();
    } catch (const FileError& error) {
        fail<FileError>("in '{}', {}", excerpt(name, 100), error.what());
    }
}

}  // namespace fusile::io
