#pragma once

#include <concepts>
#include <cstdint>
#include <optional>

namespace fusile {

/// How tensors are computed. An op keeps the options that can change its values from when it was
/// called. `fuse`, `search_schedules`, `threads` and `memory_limit` count when it runs.
struct Options {
    /// Off, every op is a kernel of its own. For comparing and debugging.
    bool fuse = true;
    /// Makes a scattered sum of floats on a GPU, and the gradients that cuDNN computes, give the
    /// same bits every run, at a cost in speed. Everything else always does.
    bool deterministic = false;
    /// Off, products and convolutions use Fusile's own kernels where OpenBLAS, cuBLASLt or cuDNN
    /// would serve.
    bool vendor_libraries = true;
    /// Lets cuBLASLt and cuDNN round float32 operands to 10 bits of fraction, for tensor cores.
    bool tf32 = false;
    /// Lets `a * b + c` round once, and division and `sqrt` be a few ULP off.
    bool fast_math = false;
    /// Lets arithmetic take subnormal numbers for zero. They are slow on many CPUs.
    bool flush_subnormals = false;
    /// The most host threads that work for one call, the caller's among them. 0 is one for each
    /// core that the process may use.
    int threads = 0;
    /// The most bytes that Fusile takes from any one device, its cache of freed buffers included.
    /// 0 is no limit.
    std::int64_t memory_limit = 0;
    /// Times other schedules for each fused kernel, and keeps the fastest in the disk cache.
    bool search_schedules = false;
};

/// What is left empty stays as it is.
struct OptionChanges {
    std::optional<bool> fuse = {};
    std::optional<bool> deterministic = {};
    std::optional<bool> vendor_libraries = {};
    std::optional<bool> tf32 = {};
    std::optional<bool> fast_math = {};
    std::optional<bool> flush_subnormals = {};
    std::optional<int> threads = {};
    std::optional<std::int64_t> memory_limit = {};
    std::optional<bool> search_schedules = {};
};

namespace detail {
OptionChanges every_option(const Options& options);
}

/// The options in force on this thread.
Options options();

/// Changes the options of every thread, apart from those that its scopes name:
/// `fu::set_options({.threads = 4});`
void set_options(const OptionChanges& changes);

/// Sets them all. A template, so that a braced list means the changes above.
void set_options(const std::same_as<Options> auto& options) {
    set_options(detail::every_option(options));
}

/// Changes this thread's options while it lives: `fu::OptionsScope scope({.fuse = false});`
class OptionsScope {
public:
    explicit OptionsScope(const OptionChanges& changes);
    explicit OptionsScope(const std::same_as<Options> auto& options)
        : OptionsScope(detail::every_option(options)) {}
    ~OptionsScope();
    OptionsScope(const OptionsScope&) = delete;
    OptionsScope& operator=(const OptionsScope&) = delete;

private:
    OptionChanges outer_;
};

}  // namespace fusile
