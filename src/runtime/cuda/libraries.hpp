#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <variant>

#include "runtime/cuda/cublas.hpp"
#include "runtime/cuda/cudnn.hpp"

namespace fusile::cuda {

/// One of the vendor's libraries, loaded when it is first wanted, with its latest choices. The
/// layers of a model repeat a few calls, so most find theirs here.
template <class Vendor>
class Library {
public:
    using Call = typename Vendor::Call;

    /// Whether it is installed.
    bool load() noexcept {
        if (!vendor_) vendor_.emplace();
        return vendor_->is_installed();
    }

    bool is_open() const noexcept { return vendor_ && vendor_->is_open(); }

    /// `lasting_stream` is one that outlives this.
    Result open(Stream lasting_stream) noexcept {
        if (!load()) return {FUSILE_DEVICE_ERROR, 0, "be loaded"};
        return is_open() ? Result() : vendor_->open(lasting_stream);
    }

    void close() const noexcept {
        if (vendor_) vendor_->close();
    }

    /// Nothing if it has no algorithm within the limits. It must be open.
    std::optional<Algorithm> choose(const Call& call, Limits limits = {}) noexcept {
        if (!Vendor::accepts(call)) return std::nullopt;
        limits.workspace_bytes = std::min(limits.workspace_bytes, Vendor::workspace_limit(call));
        for (const Choice& choice : std::span(choices_).first(std::min(chosen_, max_choices))) {
            if (choice.call == call && choice.limits == limits) return choice.algorithm;
        }
        const std::optional<Algorithm> algorithm = vendor_->choose(call, limits);
        if (algorithm) choices_[chosen_++ % max_choices] = {call, limits, *algorithm};
        return algorithm;
    }

    /// The buffers are the inputs, and then the outputs.
    Result run(const Call& call, const Algorithm& algorithm, std::span<const Memory> buffers,
               Memory workspace, Stream stream) const noexcept {
        return vendor_->run(call, algorithm, buffers, workspace, stream);
    }

    /// Of the code in a Result.
    const char* error_text(int code) const noexcept { return vendor_->error_text(code); }

private:
    static constexpr std::size_t max_choices = 256;

    struct Choice {
        Call call;
        Limits limits;
        Algorithm algorithm;
    };

    std::optional<Vendor> vendor_;
    std::array<Choice, max_choices> choices_;
    std::size_t chosen_ = 0;
};

/// Whether a compiled graph's library takes the call, as far as can be told without a GPU.
inline bool has_library_for(const runtime::LibraryCall& call) noexcept {
    if (const auto* matmul = std::get_if<runtime::MatmulCall>(&call))
        return Cublas::accepts(*matmul) && !matmul->has_bias && !matmul->has_addend;
    const auto* conv = std::get_if<runtime::ConvCall>(&call);
    return conv != nullptr && Cudnn::accepts(*conv);
}

/// The most workspace that the call may choose to use.
inline std::int64_t workspace_limit(const runtime::LibraryCall& call) noexcept {
    const auto* matmul = std::get_if<runtime::MatmulCall>(&call);
    return matmul != nullptr ? Cublas::workspace_limit(*matmul)
                             : Cudnn::workspace_limit(*std::get_if<runtime::ConvCall>(&call));
}

}  // namespace fusile::cuda
