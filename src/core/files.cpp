#include "core/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "core/error.hpp"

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

bool write_all(int descriptor, Bytes bytes) {
    while (!bytes.empty()) {
        const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
        if (written < 0 && errno != EINTR) return false;
        if (written > 0) bytes = bytes.subspan(static_cast<std::size_t>(written));
    }
    return true;
}

}  // namespace

MappedFile::MappedFile(const fs::path& path) {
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

void write_atomically(const fs::path& path, std::initializer_list<Bytes> parts,
                      Durability durability) {
    // A link stays a link, and a file that is replaced keeps its permissions.
    std::error_code missing;
    const fs::path resolved = fs::canonical(path, missing);
    const fs::path& destination = missing ? path : resolved;
    struct stat old {};
    const bool replaces = !missing && ::stat(destination.c_str(), &old) == 0;
    if (replaces && !S_ISREG(old.st_mode)) {
        fail<FileError>("cannot write '{}': it is not a regular file", path.string());
    }

    const fs::path draft = destination.parent_path() /
                           fmt::format(".fusile-{}-{:08x}", ::getpid(), std::random_device()());
    const Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (file.get() < 0) fail_to("write", path);
    bool written = !replaces || ::fchmod(file.get(), old.st_mode & ACCESSPERMS) == 0;
    for (const Bytes part : parts) written = written && write_all(file.get(), part);
    written = written && (durability == Durability::disposable || ::fsync(file.get()) == 0);
    if (written && ::rename(draft.c_str(), destination.c_str()) == 0) return;
    const int cause = errno;
    ::unlink(draft.c_str());
    errno = cause;
    fail_to("write", path);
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
