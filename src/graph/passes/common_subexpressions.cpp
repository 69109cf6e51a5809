// Value numbering. Two constants may be equal in one run and not in the next, so they count as one
// only where that saves a costly op, and under a guard. To find those places, the ops are first
// numbered as if all constants were equal.

#include <numeric>
#include <ranges>
#include <set>
#include <unordered_map>

#include "base/sizes/estimate.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/replacing.hpp"

namespace fusile::graph {
namespace {

// Sizes can be compared but not hashed, so many slices of one tensor would take quadratic time.
constexpr std::size_t max_compared_sizes = 16;
// A large value is computed again rather than kept alive, unused, across more costly ops than this.
constexpr int max_idle_ops = 8;
constexpr std::int64_t max_idle_bytes = 1 << 20;

bool is_costly(const Primitive& primitive) {
    return is<Reduce, Composite>(primitive) || is_opaque(primitive);
}

bool may_merge(const Primitive& primitive) {
    return !is<Input, Constant, Empty, Copy>(primitive) && !owns_its_buffers(primitive) &&
           count_checks(primitive) == 0 && !communicates(primitive);
}

bool commutes(const Primitive& primitive) {
    using enum ir::Op;
    const auto* x = std::get_if<Elementwise>(&primitive);
    return x != nullptr && (x->op == add || x->op == multiply || x->op == bit_and ||
                            x->op == bit_or || x->op == equal);
}

std::vector<int> each_for_itself(const Program& program) {
    std::vector<int> numbers(program.operations.size());
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
}

/// Finds for each op the first that computes the same.
class ValueNumbering {
public:
    /// `constants` gives the same number to the scalars of a run that count as equal, by op.
    ValueNumbering(const Program& program, const PassContext& context,
                   const std::vector<int>& constants)
        : program_(program),
          context_(context),
          constants_(constants),
          firsts_(each_for_itself(program)) {
        std::set<int> states;  // later programs read them from memory, so nothing else may follow
        for (const int place : program.states)
            states.insert(
                program.values[program.before_reshapes(program.outputs[place])].operation);
        // Most ops are alone with their rough hash, and never need a whole key.
        std::unordered_map<std::uint64_t, std::optional<int>> unkeyed(firsts_.size());
        for (int number = 0; number < std::ssize(firsts_); ++number) {
            const Operation& operation = program.operations[number];
            if (!may_merge(operation.primitive) || states.contains(number)) continue;
            const auto [earlier, is_alone] = unkeyed.try_emplace(rough_hash(operation), number);
            if (is_alone) continue;
            if (const auto first = std::exchange(earlier->second, {})) find_or_add(*first);
            firsts_[number] = find_or_add(number);
        }
    }

    int first_like(int number) const { return firsts_[number]; }
    bool has_compared_scalars() const { return has_compared_scalars_; }

    /// In the order in which they are compared.
    std::vector<ValueId> operands_of(const Operation& operation) const {
        std::vector<ValueId> operands = operation.operands;
        if (commutes(operation.primitive) && name_of(operands[1]) < name_of(operands[0]))
            std::swap(operands[0], operands[1]);
        return operands;
    }

private:
    enum class Kind : std::uint8_t { result, literal, scalar };

    struct Entry {
        int number;
        Dims sizes;
    };

    std::pair<Kind, std::uint64_t> name_of(ValueId value) const {
        const int number = program_.values[value].operation;
        const Operation& producer = program_.operations[number];
        const auto* constant = std::get_if<Constant>(&producer.primitive);
        if (constant == nullptr || constant->argument) {
            const ValueId first = program_.operations[firsts_[number]].first_result;
            return {Kind::result, first + (value - producer.first_result)};
        }
        if (!context_.number_of(producer)) return {Kind::literal, constant->value.bits};
        return {Kind::scalar, constants_[number]};
    }

    std::uint64_t rough_hash(const Operation& operation) const {
        constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;
        const auto* elementwise = std::get_if<Elementwise>(&operation.primitive);
        std::uint64_t hash = operation.primitive.index() << 8;
        if (elementwise != nullptr) hash += static_cast<std::uint64_t>(elementwise->op);
        for (const ValueId operand : operation.operands) {
            const std::uint64_t mixed = (name_of(operand).second + 1) * odd;
            hash += mixed ^ (mixed >> 32);  // a sum, so that the operands may commute
        }
        return hash;
    }

    int find_or_add(int number) {
        const Operation& operation = program_.operations[number];
        Dims extents;
        const auto write_type = [&](ValueId value) {
            const auto& [dtype, shape] = program_.type(value);
            key_.write(dtype, shape.size());
            extents.insert(extents.end(), shape.begin(), shape.end());
        };
        key_.clear();
        write_signature(key_, map_sizes(operation.primitive, [&](const Dim& size) {
                            extents.push_back(size);
                            return 0;
                        }));
        if (!is_view(operation.primitive)) key_.write(operation.origin.numerics);
        bool reads_scalars = false;
        for (const ValueId operand : operands_of(operation)) {
            const auto [kind, name] = name_of(operand);
            key_.write(kind, name);
            if (kind != Kind::result) write_type(operand);
            reads_scalars |= kind == Kind::scalar;
        }
        for (int result = 0; result < operation.result_count; ++result)
            write_type(operation.first_result + result);

        std::vector<Entry>& entries = entries_[key_.digest()];
        for (const Entry& x :
             entries | std::views::reverse | std::views::take(max_compared_sizes)) {
            if (!known_equal(x.sizes, extents)) continue;
            has_compared_scalars_ |= reads_scalars;
            return x.number;
        }
        entries.push_back({number, std::move(extents)});
        return number;
    }

    const Program& program_;
    const PassContext& context_;
    const std::vector<int>& constants_;
    std::vector<int> firsts_;
    std::map<Digest, std::vector<Entry>> entries_;
    ByteWriter key_;
    bool has_compared_scalars_ = false;
};

/// Asks whether costly ops that differ at most in their scalars are the same. There is one question
/// for all the ops of a kind, so that scalars which meet by chance make few plans.
class ScalarComparer {
public:
    ScalarComparer(const Program& program, const PassContext& context, const ValueNumbering& alike)
        : program_(program),
          context_(context),
          alike_(alike),
          parents_(each_for_itself(program)),
          differs_(program.operations.size()) {}

    /// By op, a number that equal constants share.
    std::vector<int> run() {
        std::map<int, Pairs> kinds;
        for (int number = 0; number < std::ssize(parents_); ++number) {
            const int first = alike_.first_like(number);
            if (first != number && is_costly(program_.operations[number].primitive))
                kinds[first].emplace_back(first, number);
        }
        for (const auto& [first, pairs] : kinds) compare(pairs);
        for (int number = 0; number < std::ssize(parents_); ++number)
            parents_[number] = root(number);
        return std::move(parents_);
    }

private:
    using Pairs = std::vector<std::pair<int, int>>;

    int root(int number) {
        while (parents_[number] != number) number = parents_[number] = parents_[parents_[number]];
        return number;
    }

    // The answer is kept for each op on the way, so that no op is walked twice.
    void compare(Pairs pending) {
        std::set<std::pair<int, int>> walked;
        std::vector<Formula> conditions;
        bool may_agree = true;
        while (!pending.empty() && may_agree) {
            const auto [a, b] = pending.back();
            pending.pop_back();
            if (root(a) == root(b) || !walked.emplace(a, b).second) continue;
            may_agree = !differs_[b];
            const Operation& x = program_.operations[a];
            const Operation& y = program_.operations[b];
            if (is<Constant>(x.primitive) && context_.number_of(x))
                conditions.push_back(Formula::apply(ir::Op::equal, bool_, {bits(x), bits(y)}));
            const std::vector<ValueId> of_y = alike_.operands_of(y);
            for (auto other = of_y.begin(); const ValueId operand : alike_.operands_of(x))
                pending.emplace_back(program_.values[operand].operation,
                                     program_.values[*other++].operation);
        }
        const bool agree = may_agree && context_.guards.ask(std::move(conditions));
        for (const auto& [a, b] : walked) {
            if (agree) parents_[root(b)] = root(a);
            differs_[b] = !agree;
        }
    }

    Formula bits(const Operation& constant) const {
        return Formula::scalar(context_.number_of(constant).value(),
                               {uint64, std::get<Constant>(constant.primitive).value.bits});
    }

    const Program& program_;
    const PassContext& context_;
    const ValueNumbering& alike_;
    std::vector<int> parents_;  // a union-find of the ops that are known to be the same
    std::vector<bool> differs_;
};

// From the outputs back, since all that leads only to a merged op is dropped with it.
Replacements choose_merges(const Program& program, const ValueNumbering& same) {
    const int count = static_cast<int>(program.operations.size());
    // Time is counted in costly ops.
    std::vector<int> times;
    std::vector<int> last_uses(count);
    std::vector<bool> is_needed(count);
    for (int time = 0; const Operation& operation : program.operations) {
        times.push_back(time += is_costly(operation.primitive) ? 1 : 0);
        for (const ValueId x : operation.operands) last_uses[program.values[x].operation] = time;
    }
    for (const ValueId output : program.outputs) {
        last_uses[program.values[output].operation] = count;
        is_needed[program.values[output].operation] = true;
    }

    Replacements merges;
    for (int number = count - 1; number >= 0; --number) {
        const Operation& operation = program.operations[number];
        if (!is_needed[number] && may_merge(operation.primitive)) continue;
        const int first = same.first_like(number);
        const ValueId value = program.operations[first].first_result;
        if (first != number && (times[number] - last_uses[first] <= max_idle_ops ||
                                Estimate(program.type(value).bytes()) <= max_idle_bytes)) {
            merges[number] = [value](Builder& out) { return out[value]; };
            is_needed[first] = true;
            continue;
        }
        for (const ValueId x : operation.operands) is_needed[program.values[x].operation] = true;
    }
    return merges;
}

}  // namespace

Program merge_common_subexpressions(Program program, const PassContext& context) {
    const std::vector<int> all_equal(program.operations.size());
    const ValueNumbering alike(program, context, all_equal);
    Replacements merges;
    if (alike.has_compared_scalars()) {
        const std::vector<int> constants = ScalarComparer(program, context, alike).run();
        merges = choose_merges(program, {program, context, constants});
    } else {
        merges = choose_merges(program, alike);
    }
    return replaced(std::move(program), merges);
}

}  // namespace fusile::graph
