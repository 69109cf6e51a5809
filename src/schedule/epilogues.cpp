#include "schedule/epilogues.hpp"

#include "graph/passes/replacing.hpp"
#include "schedule/contractions.hpp"
#include "schedule/fusion/access.hpp"

namespace fusile::schedule {
namespace {

using graph::is;

class EpilogueFinder {
public:
    EpilogueFinder(const Program& program, const LibraryTest& has_library)
        : program_(program),
          has_library_(has_library),
          users_(count_users(program)),
          readers_(program.values.size()),
          is_stored_(program.values.size()) {
        for (const ValueId output : program.outputs)
            is_stored_[program.before_reshapes(output)] = true;
        for (const Operation& operation : program.operations) {
            for (int i = 0; i < std::ssize(operation.operands); ++i) {
                readers_[operation.operands[i]] = &operation;
                if (is_opaque(operation.primitive))
                    is_stored_[place_of_operand(program, operation, i).value] = true;
            }
        }
    }

    graph::Replacements run() {
        for (const Operation& operation : program_.operations) {
            if (is<graph::Matmul>(operation.primitive)) try_product(operation);
        }
        return std::move(changes_);
    }

private:
    struct Sum {
        ValueId result;
        ValueId other_term;
    };

    // The addition that alone reads a value, perhaps after reshapes.
    std::optional<Sum> sum_after(ValueId value) const {
        while (users_[value] == 1 && readers_[value] != nullptr) {
            const Operation& reader = *readers_[value];
            if (scalar_op_of(program_, reader.first_result) == ir::Op::add &&
                reader.operands[0] != reader.operands[1])
                return Sum{reader.first_result,
                           reader.operands[reader.operands[0] == value ? 1 : 0]};
            if (!is<graph::Reshape>(reader.primitive)) break;
            value = reader.first_result;
        }
        return std::nullopt;
    }

    // The vector that a term repeats for each row. It is in memory, or a cast of one that is.
    std::optional<ValueId> bias_in(ValueId term, const Dim& columns) const {
        const Operation& expansion = program_.producer(program_.before_reshapes(term));
        if (!is<graph::Expand>(expansion.primitive)) return std::nullopt;
        const graph::TensorType& row = program_.type(expansion.operands[0]);
        if (row.shape.empty() || !known_equal(row.shape.back(), columns) ||
            !known_equal(row.size(), columns))
            return std::nullopt;
        const ValueId bias = program_.before_reshapes(expansion.operands[0]);
        const bool is_cast = scalar_op_of(program_, bias) == ir::Op::cast;
        if (!is_in_buffer(is_cast ? program_.producer(bias).operands[0] : bias))
            return std::nullopt;
        return bias;
    }

    bool is_in_buffer(ValueId value) const {
        value = program_.before_reshapes(value);
        return is_stored_[value] || is_in_memory(program_.producer(value).primitive);
    }

    // The product is put off until its last sum, so nothing may overwrite what it reads.
    bool lasts(ValueId value) const {
        while (graph::is_view(program_.producer(value).primitive))
            value = program_.producer(value).operands[0];
        return !program_.overwriter_of(value);
    }

    void try_product(const Operation& product) {
        const std::optional<Sum> first = sum_after(product.first_result);
        if (!first || !std::ranges::all_of(product.operands, [&](ValueId x) { return lasts(x); }))
            return;
        const std::optional<ValueId> bias =
            bias_in(first->other_term, program_.type(product.first_result).shape.back());
        const std::optional<Sum> last = bias ? sum_after(first->result) : first;
        if (last && is_in_buffer(last->other_term)) {
            offer(product, last->result, bias, last->other_term);
        } else if (bias) {
            offer(product, first->result, bias, std::nullopt);
        }
    }

    // A sum that is not stored is free, since the kernel that reads it does the adding.
    void offer(const Operation& product, ValueId sum, std::optional<ValueId> bias,
               std::optional<ValueId> addend) {
        if (!is_stored_[sum] || (bias && program_.overwriter_of(*bias))) return;
        auto call = std::get<runtime::BasicMatmulCall<Dim>>(library_call_of(program_, product));
        call.has_bias = bias.has_value();
        call.has_addend = addend.has_value();
        if (call.has_wide_result || !has_library_(call)) return;
        changes_[program_.values[sum].operation] =
            [&product, bias, addend, type = program_.type(product.first_result),
             shape = program_.type(sum).shape](graph::Builder& out) {
                out.set_origin(product.origin);
                std::vector operands = {out[product.operands[0]], out[product.operands[1]]};
                if (bias) operands.push_back(out.reshape(out[*bias], {type.shape.back()}));
                if (addend) operands.push_back(out.reshape(out[*addend], type.shape));
                return out.reshape(out.add(graph::Matmul{}, std::move(operands), type), shape);
            };
    }

    const Program& program_;
    const LibraryTest& has_library_;
    // By value.
    std::vector<int> users_;
    std::vector<const Operation*> readers_;  // the last
    std::vector<bool> is_stored_;            // whatever fusion decides
    graph::Replacements changes_;
};

}  // namespace

Program offer_epilogues(Program program, const LibraryTest& has_library) {
    const auto is_product = [](const Operation& x) { return is<graph::Matmul>(x.primitive); };
    if (std::ranges::none_of(program.operations, is_product)) return program;
    const graph::Replacements changes = EpilogueFinder(program, has_library).run();
    return replaced(std::move(program), changes);
}

}  // namespace fusile::schedule
