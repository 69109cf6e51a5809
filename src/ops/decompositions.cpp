// Which ops `graph::decompose` writes out, and how.

#include "api/tracing.hpp"
#include "graph/passes/decompose.hpp"
#include "ops/attending.hpp"
#include "ops/composite.hpp"
#include "ops/products.hpp"
#include "ops/small_matrices.hpp"
#include "ops/sorting_network.hpp"
#include "ops/windows.hpp"

namespace fusile::graph {

FragmentBody decomposition_of(const Operation& operation, std::span<const TensorType> operands,
                              const Target& target) {
    using Tensors = std::vector<Tensor>;
    const auto by = [&](auto steps) -> FragmentBody {
        return [&operation, &target, steps](const Tensors& x) -> Tensors {
            const ForeignTarget foreign(target);
            return {steps(Call(operation.origin), x)};
        };
    };
    const Primitive& primitive = operation.primitive;

    if (const auto* composite = std::get_if<Composite>(&primitive)) {
        return by([composite, &target](const Call& call, const Tensors& x) {
            return composite->op->decompose({call, *composite, x, &target});
        });
    }
    if (is<Sort>(primitive) && suits_sorting_network(operands[0].shape)) {
        return [&operation](const Tensors& x) {
            return sort_by_network(Call(operation.origin), x[0],
                                   std::get<Sort>(operation.primitive).is_descending,
                                   operation.result_count > 1);
        };
    }
    if (const auto* how = std::get_if<Factorise>(&primitive);
        how && fits_registers(*how, operands[0], target)) {
        return [&operation, how](const Tensors& x) {
            return factorise_in_registers(Call(operation.origin), *how, x[0]);
        };
    }
    if (is<Matmul>(primitive) && !is_worth_tiling(operands[0].shape, operands[1].shape, target)) {
        return by([](const Call& call, const Tensors& x) {
            return matmul_by_reduction(call, x[0], x[1]);
        });
    }
    if (const auto* conv = std::get_if<Conv>(&primitive);
        conv && !conv->gives_weights && has_simpler_form(conv->shape)) {
        return by([conv](const Call& call, const Tensors& x) {
            return convolve_in_simpler_form(call, x[0], x[1], conv->shape);
        });
    }
    if (!is<Attention, AttentionVjp>(primitive) ||
        suits_attention_kernel(operands[0].shape, operands[1].shape, operands[2].shape, target))
        return nullptr;
    if (const auto* attention = std::get_if<Attention>(&primitive)) {
        return by([attention](const Call& call, const Tensors& x) {
            return attend_with_statistics(call, *attention, x);
        });
    }
    return by([&primitive](const Call& call, const Tensors& x) {
        return attention_vjp_in_steps(call, std::get<AttentionVjp>(primitive).attention, x);
    });
}

}  // namespace fusile::graph
