// Asynchronous copies from a tensor to shared memory.

#include <bit>

#include "base/types/error.hpp"
#include "kernel/dsl/blocks.hpp"
#include "kernel/dsl/control.hpp"
#include "kernel/frontend/arrays.hpp"

namespace fusile {
namespace {

bool are_copies_asynchronous() {
    return frontend::KernelTracer::current("copies").target().features.tensor_cores;
}

}  // namespace

void commit_copies() {
    if (are_copies_asynchronous()) lang::commit_copies();
}

void wait_for_copies(int batches_left) {
    if (batches_left < 0)
        fail<ValueError>("wait_for_copies: {} batches cannot be left", batches_left);
    if (are_copies_asynchronous()) lang::wait_for_copies(batches_left);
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
        for (int i = 0; i < count; i += width)
            lang::copy_async(destination.storage, there + i, source.storage, here + i, may_read);
    });
}

}  // namespace fusile
