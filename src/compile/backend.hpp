// What a back end provides. Each is a module, loaded when one of its devices is first named.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <fusile/device.hpp>

#include "kernel/ir/kernel.hpp"
#include "runtime/driver.hpp"

namespace fusile::compile {

/// The half of a back end that compiles. It takes lowered kernels, needs no device, and is
/// thread-safe.
class Compiler {
public:
    virtual ~Compiler() = default;

    /// Changes whenever the same kernel might compile to other code: versions and options.
    virtual std::string identity() const = 0;

    /// What the device's compiler is given.
    virtual std::string source(const ir::Kernel& kernel) const = 0;

    /// The code that the driver loads, whose entry point is the kernel's name. Throws CompileError.
    virtual std::string compile(const ir::Kernel& kernel) const = 0;
    /// One object file for a linker. Only a CPU's compiler makes them.
    virtual std::string compile_object(std::span<const ir::Kernel> kernels) const;
};

struct DeviceListing {
    std::string selector;  // what follows the colon in the device's name, if anything
    std::string description;
};

/// Its functions throw DeviceError, with the reason, when something that they need is missing.
class Backend {
public:
    virtual ~Backend() = default;

    /// At least one. The back end's bare name opens the first.
    virtual std::vector<DeviceListing> devices() = 0;

    /// The device that a selector names, which is any of `devices()` unless overridden.
    virtual DeviceListing find(std::string_view selector);

    virtual std::unique_ptr<runtime::Driver> open(std::string_view selector) = 0;
    /// Checks the program's own handles of it, and fills in those that are null. Few back ends can.
    virtual NativeHandles complete(std::string_view selector, const NativeHandles& handles);
    /// Opens it on handles that `complete` gave.
    virtual std::unique_ptr<runtime::Driver> adopt(std::string_view selector,
                                                   const NativeHandles& handles);
    virtual std::unique_ptr<Compiler> compiler(const Target& target) = 0;

    /// A typical device of this back end, for `check` to imitate. Needs no such device.
    virtual Target typical_target() = 0;
    /// One to compile for ahead of time, by the name of its architecture, if the back end has
    /// those.
    virtual Target target_named(std::string_view name);
};

/// The back end of this name, loaded if need be.
Backend& backend(const std::string& name);

/// The back ends that are installed, "cpu" first.
std::vector<std::string> backend_names();

}  // namespace fusile::compile

/// What each module defines.
extern "C" [[gnu::visibility("default")]] fusile::compile::Backend* fusile_create_backend();
