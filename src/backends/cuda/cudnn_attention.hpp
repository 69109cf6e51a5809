#pragma once

#include <optional>
#include <vector>

#include "backends/cuda/cudnn_graph.hpp"
#include "plan/library_call.hpp"
#include "runtime/cuda/algorithm.hpp"

namespace fusile::cuda {

/// cuDNN's fused attention in the current context, for one thread at a time. Constructing it loads
/// the library. It keeps every plan, since a CUDA graph may hold the plan's kernels.
class CudnnAttention {
public:
    using Call = runtime::AttentionCall;

    static constexpr const char* name = "cuDNN";

    /// As far as can be told without a GPU.
    static bool accepts(const Call& call);
    /// Whether it gains enough on Fusile's kernels to pay for compiling a plan.
    static bool is_worthwhile(const Call& call, int capability);
    static std::int64_t workspace_limit(const Call& /*call*/) { return Limits().workspace_bytes; }

    bool is_installed() const;
    bool is_open() const { return handle_ != nullptr; }
    const char* error_text(int code) const { return api_.status_text(code); }

    /// The handle is on `lasting_stream` between calls, which must never be destroyed.
    Result open(Stream lasting_stream);
    std::optional<Algorithm> choose(const Call& call, Limits limits);
    Result run(const Call& call, const Algorithm& algorithm, std::span<const Memory> buffers,
               Memory workspace, Stream stream) const;

private:
    cudnn::Functions api_;
    Stream lasting_stream_ = nullptr;
    void* handle_ = nullptr;
    std::vector<std::pair<Call, std::optional<cudnn::Plan>>> plans_;
};

}  // namespace fusile::cuda
