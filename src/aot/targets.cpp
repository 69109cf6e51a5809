#include "aot/targets.hpp"

#include <algorithm>
#include <set>

#include "base/types/error.hpp"
#include "compile/source_compiler.hpp"
#include "compile/wgsl_target.hpp"

namespace fusile::aot {
namespace {

Platform platform_named(std::string_view family, std::string_view architecture) {
    constexpr std::array<std::string_view, 5> names = {"cpu", "cuda", "opencl", "webgpu", "web"};
    const auto* found = std::ranges::find(names, family);
    if (found == names.end()) throw DeviceError("use cpu, cuda, opencl, webgpu or web");
    if (family == "webgpu" && !architecture.empty()) throw DeviceError("it has no architectures");
    if (architecture == "wasm" && family != "web") throw DeviceError("use web:wasm");
    if (architecture == "wasm") return Platform::wasm;
    if (family == "web" && architecture != "webgpu")
        throw DeviceError("use web, web:webgpu or web:wasm");
    return static_cast<Platform>(found - names.begin());
}

Toolchain toolchain_for(const std::string& target) {
    const std::size_t colon = std::min(target.find(':'), target.size());
    const std::string family = target.substr(0, colon);
    const std::string architecture = target.substr(std::min(colon + 1, target.size()));
    Toolchain tools{platform_named(family, architecture), family, {}, {}};
    if (has_object(tools.platform)) tools.name = architecture;
    if (tools.platform == Platform::webgpu || tools.platform == Platform::web) {
        tools.target = compile::wgsl_target();
        tools.compilers.push_back(
            std::make_unique<compile::SourceCompiler>(source::wgsl_dialect()));
    } else {
        compile::Backend& backend = compile::backend(has_object(tools.platform) ? "cpu" : family);
        tools.target = backend.target_named(architecture);
        tools.compilers.push_back(backend.compiler(tools.target));
    }
    tools.target.knows_sizes = true;
    return tools;
}

// cmake/graphs.cmake knows the CPU's too, since each has an object file.
std::set<std::string> expanded(const std::string& target) {
    if (target == "cuda") return {"cuda:sm_80", "cuda:sm_90", "cuda:compute_80"};
    if (target == "web") return {"web:webgpu", "web:wasm"};
    if (target == "cpu:windows")
        return {"cpu:x86-64-v2-windows", "cpu:x86-64-v3-windows", "cpu:x86-64-v4-windows"};
    if (target != "cpu") return {target};
#ifdef __aarch64__
    return {"cpu:aarch64"};
#else
    return {"cpu:x86-64-v2", "cpu:x86-64-v3", "cpu:x86-64-v4"};
#endif
}

// One plan serves all of CUDA's architectures, so it uses only what each has.
void merge(Toolchain& all, Toolchain one) {
    const std::int64_t shared =
        std::min(all.target.max_user_shared_bytes, one.target.max_user_shared_bytes);
    const Features before = all.target.features;
    if (!one.target.features.tensor_cores) all.target = one.target;
    for (bool Features::*has :
         {&Features::grid_barriers, &Features::float8_decoding, &Features::dependent_launch})
        all.target.features.*has = before.*has && one.target.features.*has;
    all.target.features.warpgroup_products = false;
    all.target.max_user_shared_bytes = shared;
    all.compilers.push_back(std::move(one.compilers[0]));
}

}  // namespace

std::vector<Toolchain> toolchains_for(std::span<const std::string> targets, int threads) {
    // Later architectures have later names, and PTX's "compute" comes after the cubins' "sm".
    std::set<std::string, std::greater<>> ordered;
    for (const std::string& target : targets) ordered.merge(expanded(target));
    std::vector<Toolchain> toolchains;
    for (const std::string& target : ordered) {
        try {
            Toolchain tools = toolchain_for(target);
            if (tools.platform == Platform::cpu) tools.target.compute_units = threads;
            if (!toolchains.empty() && toolchains.back().name == tools.name) {
                merge(toolchains.back(), std::move(tools));
            } else {
                toolchains.push_back(std::move(tools));
            }
        } catch (const DeviceError& reason) {
            fail<DeviceError>("error: cannot compile for the target '{}': {}", target,
                              reason.what());
        }
    }
    for (Toolchain& tools : toolchains) {
        tools.packs_weights = std::ranges::all_of(toolchains, [&](const Toolchain& other) {
            return has_object(other.platform) ||
                   is_scripted(other.platform) != is_scripted(tools.platform);
        });
    }
    return toolchains;
}

}  // namespace fusile::aot
