// A stream's work as data, which a graph can be captured from and compared with.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "plan/library_call.hpp"
#include "runtime/common/bounded_vector.hpp"
#include "runtime/cuda/driver.hpp"

namespace fusile::cuda {

/// It owns nothing that it points to.
struct Command {
    using Kind = runtime::CommandKind;

    Kind kind = Kind::launch;
    const Kernel* kernel = nullptr;
    const runtime::LibraryCall* call = nullptr;
    std::int64_t groups = 0;
    std::span<const Memory> buffers = {};
    std::span<const std::uint64_t> arguments = {};
    Memory workspace = {};  // of a call

    Launch launch() const noexcept { return {groups, 0, buffers, arguments}; }

    /// The groups that it launches, or the bytes that it clears or copies. Any other's is 1.
    std::int64_t extent() const noexcept {
        if (kind == Kind::clear || kind == Kind::copy) return buffers.back().bytes;
        return kind == Kind::launch ? groups : 1;
    }
};

using Commands = std::span<const Command>;

/// Whether the two do the same, on the same memory.
inline bool operator==(const Command& a, const Command& b) noexcept {
    return a.kind == b.kind && a.kernel == b.kernel && a.extent() == b.extent() &&
           std::ranges::equal(a.buffers, b.buffers, {}, &Memory::handle, &Memory::handle) &&
           std::ranges::equal(a.arguments, b.arguments) &&
           (a.kind != Command::Kind::call || (a.workspace == b.workspace && *a.call == *b.call));
}

/// `start_call(command, stream)` starts a library's call, and returns its Result.
template <class StartCall>
Result start(const Driver& driver, const Command& command, const StartCall& start_call) noexcept {
    switch (command.kind) {
    case Command::Kind::launch: return driver.launch(*command.kernel, command.launch());
    case Command::Kind::call: return start_call(command, driver.stream());
    case Command::Kind::clear: return driver.clear(command.buffers[0]);
    case Command::Kind::copy: return driver.copy(command.buffers[0], command.buffers[1]);
    case Command::Kind::loop:
    case Command::Kind::end_loop:
    case Command::Kind::branch:
    case Command::Kind::otherwise:
    case Command::Kind::end_branch: return {FUSILE_DEVICE_ERROR, 0, "run a region outside a graph"};
    }
    __builtin_unreachable();
}

/// One by one, up to the first failure.
template <class StartCall>
Result start(const Driver& driver, Commands commands, const StartCall& start_call) noexcept {
    for (const Command& command : commands) {
        if (const Result started = start(driver, command, start_call); !started) return started;
    }
    return {};
}

/// Totals over a list of commands.
struct Capacity {
    std::size_t commands = 0;
    std::size_t buffers = 0;
    std::size_t arguments = 0;
    std::size_t calls = 0;
};

/// Copies of commands and of their operands, in memory that was reserved beforehand.
class CommandList {
public:
    /// Empties it. It allocates only if it has never had so much room.
    [[nodiscard]] bool reset(const Capacity& capacity) noexcept {
        return commands_.reset(capacity.commands) && buffers_.reset(capacity.buffers) &&
               arguments_.reset(capacity.arguments) && calls_.reset(capacity.calls);
    }

    void clear() noexcept {
        commands_.clear();
        buffers_.clear();
        arguments_.clear();
        calls_.clear();
    }

    /// Returns false, having changed nothing, if there is no room.
    [[nodiscard]] bool push_back(const Command& command) noexcept {
        if (commands_.room() == 0 || buffers_.room() < command.buffers.size() ||
            arguments_.room() < command.arguments.size() ||
            (command.call != nullptr && calls_.room() == 0))
            return false;
        Command& copy = commands_.push_back(command);
        copy.buffers = buffers_.append(command.buffers);
        copy.arguments = arguments_.append(command.arguments);
        if (command.call != nullptr) copy.call = &calls_.push_back(*command.call);
        return true;
    }

    [[nodiscard]] bool assign(Commands commands) noexcept {
        Capacity needed{commands.size()};
        for (const Command& command : commands) {
            needed.buffers += command.buffers.size();
            needed.arguments += command.arguments.size();
            needed.calls += command.call != nullptr ? 1 : 0;
        }
        return reset(needed) && std::ranges::all_of(commands, [this](const Command& command) {
                   return push_back(command);
               });
    }

    /// Gives a command other groups, buffers and arguments, as many of each as it had.
    void update(std::size_t index, const Command& command) noexcept {
        Command& own = commands_[index];
        own.groups = command.groups;
        std::ranges::copy(command.buffers, const_cast<Memory*>(own.buffers.data()));
        std::ranges::copy(command.arguments, const_cast<std::uint64_t*>(own.arguments.data()));
    }

    Commands commands() const noexcept { return commands_; }

private:
    runtime::BoundedVector<Command> commands_;
    runtime::BoundedVector<Memory> buffers_;
    runtime::BoundedVector<std::uint64_t> arguments_;
    runtime::BoundedVector<runtime::LibraryCall> calls_;
};

}  // namespace fusile::cuda
