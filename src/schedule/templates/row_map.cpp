// Each thread keeps a whole row of every operand in registers.

#include "kernel/dsl/function.hpp"
#include "schedule/templates/lane_rows.hpp"
#include "schedule/templates/template_op.hpp"

namespace fusile::schedule {
namespace {

using lang::Expr;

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

/// Moves the row of each thread between memory and registers.
class RowAccess {
public:
    RowAccess(const Target& target, const Bindings& bound, int group_size, const Dim& rows)
        : target_(target),
          bound_(bound),
          group_size_(group_size),
          first_(bound.group() * group_size),
          count_(bound.arguments.size(rows)) {}

    void load(const lang::Array& array, std::int64_t length, std::vector<Expr>& entries) const {
        const int width = width_of(array, length);
        for (std::int64_t at = 0; at < length; at += width) {
            const int count = static_cast<int>(std::min<std::int64_t>(width, length - at));
            const Expr start = minimum(first_ + bound_.local(), count_ - 1) * length;
            std::ranges::copy(transposes(array, length)
                                  ? rows_in(array, length).load(bound_.arguments.literal(at), count)
                                  : array.load_vector(start + at, count),
                              std::back_inserter(entries));
        }
    }

    void store(const lang::Array& array, std::span<const Expr> entries) const {
        const std::int64_t length = std::ssize(entries);
        const int width = width_of(array, length);
        const Expr row = first_ + bound_.local();
        for (std::int64_t at = 0; at < length; at += width) {
            const auto some = entries.subspan(at, std::min<std::int64_t>(width, length - at));
            if (transposes(array, length)) {
                rows_in(array, length)
                    .store(bound_.arguments.literal(at), {some.begin(), some.end()});
            } else {
                array.store_vector(row * length + at, some, row < count_);
            }
        }
    }

private:
    bool transposes(const lang::Array& array, std::int64_t length) const {
        return target_.processor == Processor::cpu && is_float(array.dtype()) &&
               2 * length >= group_size_;
    }
    int width_of(const lang::Array& array, std::int64_t length) const {
        return transposes(array, length) ? group_size_
                                         : access_width(target_, array.dtype(), length);
    }
    LaneRows rows_in(const lang::Array& array, std::int64_t length) const {
        return {array, length, group_size_, [&](std::int64_t lane) {
                    const Expr row = first_ + lane;
                    return LaneRows::Row{row * length, row < count_};
                }};
    }

    const Target& target_;
    const Bindings& bound_;
    int group_size_;
    Expr first_;
    Expr count_;
};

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
        const RowAccess access(op.target(), bound, group_size, rows);
        std::vector<Expr> entries;
        for (int i = 0; const lang::Array& array : bound.reads)
            access.load(array, op.layout(i++).shape[1].value(), entries);
        const std::vector<Expr> results = lang::call(*map.function, entries);
        std::span rest(results);
        for (int i = 0; const std::int64_t length : map.lengths) {
            access.store(bound.writes[i++], rest.first(length));
            rest = rest.subspan(length);
        }
    });
}

}  // namespace fusile::schedule
