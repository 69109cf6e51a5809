// Accesses are propagated backwards from the stored values. Those of one value that differ by a
// small shift share a func. A strided read has a func for each phase, and a short axis of the
// results can be unrolled, which gives a func for each channel.

#include "schedule/stencil/builder.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "schedule/cost/budget.hpp"
#include "schedule/paging.hpp"
#include "schedule/stencil/access.hpp"

namespace fusile::stencil {
namespace {

using graph::Border;
using graph::is;
using graph::Operation;
using graph::ValueId;

// These bound the time to schedule and to compile a kernel, and the depth of the recursion.
constexpr std::size_t max_funcs = 400;
constexpr int max_depth = 200;
// The longest axis of the results that is unrolled: the channels of a pixel, or a few fields.
constexpr std::int64_t max_unrolled_channels = 9;

// Whether the part is most of the whole, so that the interior is most of the grid.
bool dominates(const Dim& part, const Dim& whole) { return Estimate(2 * part) > whole; }

class PipelineBuilder {
public:
    explicit PipelineBuilder(const PipelineRequest& request)
        : request_(request), program_(request.program) {}

    /// `unrolled` is an axis of the stored values, or `none`.
    std::optional<BuiltPipeline> build(int unrolled) && {
        if (!lay_out_grid(unrolled)) return std::nullopt;
        for (const ValueId value : request_.stored) add_buffer(value, true);
        for (const ValueId value : request_.states) add_buffer(value, false);
        for (int number = 0; number < std::ssize(request_.stored); ++number) {
            if (!(is_counter(request_.stored[number]) ? add_counter(number)
                                                      : add_stores(number, unrolled)))
                return std::nullopt;
        }
        if (!reads_only_known_states() || !repeats_with_its_periods()) return std::nullopt;
        pipeline_.merge_axes();
        return BuiltPipeline{std::move(pipeline_), {operations_.begin(), operations_.end()}};
    }

private:
    const Dims& shape_of(ValueId value) const { return program_.type(value).shape; }

    bool is_counter(ValueId value) const {
        return !request_.states.empty() && known_equal(program_.type(value).size(), 1);
    }

    int add_buffer(ValueId value, bool is_written) {
        const graph::TensorType& type = program_.type(value);
        pipeline_.buffers.push_back({value, type.dtype, type.size(), is_written});
        return static_cast<int>(pipeline_.buffers.size()) - 1;
    }

    // The stored values' extents may differ a little, as on a staggered grid.
    bool lay_out_grid(int unrolled) {
        const Dims& first = shape_of(request_.stored.front());
        Dims extents = first;
        for (const ValueId value : request_.stored) {
            if (is_counter(value)) continue;
            const Dims& shape = shape_of(value);
            if (shape.size() != first.size()) return false;
            for (int axis = 0; axis < std::ssize(shape); ++axis) {
                const auto excess = small_offset(shape[axis] - extents[axis]);
                if (!excess || !dominates(shape[axis], first[axis]) ||
                    !dominates(first[axis], shape[axis]))
                    return false;
                if (*excess > 0) extents[axis] = shape[axis];
            }
        }
        for (int axis = 0; axis < std::ssize(extents); ++axis) {
            const bool is_left_out = axis == unrolled || known_equal(extents[axis], 1);
            grid_.push_back({is_left_out ? none : pipeline_.rank()});
            if (!is_left_out) pipeline_.extents.push_back(extents[axis]);
        }
        return pipeline_.rank() > 0 && pipeline_.rank() <= max_axes;
    }

    bool add_stores(int number, int unrolled) {
        const ValueId value = request_.stored[number];
        Access access{shape_of(value), grid_};
        Dims extents;
        for (const Range& range : access.box()) extents.push_back(range.end);
        const std::int64_t count = unrolled == none ? 1 : access.shape[unrolled].value();
        for (std::int64_t channel = 0; channel < count; ++channel) {
            if (unrolled != none) access.at[unrolled].offset = channel;
            const auto state =
                request_.states.empty() ? Read{none} : resolve(request_.states[number], access);
            const auto read = resolve(value, access);
            if (!state || !read) return false;
            pipeline_.stores.push_back(
                {*read, access.placement(pipeline_.rank(), number), extents, state->func});
        }
        return true;
    }

    bool add_counter(int number) {
        const auto state = resolve(request_.states[number], {});
        const auto next = resolve(request_.stored[number], {});
        if (state && next) pipeline_.counters.push_back({state->func, next->func, number});
        return state && next;
    }

    // A tile holds each state only in the layout in which it is stored.
    bool reads_only_known_states() const {
        const auto first = std::ssize(request_.stored);
        const auto loads_state = [&](const Func& func) {
            return func.place.buffer >= first &&
                   func.place.buffer < first + std::ssize(request_.states);
        };
        return request_.states.empty() ||
               std::ranges::count_if(pipeline_.funcs, loads_state) ==
                   std::ssize(pipeline_.stores) + std::ssize(pipeline_.counters);
    }

    // A wrapped border is a plain shift only if everything along its axis has the same period.
    bool repeats_with_its_periods() const {
        for (const Func& func : pipeline_.funcs) {
            for (const auto& [axis, begin, end] : func.box) {
                if (pipeline_.is_periodic[axis] && (!func.reads.empty() || !known_equal(begin, 0) ||
                                                    !known_equal(end, pipeline_.extents[axis])))
                    return false;
            }
        }
        return true;
    }

    Read add(Func func) {
        pipeline_.funcs.push_back(std::move(func));
        return {static_cast<int>(pipeline_.funcs.size()) - 1};
    }

    std::optional<Read> resolve(ValueId value, Access access) {
        if (!skip_views(value, access)) return std::nullopt;
        for (const auto& [base, read] : built_[value]) {
            if (const auto shift = access.shift_from(base))
                return Read{read.func, read.shift + *shift};
        }
        if (depth_ == max_depth || pipeline_.funcs.size() >= max_funcs) return std::nullopt;
        const Access base = access.without_shift();
        ++depth_;
        const std::optional<Read> read = define(value, base);
        --depth_;
        if (!read) return std::nullopt;
        built_[value].emplace_back(base, *read);
        return Read{read->func, read->shift + *access.shift_from(base)};
    }

    // An access keeps its shape through a reshape, which serves until it meets an op with axes.
    bool skip_views(ValueId& value, Access& access) {
        while (true) {
            const Operation& operation = program_.producer(value);
            const graph::Primitive& primitive = operation.primitive;
            const Dims& shape = shape_of(value);
            const Dim size = element_count(shape);
            if (is<graph::Constant>(primitive) || known_equal(size, 1))
                access = {shape, std::vector<Coordinate>(shape.size())};
            if (request_.is_loaded(value)) {
                access.view_as(shape);
                return true;
            }
            operations_.insert(program_.values[value].operation);
            if (is<graph::Elementwise, graph::Map, graph::Iota>(primitive)) {
                // One row of a tensor stays a shifted read of it only while it keeps its axis.
                if (!access.moves_along_unit_axis()) access.view_as(shape);
                return true;
            }
            if (!is_view(primitive) && !is<graph::Copy>(primitive)) return access.view_as(shape);
            value = operation.operands[0];
            const Dim source_size = program_.type(value).size();
            if (is<graph::Reshape, graph::Copy>(primitive) || known_equal(source_size, 1) ||
                (is<graph::Expand>(primitive) && known_equal(source_size, size)))
                continue;
            if (!access.view_as(shape) || !access.pass_through(primitive, shape_of(value)))
                return false;
        }
    }

    std::optional<Read> define(ValueId value, const Access& access) {
        const Operation& operation = program_.producer(value);
        const graph::Primitive& primitive = operation.primitive;
        Func func;
        func.term.dtype = program_.type(value).dtype;
        if (request_.is_loaded(value)) return add_load(std::move(func), value, access);
        if (is<graph::Constant>(primitive)) {
            func.term.operation = program_.values[value].operation;
            return add(std::move(func));
        }
        if (const auto* iota = std::get_if<graph::Iota>(&primitive))
            return add_iota(std::move(func), *iota, access);
        if (const auto* pad = std::get_if<graph::Pad>(&primitive)) {
            return pad->border == Border::constant
                       ? define_inset(operation.operands[0], pad->before, operation.operands[1],
                                      access)
                       : define_fold(std::move(func), operation.operands[0], *pad, access);
        }
        if (const auto* update = std::get_if<graph::UpdateSlice>(&primitive)) {
            const auto is_one = [](std::int64_t step) { return step == 1; };
            if (!std::ranges::all_of(update->region.steps, is_one)) return std::nullopt;
            return define_inset(operation.operands[1], update->region.starts, operation.operands[0],
                                access);
        }
        if (const auto* concat = std::get_if<graph::Concat>(&primitive))
            return define_concat(operation.operands, concat->axis, access);
        if (!is<graph::Elementwise, graph::Map>(primitive)) return std::nullopt;
        return define_term(std::move(func), operation, access);
    }

    Read add_load(Func func, ValueId value, const Access& access) {
        const auto known = std::ranges::find_if(pipeline_.buffers, [&](const NestBuffer& buffer) {
            return buffer.value == value && !buffer.is_written;
        });
        const int buffer = known == pipeline_.buffers.end()
                               ? add_buffer(value, false)
                               : static_cast<int>(known - pipeline_.buffers.begin());
        func.kind = Func::Kind::load;
        func.place = access.placement(pipeline_.rank(), buffer);
        func.box = access.box();
        return add(std::move(func));
    }

    Read add_iota(Func func, const graph::Iota& iota, const Access& access) {
        func.kind = Func::Kind::iota;
        func.place = access.placement(pipeline_.rank(), none);
        for (Dim& stride : func.place.strides) stride *= iota.step;
        func.place.offset = func.place.offset * iota.step + iota.start;
        func.box = access.box();
        return add(std::move(func));
    }

    std::optional<Read> define_term(Func func, const Operation& operation, const Access& access) {
        for (const ValueId operand : operation.operands) {
            const auto read = resolve(operand, access);
            if (!read) return std::nullopt;
            func.reads.push_back(*read);
        }
        if (const auto* elementwise = std::get_if<graph::Elementwise>(&operation.primitive)) {
            func.term.kind = Term::Kind::apply;
            func.term.op = elementwise->op;
            return add(std::move(func));
        }
        // A loop might not end on the arbitrary values outside a tensor.
        const auto& map = std::get<graph::Map>(operation.primitive);
        if (map.function->has_loops) return std::nullopt;
        const Term pick{.kind = Term::Kind::pick, .dtype = func.term.dtype, .result = map.result};
        const auto [call, is_new] = calls_.try_emplace({map.function->digest, func.reads});
        func.term.kind = Term::Kind::call;
        func.term.function = map.function;
        if (is_new) call->second = add(std::move(func));
        return add({.term = pick, .reads = {call->second}});
    }

    Read add_choice(std::vector<Range> box, const Read& inside, const Read& outside) {
        if (box.empty()) return inside;
        const DType dtype = pipeline_.funcs[inside.func].term.dtype;
        return add({.kind = Func::Kind::choose,
                    .term = {.kind = Term::Kind::scalar, .dtype = dtype},
                    .reads = {inside, outside},
                    .box = std::move(box)});
    }

    // The tensor that has `part` from `starts` on, and is `rest` elsewhere.
    std::optional<Read> define_inset(ValueId part, const Dims& starts, ValueId rest,
                                     const Access& access) {
        std::vector<Range> box;
        // If the part is thin, the interior is the longer stretch beside it.
        std::optional<Range> beside;
        for (std::size_t axis = 0; axis < starts.size(); ++axis) {
            const Coordinate& at = access.at[axis];
            const Dim& whole = access.shape[axis];
            const Dim& begin = starts[axis];
            const Dim end = begin + shape_of(part)[axis];
            if (known_at_most(begin, 0) && known_at_most(whole, end)) continue;
            if (at.axis == none) {
                if (at.offset < begin || end <= at.offset) return resolve(rest, access);
                continue;
            }
            box.push_back(at.within(begin, end));
            if (dominates(Dim::min(end, whole) - Dim::max(begin, 0), whole)) continue;
            const bool is_late = dominates(begin, whole);
            if (!is_late && !dominates(whole - end, whole)) return std::nullopt;
            beside = is_late ? at.within(0, begin) : at.within(end, whole);
        }
        const auto inside = resolve(part, access.of_part(starts, shape_of(part)));
        if (!inside || box.empty()) return inside;
        const auto outside = resolve(rest, access);
        if (!outside) return std::nullopt;
        const Read choice = add_choice(std::move(box), *inside, *outside);
        return beside ? add_choice({*beside}, *outside, choice) : choice;
    }

    std::optional<Read> define_concat(const std::vector<ValueId>& pieces, int axis,
                                      const Access& access) {
        const Coordinate& at = access.at[axis];
        std::vector<std::pair<Range, Read>> choices;
        bool has_main_piece = false;
        Dims starts(access.shape.size());
        for (const ValueId piece : pieces) {
            const Access inner = access.of_part(starts, shape_of(piece));
            const Dim begin = std::exchange(starts[axis], starts[axis] + inner.shape[axis]);
            if (at.axis == none) {
                if (at.offset < starts[axis]) return resolve(piece, inner);
                continue;
            }
            const auto read = resolve(piece, inner);
            if (!read) return std::nullopt;
            const bool is_main = dominates(inner.shape[axis], access.shape[axis]);
            choices.emplace(is_main ? choices.end() : choices.begin(),
                            at.within(begin, starts[axis]), *read);
            has_main_piece |= is_main;
        }
        if (!has_main_piece) return std::nullopt;
        Read result = choices.front().second;
        for (const auto& [range, read] : std::span(choices).subspan(1))
            result = add_choice({range}, read, result);
        return result;
    }

    std::optional<Read> define_fold(Func fold, ValueId source, const graph::Pad& pad,
                                    const Access& access) {
        Access inner = access.of_part(pad.before, shape_of(source));
        fold.kind = Func::Kind::fold;
        fold.border = pad.border;
        for (std::size_t i = 0; i < inner.at.size(); ++i) {
            Coordinate& at = inner.at[i];
            const Dim& extent = inner.shape[i];
            const Dim& before = pad.before[i];
            const Dim after = access.shape[i] - before - extent;
            if (known_at_most(before, 0) && known_at_most(after, 0)) continue;
            if (at.axis == none) {
                if (at.offset < 0 || extent <= at.offset) return std::nullopt;
            } else if (at.step != 1) {
                return std::nullopt;
            } else if (pad.border == Border::wrap) {
                if (!known_equal(extent, pipeline_.extents[at.axis])) return std::nullopt;
                pipeline_.is_periodic[at.axis] = true;
                if (Estimate(2 * at.offset) < -extent) at.offset += extent;
                if (Estimate(2 * at.offset) > extent) at.offset -= extent;
            } else if (!add_folded_axis(fold, at.within(0, extent), before, after)) {
                return std::nullopt;
            }
        }
        const auto read = resolve(source, std::move(inner));
        if (!read || fold.box.empty()) return read;
        fold.reads = {*read};
        return add(std::move(fold));
    }

    bool add_folded_axis(Func& fold, const Range& range, Dim before, Dim after) const {
        if (fold.border == Border::edge) before = after = 0;
        before = Dim::max(before, 0);
        after = Dim::max(after, 0);
        // A border that is wider than its tensor would be reflected more than once.
        if (Dim::max(before, after) >= range.end - range.begin) return false;
        const auto most = small_offset(range.begin + before);
        const auto least = small_offset(range.end - after - pipeline_.extents[range.axis]);
        if (!least || !most) return false;
        fold.box.push_back(range);
        fold.folded.least[range.axis] = *least;
        fold.folded.most[range.axis] = *most;
        return true;
    }

    const PipelineRequest& request_;
    const graph::Program& program_;
    std::vector<Coordinate> grid_;  // of a stored value
    Pipeline pipeline_;
    std::map<ValueId, std::vector<std::pair<Access, Read>>> built_;
    std::map<std::pair<Digest, std::vector<Read>>, Read> calls_;
    std::set<int> operations_;
    int depth_ = 0;
};

bool fits_device(const Pipeline& pipeline, const Target& target) {
    const auto is_argument = [](const Func& func) {
        return func.kind == Func::Kind::term && func.term.kind == Term::Kind::scalar;
    };
    return std::ssize(pipeline.buffers) + schedule::extra_pages(pipeline.buffers, target) <=
               target.max_buffers &&
           std::ranges::count_if(pipeline.funcs, is_argument) <= target.max_arguments / 2;
}

// Whether some func is read at offsets that are near enough for the reads to overlap.
bool has_reuse(const Pipeline& pipeline) {
    const std::vector<Reach> bounds = pipeline.infer_bounds();
    for (std::size_t id = 0; id < bounds.size(); ++id) {
        const Offset least = pipeline.funcs[id].projected(bounds[id].least);
        const Offset most = pipeline.funcs[id].projected(bounds[id].most);
        for (int axis = 0; axis < pipeline.rank(); ++axis) {
            const int width = most[axis] - least[axis];
            if (width > 0 && Estimate(width) < pipeline.extents[axis]) return true;
        }
    }
    return false;
}

}  // namespace

std::optional<BuiltPipeline> build_pipeline(const PipelineRequest& request, const Target& target) {
    const Dims& shape = request.program.type(request.stored.front()).shape;
    const auto is_short = [](const Dim& extent) {
        return small_value(extent, max_unrolled_channels) > 1;
    };
    // Lanes must not go along a short axis, so one that is left unmerged is unrolled instead.
    std::optional<BuiltPipeline> built = PipelineBuilder(request).build(none);
    for (const int axis : {static_cast<int>(shape.size()) - 1, 0}) {
        if (shape.size() < 2 || (built && !is_short(built->pipeline.extents.back()))) break;
        if (!is_short(shape[axis])) continue;
        if (auto unrolled = PipelineBuilder(request).build(axis)) built = std::move(unrolled);
    }
    if (!built || !fits_device(built->pipeline, target) || !has_reuse(built->pipeline))
        return std::nullopt;
    return built;
}

}  // namespace fusile::stencil
