// A Pad or a Concat is read in place, and an update writes only its own region. This pass picks
// the form that moves less memory.

#include "base/sizes/estimate.hpp"
#include "graph/ir/pieces.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/replacing.hpp"

namespace fusile::graph {
namespace {

// A kernel that reads a Concat may have to load every piece, so the pieces must be few.
constexpr int max_pieces = 16;
// Besides the pieces, it needs buffers for two results and the status words.
constexpr int other_buffers = 3;
// Below this size, one kernel that chooses among uneven pieces beats a launch for each.
constexpr std::int64_t min_bytes_written_apart = 256 << 10;
// What wraps round is read one element at a time. That is too dear if it is longer than the first
// number, and more than one part of its row in the second.
constexpr std::int64_t min_wide_roll = 16;
constexpr std::int64_t wide_roll_share = 32;
// Following more ops back from each update would make a long program quadratic.
constexpr std::size_t max_ops_behind_update = 64;

ValueId written_apart(Builder& out, const std::vector<ValueId>& pieces, int axis,
                      const TensorType& type) {
    ValueId joined = out.add(Empty{}, {}, type);
    Slice region{Dims(type.shape.size()), Shape(type.shape.size(), 1)};
    for (const ValueId piece : pieces) {
        joined = out.add(UpdateSlice{region}, {joined, piece}, type);
        region.starts[axis] += out.type(piece).shape[axis];
    }
    return joined;
}

class FormChooser {
public:
    FormChooser(const Program& program, const Target& target)
        : program_(program), target_(target), is_stored_(program.values.size()) {
        for (const ValueId output : program.outputs) is_stored_[output] = true;
    }

    // It goes backwards, so that it knows which values must end in memory.
    Replacements run() {
        for (auto number = static_cast<int>(program_.operations.size()); number-- > 0;) {
            const Operation& operation = program_.operations[number];
            const Primitive& primitive = operation.primitive;
            Replacement replacement = is<Concat>(primitive)          ? for_concat(operation)
                                      : is_roll(program_, operation) ? for_roll(operation)
                                      : is<UpdateSlice>(primitive)   ? for_update(operation)
                                                                     : nullptr;
            if (is_opaque(primitive) || (is<Concat>(primitive) && replacement) ||
                (is_view(primitive) && is_stored_[operation.first_result])) {
                for (const ValueId operand : operation.operands) is_stored_[operand] = true;
            } else if (is_update(primitive) && !replacement) {
                is_stored_[operation.operands[0]] = true;
            }
            if (replacement) changes_[number] = std::move(replacement);
        }
        return std::move(changes_);
    }

private:
    bool is_large_and_stored(ValueId value) const {
        return is_stored_[value] &&
               Estimate(program_.type(value).bytes()) >= min_bytes_written_apart;
    }

    Replacement for_concat(const Operation& concat) const {
        const bool has_many =
            std::ssize(concat.operands) > std::min(max_pieces, target_.max_buffers - other_buffers);
        if (!has_many && (!is_large_and_stored(concat.first_result) || is_even(program_, concat)))
            return nullptr;
        return [&concat, type = program_.type(concat.first_result)](Builder& out) {
            std::vector<ValueId> pieces;
            for (const ValueId piece : concat.operands) pieces.push_back(out[piece]);
            return written_apart(out, pieces, std::get<Concat>(concat.primitive).axis, type);
        };
    }

    // A wide roll of the last axis becomes two slices, which are both read in vectors.
    Replacement for_roll(const Operation& roll) const {
        const TensorType& type = program_.type(roll.first_result);
        const Dim& shift = std::get<Pad>(roll.primitive).before.back();
        const Dim& extent = type.shape.back();
        if (Estimate(magnitude(shift)) <= min_wide_roll) return nullptr;
        const Dim moved = (shift % extent + extent) % extent;
        if (wide_roll_share * Estimate::min(moved, extent - moved) <= extent || is_zero(moved))
            return nullptr;
        const bool is_apart =
            is_large_and_stored(roll.first_result) && !known_equal(2 * moved, extent);
        return [&roll, &type, &extent, moved, is_apart](Builder& out) {
            Pad others = std::get<Pad>(roll.primitive);
            others.before.back() = 0;
            ValueId x = out[roll.operands[0]];
            if (!known_equal(others.before, Dims(type.shape.size())))
                x = out.add(others, {x}, type);
            const auto part = [&](const Dim& start, const Dim& length) {
                Slice slice{Dims(type.shape.size()), Shape(type.shape.size(), 1)};
                TensorType narrowed = type;
                slice.starts.back() = start;
                narrowed.shape.back() = length;
                return out.add(slice, {x}, narrowed);
            };
            const std::vector pieces = {part(extent - moved, moved), part(0, extent - moved)};
            const int axis = static_cast<int>(type.shape.size()) - 1;
            return is_apart ? written_apart(out, pieces, axis, type)
                            : out.add(Concat{axis}, pieces, type);
        };
    }

    // An update that would first have to copy or fill its base is a Pad, with the base as its fill.
    Replacement for_update(const Operation& update) const {
        const Slice& region = std::get<UpdateSlice>(update.primitive).region;
        const ValueId base = program_.before_reshapes(update.operands[0]);
        const ValueId values = update.operands[1];
        const Primitive& source = program_.producer(base).primitive;
        if (is<Empty>(source) || region.steps != Shape(region.steps.size(), 1) ||
            2 * Estimate(program_.type(values).size()) <= program_.type(base).size())
            return nullptr;
        const bool can_overwrite =
            is<Input>(source) ? std::get<Input>(source).is_writable : owns_its_buffers(source);
        if (can_overwrite && !is_computed_from(values, base)) return nullptr;
        return [&update, &region, type = program_.type(update.first_result)](Builder& out) {
            return out.add(Pad{region.starts}, {out[update.operands[1]], out[update.operands[0]]},
                           type);
        };
    }

    // Whether the kernel that computes `value` would read `source`.
    bool is_computed_from(ValueId value, ValueId source) const {
        std::vector<ValueId> found = {value};
        for (std::size_t i = 0; i < found.size() && i < max_ops_behind_update; ++i) {
            if (found[i] == source) return true;
            const Operation& operation = program_.producer(found[i]);
            if (!is_worth_storing(operation.primitive))
                found.insert(found.end(), operation.operands.begin(), operation.operands.end());
        }
        return false;
    }

    const Program& program_;
    const Target& target_;
    std::vector<bool> is_stored_;  // by value
    Replacements changes_;
};

}  // namespace

Program choose_piecewise_forms(Program program, const Target& target) {
    const Replacements changes = FormChooser(program, target).run();
    return replaced(std::move(program), changes);
}

}  // namespace fusile::graph
