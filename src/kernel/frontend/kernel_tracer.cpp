#include "kernel/frontend/kernel_tracer.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "base/types/error.hpp"
#include "kernel/dsl/control.hpp"
#include "kernel/dsl/trace.hpp"
#include "kernel/passes/user_kernels.hpp"

namespace fusile::frontend {

TracedKernel KernelTracer::trace(detail::Callback<void()> body) && {
    ir::Kernel code = finish_trace(lang::trace_kernel(lower::entry_name(name_), invocations(), [&] {
        const Tracer tracer(this);
        fault_ = lang::Variable(lang::constant(0, int32)).id();
        detail::trace_when(id_of(lang::constant(true, bool_)), body);
        if (!traced_.checked_accesses.empty()) lower::report_fault(lang::Variable::of(*fault_));
    }));
    traced_.code = variant_.is_portable
                       ? std::move(code)
                       : lower::fit_to_target(std::move(code), name_, traced_.lines, target_);
    return std::move(traced_);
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
    if (!variant_.check_bounds || leaves_checks()) return lang::constant(true, bool_);
    traced_.checked_accesses.push_back(site);
    const auto fault = lang::Variable::of(*fault_);
    fault.set(select(is_within, fault.get(), traced_.checked_accesses.size()));
    return is_within;
}

void KernelTracer::come_from(CallSite site) {
    if (!leaves_checks()) return;
    std::vector<CallSite>& lines = traced_.lines;
    const auto is_same = [&](CallSite line) {
        return line.line == site.line && std::string_view(line.file) == site.file;
    };
    const auto place = std::ranges::find_if(lines, is_same) - lines.begin();
    if (place == std::ssize(lines)) lines.push_back(site);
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
