// Products and attention read their operands through views, and so does every fused kernel. What is
// left to cost a copy is a result that has to be stored in another order than it was written in.

#include "graph/passes/matching.hpp"

namespace fusile::graph {
namespace {

class LayoutChooser {
public:
    explicit LayoutChooser(const Program& program)
        : program_(program), users_(count_users(program)), readers_(program.values.size()) {
        for (const Operation& operation : program.operations) {
            for (const ValueId operand : operation.operands) readers_[operand] = &operation;
        }
    }

    Replacements run() {
        for (const Operation& operation : program_.operations) {
            if (is<Matmul>(operation.primitive)) try_transposing(operation);
            if (is<Attention>(operation.primitive)) try_interleaving_heads(operation);
        }
        return std::move(changes_);
    }

private:
    // The last of the views that alone follow a result, if together they permute its axes so.
    std::optional<ValueId> permuted(ValueId result, const std::vector<int>& axes) const {
        std::vector<const Operation*> views;
        ValueId last = result;
        while (users_[last] == 1 && readers_[last] != nullptr &&
               is<Reshape, Permute>(readers_[last]->primitive)) {
            views.push_back(readers_[last]);
            last = views.back()->first_result;
        }
        if (program_.before_reshapes(last) == result) return std::nullopt;
        const Dims& shape = program_.type(result).shape;
        const Index position = Index::variable(0, element_count(shape));
        Index at = position;
        for (auto view = views.rbegin(); view != views.rend() && at.depth() == 0; ++view)
            at = index_in_source(program_, **view, at);
        Dims new_shape;
        for (const int axis : axes) new_shape.push_back(shape[axis]);
        if (at.depth() > 0 || at == position ||
            at != view_layout(Permute{axes}, shape, new_shape).locate(position))
            return std::nullopt;
        return last;
    }

    void replace(ValueId value, const Replacement& in_any_shape) {
        changes_[program_.values[value].operation] =
            [in_any_shape, shape = program_.type(value).shape](Builder& out) {
                return out.reshape(in_any_shape(out), shape);
            };
    }

    // (a @ b).T is b.T @ a.T.
    void try_transposing(const Operation& product) {
        const std::vector axes = {0, 2, 1};
        const std::optional<ValueId> last = permuted(product.first_result, axes);
        if (!last) return;
        const Operation* reader = readers_[*last];
        if (reader != nullptr &&
            (!is_opaque(reader->primitive) || is<Matmul, Attention>(reader->primitive)))
            return;
        replace(*last, [&product, axes, type = program_.type(product.first_result)](Builder& out) {
            out.set_origin(product.origin);
            return out.add(Matmul{},
                           {out.permute(out[product.operands[1]], axes),
                            out.permute(out[product.operands[0]], axes)},
                           {type.dtype, {type.shape[0], type.shape[2], type.shape[1]}});
        });
    }

    // The heads are nearly always joined again, side by side, for the next product.
    void try_interleaving_heads(const Operation& attention) {
        if (users_[attention.first_result + 1] > 0) return;
        const std::optional<ValueId> last = permuted(attention.first_result, {0, 2, 1, 3});
        if (!last) return;
        replace(*last, [&attention, given = program_.result_types(attention)](Builder& out) {
            Attention interleaved = std::get<Attention>(attention.primitive);
            interleaved.interleaves_heads = true;
            std::vector<TensorType> types = given;
            for (TensorType& type : types) std::swap(type.shape[1], type.shape[2]);
            std::vector<ValueId> operands;
            for (const ValueId operand : attention.operands) operands.push_back(out[operand]);
            out.set_origin(attention.origin);
            return out.add_all(interleaved, std::move(operands), types);
        });
    }

    const Program& program_;
    std::vector<int> users_;
    std::vector<const Operation*> readers_;  // the last of each value
    Replacements changes_;
};

}  // namespace

Program propagate_layouts(Program program) {
    const Replacements changes = LayoutChooser(program).run();
    return replaced(std::move(program), changes);
}

}  // namespace fusile::graph
