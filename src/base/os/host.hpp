// The machine and the process that Fusile runs in.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

namespace fusile::os {

/// Returns nothing if the variable is unset or empty.
std::optional<std::string> environment(const char* name);

/// Where this user's programs keep caches, if there is such a place.
std::optional<std::filesystem::path> user_cache_folder();

std::int64_t last_level_cache_bytes();
/// The size of main memory and swap. The system may promise more, and then kill whoever uses it.
std::int64_t memory_bytes();
/// How much of that is free, within the limit of this process's control group.
std::int64_t available_memory_bytes();

/// Whether a mapping can fail while there is memory to spare, as under `ulimit -v`.
bool is_address_space_limited();
/// Throws MemoryError unless this many more bytes can be mapped. Call it before using a library
/// that would hang or abort instead.
void require_address_space(const char* library, std::int64_t bytes);

/// Large blocks use huge pages. Returns null if there is no memory.
void* allocate_host_memory(std::int64_t bytes, std::int64_t alignment);
void free_host_memory(void* address, std::int64_t bytes);
/// Returns the heap's free pages to the system. The heap keeps them after small blocks are freed.
void trim_heap();

/// Uninitialised memory for a copy of a tensor on the host.
class HostBuffer {
public:
    /// Throws MemoryError if there is no memory.
    explicit HostBuffer(std::int64_t bytes);
    ~HostBuffer() { free_host_memory(bytes_.data(), std::ssize(bytes_)); }
    HostBuffer(const HostBuffer&) = delete;
    HostBuffer& operator=(const HostBuffer&) = delete;

    std::span<std::byte> bytes() const { return bytes_; }

private:
    std::span<std::byte> bytes_;
};

/// One mapping for generated code and its constants, which is first written and then run.
class CodeMemory {
public:
    explicit CodeMemory(std::size_t bytes);
    ~CodeMemory();
    CodeMemory(const CodeMemory&) = delete;
    CodeMemory& operator=(const CodeMemory&) = delete;

    /// Returns null if there is no room left.
    std::uint8_t* take(std::size_t bytes, std::size_t alignment);
    void make_executable();

private:
    void* start_;
    std::size_t bytes_;
    void* next_ = start_;
    std::size_t left_ = bytes_;
};

}  // namespace fusile::os
