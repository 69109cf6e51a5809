// Messages and errors of LLVM's C API.
#pragma once

#include <string>
#include <string_view>

#include <llvm-c/Core.h>
#include <llvm-c/Error.h>

#include "core/error.hpp"
#include "core/owned.hpp"

namespace fusile::cpu {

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
