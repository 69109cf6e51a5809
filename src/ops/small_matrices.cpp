#include "ops/small_matrices.hpp"

#include <fusile/joining.hpp>

#include "kernel/dsl/function.hpp"
#include "ops/matrices.hpp"

namespace fusile {
namespace {

// Fusion joins no more pieces than this in one kernel.
constexpr std::int64_t max_fused_entries = 16;
// The code of a sweep grows with the cube of the side.
constexpr std::int64_t max_factorised_side = 6;

std::int64_t entry_count(const Dims& shape) { return (shape.end()[-2] * shape.back()).value(); }

SmallMatrices factors_of(const lang::small::Matrix& a, const graph::Factorise& how) {
    const bool is_complete = how.vectors == Vectors::complete;
    if (how.kind == Factorisation::determinant) return lang::small::determinant(a);
    if (how.kind == Factorisation::qr) return lang::small::qr(a, is_complete);
    return how.kind == Factorisation::eigh ? lang::small::eigh(a)
                                           : lang::small::svd(a, is_complete);
}

}  // namespace

std::vector<Tensor> map_matrices(
    const Call& call, std::span<const Tensor> operands,
    const std::function<SmallMatrices(const SmallMatrices&)>& formula) {
    const Dims batch(operands[0].dims().begin(), operands[0].dims().end() - 2);
    std::vector<DType> parameters;
    for (const Tensor& x : operands)
        parameters.insert(parameters.end(), entry_count(x.dims()), x.dtype());

    std::vector<graph::TensorType> types;
    ir::Function traced = *lang::trace_function(parameters, [&](std::span<const lang::Expr>
                                                                    entries) {
        SmallMatrices given;
        auto next = entries.begin();
        for (const Tensor& x : operands) {
            lang::small::Matrix& matrix = given.emplace_back(x.dim(-2).value());
            for (lang::small::Row& row : matrix) {
                row.assign(next, next + x.dim(-1).value());
                next += std::ssize(row);
            }
        }
        std::vector<lang::Expr> results;
        for (const lang::small::Matrix& matrix : formula(given)) {
            types.push_back({matrix[0][0].dtype(), batch});
            types.back().shape.insert(types.back().shape.end(), {matrix.size(), matrix[0].size()});
            for (const lang::small::Row& row : matrix)
                results.insert(results.end(), row.begin(), row.end());
        }
        return results;
    });
    // Its sweeps are few whatever the entries, so they need no watching.
    const bool has_sweeps = std::exchange(traced.has_loops, false);
    const auto function = std::make_shared<ir::Function>(std::move(traced));

    std::vector<Tensor> results;
    if (!has_sweeps && entry_count(types[0].shape) <= max_fused_entries &&
        entry_count(operands[0].dims()) <= max_fused_entries) {
        std::vector<Tensor> entries;
        for (const Tensor& x : operands) {
            for (const std::vector<Tensor>& row : entries_of(x))
                entries.insert(entries.end(), row.begin(), row.end());
        }
        for (int number = 0; const auto& [dtype, shape] : types) {
            std::vector<Tensor> parts(entry_count(shape));
            for (Tensor& part : parts)
                part = call.add(graph::Map{function, number++}, entries, {{dtype, batch}});
            results.push_back(call.reshape(stack(parts, -1), shape));
        }
        return results;
    }

    const Dim count = element_count(batch);
    std::vector<Tensor> rows;
    for (const Tensor& x : operands)
        rows.push_back(call.reshape(x, {count, entry_count(x.dims())}));
    graph::RowMap map{function, {}};
    std::vector<graph::TensorType> row_types;
    for (const auto& [dtype, shape] : types)
        row_types.push_back({dtype, {count, map.lengths.emplace_back(entry_count(shape))}});
    for (const Tensor& result : call.add_all(map, rows, row_types, rows[0].device()))
        results.push_back(call.reshape(result, types[results.size()].shape));
    return results;
}

// In float64, so that the results are as good as the host's.
bool fits_registers(const graph::Factorise& how, const graph::TensorType& matrices,
                    const Target& target) {
    return how.kind != Factorisation::eig && how.kind != Factorisation::cofactors &&
           is_float(matrices.dtype) && target.features.float64 && target.features.float64_math &&
           target.features.ieee_arithmetic &&
           known_at_most(Dim::max(matrices.shape.end()[-2], matrices.shape.back()),
                         max_factorised_side);
}

std::vector<Tensor> factorise_in_registers(const Call& call, const graph::Factorise& how,
                                           const Tensor& matrices) {
    const auto cast_all = [](SmallMatrices all, DType dtype) {
        for (lang::small::Matrix& matrix : all) {
            for (lang::small::Row& row : matrix) {
                for (lang::Expr& entry : row) entry = cast(entry, dtype);
            }
        }
        return all;
    };
    std::vector<Tensor> factors =
        map_matrices(call, {&matrices, 1}, [&](const SmallMatrices& given) {
            SmallMatrices all = factors_of(cast_all(given, float64)[0], how);
            if (how.vectors == Vectors::none) all.resize(1);
            return cast_all(all, matrices.dtype());
        });
    if (how.kind == Factorisation::determinant) {
        for (Tensor& factor : factors) factor = squeeze(factor, {-2, -1});
    } else if (how.kind != Factorisation::qr) {
        factors[0] = squeeze(factors[0], -2);
    }
    return factors;
}

}  // namespace fusile
