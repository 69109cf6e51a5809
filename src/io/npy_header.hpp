// The header of a `.npy` file: a magic string, a version, a length and a Python dict literal.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <fusile/dtype.hpp>
#include <fusile/shape.hpp>

namespace fusile::io {

inline constexpr std::string_view npy_magic = "\x93NUMPY";
/// From the file's start. Far more than NumPy reads, or than `max_ndim` axes need.
inline constexpr std::size_t max_npy_header_bytes = 1 << 16;

struct NpyHeader {
    DType dtype = float32;
    Shape shape;
    bool big_endian = false;
    bool fortran_order = false;
    std::size_t data_offset = 0;

    std::size_t data_bytes() const;
};

/// The header that `file` starts with. Throws FileError with the cause, but not the file's name.
/// It allocates little, whatever the file claims.
NpyHeader parse_npy_header(std::string_view file);

/// All that precedes little-endian, row-major data.
std::string format_npy_header(DType dtype, const Shape& shape);

}  // namespace fusile::io
