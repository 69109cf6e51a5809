// Loads the object files of kernels into this process.
#pragma once

#include <map>
#include <memory>
#include <string>

#include <llvm-c/LLJIT.h>

#include "backends/cpu/machine.hpp"
#include "base/os/fork.hpp"
#include "runtime/cpu/driver.hpp"
#include "runtime/driver.hpp"

namespace fusile::cpu {

/// Wraps ORC's linker, and counts each object's users, because ORC accepts a symbol only once.
class Linker {
public:
    Linker();
    ~Linker();
    Linker(const Linker&) = delete;
    Linker& operator=(const Linker&) = delete;

    EntryPoint* link(const runtime::KernelBinary& binary);
    void unlink(const std::string& entry);

private:
    struct Object;

    static LLVMOrcObjectLayerRef make_layer(void* linker, LLVMOrcExecutionSessionRef session,
                                            const char* triple);
    std::unique_ptr<Object> add(const runtime::KernelBinary& binary);

    LLVMOrcLLJITRef jit_ = nullptr;
    os::Mutex mutex_;
    std::map<std::string, std::unique_ptr<Object>> objects_;
    Object* being_added_ = nullptr;
};

}  // namespace fusile::cpu
