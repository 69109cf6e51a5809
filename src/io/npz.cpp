// A zip archive of `.npy` files.

#include <zip.h>

#include <algorithm>
#include <array>
#include <deque>

#include <fusile/io.hpp>

#include "core/owned.hpp"
#include "io/formats.hpp"
#include "io/npy_data.hpp"
#include "tensor/host_bytes.hpp"

namespace fusile {
namespace {

using Archive = Owned<zip_t*, zip_discard>;
using Source = Owned<zip_source_t*, zip_source_free>;

constexpr std::string_view member_suffix = ".npy";
// Deflate cannot pack tighter.
constexpr std::uint64_t max_inflation = 1032;

class ZipError {
public:
    ZipError() { zip_error_init(&error_); }
    ~ZipError() { zip_error_fini(&error_); }
    ZipError(const ZipError&) = delete;
    ZipError& operator=(const ZipError&) = delete;

    zip_error_t* get() { return &error_; }

private:
    zip_error_t error_ = {};
};

// Takes the source, which is null if making it has failed.
Archive open_archive(Source source, int flags, ZipError& error) {
    Archive archive(source ? zip_open_from_source(source.get(), flags, error.get()) : nullptr);
    if (archive) std::ignore = source.release();
    return archive;
}

class Member {
public:
    Member(zip_t* archive, std::uint64_t index) : file_(zip_fopen_index(archive, index, 0)) {
        if (!file_) throw FileError(zip_strerror(archive));
    }

    /// Returns how much there was.
    std::size_t read(std::span<std::byte> room) const {
        const zip_int64_t count = zip_fread(file_.get(), room.data(), room.size());
        if (count < 0) fail<FileError>("it is damaged: {}", zip_file_strerror(file_.get()));
        return count;
    }

private:
    Owned<zip_file_t*, zip_fclose> file_;
};

Tensor read_member(zip_t* archive, const zip_stat_t& entry, std::size_t archive_bytes,
                   Device device) {
    if (entry.comp_method != ZIP_CM_STORE && entry.comp_method != ZIP_CM_DEFLATE)
        throw FileError("it is compressed in a way that NumPy does not write");
    if (entry.comp_size > archive_bytes ||
        entry.size > entry.comp_size * (entry.comp_method == ZIP_CM_STORE ? 1 : max_inflation)) {
        fail<FileError>("it claims {} bytes, which the archive is too small to hold", entry.size);
    }
    const Member member(archive, entry.index);
    std::vector<std::byte> start(std::min<std::size_t>(entry.size, io::max_npy_header_bytes));
    start.resize(member.read(start));
    const io::NpyHeader header = io::parse_npy_header(io::as_text(start));
    io::require_data_size(header, entry.size - header.data_offset);
    return io::read_npy_data(header, device, [&](std::span<std::byte> room) {
        const os::Bytes early = os::Bytes(start).subspan(header.data_offset);
        std::ranges::copy(early, room.begin());
        // Reading past the end is what compares the checksum.
        std::array<std::byte, 1> surplus{};
        const std::size_t count = early.size() + member.read(room.subspan(early.size()));
        io::require_data_size(header, count + member.read(surplus));
    });
}

// What an archiver adds when someone packs the files again.
bool is_clutter(std::string_view name) {
    return name.ends_with('/') || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store");
}

void require_not_another_format(std::string_view file) {
    if (file.starts_with(io::npy_magic)) throw FileError("it is a .npy file; use load_npy");
    if (io::is_pickle(file)) throw FileError("it looks like a pickle, not an .npz file");
    if (!io::is_zip(file))
        fail<FileError>("it is not an .npz file: it starts with \"{}\"", io::excerpt(file));
}

}  // namespace

NamedTensors load_npz(const std::filesystem::path& path, Device device) {
    return io::decode_file(path, [&](os::Bytes file) {
        require_not_another_format(io::as_text(file));
        ZipError error;
        const Archive archive =
            open_archive(Source(zip_source_buffer_create(file.data(), file.size(), 0, error.get())),
                         ZIP_RDONLY, error);
        if (!archive)
            fail<FileError>("it is truncated or damaged: {}", zip_error_strerror(error.get()));

        NamedTensors tensors;
        for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
            zip_stat_t entry;
            if (zip_stat_index(archive.get(), index, 0, &entry) != 0)
                throw FileError(zip_strerror(archive.get()));
            std::string_view name = entry.name;
            if (is_clutter(name)) continue;
            if (name.ends_with(member_suffix)) name.remove_suffix(member_suffix.size());
            tensors[std::string(name)] = io::decode_entry(
                entry.name, [&] { return read_member(archive.get(), entry, file.size(), device); });
        }
        return tensors;
    });
}

void save_npz(const std::filesystem::path& path, const NamedTensors& tensors, NpzOptions options) {
    const auto give_up = [&](const char* cause) {
        fail<FileError>("cannot write '{}': {}", path.string(), cause);
    };
    io::eval_together(tensors);
    os::Draft draft(path);
    if (tensors.empty()) {
        // libzip writes nothing for an empty archive, which is just the record of its end.
        const std::array<char, 22> end = {'P', 'K', 5, 6};
        draft.write(std::as_bytes(std::span(end)));
        return draft.commit(os::Durability::durable);
    }

    std::deque<std::pair<std::string, HostBytes>> contents;  // read when the archive is closed
    ZipError error;
    Archive archive =
        open_archive(Source(zip_source_file_create(draft.path().c_str(), 0, -1, error.get())),
                     ZIP_TRUNCATE, error);
    if (!archive) give_up(zip_error_strerror(error.get()));
    for (const auto& [name, tensor] : tensors) {
        if (name.find('\0') != std::string::npos)
            fail<ValueError>("save_npz: the name '{}' holds a null character", io::excerpt(name));
        auto& [header, data] =
            contents.emplace_back(io::format_npy_header(tensor.dtype(), tensor.shape()), tensor);
        const auto fragment = [](os::Bytes bytes) {
            return zip_buffer_fragment_t{
                reinterpret_cast<zip_uint8_t*>(const_cast<std::byte*>(bytes.data())), bytes.size()};
        };
        const std::array fragments = {fragment(std::as_bytes(std::span(header))),
                                      fragment(data.bytes())};
        Source source(
            zip_source_buffer_fragment(archive.get(), fragments.data(), fragments.size(), 0));
        const std::string member = name + std::string(member_suffix);
        const zip_int64_t index =
            source ? zip_file_add(archive.get(), member.c_str(), source.get(), ZIP_FL_ENC_GUESS)
                   : -1;
        if (index < 0) give_up(zip_strerror(archive.get()));
        std::ignore = source.release();
        constexpr int usual_level = 6;
        if (zip_set_file_compression(archive.get(), index,
                                     options.compress ? ZIP_CM_DEFLATE : ZIP_CM_STORE,
                                     usual_level) != 0)
            give_up(zip_strerror(archive.get()));
    }
    if (zip_close(archive.get()) != 0) give_up(zip_strerror(archive.get()));
    std::ignore = archive.release();
    draft.commit(os::Durability::durable);
}

}  // namespace fusile
