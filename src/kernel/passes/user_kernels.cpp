#include "kernel/passes/user_kernels.hpp"

#include <algorithm>
#include <map>

#include "base/types/error.hpp"
#include "base/types/shape.hpp"
#include "base/types/text.hpp"
#include "kernel/dsl/copier.hpp"
#include "kernel/dsl/memory.hpp"
#include "kernel/dsl/trace.hpp"
#include "kernel/passes/passes.hpp"

namespace fusile::lower {
namespace {

using lang::Expr;

void require_within_limits(const ir::Kernel& code, const std::string& name, const Target& target) {
    std::int64_t shared = 0;
    for (ir::Array array : code.arrays) {
        if (!target.features.narrow_integers) array.dtype = in_whole_words(array.dtype);
        shared += ir::shared_bytes(array);
    }
    if (!target.features.subgroup_ops && has_subgroup_ops(code))
        shared += round_up(code.group_size * exchange_bytes, shared_alignment);
    if (shared > target.max_user_shared_bytes) {
        fail<ValueError>(
            "kernel {}: it needs {} of shared memory, and the device has {}; use smaller arrays",
            name, format_bytes(shared), format_bytes(target.max_user_shared_bytes));
    }
    const auto buffers = std::ranges::count_if(code.arrays, ir::is_buffer, &ir::Array::space);
    if (buffers > target.max_buffers || std::ssize(code.arguments) > target.max_arguments) {
        fail<ValueError>(
            "kernel {}: it needs {} buffers, its bounds checks' and its log's among them, and {} "
            "numbers; the "
            "device takes {} and {}, so join some tensors",
            name, buffers, code.arguments.size(), target.max_buffers, target.max_arguments);
    }
}

class AccessChecker final : public lang::Copier {
public:
    AccessChecker(const ir::Kernel& kernel, const Target& target)
        : Copier(kernel), target_(target) {}

    CheckedKernel check() && {
        checked_.code = lang::trace_kernel(old().name, old().group_size, [&] {
            lang::builder().kernel().arrays = old().arrays;
            lang::builder().kernel().arguments = old().arguments;
            fault_.emplace(lang::constant(0, int32));
            clear_own_arrays();
            copy_block(old().body);
            lang::builder().set_site(0);
            report_fault(*fault_);
        });
        return std::move(checked_);
    }

private:
    void clear_own_arrays() const {
        for (std::size_t number = 0; number < old().arrays.size(); ++number) {
            const ir::Array& array = old().arrays[number];
            if (is_buffer(array.space)) continue;
            const bool is_shared = array.space == ir::Space::shared;
            lang::loop(is_shared ? lang::local_id(int32) : lang::constant(0, int32), array.length,
                       is_shared ? old().group_size : 1,
                       [&](Expr i) { lang::Array::of(number).store(i, 0); });
        }
        if (ir::shared_bytes(old()) > 0) lang::barrier();
    }

    // A vector is kept as its elements, since the target may need narrower ones.
    void copy(ir::Id id) override {
        const ir::Instruction& x = old()[id];
        if (is_access(x.kind)) return copy_access(id);
        if (x.kind == ir::Kind::extract) return define(id, elements(x.operands[0])[x.immediate]);
        if (x.kind == ir::Kind::shuffle) {
            const Expr lane = operand_of(id, 1) & (portable_target().subgroup_size - 1);
            return define(id, lang::shuffle(operand_of(id, 0), lane));
        }
        if (x.kind != ir::Kind::pack) return Copier::copy(id);
        for (const ir::Id operand : x.operands) vectors_[id].push_back(value_of(operand));
        define(id, vectors_[id][0]);
    }

    void copy_access(ir::Id id) {
        const ir::Instruction& x = old()[id];
        const Expr index = operand_of(id, ir::index_operand);
        const Expr enabled = admit(x, index, operand_of(id, ir::enabled_operand));
        if (is_atomic(x.kind)) {
            ir::Instruction atomic = with_new_operands(id);
            atomic.operands[ir::enabled_operand] = enabled.id();
            return define(id, lang::emit(std::move(atomic)));
        }
        const lang::Array array = lang::Array::of(x.immediate);
        const int width = widest_access(x);
        for (int i = 0; i < x.width; i += width) {
            if (x.kind == ir::Kind::store) {
                const std::vector<Expr> values = elements(x.operands[ir::value_operand]);
                array.store_vector(index + i, std::span(values).subspan(i, width), enabled);
                continue;
            }
            for (const Expr value : array.load_vector(index + i, width, enabled))
                vectors_[id].push_back(value);
            define(id, vectors_[id][0]);
        }
    }

    Expr admit(const ir::Instruction& access, Expr index, Expr enabled) {
        const DType word = unsigned_like(index.dtype());
        const int within_vector = access.width - 1;
        const Expr length = length_of(access.immediate, index.dtype());
        const Expr is_within = (index & within_vector) == 0 &&
                               bitcast(index | within_vector, word) < bitcast(length, word);
        fault_->set(select(enabled && !is_within, access.site + 1, fault_->get()));
        return enabled && is_within;
    }

    Expr length_of(std::uint64_t number, DType dtype) {
        const std::vector<ir::Array>& arrays = old().arrays;
        if (!is_buffer(arrays[number].space)) return lang::constant(arrays[number].length, dtype);
        if (!lengths_.contains({number, dtype})) {
            const auto buffer = std::ranges::count_if(std::span(arrays).first(number),
                                                      ir::is_buffer, &ir::Array::space);
            checked_.lengths.push_back({static_cast<int>(buffer), dtype});
            lengths_.emplace(std::pair(number, dtype), lang::argument(dtype));
        }
        return lengths_.at({number, dtype});
    }

    int widest_access(const ir::Instruction& access) const {
        return lower::widest_access(old().arrays[access.immediate], access.width, target_);
    }

    std::vector<Expr> elements(ir::Id id) const {
        return vectors_.contains(id) ? vectors_.at(id) : std::vector{value_of(id)};
    }

    const Target& target_;
    CheckedKernel checked_;
    std::optional<lang::Variable> fault_;
    std::map<std::pair<std::uint64_t, DType>, Expr> lengths_;
    std::map<ir::Id, std::vector<Expr>> vectors_;
};

}  // namespace

std::string entry_name(std::string_view name) {
    constexpr std::size_t longest = 48;
    std::string entry = "user";
    bool starts_word = true;
    for (const char c : name.substr(0, longest)) {
        const bool is_plain =
            (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
        if (is_plain) entry += starts_word ? std::string{'_', c} : std::string{c};
        starts_word = !is_plain;
    }
    return entry;
}

int widest_access(const ir::Array& array, int count, const Target& target) {
    if (array.space == ir::Space::local) return 1;
    const bool is_widened = !target.features.narrow_integers && !is_buffer(array.space);
    const DType held = is_widened ? in_whole_words(array.dtype) : array.dtype;
    return std::clamp(target.access_bytes / static_cast<int>(itemsize(held)), 1, count);
}

void report_fault(const lang::Variable& fault) {
    const lang::Array status({.dtype = int32, .space = ir::Space::output});
    const Expr code = fault.get();
    status.atomic_exchange(lang::argument(int32), code, code != 0);
}

ir::Kernel fit_to_target(ir::Kernel code, const std::string& name, std::span<const CallSite> lines,
                         const Target& target) {
    require_within_limits(code, name, target);
    if (target.processor == Processor::cpu) code = split_at_barriers(code, target.subgroup_size);
    if (!target.features.finds_faults) return code;
    code.sites = {name};
    for (const CallSite line : lines.subspan(1)) code.sites.push_back(to_string(line));
    return code;
}

const Target& portable_target() {
    static const Target& target = *new Target{.architecture = "portable",
                                              .subgroup_size = 32,
                                              .access_bytes = ir::max_access_bytes,
                                              .max_user_group_size = 256,
                                              .max_user_shared_bytes = 16 << 10,
                                              .features = {.subgroup_ops = false}};
    return target;
}

bool has_subgroup_ops(const ir::Kernel& code) {
    return std::ranges::any_of(code.instructions,
                               [](const ir::Instruction& x) { return x.kind > ir::Kind::barrier; });
}

CheckedKernel add_checks(const ir::Kernel& portable, const std::string& name,
                         const Target& target) {
    if (portable.group_size > target.max_user_group_size)
        fail<ValueError>("kernel {}: the group is too large; this device takes {} invocations",
                         name, target.max_user_group_size);
    const auto is_wide_atomic = [](const ir::Instruction& x) {
        return is_atomic(x.kind) && itemsize(x.dtype) == 8;
    };
    if (!target.features.wide_atomics && std::ranges::any_of(portable.instructions, is_wide_atomic))
        fail<TypeError>("kernel {}: this device has no atomics of 64 bits; use 32", name);

    CheckedKernel checked = AccessChecker(portable, target).check();
    if (has_subgroup_ops(portable) && target.subgroup_size != portable_target().subgroup_size)
        checked.code = expand_subgroup_ops(checked.code, portable_target());
    return checked;
}

}  // namespace fusile::lower
