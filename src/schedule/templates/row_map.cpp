// Each thread keeps a whole row of every operand in registers.

#include "kernel/dsl/function.hpp"
#include "schedule/templates/template_op.hpp"

namespace fusile::schedule {
namespace {

// Its threads have so many registers that a larger group would leave part of a multiprocessor idle.
constexpr int row_map_group = 64;

// A GPU's threads are a row apart, so each takes the widest accesses that divide the row.
int access_width(const Target& target, DType dtype, std::int64_t length) {
    int width = is_complex(dtype)
                    ? 1
                    : std::max(target.access_bytes / static_cast<int>(itemsize(dtype)), 1);
    while (length % width != 0) width /= 2;
    return width;
}

}  // namespace

void plan_row_map(const TemplateOp& op, const graph::RowMap& map) {
    const Dim rows = op.layout(0).shape[0];
    const int group_size = std::min(row_map_group, cooperating_group_size(op.target()));
    const TemplateKernel kernel{.name = "row_map",
                                .schedule = "a matrix in each thread's registers",
                                .groups = ceil_div(rows, group_size),
                                .group_size = group_size,
                                .work = Estimate(rows) * map.function->cost,
                                .reads = op.operands(),
                                .writes = op.results()};
    op.launch(kernel, [&](const Bindings& bound) {
        const lang::Expr row = bound.group() * group_size + bound.local();
        const lang::Expr count = bound.arguments.size(rows);
        std::vector<lang::Expr> entries;
        for (int i = 0; const lang::Array& array : bound.reads) {
            const std::int64_t length = op.layout(i++).shape[1].value();
            const int width = access_width(op.target(), array.dtype(), length);
            for (std::int64_t at = 0; at < length; at += width)
                std::ranges::copy(array.load_vector(minimum(row, count - 1) * length + at, width),
                                  std::back_inserter(entries));
        }
        const std::vector<lang::Expr> results = lang::call(*map.function, entries);
        auto next = results.begin();
        for (int i = 0; const lang::Array& array : bound.writes) {
            const std::int64_t length = map.lengths[i++];
            const int width = access_width(op.target(), array.dtype(), length);
            for (std::int64_t at = 0; at < length; at += width, next += width)
                array.store_vector(row * length + at, {next, next + width}, row < count);
        }
    });
}

}  // namespace fusile::schedule
