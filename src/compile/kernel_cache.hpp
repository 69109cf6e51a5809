#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/types/lru_cache.hpp"
#include "compile/backend.hpp"

namespace fusile::compile {

struct CompiledKernel {
    runtime::KernelBinary binary;
    std::unique_ptr<runtime::LoadedKernel> loaded;
};

/// Fills in everything about a kernel's binary but its code.
runtime::KernelBinary describe_kernel(const ir::Kernel& kernel, std::string entry);

/// Turns traced kernels into loaded ones for one device: from memory, else from disk, else by
/// lowering and compiling them.
class KernelCache {
public:
    KernelCache(runtime::Driver& driver, std::unique_ptr<Compiler> compiler,
                std::string device_name);

    /// Compiles the missing kernels in parallel, and equal ones once. After an interrupt, a kernel
    /// that was begun is finished in the background, so the cache must never be destroyed.
    std::vector<std::shared_ptr<const CompiledKernel>> get(std::span<const ir::Kernel> kernels);

    std::string source(const ir::Kernel& kernel) const;

private:
    struct Batch {
        std::vector<ir::Kernel> kernels;
        std::vector<Digest> keys;
        std::vector<std::shared_ptr<const CompiledKernel>> compiled;
    };

    Digest key_of(const ir::Kernel& kernel) const;
    runtime::KernelBinary build(const ir::Kernel& kernel, Digest key) const;
    void build_all(Batch& batch);

    runtime::Driver& driver_;
    std::string device_name_;
    std::unique_ptr<Compiler> compiler_;
    std::string toolchain_;  // everything besides the kernel that decides the code
    LruCache<CompiledKernel> memory_;
};

}  // namespace fusile::compile
