// A launch brings its rows' state on chip, runs its passes, and stores the state again.

#include "loops/lower/lower_sequential.hpp"

#include <algorithm>
#include <deque>
#include <set>

#include "kernel/dsl/trace.hpp"
#include "loops/lower/stage_writer.hpp"

namespace fusile::loops {
namespace {

using lang::Expr;

DType index_dtype_of(const SequentialNest& loop, const Target& target) {
    // A CPU folds 64-bit indices into its addresses, which leaves a product's loop little else to
    // do.
    const auto reduces = [](const Nest& stage) { return stage.has(Term::Kind::reduce); };
    if (target.processor == Processor::cpu && std::ranges::any_of(loop.stages, reduces))
        return int64;
    Dims reaches = {loop.rows, loop.count.value_or(1)};
    for (const LoopTensor& tensor : loop.tensors) reaches.push_back(tensor.type.size());
    for (const Nest& stage : loop.stages) {
        for (const Term& term : stage.terms) {
            if (!term.index.stays_within(max_narrow_index)) return int64;
            reaches.push_back(term.extent);
        }
    }
    return index_dtype_for(reaches);
}

// The tensors that stages have accessed since the last barrier.
class Hazards {
public:
    /// Adds a stage, and returns whether a barrier must come before it.
    bool add(const Nest& stage) {
        const bool conflicts = std::ranges::any_of(stage.buffers, [&](const NestBuffer& buffer) {
            return (buffer.is_written ? accessed_ : written_).contains(buffer.value);
        });
        if (conflicts) *this = {};
        for (const NestBuffer& buffer : stage.buffers) {
            accessed_.insert(buffer.value);
            if (buffer.is_written) written_.insert(buffer.value);
        }
        return conflicts;
    }

private:
    std::set<int> accessed_;
    std::set<int> written_;
};

class SequentialWriter {
public:
    SequentialWriter(StageContext context, const SequentialSchedule& schedule)
        : context_(std::move(context)),
          loop_(context_.loop),
          schedule_(schedule),
          arguments_(context_.arguments),
          group_(lang::group_id(arguments_.index_dtype())),
          thread_(lang::local_id(arguments_.index_dtype())),
          rows_(arguments_.size(loop_.rows)) {
        declare_arrays();
        for (std::size_t stage = 0; stage < loop_.stages.size(); ++stage)
            stages_.emplace_back(loop_.stages[stage], schedule.stages[stage], context_);
    }

    void write(int chunk_counter) {
        Expr begin = arguments_.literal(0);
        Expr end = arguments_.size(schedule_.passes.find<ChunkPasses>()->passes);
        if (loop_.count) {
            begin = arguments_.scalar(chunk_counter, arguments_.index_dtype()) * end;
            end = minimum(begin + end, arguments_.size(*loop_.count));
        }
        if (loop_.is_unrolled) {
            run_in_registers(begin, end);
        } else {
            run_in_group(begin, end);
        }
    }

private:
    // A tensor that is cached on chip, with the buffers of its first value and its last.
    struct Cached {
        int number;
        const LoopTensor& tensor;
        lang::Array first;
        lang::Array last;
    };

    void declare_arrays() {
        const auto buffer = [&](DType dtype, bool is_written) {
            return lang::Array({.dtype = dtype,
                                .space = is_written ? ir::Space::output : ir::Space::input,
                                .coherent = is_written && !loop_.is_unrolled});
        };
        for (int number = 0; number < std::ssize(loop_.tensors); ++number) {
            const LoopTensor& tensor = loop_.tensors[number];
            const DType dtype = tensor.type.dtype;
            if (tensor.on_chip > 0 && !loop_.is_unrolled) {
                const int copies = tensor.row_stride ? context_.rows_per_group : 1;
                context_.arrays.emplace(number, lang::shared_array(dtype, tensor.on_chip * copies));
            }
            if (tensor.role == LoopTensor::Role::temporary) continue;
            const bool has_two = loop_.is_double_buffered(tensor);
            const lang::Array first = buffer(dtype, tensor.is_written() && !has_two);
            context_.arrays.emplace(number, first);
            if (tensor.is_cached())
                cached_.push_back({number, tensor, first, has_two ? buffer(dtype, true) : first});
        }
        if (std::ranges::any_of(loop_.stages, &Nest::checks_indices))
            context_.status = buffer(int32, true);
    }

    // Where an element of a row lies in memory.
    Expr address(const LoopTensor& tensor, Expr row, Expr place) const {
        if (!tensor.row_stride) return place;
        const std::int64_t stride = tensor.row_stride->value();
        if (stride == tensor.on_chip) return row * stride + place;
        return (place / stride * rows_ + row) * stride + place % stride;
    }

    // Visits each element of the cached tensors that have rows, or of those that the rows share.
    void for_each_register(
        bool has_rows,
        const std::function<void(const Cached&, Expr, std::vector<lang::Variable>&)>& visit) {
        for (const Cached& cached : cached_) {
            if (cached.tensor.row_stride.has_value() != has_rows) continue;
            for (std::int64_t place = 0; place < cached.tensor.on_chip; ++place)
                visit(cached, arguments_.literal(place),
                      context_.registers[{cached.number, place}]);
        }
    }

    void run_in_registers(Expr begin, Expr end) {
        LoopEmitter rows(schedule_.stages[0][parallel], thread_, arguments_);
        rows.restrict_to(group_);
        std::vector<lang::Variable> shared;
        for_each_register(false, [&](const Cached& cached, Expr place, auto& variables) {
            shared.push_back(variables.emplace_back(cached.first.load(place)));
        });
        const auto run_all_rows = [&](Expr from, Expr to) {
            const Tuple before = values_of(shared);
            rows.run([&](const Step& step) {
                assign(shared, before);
                run_rows_in_registers(step, from, to);
            });
        };
        if (const auto* tile = schedule_.passes.find<TilePasses>()) {
            lang::loop(begin, end, tile->passes,
                       [&](Expr from) { run_all_rows(from, minimum(from + tile->passes, end)); });
        } else {
            run_all_rows(begin, end);
        }
        for_each_register(false, [&](const Cached& cached, Expr place, auto& variables) {
            cached.last.store(place, variables[0].get(), group_ == 0 && thread_ == 0);
        });
    }

    void run_rows_in_registers(const Step& rows, Expr begin, Expr end) {
        for_each_register(true, [&](const Cached& cached, Expr place, auto& variables) {
            variables.clear();
            for (const Slot& row : rows.slots) {
                variables.emplace_back(
                    cached.first.load(address(cached.tensor, row.inner, place), row.valid));
            }
        });
        stages_[0].start_rows(rows);
        run_passes(begin, end, [&] {
            Expr goes_on = lang::constant(false, bool_);
            for (std::int64_t place = 0; place < loop_.tensors[loop_.condition].on_chip; ++place) {
                for (const lang::Variable& flag : context_.registers.at({loop_.condition, place}))
                    goes_on = goes_on || flag.get();
            }
            return goes_on;
        });
        for_each_register(true, [&](const Cached& cached, Expr place, auto& variables) {
            for (auto variable = variables.begin(); const Slot& row : rows.slots) {
                cached.last.store(address(cached.tensor, row.inner, place), (variable++)->get(),
                                  row.valid);
            }
        });
    }

    void run_in_group(Expr begin, Expr end) {
        // Slots past the last row repeat it, so that no load needs a mask.
        const int count = context_.rows_per_group;
        Step rows;
        for (int slot = 0; slot < count; ++slot) {
            const Expr row = group_ * count + slot;
            const bool is_there = slot == 0 || known_multiple(loop_.rows, count);
            rows.slots.push_back({arguments_.literal(slot),
                                  is_there ? row : minimum(row, rows_ - 1), true, true,
                                  is_there ? Expr(true) : row < rows_});
        }
        const auto for_each_element = [&](const auto& visit) {
            for (const Cached& cached : cached_) {
                const LoopTensor& tensor = cached.tensor;
                lang::loop(thread_, tensor.on_chip, schedule_.stages[0].group_size(),
                           [&](Expr place) {
                               for (int slot = 0; slot < (tensor.row_stride ? count : 1); ++slot) {
                                   const Slot& row = rows.slots[slot];
                                   visit(cached, place + slot * tensor.on_chip,
                                         address(tensor, row.inner, place),
                                         tensor.row_stride ? row.is_own : group_ == 0);
                               }
                           });
            }
        };
        for_each_element([&](const Cached& cached, Expr on_chip, Expr in_memory, Expr /*is_own*/) {
            context_.arrays.at(cached.number).store(on_chip, cached.first.load(in_memory));
        });
        for (StageWriter& stage : stages_) stage.start_rows(rows);
        lang::barrier();
        run_passes(begin, end, [&] {
            const LoopTensor& flags = loop_.tensors[loop_.condition];
            const lang::Variable goes_on(lang::constant(false, bool_));
            lang::loop(
                arguments_.literal(0), flags.on_chip * (flags.row_stride ? count : 1), 1,
                [&](Expr place) {
                    goes_on.set(goes_on.get() || context_.arrays.at(loop_.condition).load(place));
                });
            lang::barrier();
            return goes_on.get();
        });
        for_each_element([&](const Cached& cached, Expr on_chip, Expr in_memory, Expr is_own) {
            cached.last.store(in_memory, context_.arrays.at(cached.number).load(on_chip), is_own);
        });
    }

    // A conditional loop makes one pass in any case. The host has seen that some row goes on, and
    // a pass leaves the others as they are.
    void run_passes(Expr begin, Expr end, const std::function<Expr()>& goes_on) {
        if (loop_.count) return run_counted(begin, end);
        const lang::Variable done(begin);
        const lang::Variable running(lang::constant(true, bool_));
        lang::repeat(running, [&] {
            write_pass(done.get());
            done.set(done.get() + 1);
            running.set(goes_on() && done.get() < end);
        });
    }

    void run_counted(Expr begin, Expr end) {
        if (const auto* pipeline = schedule_.passes.find<PipelinePasses>()) {
            // A group's passes are long, so a branch before each costs less than one more copy.
            if (!loop_.is_unrolled || pipeline->passes == 1)
                return run_pipelined(begin, end, end - 1, pipeline->passes);
            const Expr whole_end = end - (end - begin) % pipeline->passes;
            run_pipelined(begin, whole_end, end - 1, pipeline->passes);
            begin = whole_end;
        }
        lang::loop(begin, end, 1, [&](Expr pass) { write_pass(pass); });
    }

    // While a block of passes runs, the loads of the next block are in flight.
    void run_pipelined(Expr begin, Expr end, Expr last, int depth) {
        const auto load_block = [&](Expr first) {
            std::vector<Tuple> loaded;  // by pass, and then by stage
            for (int pass = 0; pass < depth; ++pass) {
                for (StageWriter& stage : stages_)
                    loaded.push_back(stage.load_ahead(minimum(first + pass, last)));
            }
            return loaded;
        };
        std::vector<std::vector<lang::Variable>> ahead;
        for (const Tuple& loaded : load_block(begin))
            ahead.emplace_back(loaded.begin(), loaded.end());
        lang::loop(begin, end, depth, [&](Expr first) {
            std::vector<Tuple> block = load_block(first + depth);
            for (std::size_t i = 0; i < block.size(); ++i)
                assign(ahead[i], std::exchange(block[i], values_of(ahead[i])));
            for (int pass = 0; pass < depth; ++pass) {
                const auto write = [&] {
                    write_pass(first + pass, std::span(block).subspan(pass * stages_.size()));
                };
                pass == 0 || loop_.is_unrolled ? write() : lang::when(first + pass < end, write);
            }
        });
    }

    void write_pass(Expr pass, std::span<const Tuple> loaded = {}) {
        Hazards hazards;
        for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
            if (hazards.add(loop_.stages[stage])) lang::barrier();
            stages_[stage].write_pass(pass, loaded.empty() ? Tuple() : loaded[stage]);
        }
        if (!loop_.is_unrolled) lang::barrier();
    }

    StageContext context_;
    const SequentialNest& loop_;
    const SequentialSchedule& schedule_;
    Arguments& arguments_;
    Expr group_;
    Expr thread_;
    Expr rows_;
    std::vector<Cached> cached_;
    std::deque<StageWriter> stages_;
};

}  // namespace

LoweredNest lower_sequential(std::string name, const SequentialNest& loop,
                             const SequentialSchedule& schedule, const Target& target,
                             const Numbering& numbering, int chunk_counter) {
    Arguments arguments(index_dtype_of(loop, target),
                        target.max_arguments - loop.scalar_count() - 1);
    ir::Kernel kernel = lang::trace_kernel(std::move(name), schedule.stages[0].group_size(), [&] {
        SequentialWriter({loop, target, numbering, arguments, schedule.rows_per_group()}, schedule)
            .write(chunk_counter);
    });
    const Dim chunk = schedule.passes.find<ChunkPasses>()->passes;
    const Estimate passes = Estimate::min(loop.count.value_or(chunk), chunk);
    return {std::move(kernel),
            arguments.launch_of(schedule.groups(loop), passes * loop.rows * loop.row_cost())};
}

}  // namespace fusile::loops
