#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "base/types/tensor_map.hpp"

namespace fusile::runtime {

/// Device memory. Only its driver knows what `handle` is: an address, or the driver's own object.
struct Memory {
    void* handle = nullptr;
    std::int64_t bytes = 0;

    friend bool operator==(const Memory&, const Memory&) = default;
};

/// No GPU's Target lets a kernel take more.
inline constexpr int max_gpu_buffers = 64;
inline constexpr int max_gpu_arguments = 512;

/// A launch of no groups does nothing.
struct Launch {
    std::int64_t groups = 0;
    std::int64_t work = 0;  // roughly, in additions: whether more threads are worth waking
    std::span<const Memory> buffers;           // one of 0 bytes stands for all of its allocation
    std::span<const std::uint64_t> arguments;  // each in the low bytes of its word
};

enum class CommandKind : std::uint8_t {
    launch,
    call,  // to a vendor's library
    clear,
    copy,  // to the first buffer from the second

    // These enclose the commands of regions, and occur only in a recording.
    loop,      // while the bool in its buffer is true
    end_loop,  // it has the same buffer
    branch,    // on the bool in its buffer
    otherwise,
    end_branch,
};

constexpr bool is_bracket(CommandKind kind) { return kind >= CommandKind::loop; }

/// A long loop is recorded in parts of about this many commands. A part ends after an even number
/// of passes, so that all have the same addresses.
inline constexpr std::size_t commands_per_part = 512;

/// What a GPU's driver needs to load a kernel.
struct KernelCode {
    const char* entry = nullptr;
    std::string_view code;  // a zero byte follows it
    unsigned group_size = 1;
    unsigned shared_bytes = 0;
    unsigned buffers = 0;
    std::uint64_t writes = 0;  // a bit for each buffer
    bool flushes_subnormals = false;
    bool has_grid_barriers = false;
    bool waits_for_launches = false;  // so it may start before the earlier ones end
    std::span<const TensorMap> tensor_maps = {};
};

}  // namespace fusile::runtime
