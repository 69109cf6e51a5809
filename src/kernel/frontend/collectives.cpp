#include <fusile/lang/collectives.hpp>

#include "kernel/dsl/control.hpp"
#include "kernel/frontend/kernel_tracer.hpp"

namespace fusile {
namespace {

/// Returns the subgroup's size.
int enter_subgroup_op(CallSite site) {
    auto& kernel = frontend::KernelTracer::current("subgroup ops");
    kernel.enter_subgroup_op(site);
    return kernel.target().subgroup_size;
}

}  // namespace

void barrier(CallSite site) {
    frontend::KernelTracer::current("a barrier").come_from(site);
    lang::barrier();
}

// A butterfly scan. In each round, neighbouring runs of lanes swap their totals, and the upper run
// adds the lower one's total to its prefix.
detail::Id detail::combine_lanes(ir::Op op, Spread spread, Id value, CallSite site) {
    using lang::Expr;
    const int lanes = enter_subgroup_op(site);
    const DType dtype = frontend::expr(value).dtype();
    Expr total = cast(frontend::expr(value), widened(dtype));
    Expr prefix = spread == Spread::inclusive
                      ? total
                      : lang::constant(op == ir::Op::add ? 0 : 1, total.dtype());
    for (int bit = 1; bit < lanes; bit *= 2) {
        const Expr other = lang::shuffle_xor(total, bit);
        prefix =
            select((lang::local_id(int32) & bit) != 0, lang::apply_op(op, {other, prefix}), prefix);
        total = lang::apply_op(op, {total, other});
    }
    return frontend::id_of(cast(spread == Spread::total ? total : prefix, dtype));
}

detail::Id detail::shuffle_lanes(Source source, Id value, Id which, CallSite site) {
    using lang::Expr;
    const int lanes = enter_subgroup_op(site);
    const Expr own = lang::local_id(int32) % lanes;
    const Expr given = frontend::expr(which);
    const Expr other = source == Source::lane     ? given
                       : source == Source::by_xor ? own ^ given
                       : source == Source::below  ? own - given
                                                  : own + given;
    const Expr x = frontend::expr(value);
    return frontend::id_of(
        select(bitcast(other, uint32) < lanes, lang::shuffle(x, other & (lanes - 1)), x));
}

Value<std::uint32_t> subgroup_ballot(const Value<bool>& condition, CallSite site) {
    enter_subgroup_op(site);
    return Value<std::uint32_t>(frontend::id_of(lang::ballot(frontend::expr(condition.id()))));
}

Value<bool> subgroup_any(const Value<bool>& condition, CallSite site) {
    return subgroup_ballot(condition, site) != 0;
}
Value<bool> subgroup_all(const Value<bool>& condition, CallSite site) {
    return subgroup_ballot(!condition, site) == 0;
}
Value<bool> subgroup_elect() { return lane_id() == 0; }

}  // namespace fusile
