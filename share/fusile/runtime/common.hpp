// The runtimes are compiled into each generated library. They throw nothing, and link no C++
// library.

#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include <fusile/compiled.h>

#include "base/sizes/op.hpp"

/// Defines the symbol as the bytes of a file, which the assembler reads.
#ifdef _WIN32
#define FUSILE_EMBED(symbol, path)                                                              \
    asm(".section .rdata,\"dr\"\n.balign 64\n.globl " #symbol "\n" #symbol ":\n.incbin \"" path \
        "\"\n.text")
#else
#define FUSILE_EMBED(symbol, path)                                                            \
    asm(".pushsection .rodata\n.balign 64\n.globl " #symbol "\n.hidden " #symbol "\n" #symbol \
        ":\n.incbin \"" path "\"\n.popsection")
#endif

namespace fusile::compiled {

using Buffers = std::initializer_list<void*>;
using Arguments = std::initializer_list<std::uint64_t>;

using sizes::Op;

/// The build has shown that no size which is used overflows or divides by zero.
template <Op op>
[[gnu::always_inline]] inline std::int64_t apply(std::int64_t a, std::int64_t b) {
    return sizes::evaluate(op, a, b).value_or(0);
}

/// They follow the buffers.
inline const std::int64_t* sizes_in(void* const* given, int parameter_count) {
    return static_cast<const std::int64_t*>(given[parameter_count]);
}

template <std::size_t count>
fusile_status check_sizes(const fusile_size (&bounds)[count], const std::int64_t* values) {
    if (values == nullptr) return FUSILE_VALUE_ERROR;
    for (std::size_t i = 0; i < count; ++i) {
        if (values[i] < bounds[i].min || values[i] > bounds[i].max) return FUSILE_SHAPE_ERROR;
    }
    return FUSILE_OK;
}

inline fusile_parameter with_bytes(fusile_parameter parameter, std::int64_t bytes) {
    parameter.bytes = static_cast<std::size_t>(bytes);
    return parameter;
}

inline void* offset_by(void* address, std::size_t bytes) {
    return static_cast<char*>(address) + bytes;
}

/// Whether each buffer that is not empty is there, and none that is written shares memory with
/// another. Where they are handles, only their being the same one shows.
[[gnu::always_inline]] inline bool are_apart(const fusile_parameter* parameters, int count,
                                             void* const* buffers, bool are_addresses) {
    const auto begin = [&](int i) { return reinterpret_cast<std::uintptr_t>(buffers[i]); };
    const auto end = [&](int i) { return begin(i) + (are_addresses ? parameters[i].bytes : 1); };
    // Unrolled, the loops leave only the comparisons of addresses.
#pragma GCC unroll 8
    for (int i = 0; i < count; ++i) {
        if (parameters[i].bytes == 0) continue;
        if (buffers[i] == nullptr) return false;
        if (parameters[i].role == FUSILE_ARGUMENT) continue;
#pragma GCC unroll 8
        for (int j = 0; j < count; ++j) {
            if (j != i && parameters[j].bytes > 0 && begin(i) < end(j) && begin(j) < end(i))
                return false;
        }
    }
    return true;
}

/// What the runs of all devices share.
class Run {
public:
    static void trade(void** slots, int first, int second) {
        void* const held = slots[first];
        slots[first] = slots[second];
        slots[second] = held;
    }

    fusile_status status() const { return status_; }

protected:
    /// The first failure stands.
    bool require(bool holds, fusile_status otherwise) {
        if (!holds && status_ == FUSILE_OK) status_ = otherwise;
        return holds;
    }

    void require_zeros(const void* words, std::size_t bytes) {
        for (std::size_t i = 0; i < bytes; ++i)
            require(static_cast<const char*>(words)[i] == 0, FUSILE_INDEX_ERROR);
    }

    void start_again() { status_ = FUSILE_OK; }

private:
    fusile_status status_ = FUSILE_OK;
};

}  // namespace fusile::compiled
