#include "base/os/host.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <system_error>

#include "base/types/error.hpp"
#include "base/types/shape.hpp"
#include "base/types/text.hpp"

namespace fusile::os {
namespace {

constexpr std::int64_t huge_page_bytes = 2 << 20;

// Reads a number from one of Linux's files, which holds either one number or a line for each `key`.
std::optional<std::int64_t> number_in(const char* path, std::string_view key = {}) {
    std::ifstream file(path);
    for (std::string word; !key.empty() && word != key && file >> word;) {
    }
    std::int64_t number = 0;
    return file >> number ? std::optional(number) : std::nullopt;
}

}  // namespace

std::optional<std::string> environment(const char* name) {
    const char* value = std::getenv(name);
    if (value == nullptr || *value == '\0') return std::nullopt;
    return value;
}

std::optional<std::filesystem::path> user_cache_folder() {
    if (const auto folder = environment("XDG_CACHE_HOME")) return *folder;
    if (const auto home = environment("HOME")) return std::filesystem::path(*home) / ".cache";
    return std::nullopt;
}

std::int64_t last_level_cache_bytes() {
    constexpr long if_unreported = 8 << 20;
    const long reported = std::max(sysconf(_SC_LEVEL3_CACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE));
    if (reported > 0) return reported;
    // On Arm, the C library does not know.
    const auto kib = number_in("/sys/devices/system/cpu/cpu0/cache/index3/size");
    return kib ? *kib << 10 : if_unreported;
}

std::int64_t memory_bytes() {
    struct sysinfo system = {};
    sysinfo(&system);
    return static_cast<std::int64_t>((system.totalram + system.totalswap) * system.mem_unit);
}

std::int64_t available_memory_bytes() {
    const auto kib = number_in("/proc/meminfo", "MemAvailable:");
    const std::int64_t of_machine = kib ? *kib << 10 : memory_bytes();
    const auto limit = number_in("/sys/fs/cgroup/memory.max");
    if (!limit) return of_machine;
    // Cached files count as used, but the system frees them on demand.
    const std::int64_t used = number_in("/sys/fs/cgroup/memory.current").value_or(0) -
                              number_in("/sys/fs/cgroup/memory.stat", "file").value_or(0);
    return std::min(of_machine, *limit - used);
}

bool is_address_space_limited() {
    constexpr std::int64_t never_overcommit = 2;
    static const bool is_strict = number_in("/proc/sys/vm/overcommit_memory") == never_overcommit;
    return is_strict || std::ranges::any_of(std::array{RLIMIT_AS, RLIMIT_DATA}, [](auto resource) {
               rlimit limit{};
               return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
           });
}

void require_address_space(const char* library, std::int64_t bytes) {
    if (!is_address_space_limited()) return;
    void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (address == MAP_FAILED) {
        fail<MemoryError>(
            "{} needs {} of address space, and the process has less left; raise its limit "
            "(ulimit -v)",
            library, format_bytes(bytes));
    }
    munmap(address, bytes);
}

void* allocate_host_memory(std::int64_t bytes, std::int64_t alignment) {
    if (bytes < huge_page_bytes) return std::aligned_alloc(alignment, round_up(bytes, alignment));
    void* address = mmap(nullptr, round_up(bytes, huge_page_bytes), PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address == MAP_FAILED) return nullptr;
    madvise(address, round_up(bytes, huge_page_bytes), MADV_HUGEPAGE);
    return address;
}

void trim_heap() { malloc_trim(0); }

void free_host_memory(void* address, std::int64_t bytes) {
    if (bytes < huge_page_bytes) {
        std::free(address);
    } else {
        munmap(address, round_up(bytes, huge_page_bytes));
    }
}

HostBuffer::HostBuffer(std::int64_t bytes) {
    if (bytes == 0) return;
    auto* start = static_cast<std::byte*>(allocate_host_memory(bytes, alignof(std::max_align_t)));
    if (start == nullptr)
        fail<MemoryError>("the host has no room for a copy of {}", format_bytes(bytes));
    bytes_ = {start, static_cast<std::size_t>(bytes)};
}

CodeMemory::CodeMemory(std::size_t bytes)
    : start_(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
      bytes_(bytes) {
    if (start_ == MAP_FAILED)
        fail<MemoryError>("cpu: there are no {} bytes for a kernel's code", bytes);
}

CodeMemory::~CodeMemory() { munmap(start_, bytes_); }

std::uint8_t* CodeMemory::take(std::size_t bytes, std::size_t alignment) {
    auto* const taken = static_cast<std::uint8_t*>(
        std::align(std::max<std::size_t>(alignment, 1), bytes, next_, left_));
    if (taken == nullptr) return nullptr;
    next_ = taken + bytes;
    left_ -= bytes;
    return taken;
}

void CodeMemory::make_executable() {
    // An Arm core's instruction cache does not see stores by itself.
    __builtin___clear_cache(static_cast<char*>(start_), static_cast<char*>(next_));
    if (mprotect(start_, bytes_, PROT_READ | PROT_EXEC) != 0)
        fail<DeviceError>("cpu: the system does not let generated code run: {}",
                          std::generic_category().message(errno));
}

}  // namespace fusile::os
