#include "graph/passes/two_valued.hpp"

namespace fusile::graph {
namespace {

using ir::Op;

constexpr int max_mask_ops = 64;
// No sum of so few numbers of this size wraps in an int32.
constexpr std::int64_t max_position = 1 << 24;

class MaskReader {
public:
    MaskReader(const Match& match, const Index& ahead)
        : match_(match), program_(match.program), ahead_(ahead) {}

    std::optional<TwoValued> read(const Element& x) {
        if (const std::optional<Formula> number = match_.formula(x.value))
            return {{*number, *number}};
        const DType dtype = program_.type(x.value).dtype;
        if (++ops_ <= max_mask_ops && x.at.depth() == 0 && !is_complex(dtype)) {
            if (is_view(program_.producer(x.value).primitive)) return read(operand(x, 0));
            if (auto triangle = read_comparison(x)) return triangle;
            if (auto result = read_scalar_op(x)) return result;
        }
        if (dtype != bool_) return std::nullopt;
        return {{truth(true), truth(false), x}};
    }

private:
    /// Integers that are `positions + offset`.
    struct Affine {
        Index positions;
        Formula offset = 0;
    };

    static Formula truth(bool value) { return Formula(Number::from(value, bool_)); }

    Element operand(Element x, int place) const {
        const Operation& operation = program_.producer(x.value);
        if (is_view(operation.primitive)) {
            x.at = index_in_source(program_, operation, x.at);
            x.views.push_back(&operation);
        }
        x.value = operation.operands[place];
        return x;
    }

    std::optional<TwoValued> read_scalar_op(const Element& x) {
        const std::optional<Op> op = scalar_op_of(program_, x.value);
        if (!op || ir::info(*op).accuracy != ir::Accuracy::exact) return std::nullopt;
        TwoValued result{0, 0};
        std::vector<Formula> if_true;
        std::vector<Formula> if_false;
        for (int place = 0; place < ir::info(*op).arity; ++place) {
            const std::optional<TwoValued> part = read(operand(x, place));
            if (!part || (part->flags && result.flags && part->flags != result.flags))
                return std::nullopt;
            if (part->flags) result.flags = part->flags;
            result.is_triangular |= part->is_triangular;
            std::ranges::copy(part->conditions, std::back_inserter(result.conditions));
            if_true.push_back(part->if_true);
            if_false.push_back(part->if_false);
        }
        if (result.flags && result.is_triangular) return std::nullopt;
        const DType dtype = program_.type(x.value).dtype;
        result.if_true = Formula::apply(*op, dtype, std::move(if_true));
        result.if_false = Formula::apply(*op, dtype, std::move(if_false));
        return result;
    }

    std::optional<TwoValued> read_comparison(const Element& x) {
        const std::optional<Op> op = scalar_op_of(program_, x.value);
        if (op != Op::less && op != Op::less_equal) return std::nullopt;
        std::vector<Formula> conditions;
        const std::optional<Affine> a = read_affine(operand(x, 0), conditions);
        const std::optional<Affine> b = a ? read_affine(operand(x, 1), conditions) : std::nullopt;
        if (!b) return std::nullopt;
        // The comparison is `sign * ahead + rest <= 0`.
        for (const int sign : {1, -1}) {
            const Index gap = a->positions + b->positions * -1 + ahead_ * -sign;
            if (!gap.terms().empty()) continue;
            const Formula rest =
                Formula::size(gap.offset() + (op == Op::less ? 1 : 0)) + a->offset - b->offset;
            conditions.push_back(rest.equals(sign > 0 ? 0 : 1));
            return {{truth(sign > 0), truth(sign < 0), {}, true, std::move(conditions)}};
        }
        return std::nullopt;
    }

    std::optional<Affine> read_affine(const Element& x, std::vector<Formula>& conditions) {
        const DType dtype = program_.type(x.value).dtype;
        if (++ops_ > max_mask_ops || x.at.depth() > 0 || (dtype != int32 && dtype != int64))
            return std::nullopt;
        const Primitive& primitive = program_.producer(x.value).primitive;
        if (const auto* iota = std::get_if<Iota>(&primitive)) {
            const Index positions = x.at * iota->step + Index(iota->start);
            return positions.stays_within(max_position) ? std::optional(Affine{positions})
                                                        : std::nullopt;
        }
        const std::optional<Op> op = scalar_op_of(program_, x.value);
        if (is_view(primitive) || op == Op::cast) return read_affine(operand(x, 0), conditions);
        if (op == Op::add || op == Op::subtract) {
            const std::optional<Affine> a = read_affine(operand(x, 0), conditions);
            const std::optional<Affine> b = a ? read_affine(operand(x, 1), conditions) : a;
            const int sign = op == Op::add ? 1 : -1;
            if (!b) return std::nullopt;
            return {{a->positions + b->positions * sign, a->offset + b->offset * sign}};
        }
        if (const std::optional<Formula> number = match_.formula(x.value)) {
            conditions.push_back(number->magnitude().is_at_most(max_position));
            return {{Index(), *number}};
        }
        // `arange` multiplies by its step.
        const auto step = op == Op::multiply ? match_.formula(operand(x, 1).value) : std::nullopt;
        if (!step) return std::nullopt;
        conditions.push_back(step->equals(1));
        return read_affine(operand(x, 0), conditions);
    }

    const Match& match_;
    const Program& program_;
    const Index& ahead_;
    int ops_ = 0;
};

}  // namespace

std::optional<TwoValued> as_two_valued(const Match& match, const Element& x, const Index& ahead) {
    return MaskReader(match, ahead).read(x);
}

}  // namespace fusile::graph
