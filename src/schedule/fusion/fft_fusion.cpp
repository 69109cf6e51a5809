// A fused kernel runs where the later of its two parts would have, so nothing has to move earlier.

#include "schedule/fusion/fft_fusion.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "loops/subdivide.hpp"
#include "schedule/cost/budget.hpp"
#include "schedule/fusion/access.hpp"
#include "schedule/templates/fft_pass.hpp"

namespace fusile::schedule {
namespace {

// A butterfly has a copy of the nest for each of its points, so a costly one compiles too slowly.
constexpr double max_cost_beside_fft = 128;

class FftFuser {
public:
    FftFuser(const Program& program, std::vector<FusedGroup> groups, const Target& target)
        : program_(program), target_(target), groups_(std::move(groups)) {
        for (int group = 0; group < std::ssize(groups_); ++group) {
            for (const NestBuffer& buffer : groups_[group].built.nest.buffers) {
                if (buffer.is_written) writer_[buffer.value] = group;
                if (!buffer.is_written) readers_[buffer.value].push_back(group);
            }
        }
        for (const ValueId output : program.outputs)
            outputs_.insert(program.before_reshapes(output));
    }

    std::vector<FusedGroup> run() {
        for (int group = 0; group < std::ssize(groups_); ++group) {
            if (!groups_[group].fft && graph::is<graph::Fft>(last_of(group).primitive))
                fuse_around(group);
        }
        std::erase_if(groups_, [](const FusedGroup& x) { return x.built.operations.empty(); });
        return std::move(groups_);
    }

private:
    const Nest& nest_of(int group) const { return groups_[group].built.nest; }
    const Operation& last_of(int group) const {
        return program_.operations[groups_[group].built.operations.back()];
    }

    void fuse_around(int group) {
        const Operation& fft = last_of(group);
        FftFusion fusion{groups_[group].built.operations.back()};
        const ValueId operand = program_.before_reshapes(fft.operands[0]);
        if (writer_.contains(operand) && can_join(writer_.at(operand), group, operand)) {
            const int writer = writer_.at(operand);
            fusion.prologue = as_prologue(nest_of(writer), fft);
            if (can_precede(groups_[writer], fft)) fusion.earlier = groups_[writer].fft;
            if (fusion.prologue || fusion.earlier) join(writer, group, operand);
        }
        const auto readers = readers_.find(fft.first_result);
        if (readers != readers_.end() && can_join(group, readers->second[0], fft.first_result)) {
            const int reader = readers->second[0];
            fusion.epilogue = as_epilogue(nest_of(reader), fft, terms_of(fusion));
            if (fusion.epilogue) join(std::exchange(group, reader), reader, fft.first_result);
        }
        if (terms_of(fusion) == 0) return;
        groups_[group].built.nest.terms.clear();
        groups_[group].fft = std::make_shared<FftFusion>(std::move(fusion));
    }

    static std::ptrdiff_t terms_of(const FftFusion& fusion) {
        return (fusion.prologue ? std::ssize(fusion.prologue->terms) : 0) +
               (fusion.epilogue ? std::ssize(fusion.epilogue->terms) : 0) +
               (fusion.earlier ? terms_of(*fusion.earlier) : 0);
    }

    bool can_precede(const FusedGroup& group, const Operation& fft) const {
        if (target_.processor != Processor::gpu || !group.fft || group.fft->earlier ||
            !group.fft->epilogue)
            return false;
        const Operation& first = program_.operations[group.fft->operation];
        const DType dtype = program_.type(fft.operands[0]).dtype;
        const Dims& shape = program_.type(fft.operands[0]).shape;
        const auto has_same_rows = [&](ValueId value) {
            return program_.type(value).dtype == dtype &&
                   known_equal(program_.type(value).shape, shape);
        };
        return is_complex(dtype) && known_equal(shape[inner_axis], 1) &&
               has_same_rows(first.operands[0]) && has_same_rows(first.first_result) &&
               std::ranges::count_if(group.fft->epilogue->terms, &Term::writes) == 1 &&
               fits_one_group(shape[length_axis].value(), real_like(dtype), target_);
    }

    // Whether `link` need not be stored, and all that `early` reads lasts until `late` runs.
    // The two bindings of `link` leave room for those of an FFT's own.
    bool can_join(int early, int late, ValueId link) const {
        const auto is_overwritten = [&](const NestBuffer& x) {
            return program_.overwriter_of(x.value).has_value();
        };
        return !groups_[late].fft && !outputs_.contains(link) && readers_.at(link).size() == 1 &&
               !is_update(last_of(early).primitive) && !is_update(last_of(late).primitive) &&
               std::ranges::none_of(nest_of(early).buffers, is_overwritten) &&
               last_of(early).origin.numerics.rounds_like(last_of(late).origin.numerics) &&
               std::ssize(nest_of(early).buffers) + std::ssize(nest_of(late).buffers) <=
                   target_.max_buffers;
    }

    void join(int early, int late, ValueId link) {
        const FusedGroup first = std::exchange(groups_[early], {});
        FusedGroup& joined = groups_[late];
        std::set operations(first.built.operations.begin(), first.built.operations.end());
        operations.insert(joined.built.operations.begin(), joined.built.operations.end());
        joined.built.operations.assign(operations.begin(), operations.end());
        for (const NestBuffer& buffer : first.built.nest.buffers) {
            joined.built.nest.add(buffer);
            if (!buffer.is_written) std::ranges::replace(readers_[buffer.value], early, late);
        }
        std::erase_if(joined.built.nest.buffers,
                      [&](const NestBuffer& x) { return x.value == link; });
        joined.reasons.erase(link);
    }

    // Whether it is cheap, and each of its points stores its own element of each result.
    static bool is_light_map(const Nest& nest) {
        const Index own = Index::variable(parallel, nest.extents[parallel]);
        const auto suits = [&](const Term& term) {
            if (term.kind == Term::Kind::call) return !term.function->has_loops;
            if (term.writes()) return term.kind == Term::Kind::store && term.index == own;
            return term.kind != Term::Kind::reduce && term.kind != Term::Kind::position;
        };
        return !nest.terms.empty() && nest.matrices == Nest::Matrices::none && !nest.has(reduced) &&
               std::ranges::all_of(nest.terms, suits) &&
               nest.cost_of_terms() <= max_cost_beside_fft;
    }

    // Whether neighbouring lanes of the FFT would access neighbours in memory. If not, the nest is
    // better left to its own schedule, which transposes tiles and peels borders.
    bool follows_lanes(const Nest& nest, DType dtype) const {
        const bool is_on_cpu = target_.processor == Processor::cpu;
        const bool has_pairs = !is_complex(dtype);
        const int lanes =
            inner_variable(has_pairs || !nest.has(inner_axis) ? length_axis : inner_axis);
        const auto is_near = [&](const Index::Term& part) {
            const graph::Digit& digit = part.digit;
            bool varies = digit.is_of(lanes);
            if (digit.nested) digit.nested->for_each_variable([&](int x) { varies |= x == lanes; });
            if (!varies) return true;
            if (digit.nested || !digit.is_lowest() || digit.wraps()) {
                if (is_on_cpu) return false;
                if (!digit.is_lowest()) return true;
            }
            return part.is_contiguous() || known_equal(part.scale, 2);
        };
        return std::ranges::all_of(nest.terms, [&](const Term& term) {
            if (term.kind == Term::Kind::coordinate) return !is_on_cpu;
            return !term.accesses_memory() || std::ranges::all_of(term.index.terms(), is_near);
        });
    }

    std::optional<Nest> as_prologue(const Nest& nest, const Operation& fft) const {
        const graph::TensorType& type = program_.type(fft.operands[0]);
        if (!is_light_map(nest) || std::ranges::count_if(nest.terms, &Term::writes) != 1)
            return std::nullopt;
        Nest prologue = subdivided(nest, type.shape, {});
        return follows_lanes(prologue, type.dtype) ? std::optional(prologue) : std::nullopt;
    }

    std::optional<Nest> as_epilogue(const Nest& nest, const Operation& fft,
                                    std::ptrdiff_t earlier_terms) const {
        const graph::TensorType& type = program_.type(fft.first_result);
        const auto& [outer, length, inner] = std::tie(type.shape[0], type.shape[1], type.shape[2]);
        if (!is_light_map(nest) || earlier_terms + std::ssize(nest.terms) > max_terms(target_) ||
            !known_multiple(nest.extents[parallel], outer * inner))
            return std::nullopt;
        const auto kept = small_value(nest.extents[parallel] / (outer * inner), length.value());
        if (!kept) return std::nullopt;

        Nest epilogue = subdivided(nest, {outer, *kept, inner}, {});
        const Index own = counter_of(outer_axis, outer) * (length * inner) +
                          counter_of(length_axis, *kept) * inner + counter_of(inner_axis, inner);
        const auto loads_another_element = [&](const Term& term) {
            return term.kind == Term::Kind::load &&
                   nest.buffers[term.buffer].value == fft.first_result && term.index != own;
        };
        if (std::ranges::any_of(epilogue.terms, loads_another_element) ||
            !follows_lanes(epilogue, type.dtype))
            return std::nullopt;
        return epilogue;
    }

    const Program& program_;
    const Target& target_;
    std::vector<FusedGroup> groups_;
    std::map<ValueId, int> writer_;
    std::map<ValueId, std::vector<int>> readers_;
    std::set<ValueId> outputs_;
};

}  // namespace

std::vector<FusedGroup> fuse_into_ffts(const Program& program, std::vector<FusedGroup> groups,
                                       const Target& target) {
    const auto is_fft = [](const Operation& x) { return graph::is<graph::Fft>(x.primitive); };
    if (std::ranges::none_of(program.operations, is_fft)) return groups;
    return FftFuser(program, std::move(groups), target).run();
}

}  // namespace fusile::schedule
