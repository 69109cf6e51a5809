#include "base/os/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <set>
#include <system_error>
#include <utility>

#include "base/os/fork.hpp"
#include "base/types/error.hpp"

namespace fusile::os {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to(std::string_view verb, const fs::path& path) {
    const std::string reason = std::generic_category().message(errno);
    fail<FileError>("cannot {} '{}': {}", verb, path.string(), reason);
}

class Descriptor {
public:
    explicit Descriptor(int number) : number_(number) {}
    ~Descriptor() {
        if (number_ >= 0) ::close(number_);
    }
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;

    int get() const { return number_; }
    int release() { return std::exchange(number_, -1); }

private:
    int number_;
};

struct FileNotes {
    Mutex mutex;
    std::optional<std::set<fs::path>> paths;
};

FileNotes& file_notes() {
    static auto& notes = *new FileNotes;
    return notes;
}

void note_file(const fs::path& path) {
    const std::lock_guard lock(file_notes().mutex);
    if (file_notes().paths && !path.empty()) file_notes().paths->insert(fs::absolute(path));
}

std::chrono::nanoseconds modification_time(const struct stat& status) {
    return std::chrono::seconds(status.st_mtim.tv_sec) +
           std::chrono::nanoseconds(status.st_mtim.tv_nsec);
}

// Returns the file that opening the path would write, whether or not that file exists.
fs::path follow_links(const fs::path& given) {
    constexpr int max_links = 40;  // as in the kernel
    fs::path path = given;
    for (int links = 0; links <= max_links; ++links) {
        std::error_code not_a_link;
        const fs::path target = fs::read_symlink(path, not_a_link);
        if (not_a_link) return path;
        path = path.parent_path() / target;
    }
    errno = ELOOP;
    fail_to("write", given);
}

}  // namespace

void start_noting_files() {
    const std::lock_guard lock(file_notes().mutex);
    if (!file_notes().paths) file_notes().paths.emplace();
}

std::vector<fs::path> noted_files() {
    const std::lock_guard lock(file_notes().mutex);
    const auto paths = file_notes().paths.value_or(std::set<fs::path>());
    return {paths.begin(), paths.end()};
}

InputFile::InputFile(fs::path path) : path_(std::move(path)) {
    note_file(path_);
    Descriptor file(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status {};
    if (file.get() < 0 || ::fstat(file.get(), &status) != 0) fail_to("read", path_);
    if (!S_ISREG(status.st_mode)) {
        fail<FileError>("cannot read '{}': it is {}", path_.string(),
                        S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
    }
    size_ = static_cast<std::size_t>(status.st_size);
    modified_ = modification_time(status);
    descriptor_ = file.release();
}

InputFile::~InputFile() { ::close(descriptor_); }

std::size_t InputFile::read(std::size_t offset, std::span<std::byte> room) const {
    std::size_t done = 0;
    while (done < room.size()) {
        const ssize_t count = ::pread(descriptor_, &room[done], room.size() - done,
                                      static_cast<off_t>(offset + done));
        if (count == 0) break;
        if (count < 0 && errno != EINTR) fail_to("read", path_);
        if (count > 0) done += static_cast<std::size_t>(count);
    }
    return done;
}

bool InputFile::has_changed() const {
    struct stat status {};
    if (::fstat(descriptor_, &status) != 0) fail_to("read", path_);
    return std::cmp_not_equal(status.st_size, size_) || modification_time(status) != modified_;
}

std::string read_file(const fs::path& path) {
    const InputFile file(path);
    std::string text(file.size(), '\0');
    text.resize(file.read(0, std::as_writable_bytes(std::span(text))));
    return text;
}

Draft::Draft(fs::path path) : given_(std::move(path)), destination_(follow_links(given_)) {
    if (struct stat old{}; ::stat(given_.c_str(), &old) == 0) {
        if (!S_ISREG(old.st_mode))
            fail<FileError>("cannot write '{}': it is not a regular file", given_.string());
        // A rename would ignore the file's own permissions, and root may write anything, so test
        // them.
        if ((old.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0)
            fail<FileError>("cannot write '{}': it is read-only", given_.string());
        if (::faccessat(AT_FDCWD, given_.c_str(), W_OK, AT_EACCESS) != 0) fail_to("write", given_);
        access_ = {old.st_mode & ACCESSPERMS, old.st_uid, old.st_gid};
    } else if (errno != ENOENT) {
        fail_to("write", given_);
    }
    draft_ = destination_.parent_path() /
             fmt::format(".fusile-{}-{:08x}", ::getpid(), std::random_device()());
    descriptor_ = ::open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                         (access_ ? access_->permissions : 0666) | S_IRUSR | S_IWUSR);
    if (descriptor_ < 0) fail_to("write", given_);
}

Draft::~Draft() {
    ::close(descriptor_);
    if (!draft_.empty()) ::unlink(draft_.c_str());
}

void Draft::write(Bytes bytes) const {
    while (!bytes.empty()) {
        const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
        if (written < 0 && errno != EINTR) fail_to("write", given_);
        if (written > 0) bytes = bytes.subspan(static_cast<std::size_t>(written));
    }
}

void Draft::commit(Durability durability) {
    const Descriptor file(::open(draft_.c_str(), O_RDONLY | O_CLOEXEC));
    if (file.get() < 0) fail_to("write", given_);
    if (access_) {
        // Only root can give a file away, and others can keep at most its group.
        if (::fchown(file.get(), access_->user, access_->group) != 0)
            std::ignore = ::fchown(file.get(), ::geteuid(), access_->group);
        if (::fchmod(file.get(), access_->permissions) != 0) fail_to("write", given_);
    }
    const bool is_durable = durability == Durability::durable;
    if ((is_durable && ::fsync(file.get()) != 0) ||
        ::rename(draft_.c_str(), destination_.c_str()) != 0)
        fail_to("write", given_);
    draft_.clear();
    if (!is_durable) return;
    // The new name is on the disk once its folder is. Some file systems cannot do that on request.
    const Descriptor folder(
        ::open((destination_.parent_path() / ".").c_str(), O_RDONLY | O_CLOEXEC));
    ::fsync(folder.get());
}

void write_atomically(const fs::path& path, std::initializer_list<Bytes> parts,
                      Durability durability) {
    Draft draft(path);
    for (const Bytes part : parts) draft.write(part);
    draft.commit(durability);
}

void make_private_folder(const fs::path& path) {
    std::error_code reported_by_mkdir;
    fs::create_directories(path.parent_path(), reported_by_mkdir);
    if (::mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) fail_to("create", path);
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0) fail_to("read", path);
    if (status.st_uid != ::geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
        fail<FileError>("'{}' is not private to this user", path.string());
    }
}

}  // namespace fusile::os
