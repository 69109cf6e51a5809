#include "schedule/fusion/loop_body.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "schedule/fusion/access.hpp"
#include "schedule/fusion/roots.hpp"

namespace fusile::schedule {
namespace {

using graph::is;
using Kind = Term::Kind;

// The kernel of a longer body would take too long to compile.
constexpr std::size_t max_loop_stages = 96;

ValueId before_views_and_copies(const Program& program, ValueId value) {
    while (is_view(program.producer(value).primitive) ||
           is<graph::Copy>(program.producer(value).primitive))
        value = program.producer(value).operands[0];
    return value;
}

// Whether a pass leaves this carried value as it is wherever the mask's flags are off.
bool is_masked_by(const Program& body, ValueId carried, ValueId mask) {
    ValueId next = body.before_reshapes(body.outputs[carried]);
    if (next == carried) return true;
    if (is<graph::Copy>(body.producer(next).primitive))
        next = body.before_reshapes(body.producer(next).operands[0]);
    const Operation& last = body.producer(next);
    const auto* elementwise = std::get_if<graph::Elementwise>(&last.primitive);
    if (elementwise == nullptr) return false;
    const auto is_old = [&](ValueId value) { return body.before_reshapes(value) == carried; };
    if (elementwise->op == ir::Op::bit_and)
        return carried == mask && std::ranges::any_of(last.operands, is_old);
    return elementwise->op == ir::Op::select && is_old(last.operands[2]) &&
           before_views_and_copies(body, last.operands[0]) == mask;
}

// The carried flags of a loop that goes on while any is set, and changes nothing where they are
// not.
std::optional<ValueId> mask_of(const Program& body) {
    const Operation& any = body.producer(body.before_reshapes(body.outputs[0]));
    const auto* reduce = std::get_if<graph::Reduce>(&any.primitive);
    if (reduce == nullptr || reduce->combiner->op != ir::Op::maximum ||
        body.type(any.operands[0]).dtype != bool_)
        return std::nullopt;
    const auto is_read = [&](const Operation& reader) {
        return !is<graph::Reshape>(reader.primitive) &&
               std::ranges::any_of(reader.operands, [&](ValueId operand) {
                   return body.before_reshapes(operand) == any.first_result;
               });
    };
    const auto flags = std::ranges::find(body.outputs, body.before_reshapes(any.operands[0]),
                                         [&](ValueId x) { return body.before_reshapes(x); });
    if (flags == body.outputs.end() || std::ranges::any_of(body.operations, is_read))
        return std::nullopt;
    const auto mask = static_cast<ValueId>(flags - body.outputs.begin());
    for (ValueId carried = 1; carried < std::ssize(body.outputs); ++carried) {
        if (!is_masked_by(body, carried, mask)) return std::nullopt;
    }
    return mask;
}

class LoopBuilder {
public:
    LoopBuilder(const graph::Control& control, const Program& body, const Target& target)
        : control_(control), body_(body), target_(target) {}

    std::optional<BuiltLoop> build() && {
        const bool is_counted = control_.kind == graph::Control::Kind::counted;
        const std::optional<ValueId> mask = is_counted ? std::nullopt : mask_of(body_);
        if (mask) built_.any_flag = body_.values[body_.before_reshapes(body_.outputs[0])].operation;
        if (!try_to_add_roots()) return std::nullopt;
        for (ValueId carried = mask ? 1 : 0; carried < control_.carried; ++carried) carry(carried);

        SequentialNest& loop = built_.nest;
        for (const Nest& stage : stages_) loop.stages.push_back(on_tensors(stage));
        if (is_counted) {
            loop.count = control_.count;
            loop.counter = counter_of(body_);
        } else {
            loop.condition = tensor_of(mask.value_or(0));
        }
        built_.operations = {operations_.begin(), operations_.end()};
        return std::move(built_);
    }

private:
    bool try_to_add_roots() {
        if (std::ranges::any_of(body_.operations, graph::is_opaque, &Operation::primitive))
            return false;
        std::set<int> roots;
        for (const FusionRoot& root : find_fusion_roots(body_, target_, true))
            roots.insert(root.operation);
        if (built_.any_flag) roots.erase(*built_.any_flag);
        if (roots.empty() || roots.size() > max_loop_stages) return false;

        for (const int root : roots) {
            const Operation& operation = body_.operations[root];
            operations_.insert(root);
            std::vector<ValueId> results(operation.result_count);
            std::iota(results.begin(), results.end(), operation.first_result);
            const auto is_loaded = [&](int other) {
                return other != root &&
                       (roots.contains(other) || is_in_memory(body_.operations[other].primitive));
            };
            const std::vector<int> alone = {root};
            NestRequest request{body_, alone, results, is_loaded};
            request.flattens_scatter = true;
            auto built = std::get<BuiltNest>(build_nest(request, target_));
            operations_.insert(built.operations.begin(), built.operations.end());
            built.nest.owns_its_writes = has_distinct_writes(operation);
            stages_.push_back(std::move(built.nest));
        }
        return true;
    }

    bool has_distinct_writes(const Operation& operation) const {
        const auto* scatter = std::get_if<graph::Scatter>(&operation.primitive);
        return scatter == nullptr || scatter->merge == graph::Merge::replace ||
               known_equal(body_.type(operation.operands[1]).shape[scatter->axis], 1);
    }

    bool accesses(const Nest& stage, const Term& term, ValueId owner) const {
        return term.accesses_memory() && body_.owner_of(stage.buffers[term.buffer].value) == owner;
    }

    // Whether the next value can be written over the current one, as soon as it is computed.
    bool may_overwrite(ValueId current, ValueId next) const {
        bool is_overwritten = false;
        for (const Nest& stage : stages_) {
            const Term& last = stage.terms.back();
            const bool writes_once = !stage.has(Kind::reduce) && last.kind == Kind::store &&
                                     std::ranges::count_if(stage.terms, &Term::writes) == 1;
            const bool writes_next = std::ranges::any_of(
                stage.terms, [&](const Term& term) { return accesses(stage, term, next); });
            const auto is_too_late = [&](const Term& term) {
                return accesses(stage, term, current) &&
                       (is_overwritten ||
                        (writes_next && (!writes_once || term.index != last.index)));
            };
            if (std::ranges::any_of(stage.terms, is_too_late)) return false;
            is_overwritten |= writes_next;
        }
        return true;
    }

    void carry(ValueId current) {
        const ValueId output = body_.before_reshapes(body_.outputs[current]);
        const ValueId next = body_.owner_of(output);
        if (output == current) return;
        roles_[current] = next == current ? LoopTensor::Role::updated : LoopTensor::Role::state;
        if (next == current) return;
        if (may_overwrite(current, next)) {
            homes_[next] = current;
            return;
        }
        stages_.push_back(copy_of(next, current));
    }

    Nest copy_of(ValueId source, ValueId destination) const {
        const graph::TensorType& type = body_.type(source);
        Nest copy;
        copy.extents[parallel] = type.size();
        copy.owns_its_writes = true;
        const Index element = Index::variable(parallel, type.size());
        const int value =
            copy.add({.kind = Kind::load,
                      .dtype = type.dtype,
                      .index = element,
                      .buffer = copy.add(NestBuffer{source, type.dtype, type.size()})});
        copy.add({.kind = Kind::store,
                  .dtype = type.dtype,
                  .inputs = {value},
                  .index = element,
                  .buffer = copy.add(NestBuffer{destination, type.dtype, type.size(), true})});
        return copy;
    }

    int tensor_of(ValueId value) {
        ValueId owner = body_.owner_of(value);
        if (homes_.contains(owner)) owner = homes_.at(owner);
        std::vector<LoopTensor>& tensors = built_.nest.tensors;
        const auto found = std::ranges::find(tensors, owner, &LoopTensor::value);
        if (found != tensors.end()) return static_cast<int>(found - tensors.begin());
        const LoopTensor::Role role = roles_.contains(owner) ? roles_.at(owner)
                                      : is<graph::Input>(body_.producer(owner).primitive)
                                          ? LoopTensor::Role::constant
                                          : LoopTensor::Role::temporary;
        tensors.push_back({owner, body_.type(owner), role});
        return static_cast<int>(tensors.size()) - 1;
    }

    // Names the stage's buffers by their tensors, and gives it its row loop.
    Nest on_tensors(const Nest& source) {
        Nest stage = source;
        stage.buffers.clear();
        for (Term& term : stage.terms) {
            if (!term.accesses_memory()) continue;
            NestBuffer buffer = source.buffers[term.buffer];
            buffer.value = tensor_of(buffer.value);
            term.buffer = stage.add(buffer);
            stage.buffers[term.buffer].is_written |= term.writes();
        }
        stage.add_loop(1);
        return stage;
    }

    const graph::Control& control_;
    const Program& body_;
    const Target& target_;
    BuiltLoop built_;
    std::vector<Nest> stages_;  // whose buffers are still values of the body
    std::set<int> operations_;
    std::map<ValueId, LoopTensor::Role> roles_;  // of the carried values that change
    std::map<ValueId, ValueId> homes_;           // of next values that overwrite the current ones
};

}  // namespace

std::optional<int> counter_of(const Program& body) {
    for (int number = 0; number < std::ssize(body.operations); ++number) {
        const auto* constant = std::get_if<graph::Constant>(&body.operations[number].primitive);
        if (constant != nullptr && constant->argument) return number;
    }
    return std::nullopt;
}

std::optional<BuiltLoop> build_loop_body(const graph::Control& control, const Program& body,
                                         const Target& target) {
    return LoopBuilder(control, body, target).build();
}

}  // namespace fusile::schedule
