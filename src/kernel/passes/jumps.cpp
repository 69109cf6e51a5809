// Replaces jumps by flags. A jump clears the flag of each scope that it leaves, and the rest of a
// scope runs only while its flag is set. So every back end needs only structured control flow.

#include <cmath>
#include <optional>

#include "base/types/shape.hpp"
#include "kernel/dsl/control.hpp"
#include "kernel/dsl/copier.hpp"
#include "kernel/dsl/trace.hpp"
#include "kernel/passes/passes.hpp"
#include "kernel/passes/rewrite.hpp"

namespace fusile::lower {
namespace {

using ir::Id;
using ir::Jump;
using ir::Kind;
using lang::Expr;

/// A set of kinds of jump, one bit each.
using Jumps = unsigned;
constexpr Jumps only(Jump jump) { return 1U << static_cast<int>(jump); }

class JumpRemover final : public lang::Copier {
public:
    explicit JumpRemover(const ir::Kernel& kernel)
        : Copier(kernel), escapes_(kernel.instructions.size()) {
        find_escapes(kernel.body);
    }

private:
    /// One iteration of a loop's body, or the whole of what `out_of_kernel` leaves.
    struct Scope {
        lang::Variable is_alive;
        std::optional<lang::Variable> loop_goes_on;
    };

    Jumps find_escapes(const ir::Block& block) {
        for (const Id id : block) {
            const ir::Instruction& x = old()[id];
            escapes_[id] = x.kind == Kind::jump ? only(static_cast<Jump>(x.immediate))
                                                : find_escapes(x.body) | find_escapes(x.otherwise);
            if (is_loop(x.kind)) escapes_[id] &= only(Jump::out_of_kernel);
        }
        return escapes_from(block);
    }

    Jumps escapes_from(const ir::Block& block) const {
        Jumps jumps = 0;
        for (const Id id : block) jumps |= escapes_[id];
        return jumps;
    }

    void in_scope(std::optional<lang::Variable> loop_goes_on, const std::function<void()>& body) {
        scopes_.push_back({lang::Variable(lang::constant(true, bool_)), loop_goes_on});
        body();
        scopes_.pop_back();
    }

    void copy_block(std::span<const Id> block) override {
        for (auto next = block.begin(); next != block.end();) {
            const Id id = *next++;
            const ir::Instruction& x = old()[id];
            if (escapes_[id] == 0) {
                visit(id);
                continue;
            }
            if (scopes_.empty()) {
                in_scope({}, [&] { visit(id); });
                continue;
            }
            const auto rest = [&] { copy_block({next, block.end()}); };
            // The common `when(done, break_loop)` needs no flag: the rest is its other branch.
            if (x.kind == Kind::when && x.otherwise.empty() &&
                old()[x.body.back()].kind == Kind::jump)
                return lang::when(
                    operand_of(id, 0), [&] { copy_block(x.body); }, rest);
            visit(id);
            if (x.kind != Kind::jump && next != block.end())
                lang::when(scopes_.back().is_alive.get(), rest);
            return;
        }
    }

    void copy(Id id) override {
        const ir::Instruction& x = old()[id];
        if (x.kind == Kind::jump) return jump(static_cast<Jump>(x.immediate));
        if (x.kind == Kind::loop) return count(id);
        if (x.kind != Kind::repeat) return Copier::copy(id);
        const auto running = lang::Variable::of(operand_of(id, 0).id());
        lang::repeat(running, [&] { in_scope(running, [&] { copy_block(x.body); }); });
    }

    void jump(Jump kind) const {
        for (const Scope& scope :
             std::span(scopes_).last(kind == Jump::out_of_kernel ? scopes_.size() : 1)) {
            scope.is_alive.set(false);
            if (kind != Jump::next_iteration && scope.loop_goes_on) scope.loop_goes_on->set(false);
        }
    }

    void count(Id id) {
        const Expr begin = operand_of(id, 0);
        const Expr end = operand_of(id, 1);
        const Expr step = operand_of(id, 2);
        const int copies = old()[id].detail;
        const auto iterate = [&](Expr counter, std::optional<lang::Variable> goes_on) {
            define(id, counter);
            in_scope(goes_on, [&] { copy_block(old()[id].body); });
        };
        if ((escapes_from(old()[id].body) & ~only(Jump::next_iteration)) != 0) {
            const lang::Variable counter(begin);
            const lang::Variable running(begin < end);
            return lang::repeat(running, [&] {
                for (int i = 0; i < copies; ++i) {
                    lang::when(i == 0 ? Expr(true) : running.get(), [&] {
                        iterate(counter.get(), running);
                        counter.set(counter.get() + step);
                        running.set(running.get() && counter.get() < end);
                    });
                }
            });
        }
        const auto iterate_copies = [&](Expr first, bool are_all_due) {
            for (int i = 0; i < copies; ++i) {
                const Expr counter = first + step * i;
                lang::when(i == 0 || are_all_due ? Expr(true) : counter < end,
                           [&] { iterate(counter, {}); });
            }
        };
        const std::optional<std::int64_t> trips = trip_count(begin, end, step);
        if (trips && *trips > 0 && *trips <= copies) return iterate_copies(begin, false);
        lang::loop(begin, end, step * copies,
                   [&](Expr first) { iterate_copies(first, trips && *trips % copies == 0); });
    }

    static std::optional<std::int64_t> trip_count(Expr begin, Expr end, Expr step) {
        const auto small = [](Expr x) {
            const auto number = as_constant(x);
            return number && std::abs(number->as_double()) < 0x1p32
                       ? std::optional(number->as_int64())
                       : std::nullopt;
        };
        if (!small(begin) || !small(end) || !small(step)) return {};
        return ceil_div(*small(end) - *small(begin), *small(step));
    }

    std::vector<Jumps> escapes_;  // by instruction: the jumps inside it that leave it
    std::vector<Scope> scopes_;
};

}  // namespace

ir::Kernel remove_jumps(const ir::Kernel& kernel) { return JumpRemover(kernel).run(); }

}  // namespace fusile::lower
