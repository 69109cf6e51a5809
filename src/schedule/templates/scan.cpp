// The threads of a line go along it in steps, carrying the total so far. If lines are few or long,
// they are divided into chunks: one kernel computes the chunks' totals, those are scanned in the
// same way, and each chunk then starts from the total before it. No group waits for another, so the
// order is fixed and any device can run it. On devices whose groups start in order, a chunk instead
// looks back at the earlier groups for that total, and the line is read only once.

#include <algorithm>

#include "loops/lower/combine.hpp"
#include "schedule/templates/look_back.hpp"
#include "schedule/templates/scan_tiling.hpp"
#include "schedule/templates/template_op.hpp"

namespace fusile::schedule {
namespace {

using lang::Expr;

Tuple select(Expr condition, Tuple a, const Tuple& b) {
    for (std::size_t i = 0; i < a.size(); ++i) a[i] = lang::select(condition, a[i], b[i]);
    return a;
}

class ScanWriter {
public:
    ScanWriter(const ScanTiling& tiling, const graph::Combiner& combiner, const Target& target,
               const Bindings& bound)
        : tiling_(tiling),
          combiner_(combiner),
          target_(target),
          bound_(bound),
          identity_(identity_of(combiner)),
          thread_(bound.local() % tiling.threads_per_line) {
        Arguments& arguments = bound.arguments;
        const Lines& lines = tiling.lines;
        Expr row = bound.group() * (tiling.group_size / tiling.threads_per_line) +
                   bound.local() / tiling.threads_per_line;
        Expr column = arguments.literal(0);
        if (!lines.are_rows()) inner_ = arguments.size(lines.inner);
        if (tiling.in_columns) {
            const Divisor bands = arguments.divisor(ceil_div(lines.inner, tiling.group_size));
            row = bands.quotient(bound.group());
            column = bands.remainder(bound.group()) * tiling.group_size + bound.local();
        } else if (!lines.are_rows()) {
            const Divisor columns = arguments.divisor(lines.inner);
            column = columns.remainder(row);
            row = columns.quotient(row);
        }
        exists_ =
            tiling.in_columns ? column < inner_ : row < arguments.size(lines.outer * tiling.chunks);
        const Divisor chunks = arguments.divisor(tiling.chunks);
        length_ = arguments.size(lines.length);
        chunk_length_ = arguments.size(tiling.steps * tiling.threads_per_line * tiling.run);
        chunk_ = chunks.remainder(row);
        line_ = chunks.quotient(row);
        line_start_ = line_ * length_ * inner_ + column;
        total_place_ = row * inner_ + column;
    }

    void write_totals() const {
        const Tuple own = for_each_block([&](const Tuple&, Expr from, Expr to) {
            return for_each_step(from, to, [&](const Tuple& carry, const Run& place) {
                const Tuple run = combine_all(combiner_, load(place));
                return combine(combiner_, carry,
                               combiner_.commutes ? run : scan_threads(run).second);
            });
        });
        const Tuple total = combiner_.commutes ? scan_threads(own).second : own;
        for (std::size_t i = 0; i < total.size(); ++i)
            bound_.writes[i].store(total_place_, total[i], exists_ && thread_ == 0);
    }

    /// If there are several chunks, the kernel reads their scanned totals after its operands.
    void write_scan() const {
        Tuple before = identity_;
        for (std::size_t i = 0; tiling_.has_chunks() && i < before.size(); ++i) {
            const Expr is_later = exists_ && chunk_ > 0;
            before[i] = lang::select(
                is_later, bound_.reads[before.size() + i].load(total_place_ - inner_, is_later),
                before[i]);
        }
        for_each_block([&](const Tuple& earlier, Expr from, Expr to) {
            const Tuple base = tiling_.has_blocks() ? combine(combiner_, before, earlier) : before;
            return for_each_step(from, to, [&](const Tuple& carry, const Run& place) {
                std::vector<Tuple> run = load(place);
                Tuple next = scan_step(carry, run);
                store(place, tiling_.has_chunks() || tiling_.has_blocks() ? after(base, run) : run);
                return next;
            });
        });
    }

    /// The kernel's last written buffer is the scan state.
    void write_in_one_pass(const LookBack& look_back) const {
        const auto place = [&](std::int64_t step) {
            return Run{chunk_ * chunk_length_ +
                       (step * tiling_.threads_per_line + thread_) * tiling_.run};
        };
        std::vector<std::vector<Tuple>> runs;
        for (std::int64_t step = 0; step < tiling_.steps.value(); ++step)
            runs.push_back(load(place(step)));
        Tuple total = identity_;
        for (std::vector<Tuple>& run : runs) total = scan_step(total, run);
        const Tuple before =
            look_back.total_before(bound_, line_, chunk_, total,
                                   [&](const Tuple& own) { return scan_threads(own).second; });
        for (std::int64_t step = 0; step < tiling_.steps.value(); ++step)
            store(place(step), after(before, runs[step]));
    }

private:
    struct Run {
        Expr first;
        bool is_inside = false;  // whether it is known to need no mask
    };

    /// Scans the threads' runs in place, starting from `carry`, and returns the next carry.
    Tuple scan_step(const Tuple& carry, std::vector<Tuple>& run) const {
        for (std::size_t j = 1; j < run.size(); ++j)
            run[j] = combine(combiner_, run[j - 1], run[j]);
        const auto [earlier, total] = scan_threads(run.back());
        run = after(tiling_.threads_per_line > 1 ? combine(combiner_, carry, earlier) : carry, run);
        return combine(combiner_, carry, total);
    }

    // The prefix is combined last, because adding small values to it one by one would round them
    // away.
    std::vector<Tuple> after(const Tuple& before, std::vector<Tuple> run) const {
        for (Tuple& tuple : run) tuple = combine(combiner_, before, tuple);
        return run;
    }

    /// Calls `block` with the total of the chunk's earlier blocks and the block's range in the
    /// chunk. It returns the block's own total.
    Tuple for_each_block(const std::function<Tuple(const Tuple&, Expr, Expr)>& block) const {
        const Expr end = tiling_.fills_vectors
                             ? minimum(chunk_length_, length_ - chunk_ * chunk_length_)
                             : chunk_length_;
        if (!tiling_.has_blocks()) return block(identity_, 0, end);
        const std::vector<lang::Variable> total(identity_.begin(), identity_.end());
        const std::int64_t length = scan_block_steps * tiling_.threads_per_line * tiling_.run;
        lang::loop(0, end, length, [&](Expr from) {
            const Tuple earlier = values_of(total);
            const Tuple own = block(earlier, from, from + minimum(end - from, length));
            assign(total, combine(combiner_, earlier, own));
        });
        return values_of(total);
    }

    /// Calls `step` with the carry and this thread's run. It returns the next carry.
    Tuple for_each_step(Expr begin, Expr end,
                        const std::function<Tuple(const Tuple&, const Run&)>& step) const {
        const std::vector<lang::Variable> carry(identity_.begin(), identity_.end());
        const Expr start = chunk_ * chunk_length_;
        const int stride = tiling_.threads_per_line * tiling_.run;
        const auto take = [&](Expr from, Expr to, bool is_inside) {
            lang::loop(from, to, stride, [&](Expr done) {
                assign(carry,
                       step(values_of(carry), {start + done + thread_ * tiling_.run, is_inside}));
            });
        };
        if (tiling_.fills_vectors) {
            take(begin, end & -stride, true);
            if (!known_multiple(tiling_.lines.length, stride)) take(end & -stride, end, false);
        } else {
            take(begin, end, false);
        }
        return values_of(carry);
    }

    int width_for(DType dtype) const {
        const int width = std::clamp(target_.access_bytes / static_cast<int>(itemsize(dtype)), 1,
                                     std::min(tiling_.run, 4));
        const Lines& lines = tiling_.lines;
        return width > 1 && lines.are_rows() &&
                       ((known_equal(lines.outer, 1) && tiling_.looks_back) ||
                        known_multiple(lines.length, 4))
                   ? width
                   : 1;
    }

    /// Accesses `width` elements of the run as one vector, or singly if the line ends among them.
    void access(const Run& run, int skipped, int width,
                const std::function<void(int offset, int count, Expr enabled)>& visit) const {
        if (run.is_inside) return visit(0, width, true);
        const Expr position = run.first + skipped;
        const Expr is_whole = holds(position + (width - 1));
        visit(0, width, is_whole);
        if (known_multiple(tiling_.lines.length, width)) return;
        lang::when(holds(position) && !is_whole, [&] {
            for (int offset = 0; offset < width - 1; ++offset)
                visit(offset, 1, holds(position + offset));
        });
    }

    Expr place_of(Expr position) const { return line_start_ + position * inner_; }
    Expr holds(Expr position) const { return exists_ && position < length_; }

    std::vector<Tuple> load(const Run& place) const {
        std::vector<Tuple> run(tiling_.run);
        for (std::size_t i = 0; i < identity_.size(); ++i) {
            const int width = width_for(bound_.reads[i].dtype());
            for (int j = 0; j < tiling_.run; j += width) {
                const Tuple blank(width, identity_[i]);
                const std::vector<lang::Variable> pack(blank.begin(), blank.end());
                access(place, j, width, [&](int offset, int count, Expr enabled) {
                    for (const Expr value : bound_.reads[i].load_vector(
                             place_of(place.first + j + offset), count, enabled))
                        pack[offset++].set(
                            lang::select(enabled, cast(value, identity_[i].dtype()), identity_[i]));
                });
                for (int k = 0; k < width; ++k) run[j + k].push_back(pack[k].get());
            }
        }
        return run;
    }

    void store(const Run& place, const std::vector<Tuple>& run) const {
        for (std::size_t i = 0; i < identity_.size(); ++i) {
            const lang::Array& array = bound_.writes[i];
            const int width = width_for(array.dtype());
            for (int j = 0; j < tiling_.run; j += width) {
                Tuple pack;
                for (int k = j; k < j + width; ++k) pack.push_back(cast(run[k][i], array.dtype()));
                access(place, j, width, [&](int offset, int count, Expr enabled) {
                    array.store_vector(place_of(place.first + j + offset),
                                       std::span(pack).subspan(offset, count), enabled);
                });
            }
        }
    }

    /// Scans across the threads of a line. Returns this thread's exclusive prefix, and the total.
    std::pair<Tuple, Tuple> scan_threads(Tuple total) const {
        Tuple earlier = identity_;
        for (int bit = 1; bit < std::min(tiling_.threads_per_line, target_.subgroup_size);
             bit *= 2) {
            Tuple other;
            for (const Expr value : total) other.push_back(lang::shuffle_xor(value, bit));
            const Expr is_later = (thread_ & bit) != 0;
            earlier = select(is_later, combine(combiner_, other, earlier), earlier);
            total = combiner_.commutes ? combine(combiner_, total, other)
                                       : combine(combiner_, select(is_later, other, total),
                                                 select(is_later, total, other));
        }
        const int subgroups = tiling_.threads_per_line / target_.subgroup_size;
        if (subgroups <= 1) return {earlier, total};

        const Expr subgroup = bound_.local() / target_.subgroup_size;
        std::vector<lang::Array> totals;
        for (const Expr value : total) {
            totals.push_back(
                lang::shared_array(value.dtype(), tiling_.group_size / target_.subgroup_size));
            totals.back().store(subgroup, value, thread_ % target_.subgroup_size == 0);
        }
        lang::barrier();
        Tuple before = identity_;
        for (int part = 0; part < subgroups; ++part) {
            Tuple next;
            for (const lang::Array& array : totals)
                next.push_back(array.load(subgroup / subgroups * subgroups + part));
            total = part == 0 ? next : combine(combiner_, total, next);
            before = select(subgroup % subgroups > part, total, before);
        }
        lang::barrier();
        return {combine(combiner_, before, earlier), total};
    }

    const ScanTiling& tiling_;
    const graph::Combiner& combiner_;
    const Target& target_;
    const Bindings& bound_;
    Tuple identity_;
    Expr thread_;
    Expr inner_ = 1;
    Expr length_ = 0;
    Expr chunk_length_ = 0;
    Expr chunk_ = 0;
    Expr exists_ = true;
    Expr line_ = 0;
    Expr line_start_ = 0;
    Expr total_place_ = 0;  // the index of this chunk's total
};

void scan_lines(const TemplateOp& op, const graph::Combiner& combiner, const Lines& lines,
                const std::vector<Storage>& from, const std::vector<Storage>& to) {
    const ScanTiling tiling(lines, combiner, op.target());
    TemplateKernel kernel{.name = "scan",
                          .schedule = tiling.threads_per_line > 1 ? "row scan" : "column scan",
                          .groups = tiling.groups(),
                          .group_size = tiling.group_size,
                          .work = 16 * Estimate(to[0].size),
                          .iterations = tiling.steps + tiling.blocks,
                          .reads = from,
                          .writes = to};
    if (tiling.looks_back) {
        const LookBack look_back(combiner, lines.outer, tiling.chunks, tiling.threads_per_line);
        kernel.schedule = "row scan in one pass";
        kernel.writes.push_back(look_back.add_state(op));
        return op.launch(kernel, [&](const Bindings& bound) {
            ScanWriter(tiling, combiner, op.target(), bound).write_in_one_pass(look_back);
        });
    }
    if (tiling.has_chunks()) {
        const Lines of_totals{lines.outer, tiling.chunks, lines.inner};
        const auto room_for_totals = [&] {
            std::vector<Storage> storage;
            for (const Number identity : combiner.identity)
                storage.push_back(
                    op.temporary(identity.dtype, lines.outer * tiling.chunks * lines.inner));
            return storage;
        };
        TemplateKernel summing = kernel;
        summing.name = "scan_totals";
        summing.writes = room_for_totals();
        op.launch(summing, [&](const Bindings& bound) {
            ScanWriter(tiling, combiner, op.target(), bound).write_totals();
        });
        const std::vector<Storage> scanned = room_for_totals();
        scan_lines(op, combiner, of_totals, summing.writes, scanned);
        kernel.reads.insert(kernel.reads.end(), scanned.begin(), scanned.end());
    }
    kernel.stores_aligned_vectors =
        tiling.fills_vectors &&
        (known_equal(lines.outer, 1) || known_multiple(lines.length, tiling.threads_per_line));
    op.launch(kernel, [&](const Bindings& bound) {
        ScanWriter(tiling, combiner, op.target(), bound).write_scan();
    });
}

}  // namespace

void plan_scan(const TemplateOp& op, const graph::Scan& scan) {
    const Dims shape = op.layout(0).shape;
    const auto axis = shape.begin() + scan.axis;
    scan_lines(op, *scan.combiner,
               {element_count(std::span(shape.begin(), axis)), *axis,
                element_count(std::span(axis + 1, shape.end()))},
               op.operands(), op.results());
}

}  // namespace fusile::schedule
