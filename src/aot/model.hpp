// A library of graphs, compiled and ready to be written out.

#pragma once

#include <map>

#include "aot/definitions.hpp"
#include "base/types/hash.hpp"
#include "plan/kernel_binary.hpp"
#include "plan/lowering.hpp"

namespace fusile::aot {

enum class Role : std::uint8_t { argument, state, result };

/// A buffer that the caller passes.
struct Port {
    std::string name;  // any text
    Role role = Role::argument;
    DType dtype = float32;
    Dims shape;
    std::string identifier = {};
    std::int64_t max_bytes = 0;

    Dim bytes() const;
};

/// A size that the caller passes.
struct Size {
    Dim symbol;
    std::string identifier;
};

struct Signature {
    std::string name;
    std::vector<Size> sizes;
    std::vector<Port> ports;  // the parameters, and then the results

    std::vector<Dim> symbols() const;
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

/// Where one of a plan's buffers lies.
struct Home {
    enum class Kind : std::uint8_t { port, constant, temporary };

    Kind kind = Kind::temporary;
    int number = 0;  // among the ports, the target's constants, or the variant's temporaries
    std::int64_t offset = 0;
};

/// One graph on one target, for the sizes that pass its guards. Both of its size programs start
/// from the symbols of the graph's signature.
struct Variant {
    sizes::SizeProgram guards;
    runtime::LoweredPlan plan;  // its launches name the target's kernels
    std::vector<Home> homes;
    /// Their sizes, the largest first. There is at most one if the API has addresses.
    std::vector<std::int64_t> temporaries;
    /// On CUDA, the totals over the commands that it replays as a graph: themselves, their buffers,
    /// their arguments and their library calls. All are 0 if it replays none.
    std::array<std::size_t, 4> recording_size = {};
    bool has_regions = false;  // in its recording
    bool is_recorded_in_parts = false;
};

struct CompiledGraph {
    std::vector<Variant> variants;  // a call takes the first whose guards it passes
    bool flushes_subnormals = true;
};

struct CompiledKernel {
    runtime::KernelBinary binary;  // with its code only if that is WGSL
    std::vector<Piece> images;     // for a GPU's driver, the best first
};

enum class Platform : std::uint8_t { cpu, cuda, opencl, webgpu, web, wasm };

/// Whether it runs in a browser, from the JavaScript module.
constexpr bool is_scripted(Platform platform) {
    return platform == Platform::web || platform == Platform::wasm;
}

/// Whether its kernels are compiled together, into one object file.
constexpr bool has_object(Platform platform) {
    return platform == Platform::cpu || platform == Platform::wasm;
}

/// The vendor's libraries that the graphs call, and the workspace that those get.
struct VendorLibraries {
    bool multiplies = false;
    bool convolves = false;
    std::int64_t workspace_bytes = 0;
};

/// All the graphs, for one target.
struct TargetCode {
    Platform platform = Platform::cpu;
    std::string name;  // a CPU's architecture, or else the platform's
    std::vector<CompiledGraph> graphs;
    std::vector<CompiledKernel> kernels;
    std::vector<Piece> constants;
    std::string object;  // a CPU's kernels
    Piece module;        // WebAssembly's, in the web's blob
    VendorLibraries vendor;

    /// The buffers that a GPU keeps for all the variants to share.
    std::vector<std::int64_t> temporaries() const;
};

struct Model {
    std::string name;
    std::vector<Signature> graphs;
    std::vector<TargetCode> targets;  // of the CPU's, the best first
    Blob native;
    Blob web;

    bool has(Platform platform) const;
};

Model compile_model(const detail::LibraryOptions& options);

}  // namespace fusile::aot
