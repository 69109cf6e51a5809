// A group computes each stage of its rows in turn, and keeps it in shared memory. Its threads lie
// along the columns of the matrices, so they access memory side by side. Each keeps a column of a
// product in registers, and loops over K.

#include "loops/row_stages.hpp"

#include "kernel/dsl/control.hpp"
#include "loops/contraction.hpp"
#include "loops/lower/point_evaluator.hpp"
#include "loops/lower/small_matrices.hpp"

namespace fusile::loops {
namespace {

using lang::Expr;

class RowStageWriter {
public:
    RowStageWriter(const Nest& nest, const Schedule& schedule, const Target& target,
                   const Numbering& numbering, Arguments& arguments)
        : nest_(nest),
          stages_(nest),
          rows_(schedule.find<ComputeAtRows>()->rows),
          threads_(schedule.group_size()),
          arguments_(arguments),
          count_(arguments.size(nest.extents[parallel])),
          terms_(apply_loop_splits(nest, schedule.loop_splits()), {}, parallel, target, numbering,
                 arguments, arguments.literal(0)) {
        arguments.compile_in_small_sizes();
        for (const auto& [dtype, length] : stages_.arrays)
            arrays_.push_back(lang::shared_array(dtype, length * rows_));
        terms_.read_stages_with([this](int stage, Expr element, Expr valid) {
            return array_of(stage).load(place_of(stage, element), valid);
        });
    }

    void write() {
        for (const RowPass& pass : stages_.passes) {
            const std::int64_t width = pass.across ? nest_.extents[*pass.across].value() : 1;
            const auto write_from = [&](Expr first) {
                write_columns(pass, first + lang::local_id(arguments_.index_dtype()), width);
            };
            if (rows_ * width <= threads_) {
                write_from(arguments_.literal(0));
            } else {
                lang::loop(0, arguments_.literal(rows_ * width), threads_, write_from);
            }
            lang::barrier();
        }
    }

private:
    const lang::Array& array_of(int stage) const { return arrays_[stages_.array_of.at(stage)]; }
    Expr place_of(int stage, Expr element) const {
        return row_in_group_ * stages_.arrays[stages_.array_of.at(stage)].length + element;
    }

    // The threads take the group's columns in order, and `number` is this one's.
    void write_columns(const RowPass& pass, Expr number, std::int64_t width) {
        const Expr group = lang::group_id(arguments_.index_dtype());
        Coordinates at;
        if (rows_ == 1) {
            row_in_group_ = arguments_.literal(0);
            at = {{parallel, group, pass.across ? Expr(true) : number == 0}};
            if (pass.across) at.push_back({*pass.across, number, number < width});
        } else {
            row_in_group_ = number / width;
            const Expr row = group * rows_ + row_in_group_;
            at = {{parallel, row, row_in_group_ < rows_ && row < count_}};
            if (pass.across) at.push_back({*pass.across, number % width});
        }

        std::vector<int> sums;
        std::ranges::copy_if(pass.terms, std::back_inserter(sums),
                             [&](int id) { return nest_.terms[id].kind == Term::Kind::reduce; });
        const std::int64_t height = pass.down ? nest_.extents[*pass.down].value() : 1;
        if (sums.empty() && height > 1) {
            return lang::loop(0, arguments_.literal(height), 1,
                              [&](Expr i) { finish(pass, down_at(pass, at, i), {}); });
        }
        std::vector<std::map<int, Expr>> totals(height);
        for (const int sum : sums) {
            for (std::size_t i = 0; const Expr total : reduce(pass, sum, at, height))
                totals[i++].emplace(sum, total);
        }
        for (int i = 0; i < height; ++i) finish(pass, down_at(pass, at, i), totals[i]);
    }

    static Coordinates down_at(const RowPass& pass, Coordinates at, Expr i) {
        if (pass.down) at.push_back({*pass.down, i});
        return at;
    }

    Tuple reduce(const RowPass& pass, int sum, Coordinates at, std::int64_t height) {
        const Term& term = nest_.terms[sum];
        std::vector<lang::Variable> totals;
        for (int i = 0; i < height; ++i) totals.emplace_back(identity_of(*term.combiner)[0]);
        const std::vector<int> operands = operands_of(nest_, sum);
        lang::loop(0, arguments_.literal(nest_.extents[term.loop].value()), 1, [&](Expr step) {
            at.push_back({term.loop, step});
            // What is the same all the way down is loaded once.
            std::map<int, Expr> given;
            for (int i = 0; i < height; ++i) {
                const Tuple values = terms_.compute(operands, down_at(pass, at, i), given);
                for (std::size_t j = 0; pass.down && j < operands.size(); ++j) {
                    if (!nest_.terms[operands[j]].is_in(*pass.down))
                        given.emplace(operands[j], values[j]);
                }
                totals[i].set(is_contraction(nest_, sum)
                                  ? multiply_add(values[0], values[1], totals[i].get())
                                  : combine(*term.combiner, {totals[i].get()}, values)[0]);
            }
        });
        return values_of(totals);
    }

    void finish(const RowPass& pass, const Coordinates& at, const std::map<int, Expr>& sums) {
        std::vector<int> wanted = pass.results;
        for (int& id : wanted) id = nest_.terms[id].writes() ? id : nest_.terms[id].inputs[0];
        const Tuple values = terms_.compute(wanted, at, sums);
        Expr element = arguments_.literal(0);
        Expr valid = true;
        for (const Coordinate& coordinate : at) {
            valid = valid && coordinate.valid;
            if (coordinate.loop == pass.across) element = element + coordinate.position;
            if (coordinate.loop == pass.down)
                element = element + coordinate.position.as(element.dtype()) *
                                        nest_.extents[pass.across.value()].value();
        }
        for (std::size_t i = 0; const int id : pass.results) {
            if (!nest_.terms[id].writes())
                array_of(id).store(place_of(id, element), values[i], valid);
            ++i;
        }
    }

    const Nest& nest_;
    RowStages stages_;
    int rows_;  // in a group
    int threads_;
    Arguments& arguments_;
    Expr count_;
    PointEvaluator terms_;
    std::vector<lang::Array> arrays_;
    Expr row_in_group_ = 0;
};

}  // namespace

void write_row_stages(const Nest& nest, const Schedule& schedule, const Target& target,
                      const Numbering& numbering, Arguments& arguments) {
    RowStageWriter(nest, schedule, target, numbering, arguments).write();
}

}  // namespace fusile::loops
