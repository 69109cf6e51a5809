// A library of graphs, compiled and ready to be written out.

#pragma once

#include <map>

#include <fusile/aot.hpp>

#include "base/types/hash.hpp"
#include "base/types/target.hpp"
#include "plan/plan.hpp"

namespace fusile::aot {

struct Definition {
    std::string name;
    std::vector<Parameter> parameters;
    Function function;
    CallSite site;
};

/// In the order of their names. Throws for a name that generated code cannot have.
std::vector<Definition> checked_definitions();

/// A mistake in a graph, as a compiler would report it.
[[noreturn]] void refuse_graph(const Definition& graph, CallSite site, std::string_view reason);

enum class Role : std::uint8_t { argument, state, result };

/// A buffer that the caller passes.
struct Port {
    std::string name;
    Role role = Role::argument;
    DType dtype = float32;
    Shape shape;

    std::int64_t bytes() const;
    friend bool operator==(const Port&, const Port&) = default;
};

struct Signature {
    std::string name;
    std::vector<Port> ports;  // the parameters, and then the results
};

struct Piece {
    std::int64_t offset = 0;
    std::int64_t bytes = 0;
};

/// The bytes that a library embeds. Equal pieces are kept once.
class Blob {
public:
    Piece add(std::string_view bytes);
    const std::string& bytes() const { return bytes_; }

private:
    std::string bytes_;
    std::map<Digest, Piece> pieces_;
};

/// Where one of a plan's slots lies.
struct Home {
    enum class Kind : std::uint8_t { port, constant, temporary };

    Kind kind = Kind::temporary;
    int number = 0;  // among the ports, the variant's constants, or its temporaries
};

/// One graph, for one variant.
struct Routine {
    runtime::Plan plan;  // its launches name the variant's kernels, and pass only loops' counters
    std::vector<Home> homes;
    std::vector<std::int64_t> temporaries;       // their sizes, the largest first
    std::vector<std::array<int, 2>> new_states;  // a state's slot, and that of its next value
    bool flushes_subnormals = false;
};

struct CompiledKernel {
    runtime::KernelBinary binary;  // with its code only if that is WGSL
    std::vector<Piece> images;     // for a GPU's driver, the best first
};

enum class Platform : std::uint8_t { cpu, cuda, opencl, webgpu, web };

/// All the graphs, for one target.
struct Variant {
    Platform platform = Platform::cpu;
    std::string name;  // a CPU's architecture, or else the platform's
    std::vector<Routine> routines;
    std::vector<CompiledKernel> kernels;
    std::vector<Piece> constants;
    std::string object;  // a CPU's kernels

    /// For a device whose temporaries are buffers of their own, which the graphs share.
    std::vector<std::int64_t> temporaries() const;
};

struct Model {
    std::string name;
    std::vector<Signature> graphs;
    std::vector<Variant> variants;  // of the CPU's, the best first
    Blob native;
    Blob web;

    bool has(Platform platform) const;
};

/// Each target is a platform's name, perhaps with an architecture after a colon.
Model compile_model(std::string name, std::span<const std::string> targets, int threads);

}  // namespace fusile::aot
