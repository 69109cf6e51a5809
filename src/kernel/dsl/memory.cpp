#include "kernel/dsl/memory.hpp"

#include <utility>

#include "kernel/dsl/trace.hpp"

namespace fusile::lang {

using ir::Kind;

Expr argument(DType dtype) {
    std::vector<DType>& arguments = builder().kernel().arguments;
    arguments.push_back(dtype);
    return Expr::of(builder().add_at(
        0, {.kind = Kind::argument, .dtype = dtype, .immediate = arguments.size() - 1}));
}

std::vector<Expr> elements_of(Expr vector) {
    const std::uint64_t width = builder()[vector.id()].width;
    if (width == 1) return {vector};
    std::vector<Expr> elements;
    for (std::uint64_t i = 0; i < width; ++i) {
        elements.push_back(emit({.kind = Kind::extract,
                                 .dtype = vector.dtype(),
                                 .immediate = i,
                                 .operands = {vector.id()}}));
    }
    return elements;
}

Array::Array(ir::Array description)
    : number_(builder().kernel().arrays.size()), dtype_(description.dtype) {
    builder().kernel().arrays.push_back(description);
}

Array Array::of(std::uint64_t number) { return {number, builder().kernel().arrays[number].dtype}; }

ir::Instruction Array::access(Kind kind, int width, Expr index, Expr enabled) const {
    return {
        .kind = kind,
        .dtype = dtype_,
        .width = static_cast<std::uint8_t>(width),
        .immediate = number_,
        .operands = {(index.is_number() ? index.as(int32) : index).id(), enabled.as(bool_).id()}};
}

ir::Instruction Array::write(Kind kind, Expr index, Expr value, Expr enabled) const {
    const ir::Id written = value.as(dtype_).id();
    ir::Instruction instruction = access(kind, builder()[written].width, index, enabled);
    instruction.operands.push_back(written);
    return instruction;
}

Expr Array::load(Expr index, Expr enabled) const {
    return emit(access(Kind::load, 1, index, enabled));
}

std::vector<Expr> Array::load_vector(Expr index, int width, Expr enabled) const {
    if (width * bytes_of(dtype_) <= ir::max_access_bytes)
        return elements_of(emit(access(Kind::load, width, index, enabled)));
    std::vector<Expr> values = load_vector(index, width / 2, enabled);
    for (const Expr value : load_vector(index + width / 2, width / 2, enabled))
        values.push_back(value);
    return values;
}

void Array::store(Expr index, Expr value, Expr enabled) const {
    emit(write(Kind::store, index, value, enabled));
}

void Array::store_vector(Expr index, std::span<const Expr> values, Expr enabled) const {
    if (values.size() == 1) return store(index, values.front(), enabled);
    if (const int half = static_cast<int>(values.size() / 2);
        2 * half * bytes_of(dtype_) > ir::max_access_bytes) {
        store_vector(index, values.first(half), enabled);
        return store_vector(index + half, values.last(half), enabled);
    }
    ir::Instruction pack{
        .kind = Kind::pack, .dtype = dtype_, .width = static_cast<std::uint8_t>(values.size())};
    for (const Expr value : values) pack.operands.push_back(value.as(dtype_).id());
    store(index, emit(std::move(pack)), enabled);
}

void Array::prefetch(Expr index) const {
    emit({.kind = Kind::prefetch, .immediate = number_, .operands = {index.id()}});
}

Expr Array::atomic_load(Expr index, Expr enabled) const {
    ir::Instruction instruction = access(Kind::load, 1, index, enabled);
    instruction.detail = 1;
    return emit(std::move(instruction));
}

Expr Array::atomic(ir::Op op, Expr index, Expr value, Expr enabled) const {
    ir::Instruction instruction = write(Kind::atomic, index, value, enabled);
    instruction.op = op;
    return emit(std::move(instruction));
}

Expr Array::atomic_exchange(Expr index, Expr value, Expr enabled) const {
    return emit(write(Kind::atomic_exchange, index, value, enabled));
}

Expr Array::compare_exchange(Expr index, Expr expected, Expr value, Expr enabled) const {
    ir::Instruction instruction = write(Kind::compare_exchange, index, value, enabled);
    instruction.operands.push_back(expected.as(dtype_).id());
    return emit(std::move(instruction));
}

}  // namespace fusile::lang
