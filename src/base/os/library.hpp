#pragma once

#include <filesystem>
#include <span>
#include <string>

#include <fusile/error.hpp>

#include "base/os/fork.hpp"

namespace fusile::os {

/// A shared library, loaded for the rest of the process.
class Library {
public:
    /// Loads the first of `candidates` that it can. Throws DeviceError with the loader's reasons.
    explicit Library(std::span<const std::string> candidates);

    /// Takes its type from the function pointer that it initialises.
    struct Function {
        void* address;

        template <class Signature>
        operator Signature*() const {
            return reinterpret_cast<Signature*>(address);
        }
    };

    /// Looks up a symbol in the library or in one that it links. Returns null if there is none.
    void* find(const char* name) const;

    /// Throws DeviceError if there is no such function.
    Function function(const char* name) const;

private:
    std::string name_;
    void* handle_ = nullptr;
};

/// Returns the single `Api`, whose constructor loads a library, or null if that is not installed.
template <class Api>
const Api* if_installed() {
    const ForkGuard a_child_would_wait_for_the_static;
    static const Api* const api = []() -> const Api* {
        try {
            return new Api;
        } catch (const DeviceError&) {
            return nullptr;
        }
    }();
    return api;
}

/// The file of the loaded library that holds `address`.
std::filesystem::path library_path(const void* address);

/// Where Fusile's own modules are.
const std::filesystem::path& module_folder();

/// Text that changes whenever the library that holds `address` is rebuilt or replaced.
std::string library_fingerprint(const void* address);

}  // namespace fusile::os
