#include "kernel/dsl/blocks.hpp"

namespace fusile::lang {

Expr pair_in_word(Expr low, Expr high) {
    return cast(bitcast(low, uint16), uint32) | cast(bitcast(high, uint16), uint32) << 16;
}

Expr round_pair(Expr low, Expr high, DType dtype) {
    return emit({.kind = ir::Kind::round_pair,
                 .dtype = uint32,
                 .immediate = static_cast<std::uint64_t>(dtype),
                 .operands = {low.id(), high.id()}});
}

std::vector<Expr> load_blocks(const Array& shared, Expr index, bool transposed) {
    return elements_of(emit({.kind = ir::Kind::load_blocks,
                             .dtype = uint32,
                             .width = 4,
                             .detail = transposed,
                             .immediate = shared.number(),
                             .operands = {cast(index, int32).id()}}));
}

std::vector<Expr> multiply_blocks(DType operand_dtype, std::span<const Expr> left,
                                  std::span<const Expr> right, std::span<const Expr> sums) {
    ir::Instruction product{.kind = ir::Kind::multiply_blocks,
                            .dtype = float32,
                            .width = 4,
                            .immediate = static_cast<std::uint64_t>(operand_dtype)};
    for (const std::span<const Expr> values : {left, right, sums}) {
        for (const Expr value : values) product.operands.push_back(value.id());
    }
    return elements_of(emit(std::move(product)));
}

void copy_async(const Array& to, Expr to_index, const Array& from, Expr from_index, Expr enabled) {
    emit({.kind = ir::Kind::copy_async,
          .dtype = from.dtype(),
          .width = static_cast<std::uint8_t>(16 / itemsize(from.dtype())),
          .detail = static_cast<std::uint16_t>(from.number()),
          .immediate = to.number(),
          .operands = {to_index.id(), select(enabled, from_index, 0).id(), enabled.id()}});
}

void commit_copies() { emit({.kind = ir::Kind::commit_copies}); }

void wait_for_copies(int batches_left) {
    emit(
        {.kind = ir::Kind::wait_for_copies, .immediate = static_cast<std::uint64_t>(batches_left)});
}

}  // namespace fusile::lang
