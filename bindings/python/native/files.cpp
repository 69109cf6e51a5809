// Loading and saving, by a path or through a Python file object.

#include <istream>

#include <nanobind/stl/filesystem.h>

#include <fusile/error.hpp>
#include <fusile/gguf.hpp>
#include <fusile/io.hpp>

#include "handle.hpp"

namespace fusile::python {
namespace {

/// The library calls it without the GIL. The file's own exceptions pass through.
class FileObjectBuffer final : public std::streambuf {
public:
    explicit FileObjectBuffer(nb::handle file) : file_(file) {}

private:
    // Each piece is a `bytes`, which the file may keep.
    static constexpr std::streamsize piece_bytes = 4 << 20;

    nb::object call(const char* method, const auto&... arguments) const {
        return call_python(nb::getattr(file_, method), arguments...);
    }

    std::streamsize xsgetn(char* room, std::streamsize size) override {
        const WithGil locked;
        std::streamsize done = 0;
        while (done < size) {
            const std::streamsize wanted = std::min(size - done, piece_bytes);
            const nb::bytes piece(call("read", wanted));
            const auto count = static_cast<std::streamsize>(piece.size());
            if (count > wanted) throw FileError("its read gave more bytes than were asked for");
            if (count == 0) break;
            std::copy_n(piece.c_str(), count, room + done);
            done += count;
        }
        return done;
    }

    std::streamsize xsputn(const char* bytes, std::streamsize size) override {
        const WithGil locked;
        std::streamsize done = 0;
        while (done < size) {
            const std::streamsize offered = std::min(size - done, piece_bytes);
            const nb::object taken = call("write", nb::bytes(bytes + done, offered));
            // A raw file may take only a part. Many others take all, and return nothing.
            const auto count = taken.is_none() ? offered : nb::cast<std::streamsize>(taken);
            if (count <= 0) break;
            done += count;
        }
        return done;
    }

    pos_type seekoff(off_type offset, std::ios::seekdir from, std::ios::openmode) override {
        const WithGil locked;
        if (!nb::hasattr(file_, "seekable") || !nb::bool_(call("seekable"))) return -1;
        const int whence = from == std::ios::beg ? 0 : from == std::ios::cur ? 1 : 2;
        call("seek", offset, whence);
        return nb::cast<off_type>(call("tell"));
    }

    pos_type seekpos(pos_type position, std::ios::openmode mode) override {
        return seekoff(position, std::ios::beg, mode);
    }

    nb::handle file_;
};

class FileObjectStream final : public std::iostream {
public:
    explicit FileObjectStream(nb::handle file) : std::iostream(nullptr), buffer_(file) {
        rdbuf(&buffer_);
        exceptions(std::ios::badbit);
    }

private:
    FileObjectBuffer buffer_;
};

// A name in a file may hold bytes that are no UTF-8.
nb::str decoded(const std::string& text) {
    return nb::steal<nb::str>(
        PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

std::string encoded(nb::handle text) {
    if (!nb::isinstance<nb::str>(text)) throw TypeError("a name or its metadata is not a string");
    const nb::bytes bytes(text.attr("encode")("utf-8", "surrogateescape"));
    return {bytes.c_str(), bytes.size()};
}

// A member that was not loaded has its reason in place of an array.
nb::dict members_of(const NamedTensors& tensors) {
    nb::dict members;
    for (const auto& [name, tensor] : tensors) {
        const std::optional<std::string> reason = why_unreadable(tensor);
        members[decoded(name)] = reason ? nb::object(decoded(*reason)) : nb::cast(tensor);
    }
    return members;
}

nb::dict load_path(const std::filesystem::path& path, std::optional<FileFormat> format,
                   Device device) {
    return members_of(inside([&]() -> NamedTensors {
        if (!format) return load(path, device);
        if (format == FileFormat::npy) return {{"", load_npy(path, device)}};
        return format == FileFormat::npz ? load_npz(path, device) : load_safetensors(path, device);
    }));
}

nb::dict load_object(nb::handle file, std::optional<FileFormat> format, Device device) {
    FileObjectStream stream(file);
    return members_of(inside([&] { return load_from(stream, format, device); }));
}

nb::dict load_object_metadata(nb::handle file) {
    FileObjectStream stream(file);
    nb::dict metadata;
    for (const auto& [name, text] : inside([&] { return load_metadata_from(stream); }))
        metadata[decoded(name)] = decoded(text);
    return metadata;
}

void save_object(nb::handle file, FileFormat format, const nb::dict& arrays, bool compress,
                 const nb::dict& metadata) {
    NamedTensors tensors;
    for (const auto [name, array] : arrays) tensors[encoded(name)] = handle_of(array).read();
    SaveOptions options{.compress = compress};
    for (const auto [name, text] : metadata) options.metadata[encoded(name)] = encoded(text);
    FileObjectStream stream(file);
    inside([&] { save_to(stream, format, tensors, options); });
}

nb::object value_of(const std::string& text) { return decoded(text); }

template <class T>
nb::object value_of(const T& item) {
    return nb::cast(item);
}

template <class T>
nb::object value_of(const std::vector<T>& items) {
    nb::list list;
    for (const T& item : items) list.append(value_of(item));
    return list;
}

nb::dict values_of(const GgufMetadata& metadata) {
    nb::dict values;
    for (const auto& [key, value] : metadata)
        values[decoded(key)] = std::visit([](const auto& held) { return value_of(held); }, value);
    return values;
}

// A quantised tensor is the list of its fields.
nb::tuple load_gguf_path(const std::filesystem::path& path, Device device) {
    const Gguf file = inside([&] { return load_gguf(path, device); });
    nb::dict quantized;
    for (const auto& [name, weight] : file.quantized)
        quantized[decoded(name)] = value_of(tree::leaves(weight));
    return nb::make_tuple(values_of(file.metadata), members_of(file.tensors), quantized);
}

nb::dict load_gguf_path_metadata(const std::filesystem::path& path) {
    return values_of(inside([&] { return load_gguf_metadata(path); }));
}

}  // namespace

void define_files(nb::module_& module) {
    nb::enum_<FileFormat>(module, "FileFormat")
        .value("npy", FileFormat::npy)
        .value("npz", FileFormat::npz)
        .value("safetensors", FileFormat::safetensors);
    module.def("load_path", load_path, nb::arg(), nb::arg().none(), nb::arg())
        .def("load_object", load_object, nb::arg(), nb::arg().none(), nb::arg())
        .def("load_object_metadata", load_object_metadata)
        .def("load_gguf", load_gguf_path)
        .def("load_gguf_metadata", load_gguf_path_metadata)
        .def("save_object", save_object);
}

}  // namespace fusile::python
