// What invocations do together. Every invocation of the group must reach each of these, and the
// subgroup ops need a group of whole subgroups.
#pragma once

#include <fusile/call_site.hpp>
#include <fusile/lang/value.hpp>

namespace fusile {
namespace detail {

enum class Spread : std::uint8_t { total, inclusive, exclusive };
enum class Source : std::uint8_t { lane, by_xor, below, above };

Id combine_lanes(ir::Op op, Spread spread, Id value, CallSite site);
Id shuffle_lanes(Source source, Id value, Id which, CallSite site);

}  // namespace detail

/// Waits for the whole group, and shows each invocation what the others have written.
void barrier(CallSite site = CallSite::current());

#define FUSILE_SUBGROUP_OP(name, op, spread)                                                      \
    template <Numeric T>                                                                          \
    Value<T> name(const Value<T>& x, CallSite site = CallSite::current()) {                       \
        return Value<T>(detail::combine_lanes(ir::Op::op, detail::Spread::spread, x.id(), site)); \
    }
// Every lane gets the result.
FUSILE_SUBGROUP_OP(subgroup_sum, add, total)
FUSILE_SUBGROUP_OP(subgroup_prod, multiply, total)
FUSILE_SUBGROUP_OP(subgroup_min, minimum, total)
FUSILE_SUBGROUP_OP(subgroup_max, maximum, total)
// Of the lanes up to this one, with it or without it.
FUSILE_SUBGROUP_OP(subgroup_inclusive_sum, add, inclusive)
FUSILE_SUBGROUP_OP(subgroup_exclusive_sum, add, exclusive)
FUSILE_SUBGROUP_OP(subgroup_inclusive_prod, multiply, inclusive)
FUSILE_SUBGROUP_OP(subgroup_exclusive_prod, multiply, exclusive)
#undef FUSILE_SUBGROUP_OP

#define FUSILE_SHUFFLE(name, source)                                                              \
    template <class T>                                                                            \
    Value<T> name(const Value<T>& x, const Index& which, CallSite site = CallSite::current()) {   \
        return Value<T>(detail::shuffle_lanes(detail::Source::source, x.id(), which.id(), site)); \
    }
// The `x` of another lane: of that number, of this one's with some bits flipped, or so many below
// or above. A lane that would look outside the subgroup keeps its own.
FUSILE_SHUFFLE(subgroup_shuffle, lane)
FUSILE_SHUFFLE(subgroup_broadcast, lane)
FUSILE_SHUFFLE(subgroup_shuffle_xor, by_xor)
FUSILE_SHUFFLE(subgroup_shuffle_up, below)
FUSILE_SHUFFLE(subgroup_shuffle_down, above)
#undef FUSILE_SHUFFLE

/// A bit for each lane, of which there are at most 32.
Value<std::uint32_t> subgroup_ballot(const Value<bool>& condition,
                                     CallSite site = CallSite::current());
Value<bool> subgroup_all(const Value<bool>& condition, CallSite site = CallSite::current());
Value<bool> subgroup_any(const Value<bool>& condition, CallSite site = CallSite::current());
/// True in the first lane.
Value<bool> subgroup_elect();

}  // namespace fusile
