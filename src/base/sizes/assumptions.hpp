// Deciding on sizes that are not known yet.
//
// Each symbol has an example value. While an Assumptions lives, a question that no proof settles is
// answered for the example, and the answer becomes a guard. What was built on the answers is then
// right at every size that passes the guards. With no Assumptions, as in `export_graph`, such a
// question is an error.
//
// Ask in the weakest way that is right, since each guard may cost another plan:
//
//   a == b, a < b, a.value()   either answer is relied on
//   known_equal(a, b), ...     "yes" allows a shortcut, and "no" is always safe
//   Estimate(a) < b            either answer is safe, and one is faster or more accurate
#pragma once

#include <compare>
#include <map>
#include <set>

#include "base/sizes/polynomial.hpp"
#include "base/sizes/proofs.hpp"
#include "base/types/origin.hpp"

namespace fusile {
namespace sizes {

struct Guard {
    enum class Kind : std::uint8_t { zero, nonzero, natural };

    Dim size;
    Kind kind = Kind::zero;
    Origin origin = {};  // of the op that asked, if any
};

/// "length - 16 >= 0".
std::string to_string(const Guard& guard);

/// How closely a plan is fitted to the example.
enum class Fit : std::uint8_t {
    /// Every answer is the one that plain numbers would get, so the plan is the one that its sizes
    /// would get alone, and gives the same bits.
    exact,
    /// Only proved shortcuts are taken, and estimates are not guarded, so the plan serves many
    /// sizes.
    general,
};

class Assumptions {
public:
    explicit Assumptions(Fit fit);
    ~Assumptions();
    Assumptions(const Assumptions&) = delete;
    Assumptions& operator=(const Assumptions&) = delete;

    /// Null outside any.
    static Assumptions* innermost();
    static bool are_exact() { return innermost() != nullptr && innermost()->fit_ == Fit::exact; }

    void add(Dim size, Guard::Kind kind);
    /// In the order in which they were made.
    const std::vector<Guard>& guards() const { return guards_; }

    /// Planning does the same arithmetic for each layer of a model, so results are kept meanwhile.
    using Question = std::tuple<Op, Digest, Digest>;
    template <class Answer>
    static Dim remembered(const Question& question, const Answer& answer) {
        Assumptions* self = innermost();
        if (self == nullptr) return answer();
        const auto found = self->answers_.find(question);
        return found != self->answers_.end()
                   ? found->second
                   : self->answers_.emplace(question, answer()).first->second;
    }

private:
    Fit fit_;
    Assumptions* outer_;
    std::vector<Guard> guards_;
    std::set<std::pair<Digest, Guard::Kind>> guarded_;
    std::map<Question, Dim> answers_;
};

/// Whether a question may be answered for the example: with `==` and `<=`, and with a guard.
inline bool may_guard(const Dim& a, const Dim& b) {
    return (!a.is_symbolic() && !b.is_symbolic()) || Assumptions::are_exact();
}

}  // namespace sizes

/// With no guard, so only for what cannot change a result.
inline std::int64_t example_of(const Dim& x) { return sizes::DimParts::example(x); }

inline bool known_equal(const Dim& a, const Dim& b) {
    return sizes::may_guard(a, b) ? a == b : always_equal(a, b);
}
inline bool known_at_most(const Dim& a, const Dim& b) {
    return sizes::may_guard(a, b) ? a <= b : always_at_most(a, b);
}
inline bool known_multiple(const Dim& a, const Dim& factor) {
    return sizes::may_guard(a, factor) ? a % factor == 0 : always_multiple(a, factor);
}
bool known_equal(std::span<const Dim> a, std::span<const Dim> b);

/// Whether it is 0. A plan must know, since it holds nothing empty. A graph that is being exported
/// takes "no" for an answer, and settles it when it is run.
inline bool is_zero(const Dim& x) {
    return (!x.is_symbolic() || sizes::Assumptions::innermost() != nullptr) && x == 0;
}

/// `a > b`, for a check of arguments. Likewise, an export takes "no" unless it is proved, so a
/// replay has to check again.
bool exceeds(const Dim& a, const Dim& b);

/// The value, if it is at most `limit` and may be written into a kernel.
std::optional<std::int64_t> small_value(const Dim& x, std::int64_t limit);

/// `a <= b`, where "no" is safe but dear, as with 64-bit indices. So "yes" is worth a guard.
bool assume_at_most(const Dim& a, const Dim& b);

/// A constant that is enough for the size. It is capped at 2^48, for which no device has room.
std::int64_t room_for(const Dim& x);

/// A value for a choice that is right whatever the size.
std::int64_t estimated_value(const Dim& x);

/// A divisor of both, which is the greatest wherever that is known.
Dim known_gcd(const Dim& a, const Dim& b);

/// For keys. Sizes are equivalent only if they are known to be equal.
std::strong_ordering order(const Dim& a, const Dim& b);

}  // namespace fusile
