#include "base/sizes/assumptions.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/types/error.hpp"

namespace fusile {
namespace sizes {
namespace {

thread_local Assumptions* innermost_assumptions = nullptr;

// An op is blamed for what it reads on the user's behalf.
[[noreturn]] void refuse_size(CallSite site, const std::string& what, std::string_view remedy) {
    const Origin* op = current_origin;
    if (op != nullptr) site = op->site;
    fail<ShapeError>("{}{}{}{}; {}", op != nullptr ? op->op : "",
                     site.line == 0  ? ""
                     : op != nullptr ? " at " + to_string(site)
                                     : to_string(site),
                     op != nullptr || site.line != 0 ? ": " : "", what, remedy);
}

Assumptions& assumptions_for(const Dim& a, const char* relation, const Dim& b) {
    if (innermost_assumptions != nullptr) return *innermost_assumptions;
    refuse_size(latest_site,
                fmt::format("whether {} {} {} depends on sizes that are known only when the graph "
                            "is run",
                            to_string(a), relation, to_string(b)),
                "give the sizes one name, or bounds that settle it");
}

}  // namespace

std::string to_string(const Guard& guard) {
    constexpr std::array relations = {" == 0", " != 0", " >= 0"};
    return to_string(guard.size) + relations[static_cast<int>(guard.kind)];
}

Assumptions::Assumptions(Fit fit) : fit_(fit), outer_(std::exchange(innermost_assumptions, this)) {}

Assumptions::~Assumptions() { innermost_assumptions = outer_; }

Assumptions* Assumptions::innermost() { return innermost_assumptions; }

void Assumptions::add(Dim size, Guard::Kind kind) {
    if (size.is_symbolic() && guarded_.emplace(digest_of(size), kind).second)
        guards_.push_back({std::move(size), kind, current_origin ? *current_origin : Origin()});
}

}  // namespace sizes

using sizes::Assumptions;
using sizes::Guard;

bool Dim::are_equal(const Dim& a, const Dim& b) {
    if (always_equal(a, b)) return true;
    const sizes::Range of_a = sizes::range_of(a);
    const sizes::Range of_b = sizes::range_of(b);
    if (of_a.max < of_b.min || of_b.max < of_a.min) return false;
    const bool answer = a.value_ == b.value_;
    const Dim gap = a - b;
    const bool is_proved = answer ? always_at_most(gap, 0) && always_at_most(0, gap)
                                  : always_at_most(gap, -1) || always_at_most(1, gap);
    if (!is_proved)
        sizes::assumptions_for(a, "==", b)
            .add(gap, answer ? Guard::Kind::zero : Guard::Kind::nonzero);
    return answer;
}

bool Dim::is_at_most(const Dim& a, const Dim& b) {
    const bool answer = a.value_ <= b.value_;
    if (!(answer ? always_at_most(a, b) : always_at_most(b + 1, a)))
        sizes::assumptions_for(a, "<=", b).add(answer ? b - a : a - b - 1, Guard::Kind::natural);
    return answer;
}

std::int64_t Dim::specialise(CallSite site) const {
    if (Assumptions::innermost() == nullptr) {
        sizes::refuse_size(
            site,
            fmt::format(
                "the size {} is read as an integer, and is known only when the graph is run",
                to_string(*this)),
            current_origin != nullptr ? "give that axis a fixed extent"
                                      : "keep it a fu::Dim, as x.dim(axis) gives it");
    }
    Assumptions::innermost()->add(*this - value_, Guard::Kind::zero);
    return value_;
}

bool known_equal(std::span<const Dim> a, std::span<const Dim> b) {
    return std::ranges::equal(a, b, [](const Dim& x, const Dim& y) { return known_equal(x, y); });
}

bool exceeds(const Dim& a, const Dim& b) {
    const bool can_ask = sizes::may_guard(a, b) || Assumptions::innermost() != nullptr;
    return can_ask ? a > b : always_at_most(b + 1, a);
}

std::optional<std::int64_t> small_value(const Dim& x, std::int64_t limit) {
    return sizes::may_guard(x, 0) && x <= limit ? std::optional(x.value()) : std::nullopt;
}

bool assume_at_most(const Dim& a, const Dim& b) {
    return (sizes::may_guard(a, b) || example_of(a) <= example_of(b)) && a <= b;
}

std::int64_t room_for(const Dim& x) {
    return std::min(sizes::may_guard(x, 0) ? x.value() : sizes::range_of(x).max,
                    std::int64_t{1} << 48);
}

std::int64_t estimated_value(const Dim& x) {
    return sizes::may_guard(x, 0) ? x.value() : example_of(x);
}

Dim known_gcd(const Dim& a, const Dim& b) {
    if (!a.is_symbolic() && !b.is_symbolic()) return sizes::apply(sizes::Op::gcd, a, b);
    if (always_multiple(a, b)) return b;
    if (always_multiple(b, a)) return a;
    Dim common = sizes::common_factor(a, b);
    if (!Assumptions::are_exact()) return common;
    return common * sizes::apply(sizes::Op::gcd, a / common, b / common).value();
}

std::strong_ordering order(const Dim& a, const Dim& b) {
    if (!a.is_symbolic() && !b.is_symbolic()) return example_of(a) <=> example_of(b);
    if (Assumptions::are_exact()) {
        return a == b  ? std::strong_ordering::equal
               : a < b ? std::strong_ordering::less
                       : std::strong_ordering::greater;
    }
    return std::pair(example_of(a), sizes::digest_of(a)) <=>
           std::pair(example_of(b), sizes::digest_of(b));
}

}  // namespace fusile
