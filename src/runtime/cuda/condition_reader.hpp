#pragma once

#include <array>

#include "runtime/cuda/commands.hpp"

namespace fusile::cuda {

/// The kernel that gives a graph's conditional node the bool in a buffer. Its owner calls `unload`
/// once no graph is running it.
class ConditionReader {
public:
    /// The host ends every loop by setting this word, which the device can read. Set it before any
    /// graph is captured.
    const void* stop_word = nullptr;

    /// Returns false if the driver has no conditional nodes.
    bool load(const Driver& driver) noexcept {
        return is_loaded() || (driver.api().create_condition != nullptr &&
                               driver.load({"read_condition", ptx}, kernel_));
    }
    bool is_loaded() const noexcept { return kernel_.module != nullptr; }

    void unload(const Api& api) noexcept {
        if (is_loaded()) api.unload_module(kernel_.module);
        kernel_ = {};
    }

    /// Calls `use(launch)` with the command that reads a bracket's condition.
    bool with_launch(const Command& bracket, ConditionHandle handle,
                     const auto& use) const noexcept {
        const bool may_stop = bracket.kind == Command::Kind::end_loop;
        const std::array<std::uint64_t, 2> arguments = {
            may_stop ? reinterpret_cast<std::uintptr_t>(stop_word) : 0, handle};
        return use(Command{
            .kernel = &kernel_, .groups = 1, .buffers = bracket.buffers, .arguments = arguments});
    }

private:
    // The driver compiles it, so compiled graphs need no image of it for each GPU.
    static constexpr const char* ptx = R"(.version 8.0
.target sm_52
.address_size 64
.extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);
.visible .entry read_condition(.param .u64 condition, .param .u64 stop_word, .param .u64 handle) {
    .reg .b64 address, node;
    .reg .b32 holds, stop;
    .reg .pred p;
    ld.param.u64 address, [condition];
    ld.global.u8 holds, [address];
    ld.param.u64 address, [stop_word];
    mov.b32 stop, 0;
    setp.ne.u64 p, address, 0;
    @p ld.volatile.global.u32 stop, [address];
    setp.ne.u32 p, stop, 0;
    @p mov.b32 holds, 0;
    ld.param.u64 node, [handle];
    {
        .param .b64 first;
        .param .b32 second;
        st.param.b64 [first], node;
        st.param.b32 [second], holds;
        call.uni cudaGraphSetConditional, (first, second);
    }
    ret;
}
)";

    Kernel kernel_;
};

}  // namespace fusile::cuda
