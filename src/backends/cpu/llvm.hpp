// Ownership and errors for LLVM's C API.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include <llvm-c/Core.h>
#include <llvm-c/Error.h>

#include "core/error.hpp"

namespace fusile::cpu {

template <auto dispose>
struct Disposer {
    void operator()(auto* handle) const { dispose(handle); }
};

template <class Handle, auto dispose>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Disposer<dispose>>;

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
