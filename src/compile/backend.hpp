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

    /// Returns the source text that the device's compiler is given.
    virtual std::string source(const ir::Kernel& kernel) const = 0;

    /// The code that the driver loads, whose entry point is the kernel's name. Throws CompileError.
    virtual std::string compile(const ir::Kernel& kernel) const = 0;
    /// Compiles the kernels into one object file for a linker. Only a CPU's compiler can.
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

    /// Lists at least one device. The back end's bare name opens the first.
    virtual std::vector<DeviceListing> devices() = 0;

    /// The device that a selector names, which is any of `devices()` unless overridden.
    virtual DeviceListing find(std::string_view selector);

    virtual std::unique_ptr<runtime::Driver> open(std::string_view selector) = 0;
    /// Checks the program's own handles for the device, and fills in those that are null. Few back
    /// ends support this.
    virtual NativeHandles complete(std::string_view selector, const NativeHandles& handles);
    /// Opens the device on the handles that `complete` returned.
    virtual std::unique_ptr<runtime::Driver> adopt(std::string_view selector,
                                                   const NativeHandles& handles);
    virtual std::unique_ptr<Compiler> compiler(const Target& target) = 0;

    /// Describes a typical device of this back end, for `check` to imitate. No such device is
    /// needed.
    virtual Target typical_target() = 0;
    /// Describes a device to compile for ahead of time, by the name of its architecture, if the
    /// back end has such names.
    virtual Target target_named(std::string_view name);
};

/// The back end of this name, loaded if need be.
Backend& backend(const std::string& name);

/// The back ends that are installed, "cpu" first.
std::vector<std::string> backend_names();

}  // namespace fusile::compile

/// The entry point that each module defines.
extern "C" [[gnu::visibility("default")]] fusile::compile::Backend* fusile_create_backend();
