// The length of `x[i : i + 4]` is found by writing each bound as a linear form of unknowns.

#include "ops/fixed_distance.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "api/capture.hpp"
#include "api/weak.hpp"

namespace fusile::detail {
namespace {

struct LinearForm {
    Dim constant = 0;
    /// The coefficient of each unknown, by a digest of how that is computed. None is 0.
    std::map<Digest, Dim> terms = {};

    static LinearForm unknown(const ByteWriter& definition) {
        return {0, {{definition.digest(), 1}}};
    }

    LinearForm plus(const Dim& factor, const LinearForm& other) const {
        LinearForm sum{constant + factor * other.constant, terms};
        for (const auto& [key, coefficient] : other.terms) sum.terms[key] += factor * coefficient;
        std::erase_if(sum.terms, [](const auto& term) { return always_equal(term.second, 0); });
        return sum;
    }

    /// Whether arithmetic on its numbers cannot overflow.
    bool is_small() const {
        const auto fits = [](const Dim& x) {
            return x.is_symbolic() || (-(1LL << 31) < x && x < (1LL << 31));
        };
        return fits(constant) &&
               std::ranges::all_of(terms, [&](auto& x) { return fits(x.second); });
    }

    void write(ByteWriter& out) const {
        out.write(constant, terms.size());
        for (const auto& [key, coefficient] : terms) out.write(key, coefficient);
    }
};

using LinearForms = std::vector<LinearForm>;

LinearForm form_of_number(Number value) {
    if (is_integer(value.dtype) && value.dtype != uint64) return {value.as_int64()};
    if (value.dtype == uint64 && value.as_int64() >= 0) return {value.as_int64()};
    ByteWriter definition;
    definition.write(to_string(value), value.dtype);
    return LinearForm::unknown(definition);
}

LinearForm form_of_op(ir::Op op, DType dtype, const LinearForms& x) {
    if (is_integer(dtype) && std::ranges::all_of(x, &LinearForm::is_small)) {
        if (op == ir::Op::add) return x[0].plus(1, x[1]);
        if (op == ir::Op::subtract) return x[0].plus(-1, x[1]);
        if (op == ir::Op::negative) return LinearForm().plus(-1, x[0]);
        if (op == ir::Op::multiply && x[0].terms.empty())
            return LinearForm().plus(x[0].constant, x[1]);
        if (op == ir::Op::multiply && x[1].terms.empty())
            return LinearForm().plus(x[1].constant, x[0]);
    }
    ByteWriter definition;
    definition.write(op, dtype);
    for (const LinearForm& operand : x) operand.write(definition);
    return LinearForm::unknown(definition);
}

class LinearFormFinder {
public:
    LinearForm of(const graph::Node& node, int result, int depth = 0) {
        const graph::Weak* weak = node.weak();
        if (weak != nullptr && weak->known) {
            const HostNumber& number = *weak->known;
            return number.program ? of(*number.program, number.slot, depth) : of(number.value);
        }
        return remembered(&node, result, depth, [&] { return of_primitive(node, depth + 1); });
    }

private:
    using Key = std::pair<const void*, int>;

    // Anything further from a bound is an unknown of its own.
    static constexpr int max_depth = 24;

    static LinearForm of(Scalar number) {
        return form_of_number(Number::from(number, number.dtype()));
    }

    template <class Find>
    LinearForm remembered(const void* owner, int place, int depth, const Find& find) {
        if (const auto found = forms_.find({owner, place}); found != forms_.end())
            return found->second;
        std::optional<LinearForm> form = depth < max_depth ? find() : std::nullopt;
        if (!form) {
            ByteWriter identity;
            identity.write(std::bit_cast<std::uintptr_t>(owner), place);
            form = LinearForm::unknown(identity);
        }
        return forms_[{owner, place}] = *form;
    }

    LinearForm of(const NumberProgram& program, int slot, int depth) {
        return remembered(&program, slot, depth, [&]() -> std::optional<LinearForm> {
            if (program.is_argument(slot)) return std::nullopt;
            const NumberProgram::Instruction* instruction = program.definition(slot);
            if (instruction == nullptr) return of(program.traced_value(slot));
            LinearForms operands;
            for (const int operand : instruction->operands)
                operands.push_back(of(program, operand, depth + 1));
            return form_of_op(instruction->op, instruction->dtype, operands);
        });
    }

    std::optional<LinearForm> of_primitive(const graph::Node& node, int depth) {
        const graph::Primitive& primitive = node.primitive();
        const auto& [dtype, shape] = node.types()[0];
        ByteWriter definition;
        definition.write(dtype, shape);
        if (const auto* constant = std::get_if<graph::Constant>(&primitive)) {
            if (!constant->argument) return form_of_number(constant->value);
            definition.write(node.level(), *constant->argument);
            return LinearForm::unknown(definition);
        }
        if (const auto* iota = std::get_if<graph::Iota>(&primitive);
            iota && shape.empty() && is_integer(dtype))
            return LinearForm{iota->start};
        if (node.is_evaluated() ||
            !(graph::is_view(primitive) || graph::is<graph::Elementwise, graph::Gather>(primitive)))
            return std::nullopt;

        LinearForms operands;
        for (const auto& [operand, result] : node.operands())
            operands.push_back(of(*operand, result, depth));
        const graph::Edge& first = node.operands()[0];
        const graph::TensorType& given = first.node->types()[first.result];
        if (const auto* elementwise = std::get_if<graph::Elementwise>(&primitive)) {
            const bool widens = elementwise->op == ir::Op::cast && is_integer(given.dtype) &&
                                is_integer(dtype) &&
                                itemsize(dtype) >= std::min<std::size_t>(itemsize(given.dtype), 4);
            return widens ? operands[0] : form_of_op(elementwise->op, dtype, operands);
        }
        if (graph::is<graph::Reshape>(primitive) && shape.empty()) return operands[0];
        write_signature(definition, primitive);
        for (const LinearForm& operand : operands) operand.write(definition);
        return LinearForm::unknown(definition);
    }

    std::map<Key, LinearForm> forms_;
};

}  // namespace

std::optional<Dim> fixed_distance(const Tensor& first, const Tensor& last) {
    const std::lock_guard lock(graph_mutex());
    LinearFormFinder finder;
    const LinearForm start = finder.of(*node_of(first), result_of(first));
    const LinearForm stop = finder.of(*node_of(last), result_of(last));
    if (!start.is_small() || !stop.is_small()) return std::nullopt;
    const LinearForm distance = stop.plus(-1, start);
    return distance.terms.empty() ? std::optional(distance.constant) : std::nullopt;
}

}  // namespace fusile::detail
