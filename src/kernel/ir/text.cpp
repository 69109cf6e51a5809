#include "kernel/ir/text.hpp"

#include <array>

#include "base/types/text.hpp"

namespace fusile::ir {
namespace {

constexpr std::array kind_names = {"constant",
                                   "argument",
                                   "parameter",
                                   "group_id",
                                   "group_count",
                                   "local_id",
                                   "apply",
                                   "pack",
                                   "extract",
                                   "extract_word",
                                   "permute_bytes",
                                   "fma_pairs",
                                   "load",
                                   "store",
                                   "atomic",
                                   "atomic_exchange",
                                   "compare_exchange",
                                   "prefetch",
                                   "wait_for_launches",
                                   "round_pair",
                                   "copy_async",
                                   "commit_copies",
                                   "wait_for_copies",
                                   "copy_tile",
                                   "init_mbarrier",
                                   "arrive",
                                   "wait_for_phase",
                                   "limit_registers",
                                   "variable",
                                   "read",
                                   "assign",
                                   "result",
                                   "when",
                                   "loop",
                                   "repeat",
                                   "jump",
                                   "grid_barrier",
                                   "barrier",
                                   "shuffle_xor",
                                   "shuffle",
                                   "broadcast",
                                   "ballot",
                                   "load_blocks",
                                   "multiply_blocks",
                                   "multiply_tiles",
                                   "wait_for_tiles"};
static_assert(kind_names.size() == static_cast<std::size_t>(Kind::wait_for_tiles) + 1);

constexpr std::array space_names = {"input", "output", "shared", "local"};

// Constants are shown where they are used.
std::string operand_text(const Kernel& kernel, Id id) {
    return kernel[id].kind == Kind::constant ? to_string(kernel[id].constant())
                                             : fmt::format("%{}", id);
}

std::string operands_text(const Kernel& kernel, const Instruction& instruction) {
    std::vector<std::string> parts;
    for (const Id id : instruction.operands) parts.push_back(operand_text(kernel, id));
    if (is_access(instruction.kind)) {
        const std::string guard = parts[enabled_operand];
        parts[index_operand] = fmt::format("@{}[{}]", instruction.immediate, parts[index_operand]);
        parts.erase(parts.begin() + enabled_operand);
        return join(parts, ", ") + (guard == "true" ? "" : " if " + guard);
    }
    if (instruction.kind == Kind::constant) return to_string(instruction.constant());
    if (instruction.immediate != 0 || instruction.kind == Kind::argument ||
        instruction.kind == Kind::extract) {
        parts.push_back(std::to_string(instruction.immediate));
    }
    return join(parts, ", ");
}

void write_block(LineWriter& out, const Kernel& kernel, const Block& block) {
    out.indented([&] {
        for (const Id id : block) {
            const Instruction& instruction = kernel[id];
            if (instruction.kind == Kind::constant) continue;
            out.line("{}", to_string(kernel, id));
            write_block(out, kernel, instruction.body);
            if (!instruction.otherwise.empty()) out.line("otherwise");
            write_block(out, kernel, instruction.otherwise);
        }
    });
}

}  // namespace

std::string to_string(const Kernel& kernel, Id id) {
    const Instruction& instruction = kernel[id];
    std::string text;
    if (gives_value(instruction.kind) || instruction.kind == Kind::variable) {
        text = fmt::format("%{}: {}{} = ", id, instruction.dtype,
                           instruction.width > 1 ? fmt::format("x{}", instruction.width) : "");
    }
    text += instruction.kind == Kind::apply ? info(instruction.op).name
                                            : kind_names[static_cast<int>(instruction.kind)];
    if (instruction.kind == Kind::atomic) text += fmt::format("_{}", info(instruction.op).name);
    const std::string operands = operands_text(kernel, instruction);
    return operands.empty() ? text : text + ' ' + operands;
}

std::string to_string(const Kernel& kernel) {
    LineWriter out;
    out.line("kernel {}, {} invocations a group", kernel.name, kernel.group_size);
    for (std::size_t number = 0; number < kernel.arrays.size(); ++number) {
        const Array& array = kernel.arrays[number];
        out.line("    @{}: {}{}{} {}[{}]", number, array.streaming ? "streaming " : "",
                 array.partitioned ? "partitioned " : "",
                 space_names[static_cast<int>(array.space)], array.dtype,
                 is_buffer(array.space) ? "" : std::to_string(array.length));
    }
    write_block(out, kernel, kernel.body);
    return out.text();
}

}  // namespace fusile::ir
