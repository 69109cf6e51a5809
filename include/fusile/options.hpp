#pragma once

#include <cstdint>

namespace fusile {

/// How tensors are evaluated. What counts is the options in force at the evaluation.
struct Options {
    /// Off, every op is a kernel of its own. For comparing and debugging.
    bool fuse = true;
    /// Makes a scattered sum of floats on a GPU give the same bits every run, at a cost in speed.
    /// Everything else always does.
    bool deterministic = false;
    /// Off, products and convolutions use Fusile's own kernels where OpenBLAS, cuBLASLt or cuDNN
    /// would serve.
    bool vendor_libraries = true;
    /// Lets cuBLASLt and cuDNN round float32 factors to 10 bits of fraction, for tensor cores.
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
};

/// The options in force on this thread.
Options options();

/// Sets the options of every thread that is not inside an OptionsScope.
void set_options(const Options& options);

/// Replaces this thread's options while it lives: `fu::OptionsScope scope({.fuse = false});`
class OptionsScope {
public:
    explicit OptionsScope(const Options& options);
    ~OptionsScope();
    OptionsScope(const OptionsScope&) = delete;
    OptionsScope& operator=(const OptionsScope&) = delete;

private:
    Options options_;
    const Options* outer_;
};

}  // namespace fusile
