// Copies from a tensor to shared memory that may finish later.

#include <bit>

#include "core/error.hpp"
#include "frontend/arrays.hpp"
#include "lang/control.hpp"

namespace fusile {
namespace {

void emit_if_asynchronous(ir::Kind kind, std::uint64_t immediate) {
    if (frontend::KernelTracer::current("copies").target().features.tensor_cores)
        lang::emit({.kind = kind, .immediate = immediate});
}

}  // namespace

void commit_copies() { emit_if_asynchronous(ir::Kind::commit_copies, 0); }

void wait_for_copies(int batches_left) {
    if (batches_left < 0)
        fail<ValueError>("wait_for_copies: {} batches cannot be left", batches_left);
    emit_if_asynchronous(ir::Kind::wait_for_copies, batches_left);
}

void detail::copy_async(ArrayId to, const Subscript& to_index, ArrayId from,
                        const Subscript& from_index, int count) {
    using lang::Expr;
    constexpr int bytes_at_once = 16;
    if (count < 1 || count > 64 || !std::has_single_bit<unsigned>(count))
        fail<ValueError>("copy_async: the count is {}; use a power of two up to 64", count);
    auto& kernel = frontend::KernelTracer::current("copies");
    const frontend::UserArray& destination = kernel.array(to);
    const frontend::UserArray& source = kernel.array(from);
    const Expr there = frontend::as_index(frontend::expr(to_index.id));
    const Expr here = frontend::as_index(frontend::expr(from_index.id));
    const auto admit = [&](const frontend::UserArray& array, Expr first) {
        return kernel.admit(
            (first & (count - 1)) == 0 && is_within(kernel, array, first + (count - 1)),
            to_index.site);
    };
    const Expr may_write = admit(destination, there);
    const Expr may_read = admit(source, here);
    kernel.come_from(to_index.site);

    const int width = bytes_at_once / static_cast<int>(itemsize(source.storage.dtype()));
    if (!kernel.target().features.tensor_cores || count < width)
        return store_run(kernel, destination, there,
                         load_run(kernel, source, here, count, may_read), may_write);
    lang::when(may_write, [&] {
        for (int i = 0; i < count; i += width) {
            lang::emit({.kind = ir::Kind::copy_async,
                        .dtype = source.storage.dtype(),
                        .width = static_cast<std::uint8_t>(width),
                        .detail = static_cast<std::uint16_t>(source.storage.number()),
                        .immediate = destination.storage.number(),
                        .operands = {(there + i).id(), select(may_read, here + i, 0).id(),
                                     may_read.id()}});
        }
    });
}

}  // namespace fusile
