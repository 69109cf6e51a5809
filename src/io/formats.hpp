// What all the formats share.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include <fusile/eval.hpp>
#include <fusile/io.hpp>

#include "api/unreadable.hpp"
#include "base/os/files.hpp"
#include "base/types/error.hpp"
#include "base/types/shape.hpp"
#include "io/source.hpp"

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

/// A file is sound, but holds a dtype that Fusile lacks.
class UnknownDType : public FileError {
public:
    using FileError::FileError;
};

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

/// Opens a file for `decode`, whose FileError gives only the cause.
template <class Decode>
auto decode_file(const std::filesystem::path& path, const Decode& decode) {
    FileSource file(path);
    try {
        try {
            if (file.size() == 0) throw FileError("it is empty");
            auto decoded = decode(file);
            file.require_unchanged();
            return decoded;
        } catch (const FileError&) {
            file.require_unchanged();  // which would be the cause
            throw;
        }
    } catch (const FileError& error) {
        fail<FileError>("cannot load '{}': {}", path.string(), error.what());
    }
}

inline std::string in_entry(std::string_view name, std::string_view cause) {
    return fmt::format("in '{}', {}", excerpt(name, 100), cause);
}

/// Runs `decode` for one of a file's tensors, and names that in its FileError.
template <class Decode>
auto decode_entry(std::string_view name, const Decode& decode) {
    try {
        return decode();
    } catch (const FileError& error) {
        throw FileError(in_entry(name, error.what()));
    }
}

}  // namespace fusile::io
