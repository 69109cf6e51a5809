#include "loops/skinny_gemm.hpp"

#include <algorithm>

namespace fusile::loops {

std::optional<DType> tensor_core_dtype(const Nest& nest, std::span<const Gemm> gemms) {
    for (const DType half : {bfloat16, float16}) {
        const auto fits = [&](int factor) {
            const Term& term = nest.terms[factor];
            return term.kind == Term::Kind::apply && term.op == ir::Op::cast &&
                   term.dtype == float32 && can_cast(nest.terms[term.inputs[0]].dtype, half);
        };
        const auto suits = [&](const Gemm& gemm) { return fits(gemm.left) && fits(gemm.right); };
        if (!gemms.empty() && std::ranges::all_of(gemms, suits)) return half;
    }
    return std::nullopt;
}

std::optional<std::string_view> check_skinny_gemm(const Nest& nest, const Schedule& schedule,
                                                  const Target& target) {
    const SkinnyGemm& tiling = *schedule.find<SkinnyGemm>();
    const std::vector<Gemm> gemms = find_gemms(nest);
    if (!target.features.tensor_cores || !tensor_core_dtype(nest, gemms) ||
        !known_equal(gemms[0].shape.rows, tiling.shape.rows) ||
        !known_equal(gemms[0].shape.columns, tiling.shape.columns))
        return "the nest has products of that shape, which suit tensor cores";
    if (std::min({tiling.lane_rows, tiling.lane_columns, tiling.column_run, tiling.k_run,
                  tiling.unroll}) < 1 ||
        tiling.lane_columns % 2 != 0 || tiling.k_run % 4 != 0 ||
        schedule.group_size() % target.subgroup_size != 0)
        return "the lanes' blocks make up whole operands of tensor cores";
    if (tiling.lane_columns % tiling.column_run != 0 ||
        !known_multiple(tiling.shape.columns, tiling.column_run) ||
        !known_multiple(tiling.shape.k, tiling.tile_k()))
        return "the runs divide the columns, and the tiles K";
    const int subgroups = schedule.group_size() / target.subgroup_size;
    if (std::ssize(gemms) * subgroups * partial_sums_of(tiling) * bytes_of(float32) >
        target.shared_bytes)
        return "the partial sums fit shared memory";
    return std::nullopt;
}

}  // namespace fusile::loops
