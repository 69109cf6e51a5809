#pragma once

#include <sstream>
#include <string>
#include <string_view>

namespace fusile::cpu {

/// A processor as LLVM names it. A Target's architecture is its text: the name, the features, and
/// the triple if there is one.
struct Machine {
    std::string name;
    std::string features;  // "+avx2,+fma,-avx512f,..."
    /// The triple is set only for code that goes to the user's own linker, which has libm but no
    /// SLEEF, and whose buffers may lie anywhere.
    std::string triple = {};

    static Machine parse(const std::string& architecture) {
        Machine machine;
        std::istringstream(architecture) >> machine.name >> machine.features >> machine.triple;
        return machine;
    }

    std::string architecture() const {
        return name + ' ' + features + (is_standalone() ? ' ' + triple : "");
    }

    bool is_standalone() const { return !triple.empty(); }
    bool is_webassembly() const { return triple.starts_with("wasm"); }
    bool is_arm() const { return has("neon"); }
    bool has_fma() const { return has("fma") || is_arm(); }

    bool has(const std::string& feature) const {
        return (features + ',').find('+' + feature + ',') != std::string::npos;
    }
    int vector_bytes() const { return has("avx512bw") ? 64 : has("avx2") && has("fma") ? 32 : 16; }
};

}  // namespace fusile::cpu
