#include "compile/kernel_cache.hpp"

#include <map>
#include <utility>

#include <fusile/interrupts.hpp>

#include "base/os/files.hpp"
#include "base/os/host.hpp"
#include "base/os/library.hpp"
#include "base/os/thread_pool.hpp"
#include "base/types/counters.hpp"
#include "base/types/error.hpp"
#include "compile/disk_cache.hpp"
#include "kernel/ir/encoding.hpp"
#include "kernel/ir/tile_copy.hpp"
#include "kernel/passes/pipeline.hpp"

namespace fusile::compile {
namespace {

constexpr std::size_t kernels_in_memory = 4096;
// Fewer instructions compile in a fraction of a second, which an interrupt can wait for.
constexpr std::size_t min_slow_instructions = 1000;

// The key is computed before lowering, so it must also identify this build's passes.
const std::string* const passes_fingerprint =
    new std::string(os::library_fingerprint(&passes_fingerprint));

}  // namespace

runtime::KernelBinary describe_kernel(const ir::Kernel& kernel, std::string entry) {
    runtime::KernelBinary binary{
        .entry = std::move(entry),
        .code = {},
        .group_size = kernel.group_size,
        .shared_bytes = ir::shared_bytes(kernel),
        .flushes_subnormals = kernel.float_mode.flushes_subnormals,
        .has_grid_barriers = contains(kernel, ir::Kind::grid_barrier),
        .waits_for_launches = contains(kernel, ir::Kind::wait_for_launches),
        .tensor_maps = tensor_maps_of(kernel)};
    for (const ir::Array& array : kernel.arrays) {
        if (is_buffer(array.space)) binary.writes.push_back(array.space == ir::Space::output);
    }
    return binary;
}

KernelCache::KernelCache(runtime::Driver& driver, std::unique_ptr<Compiler> compiler,
                         std::string device_name)
    : driver_(driver),
      device_name_(std::move(device_name)),
      compiler_(std::move(compiler)),
      toolchain_(fmt::format("{}\n{}\n{}\n", *passes_fingerprint, compiler_->identity(),
                             to_string(digest_of(driver.target())))),
      memory_(kernels_in_memory) {}

Digest KernelCache::key_of(const ir::Kernel& kernel) const {
    return digest_of(toolchain_ + ir::encode(kernel));
}

std::string KernelCache::source(const ir::Kernel& kernel) const {
    return compiler_->source(lower::lower(kernel, driver_.target()));
}

runtime::KernelBinary KernelCache::build(const ir::Kernel& kernel, Digest key) const {
    // The name does not depend on the toolchain, so that a driver's own cache outlives an upgrade.
    const Digest identity = digest_of(ir::encode(kernel));
    runtime::KernelBinary binary =
        describe_kernel(kernel, fmt::format("{}_{}", kernel.name, to_string(identity)));
    if (const auto folder = os::environment("FUSILE_SOURCE_DIR")) {
        const std::string text = source(kernel);
        const auto place = std::filesystem::path(*folder) / device_name_;
        std::filesystem::create_directories(place);
        os::write_atomically(place / binary.entry, {std::as_bytes(std::span(text))},
                             os::Durability::disposable);
    }
    const std::optional<DiskCache> disk = DiskCache::from_environment();
    if (auto stored = disk ? disk->find(key) : std::nullopt) {
        binary.code = std::move(*stored);
        ++counters().disk_hits;
    } else {
        ir::Kernel lowered = lower::lower(kernel, driver_.target());
        // WebGPU does not refuse such a kernel, and a GPU can hang on it.
        expect(ir::shared_bytes(lowered) <= driver_.target().max_user_shared_bytes ||
                   driver_.target().processor == Processor::cpu,
               "a kernel has more shared memory than its device");
        lowered.name = binary.entry;
        binary.code = compiler_->compile(lowered);
        ++counters().compiles;
        if (disk) disk->insert(key, binary.code);
    }
    return binary;
}

void KernelCache::build_all(Batch& batch) {
    std::vector<runtime::KernelBinary> binaries(batch.kernels.size());
    os::parallel_for(std::ssize(binaries), [&](std::int64_t i) {
        InterruptScope::poll();
        binaries[i] = build(batch.kernels[i], batch.keys[i]);
    });
    auto loaded = driver_.load_all(binaries);
    for (std::size_t i = 0; i < binaries.size(); ++i) {
        batch.compiled.push_back(
            memory_.insert(batch.keys[i], {std::move(binaries[i]), std::move(loaded[i])}));
    }
}

std::vector<std::shared_ptr<const CompiledKernel>> KernelCache::get(
    std::span<const ir::Kernel> kernels) {
    std::vector<Digest> keys;
    std::map<Digest, std::shared_ptr<const CompiledKernel>> found;
    const auto missing = std::make_shared<Batch>();
    std::size_t instructions = 0;
    for (const ir::Kernel& kernel : kernels) {
        InterruptScope::poll();
        keys.push_back(key_of(kernel));
        const auto [entry, is_new] = found.try_emplace(keys.back(), memory_.find(keys.back()));
        if (!is_new || entry->second) continue;
        missing->kernels.push_back(kernel);
        missing->keys.push_back(keys.back());
        instructions += kernel.instructions.size();
    }
    if (instructions < min_slow_instructions) {
        build_all(*missing);
    } else {
        os::run_interruptibly([this, missing] { build_all(*missing); });
    }
    for (std::size_t i = 0; i < missing->keys.size(); ++i)
        found.at(missing->keys[i]) = missing->compiled[i];

    std::vector<std::shared_ptr<const CompiledKernel>> compiled;
    compiled.reserve(keys.size());
    for (const Digest key : keys) compiled.push_back(found.at(key));
    return compiled;
}

}  // namespace fusile::compile
