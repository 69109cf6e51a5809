// NVIDIA's libraries are loaded at run time and declared by hand, so that a program builds without
// the toolkit and starts without a GPU.
#pragma once

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <initializer_list>

namespace fusile::cuda {

/// Calls `visit(name)` with each name that a library of the toolkit may have, the best first. The
/// loader's path leads, so that the process has one copy of each, whoever loads it first.
template <class Visit>
void for_each_toolkit_name(const char* stem, std::initializer_list<int> versions,
                           const Visit& visit) {
    const auto visit_in = [&](const char* home, const char* folder) {
        for (const int version : versions) {
            char name[4096];
            std::snprintf(name, sizeof name, "%s%s%s.so.%d", home, folder, stem, version);
            visit(name);
        }
    };
    visit_in("", "");
    if (const char* home = std::getenv("CUDA_HOME"); home != nullptr && *home != '\0') {
        visit_in(home, "/lib64/");
        visit_in(home, "/lib/");
    }
    visit_in("/usr/local/cuda", "/lib64/");
}

/// A shared library, loaded for the rest of the process.
class Loader {
public:
    explicit Loader(const char* name) noexcept { open(name); }
    /// One of the toolkit's.
    Loader(const char* stem, std::initializer_list<int> versions) noexcept {
        for_each_toolkit_name(stem, versions, [this](const char* name) { open(name); });
    }

    /// Takes its type from the function pointer that it initialises.
    struct Symbol {
        void* address;

        template <class Signature>
        operator Signature*() const noexcept {
            return reinterpret_cast<Signature*>(address);
        }
    };

    /// Null if there is no such function.
    Symbol function(const char* name) noexcept {
        const Symbol symbol = optional_function(name);
        if (symbol.address == nullptr) missing_ = name;
        return symbol;
    }
    /// Likewise, but it does not count as missing.
    Symbol optional_function(const char* name) const noexcept {
        return {is_open() ? dlsym(handle_, name) : nullptr};
    }

    bool is_open() const noexcept { return handle_ != nullptr; }
    /// A function that was asked for and not found, or null if all were.
    const char* missing() const noexcept { return missing_; }

private:
    void open(const char* name) noexcept {
        if (!is_open()) handle_ = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    }

    void* handle_ = nullptr;
    const char* missing_ = nullptr;
};

}  // namespace fusile::cuda
