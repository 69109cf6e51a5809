#include "kernel/frontend/kernel_tracer.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "base/types/error.hpp"
#include "base/types/shape.hpp"
#include "base/types/text.hpp"
#include "kernel/dsl/control.hpp"
#include "kernel/dsl/trace.hpp"
#include "kernel/passes/passes.hpp"

namespace fusile::frontend {
namespace {

// Only letters and digits of a user's name reach the source, behind a prefix that no language
// reserves.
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

}  // namespace

TracedKernel KernelTracer::trace(detail::Callback<void()> body) && {
    sites_ = {name_};
    ir::Kernel code = finish_trace(lang::trace_kernel(entry_name(name_), invocations(), [&] {
        const Tracer tracer(this);
        fault_ = lang::Variable(lang::constant(0, int32)).id();
        detail::trace_when(id_of(lang::constant(true, bool_)), body);
        if (!traced_.checked_accesses.empty()) report_faults();
    }));
    require_within_limits(code);
    if (target_.processor == Processor::cpu)
        code = lower::split_at_barriers(code, target_.subgroup_size);
    if (target_.features.finds_faults) code.sites = std::move(sites_);
    traced_.code = std::move(code);
    return std::move(traced_);
}

void KernelTracer::report_faults() {
    const lang::Array status({.dtype = int32, .space = ir::Space::output});
    const lang::Expr fault = lang::Variable::of(*fault_).get();
    status.atomic_exchange(lang::argument(int32), fault, fault != 0);
}

void KernelTracer::require_within_limits(const ir::Kernel& code) const {
    std::int64_t shared = 0;
    for (ir::Array array : code.arrays) {
        if (!target_.features.narrow_integers) array.dtype = in_whole_words(array.dtype);
        shared += ir::shared_bytes(array);
    }
    const auto exchanges = [](const ir::Instruction& x) { return x.kind > ir::Kind::barrier; };
    if (!target_.features.subgroup_ops && std::ranges::any_of(code.instructions, exchanges))
        shared += round_up(invocations() * exchange_bytes, shared_alignment);
    if (shared > target_.max_user_shared_bytes) {
        fail<ValueError>(
            "kernel {}: it needs {} of shared memory, and the device has {}; use smaller arrays",
            name_, format_bytes(shared), format_bytes(target_.max_user_shared_bytes));
    }
    const auto buffers = std::ranges::count_if(code.arrays, ir::is_buffer, &ir::Array::space);
    if (buffers > target_.max_buffers || std::ssize(code.arguments) > target_.max_arguments) {
        fail<ValueError>(
            "kernel {}: it needs {} buffers, its bounds checks' and its log's among them, and {} "
            "numbers; the "
            "device takes {} and {}, so join some tensors",
            name_, buffers, code.arguments.size(), target_.max_buffers, target_.max_arguments);
    }
}

lang::Expr KernelTracer::argument(Quantity quantity) {
    if (!arguments_.contains(quantity)) {
        traced_.arguments.push_back(quantity);
        arguments_.emplace(quantity, lang::argument(quantity.dtype));
    }
    return arguments_.at(quantity);
}

detail::ArrayId KernelTracer::add(UserArray array) {
    if (array.width < 1 || array.width > 16 || !std::has_single_bit<unsigned>(array.width))
        fail<ValueError>("kernel {}: an array's vectors have {} elements; use 1, 2, 4, 8 or 16",
                         name_, array.width);
    arrays_.push_back(std::move(array));
    return {static_cast<int>(arrays_.size()) - 1, Tracer::current().block()};
}

const UserArray& KernelTracer::array(detail::ArrayId id) const {
    Tracer::current().require_open(id.home);
    return arrays_[id.number];
}

lang::Expr KernelTracer::admit(lang::Expr is_within, CallSite site) {
    if (!variant_.check_bounds || target_.features.finds_faults) return lang::constant(true, bool_);
    traced_.checked_accesses.push_back(site);
    const auto fault = lang::Variable::of(*fault_);
    fault.set(select(is_within, fault.get(), traced_.checked_accesses.size()));
    return is_within;
}

void KernelTracer::come_from(CallSite site) {
    if (!target_.features.finds_faults) return;
    const std::string line = to_string(site);
    const auto place = std::find(sites_.begin() + 1, sites_.end(), line) - sites_.begin();
    if (place == std::ssize(sites_)) sites_.push_back(line);
    lang::builder().set_site(place <= std::numeric_limits<std::uint16_t>::max() ? place : 0);
}

void KernelTracer::enter_subgroup_op(CallSite site) {
    if (invocations() % target_.subgroup_size != 0) {
        fail<ValueError>(
            "kernel {}: the subgroup op at {} needs whole subgroups; make the group a multiple of "
            "{}, not {}",
            name_, to_string(site), target_.subgroup_size, invocations());
    }
    come_from(site);
}

std::pair<const lang::Array&, int> KernelTracer::add_log_line(LogLine line) {
    if (!log_) log_.emplace(ir::Array{.dtype = uint32, .space = ir::Space::output});
    traced_.log_lines.push_back(std::move(line));
    return {*log_, static_cast<int>(traced_.log_lines.size()) - 1};
}

}  // namespace fusile::frontend
