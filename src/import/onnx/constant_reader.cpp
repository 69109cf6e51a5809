#include "import/onnx/constant_reader.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>

#include <fusile/creation.hpp>

#include "base/types/number.hpp"
#include "base/types/shape.hpp"
#include "io/source.hpp"

namespace fusile::onnx {
namespace {

namespace fs = std::filesystem;

// Longer lists of floats are weights, and not the scales of a Resize.
constexpr std::int64_t max_known_floats = 8;
// Tensors may share their external data, but a small file must not fill the memory that way.
constexpr std::size_t max_reads_of_a_byte = 16;

template <class T>
std::string lowest_bytes(const std::vector<T>& numbers, std::size_t width = sizeof(T)) {
    std::string bytes;
    for (const T& number : numbers) bytes.append(reinterpret_cast<const char*>(&number), width);
    return bytes;
}

std::string widened_bytes(std::string_view packed, const ElementType& type, std::int64_t count) {
    std::vector<std::uint16_t> of_code(std::size_t{1} << type.bits);
    for (unsigned code = 0; code < of_code.size(); ++code)
        of_code[code] =
            static_cast<std::uint16_t>(Number::from(type.decode(code), type.dtype).bits);
    std::vector<std::uint16_t> elements(count);
    for (std::int64_t i = 0; i < count; ++i) {
        const auto byte = static_cast<unsigned char>(packed[i * type.bits / 8]);
        elements[i] = of_code[(byte >> i * type.bits % 8) % of_code.size()];
    }
    return lowest_bytes(elements, itemsize(type.dtype));
}

std::size_t number_in(const Metadata& place, const char* key, std::size_t otherwise) {
    if (!place.contains(key)) return otherwise;
    const std::string& text = place.at(key);
    std::size_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size())
        fail<FileError>("its {} is '{:.60}'", key, text);
    return number;
}

bool lies_in(const fs::path& file, const fs::path& folder) {
    return std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

void read_entry(Message entry, Metadata& entries) {
    std::array<std::string, 2> parts;
    while (const unsigned field = entry.next()) {
        if (field <= parts.size()) parts.at(field - 1) = entry.bytes();
    }
    entries[parts[0]] = parts[1];
}

Constant ConstantReader::read(Message tensor) {
    Constant constant;
    Shape shape;
    std::string_view bytes;
    std::vector<float> floats;
    std::vector<double> doubles;
    std::vector<std::int64_t> integers;
    Metadata place;
    bool is_external = false;
    while (const unsigned field = tensor.next()) {
        switch (field) {
        case 1: tensor.append_to(shape); break;
        case 2: constant.type = tensor.integer(); break;
        case 4: tensor.append_to(floats); break;
        case 5:  // int32_data, which also has the bits of all that is narrower
        case 7:  // int64_data
        case 11: tensor.append_to(integers); break;  // uint64_data
        case 8: constant.name = tensor.bytes(); break;
        case 9: bytes = tensor.bytes(); break;
        case 10: tensor.append_to(doubles); break;
        case 13: read_entry(tensor.message(), place); break;
        case 14: is_external = tensor.integer() == 1; break;
        default: break;
        }
    }
    const ElementType* type = ElementType::find(constant.type);
    if (type == nullptr) return constant;

    try {
        const std::int64_t count = checked_size("its shape", shape);
        const auto size = static_cast<std::size_t>(type->bits < 8 ? ceil_div(count, 8 / type->bits)
                                                                  : count * (type->bits / 8));
        std::string own;
        if (is_external) {
            bytes = own = read_external(place, size);
        } else if (bytes.empty()) {
            bytes = own = lowest_bytes(floats) + lowest_bytes(doubles) +
                          lowest_bytes(integers, std::clamp(type->bits / 8, 1, 8));
        }
        if (bytes.size() != size)
            fail<FileError>("it has {} bytes, and its shape {} needs {}", bytes.size(),
                            format_shape(shape), size);
        if (type->is_narrow()) bytes = own = widened_bytes(bytes, *type, count);

        const auto elements = std::as_bytes(std::span(bytes));
        if (HostArray::holds(type->dtype, shape) &&
            (count <= max_known_floats || type->dtype == int64)) {
            constant.known = HostArray::from_bytes(elements, type->dtype, shape);
        } else {
            constant.weight = weights_.size();
            weights_.push_back(from_bytes(elements, type->dtype, shape));
        }
    } catch (const MemoryError&) {
        throw;
    } catch (const Error& error) {
        fail<FileError>("the tensor '{:.60}': {}", constant.name, error.what());
    }
    return constant;
}

std::string ConstantReader::read_external(const Metadata& place, std::size_t size) {
    const fs::path location = place.contains("location") ? place.at("location") : "";
    const fs::path folder = fs::canonical(fs::absolute(model_).parent_path());
    std::error_code error;
    const fs::path file = fs::canonical(folder / location, error);
    // A model hub's cache links each file of a folder into one other folder.
    if (location.is_absolute() || std::ranges::count(location, "..") > 0 ||
        (!error && !lies_in(file, folder) && !lies_in(file, fs::canonical(model_).parent_path())))
        fail<FileError>("its data '{:.200}' lies outside the model's folder", location.string());
    if (error || !fs::is_regular_file(file))
        fail<FileError>("its data '{:.200}' is no file beside the model", location.string());

    io::FileSource source(file);
    const std::size_t offset = number_in(place, "offset", 0);
    if (number_in(place, "length", size) != size || offset > source.size() ||
        size > source.size() - offset)
        fail<FileError>("'{:.200}' does not have its {} bytes at {}", location.string(), size,
                        offset);
    bytes_read_[file] += size;
    if (bytes_read_[file] > max_reads_of_a_byte * source.size())
        fail<FileError>("the tensors read '{:.200}' more than {} times over", location.string(),
                        max_reads_of_a_byte);
    std::string bytes = source.text(offset, size);
    source.require_unchanged();
    return bytes;
}

}  // namespace fusile::onnx
