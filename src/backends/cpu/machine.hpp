#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace fusile::cpu {

/// A processor as LLVM names it. A Target's architecture is its text: the name, then the features.
struct Machine {
    std::string name;
    std::string features;  // "+avx2,+fma,-avx512f,..."

    static Machine parse(const std::string& architecture) {
        const std::size_t space = architecture.find(' ');
        return {architecture.substr(0, space), architecture.substr(space + 1)};
    }
    std::string architecture() const { return name + ' ' + features; }

    bool has(const std::string& feature) const {
        return (features + ',').find('+' + feature + ',') != std::string::npos;
    }
    int vector_bytes() const { return has("avx512bw") ? 64 : has("avx2") && has("fma") ? 32 : 16; }
};

/// A compiled kernel. It runs the groups from `begin` up to `end`, with `shared` for their arrays.
using EntryPoint = void(void* const* buffers, const std::uint64_t* arguments, void* shared,
                        std::int64_t begin, std::int64_t end);

}  // namespace fusile::cpu
