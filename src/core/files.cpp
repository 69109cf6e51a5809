#include "core/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <set>
#include <system_error>

#include "core/error.hpp"
#include "core/fork.hpp"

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

MappedFile::MappedFile(const fs::path& path) {
    note_file(path);
    const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status {};
    if (file.get() < 0 || ::fstat(file.get(), &status) != 0) fail_to("read", path);
    if (!S_ISREG(status.st_mode)) {
        fail<FileError>("cannot read '{}': it is {}", path.string(),
                        S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
    }
    const auto size = static_cast<std::size_t>(status.st_size);
    if (size == 0) return;
    void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
    if (address == MAP_FAILED) fail_to("read", path);
    bytes_ = {static_cast<const std::byte*>(address), size};
}

MappedFile::~MappedFile() {
    if (!bytes_.empty()) ::munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

Draft::Draft(fs::path path) : given_(std::move(path)) {
    // A link stays a link, and a file that is replaced keeps its permissions.
    std::error_code missing;
    destination_ = fs::canonical(given_, missing);
    if (missing) destination_ = given_;
    if (struct stat old{}; !missing && ::stat(destination_.c_str(), &old) == 0) {
        if (!S_ISREG(old.st_mode))
            fail<FileError>("cannot write '{}': it is not a regular file", given_.string());
        permissions_ = old.st_mode & ACCESSPERMS;
    }
    draft_ = destination_.parent_path() /
             fmt::format(".fusile-{}-{:08x}", ::getpid(), std::random_device()());
    descriptor_ = ::open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                         permissions_.value_or(0666) | S_IRUSR | S_IWUSR);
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
    if (file.get() < 0 || (permissions_ && ::fchmod(file.get(), *permissions_) != 0) ||
        (durability == Durability::durable && ::fsync(file.get()) != 0) ||
        ::rename(draft_.c_str(), destination_.c_str()) != 0) {
        fail_to("write", given_);
    }
    draft_.clear();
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
