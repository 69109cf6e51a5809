// Calls, messages and errors of LLVM's C API.
#pragma once

#include <string>
#include <string_view>

#include <llvm-c/Core.h>
#include <llvm-c/Error.h>

#include "base/os/exit.hpp"
#include "base/os/fork.hpp"
#include "base/os/host.hpp"
#include "base/os/owned.hpp"
#include "base/types/error.hpp"

namespace fusile::cpu {

/// LLVM can be called while this lives. It has locks and exit handlers of its own, and it aborts if
/// it finds no memory.
class LlvmCalls {
public:
    LlvmCalls() { os::require_address_space("compiling a kernel", working_bytes); }

private:
    static constexpr std::int64_t working_bytes = 32 << 20;

    os::ExitGuard exit_guard_{os::Teardown::early, "the CPU's compiler"};
    os::ForkGuard fork_guard_;
};

inline std::string take_message(char* message) {
    const Owned<char*, LLVMDisposeMessage> owned(message);
    return message != nullptr ? message : "";
}

inline void throw_if_failed(LLVMErrorRef error, std::string_view doing) {
    if (error == nullptr) return;
    const Owned<char*, LLVMDisposeErrorMessage> message(LLVMGetErrorMessage(error));
    fail<CompileError>("LLVM could not {}: {}", doing, message.get());
}

}  // namespace fusile::cpu
