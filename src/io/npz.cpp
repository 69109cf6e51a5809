// A zip archive of `.npy` files.

#include <zip.h>

#include <algorithm>
#include <array>
#include <deque>
#include <exception>

#include <fusile/io.hpp>

#include "api/host_bytes.hpp"
#include "base/os/owned.hpp"
#include "io/codecs.hpp"
#include "io/formats.hpp"
#include "io/npy_data.hpp"

namespace fusile {
namespace {

using Archive = Owned<zip_t*, zip_discard>;
using ZipSource = Owned<zip_source_t*, zip_source_free>;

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
Archive open_archive(ZipSource source, int flags, ZipError& error) {
    Archive archive(source ? zip_open_from_source(source.get(), flags, error.get()) : nullptr);
    if (archive) std::ignore = source.release();
    return archive;
}

/// A Source as libzip reads it. An exception cannot pass through libzip, so it is kept.
class SourceAdapter {
public:
    explicit SourceAdapter(io::Source& source) : source_(source) {}

    ZipSource make_zip_source(ZipError& error) {
        const auto callback = [](void* self, void* data, zip_uint64_t size, zip_source_cmd_t what) {
            return static_cast<SourceAdapter*>(self)->serve(what, data, size);
        };
        return ZipSource(zip_source_function_create(callback, this, error.get()));
    }

    void rethrow_failure() const {
        if (failure_) std::rethrow_exception(failure_);
    }

private:
    zip_int64_t serve(zip_source_cmd_t command, void* data, zip_uint64_t size) {
        switch (command) {
        case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
        case ZIP_SOURCE_OPEN: return position_ = 0;
        case ZIP_SOURCE_READ: return read({static_cast<std::byte*>(data), size});
        case ZIP_SOURCE_TELL: return position_;
        case ZIP_SOURCE_SEEK: {
            const zip_int64_t wanted =
                zip_source_seek_compute_offset(position_, source_.size(), data, size, error_.get());
            if (wanted < 0) return -1;
            position_ = wanted;
            return 0;
        }
        case ZIP_SOURCE_STAT: {
            auto* status = static_cast<zip_stat_t*>(data);
            zip_stat_init(status);
            status->valid = ZIP_STAT_SIZE;
            status->size = source_.size();
            return sizeof *status;
        }
        case ZIP_SOURCE_ERROR: return zip_error_to_data(error_.get(), data, size);
        default: return 0;
        }
    }

    zip_int64_t read(std::span<std::byte> room) noexcept try {
        room = room.first(std::min<std::size_t>(room.size(), source_.size() - position_));
        source_.read(position_, room);
        position_ += std::ssize(room);
        return std::ssize(room);
    } catch (...) {
        failure_ = std::current_exception();
        zip_error_set(error_.get(), ZIP_ER_READ, 0);
        return -1;
    }

    io::Source& source_;
    zip_int64_t position_ = 0;
    ZipError error_;
    std::exception_ptr failure_;
};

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
    io::NpyHeader header;
    try {
        header = io::parse_npy_header(io::as_text(start));
    } catch (const io::UnknownDType& error) {
        return unreadable_tensor(io::in_entry(entry.name, error.what()));
    } catch (const FileError& error) {
        // Such as notes that someone has packed with the arrays.
        if (std::string_view(entry.name).ends_with(member_suffix)) throw;
        return unreadable_tensor(io::in_entry(entry.name, error.what()));
    }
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

NamedTensors read_members(SourceAdapter& adapter, std::size_t archive_bytes, Device device) {
    ZipError error;
    const Archive archive = open_archive(adapter.make_zip_source(error), ZIP_RDONLY, error);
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
            entry.name, [&] { return read_member(archive.get(), entry, archive_bytes, device); });
    }
    return tensors;
}

// libzip writes nothing for an empty archive, which is just the record of its end.
os::Bytes empty_archive() {
    static constexpr std::array<char, 22> end = {'P', 'K', 5, 6};
    return std::as_bytes(std::span(end));
}

// Takes the destination, which is null if making it has failed.
void write_members(ZipSource destination, ZipError& error, std::string_view shown_as,
                   const NamedTensors& tensors, NpzOptions options) {
    const auto give_up = [&](const char* cause) {
        fail<FileError>("cannot write {}: {}", shown_as, cause);
    };
    io::eval_together(tensors);
    std::deque<std::pair<std::string, HostBytes>> contents;  // read when the archive is closed
    Archive archive = open_archive(std::move(destination), ZIP_TRUNCATE, error);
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
        ZipSource source(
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
}

}  // namespace

NamedTensors io::read_npz(Source& source, Device device) {
    require_not_another_format(source.text(0, 24));
    SourceAdapter adapter(source);
    try {
        return read_members(adapter, source.size(), device);
    } catch (const FileError&) {
        adapter.rethrow_failure();
        throw;
    }
}

// libzip goes back to fill in each member's header, so the archive is first made in memory.
void io::write_npz(const Sink& sink, const NamedTensors& tensors, NpzOptions options) {
    if (tensors.empty()) return sink(empty_archive());
    ZipError error;
    const ZipSource memory(zip_source_buffer_create(nullptr, 0, 0, error.get()));
    if (memory) zip_source_keep(memory.get());
    write_members(ZipSource(memory.get()), error, "an .npz", tensors, options);
    std::vector<std::byte> piece(1 << 20);
    zip_int64_t count = zip_source_open(memory.get());
    while (count >= 0 && (count = zip_source_read(memory.get(), piece.data(), piece.size())) > 0)
        sink(std::span(piece).first(count));
    if (count < 0)
        fail<FileError>("cannot write an .npz: {}",
                        zip_error_strerror(zip_source_error(memory.get())));
}

void save_npz(const std::filesystem::path& path, const NamedTensors& tensors, NpzOptions options) {
    os::Draft draft(path);
    if (tensors.empty()) {
        draft.write(empty_archive());
    } else {
        ZipError error;
        write_members(ZipSource(zip_source_file_create(draft.path().c_str(), 0, -1, error.get())),
                      error, fmt::format("'{}'", path.string()), tensors, options);
    }
    draft.commit(os::Durability::durable);
}

}  // namespace fusile
