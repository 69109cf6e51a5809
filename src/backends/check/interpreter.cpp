// A group's invocations run in step, one instruction at a time. That order hides races, so the
// arrays look for them.

#include "backends/check/interpreter.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "backends/check/checked_array.hpp"
#include "core/error.hpp"
#include "core/host.hpp"
#include "ir/text.hpp"

namespace fusile::check {
namespace {

using ir::Id;
using ir::Instruction;
using ir::Kind;
using Invocations = std::vector<int>;

class Interpreter {
public:
    Interpreter(const ir::Kernel& kernel, const runtime::Launch& launch, const Target& target)
        : kernel_(kernel),
          launch_(launch),
          subgroup_size_(target.subgroup_size),
          max_iterations_(target.max_iterations) {
        for (const Instruction& instruction : kernel.instructions) {
            registers_.emplace_back(std::size_t{instruction.width} * kernel.group_size);
        }
        auto buffer = launch.buffers.begin();
        for (const ir::Array& array : kernel.arrays) {
            if (array.space == ir::Space::shared) {
                auto& bytes = shared_memory_.emplace_back(array.length * bytes_of(array.dtype));
                arrays_.emplace_back(array, runtime::Memory{bytes.data(), std::ssize(bytes)});
            } else {
                arrays_.emplace_back(array, *buffer++);
            }
        }
    }

    void run() {
        Invocations all(kernel_.group_size);
        std::iota(all.begin(), all.end(), 0);
        for (group_ = 0; group_ < launch_.groups; ++group_) {
            iterations_.assign(all.size(), 0);
            run(kernel_.body, all);
        }
    }

private:
    std::uint64_t& bits(Id id, int invocation, std::uint64_t element = 0) {
        return registers_[id][element * kernel_.group_size + invocation];
    }
    Number value(Id id, int invocation) { return {kernel_[id].dtype, bits(id, invocation)}; }

    [[noreturn]] void report(Id id, int invocation, std::string_view fault) const {
        fail<DeviceError>("check: {} in kernel {}, group {}, invocation {}, at `{}`", fault,
                          kernel_.name, group_, invocation, ir::to_string(kernel_, id));
    }

    void run(const ir::Block& block, const Invocations& active) {
        if (active.empty()) return;
        for (const Id id : block) {
            const Kind kind = kernel_[id].kind;
            if (kind >= Kind::barrier && std::ssize(active) != kernel_.group_size) {
                report(id, active.front(), "a group operation that only some invocations reach");
            }
            if (kind == Kind::when) {
                branch(kernel_[id], active);
            } else if (kind == Kind::loop) {
                loop(id, active);
            } else if (kind == Kind::repeat) {
                repeat(id, active);
            } else if (kind == Kind::barrier) {
                ++barriers_passed_;
            } else {
                for (const int invocation : active) step(id, invocation);
            }
        }
    }

    void branch(const Instruction& when, const Invocations& active) {
        Invocations taken;
        Invocations others;
        for (const int i : active) (bits(when.operands[0], i) != 0 ? taken : others).push_back(i);
        run(when.body, taken);
        run(when.otherwise, others);
    }

    void loop(Id id, Invocations active) {
        const Instruction& loop = kernel_[id];
        const auto with_counter = [&](ir::Op op, Id operand, int i, DType result) {
            return ir::evaluate(op, std::array{value(id, i), value(operand, i)}, result).bits;
        };
        for (const int i : active) bits(id, i) = bits(loop.operands[0], i);
        while (!active.empty()) {
            std::erase_if(active, [&](int i) {
                return with_counter(ir::Op::less, loop.operands[1], i, bool_) == 0;
            });
            iterate(id, active);
            for (const int i : active) {
                bits(id, i) = with_counter(ir::Op::add, loop.operands[2], i, loop.dtype);
            }
        }
    }

    void repeat(Id id, Invocations active) {
        while (!active.empty()) {
            std::erase_if(active, [&](int i) { return bits(kernel_[id].operands[0], i) == 0; });
            iterate(id, active);
        }
    }

    void iterate(Id loop, const Invocations& active) {
        for (const int i : active) {
            if (++iterations_[i] > max_iterations_)
                report(loop, i, "more iterations than the device allows");
        }
        run(kernel_[loop].body, active);
    }

    void step(Id id, int i) {
        const Instruction& instruction = kernel_[id];
        const std::vector<Id>& operands = instruction.operands;
        std::uint64_t& result = bits(id, i);
        switch (instruction.kind) {
        case Kind::constant: result = instruction.immediate; break;
        case Kind::argument:
            for (int e = 0; e < instruction.width; ++e) {
                bits(id, i, e) =
                    Number::from_bits(instruction.dtype,
                                      launch_.arguments[instruction.immediate] >> 32 * e)
                        .bits;
            }
            break;
        case Kind::group_id: result = Number::from(group_, instruction.dtype).bits; break;
        case Kind::local_id: result = i; break;
        case Kind::apply: {
            std::array<Number, 3> values;
            std::ranges::transform(operands, values.begin(), [&](Id x) { return value(x, i); });
            result =
                evaluate(instruction.op, {values.data(), operands.size()}, instruction.dtype).bits;
            break;
        }
        case Kind::pack:
            for (std::size_t e = 0; e < operands.size(); ++e) bits(id, i, e) = bits(operands[e], i);
            break;
        case Kind::extract: result = bits(operands[0], i, instruction.immediate); break;
        case Kind::variable:
        case Kind::read: result = bits(operands[0], i); break;
        case Kind::assign: bits(operands[0], i) = bits(operands[1], i); break;
        case Kind::shuffle_xor: {
            const auto partner = static_cast<int>(i ^ instruction.immediate);
            if (partner / subgroup_size_ != i / subgroup_size_ || partner >= kernel_.group_size) {
                report(id, i, "a shuffle from outside the subgroup");
            }
            result = bits(operands[0], partner);
            break;
        }
        case Kind::broadcast: result = bits(operands[0], i - i % subgroup_size_); break;
        default: access(id, i);
        }
    }

    void access(Id id, int i) {
        const Instruction& instruction = kernel_[id];
        for (int e = 0; e < instruction.width; ++e) bits(id, i, e) = 0;
        if (bits(instruction.operands[ir::enabled_operand], i) == 0) return;

        CheckedArray& array = arrays_[instruction.immediate];
        const std::int64_t first = value(instruction.operands[ir::index_operand], i).as_int64();
        if (first % instruction.width != 0) report(id, i, "a misaligned vector access");
        const Access access = instruction.kind == Kind::load    ? Access::read
                              : instruction.kind == Kind::store ? Access::write
                                                                : Access::atomic;
        for (int e = 0; e < instruction.width; ++e) {
            const std::int64_t index = first + e;
            if (const auto fault = array.admit(index, access, {group_, i, barriers_passed_})) {
                report(id, i, fmt::format("{} (element {} of {})", *fault, index, array.length()));
            }
            if (access != Access::write) bits(id, i, e) = array.get(index);
            if (access == Access::read) continue;
            Number written{instruction.dtype, bits(instruction.operands[ir::value_operand], i, e)};
            if (instruction.kind == Kind::atomic_add) {
                const Number old{instruction.dtype, array.get(index)};
                written = evaluate(ir::Op::add, std::array{old, written}, instruction.dtype);
            }
            array.set(index, written.bits);
        }
    }

    const ir::Kernel& kernel_;
    const runtime::Launch& launch_;
    int subgroup_size_;
    std::int64_t max_iterations_;
    std::vector<std::int64_t> iterations_;  // by invocation
    std::vector<std::vector<std::uint64_t>> registers_;
    std::vector<std::vector<std::byte>> shared_memory_;
    std::vector<CheckedArray> arrays_;
    std::int64_t group_ = 0;
    int barriers_passed_ = 0;
};

}  // namespace

void interpret(const ir::Kernel& kernel, const runtime::Launch& launch, const Target& target) {
    const auto require_within = [&](std::string_view what, std::int64_t used, std::int64_t limit) {
        if (used <= limit) return;
        fail<DeviceError>("check: kernel {} has {} {}, and {} allows {}", kernel.name, used, what,
                          target.architecture, limit);
    };
    require_within("groups", launch.groups, target.max_groups);
    require_within("invocations a group", kernel.group_size, target.max_group_size);
    require_within("buffers", std::ssize(launch.buffers), target.max_buffers);
    require_within("arguments", std::ssize(launch.arguments), target.max_arguments);
    require_within("bytes of shared memory", ir::shared_bytes(kernel), target.shared_bytes);

    const os::StandardFloatMode mode(kernel.float_mode.flushes_subnormals);
    Interpreter(kernel, launch, target).run();
}

}  // namespace fusile::check
