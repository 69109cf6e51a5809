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
// A CPU that writes more distant pieces than this at once evicts each one's lines with the others'.
constexpr int max_streams = 4;
// What wraps round is read one element at a time. That is too dear if it is longer than the first
// number, and more than one part of its row in the second.
constexpr std::int64_t min_wide_roll = 16;
constexpr std::int64_t wide_roll_share = 32;
// Following more ops back from each value would make a long program quadratic.
constexpr std::size_t max_ops_followed = 64;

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
                                      : is<Slice>(primitive)         ? for_slice(operation)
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

    // A Concat that is only taken apart again need not be made, however many pieces it has.
    Replacement for_slice(const Operation& slice) const {
        const Operation& concat = program_.producer(slice.operands[0]);
        if (!is<Concat>(concat.primitive) || std::ssize(concat.operands) <= most_pieces())
            return nullptr;
        const Slice& region = std::get<Slice>(slice.primitive);
        if (std::ranges::count(region.steps, 1) != std::ssize(region.steps)) return nullptr;
        const int axis = std::get<Concat>(concat.primitive).axis;
        Dim start = 0;
        for (const ValueId piece : concat.operands) {
            const Dims& shape = program_.type(piece).shape;
            if (known_equal(region.starts[axis], start) &&
                known_equal(shape, program_.type(slice.first_result).shape))
                return [piece](Builder& out) { return out[piece]; };
            start += shape[axis];
        }
        return nullptr;
    }

    int most_pieces() const { return std::min(max_pieces, target_.max_buffers - other_buffers); }

    Replacement for_concat(const Operation& concat) const {
        const int axis = std::get<Concat>(concat.primitive).axis;
        const auto count = std::ssize(concat.operands);
        const std::ptrdiff_t most = most_pieces();
        const bool are_alike = is_even(program_, concat);
        const bool are_fine = are_alike && has_short_stretches(program_, concat);
        const bool has_many_streams = target_.processor == Processor::cpu && count > max_streams &&
                                      !are_fine && !pieces_share_work(concat);
        if (count <= most &&
            (!is_large_and_stored(concat.first_result) || (are_alike && !has_many_streams)))
            return nullptr;
        return [&concat, axis, count, batch = are_fine ? most : 1,
                type = program_.type(concat.first_result)](Builder& out) {
            std::vector<ValueId> batches;
            for (std::ptrdiff_t first = 0; first < count; first += batch) {
                std::vector<ValueId> pieces;
                for (auto i = first; i < std::min(first + batch, count); ++i)
                    pieces.push_back(out[concat.operands[i]]);
                TensorType joined = out.type(pieces[0]);
                joined.shape[axis] *= std::ssize(pieces);
                batches.push_back(pieces.size() == 1 ? pieces[0]
                                                     : out.add(Concat{axis}, pieces, joined));
            }
            return written_apart(out, batches, axis, type);
        };
    }

    // Whether the first two pieces read the same elements, or compute the same.
    bool pieces_share_work(const Operation& concat) const {
        const Dim size = program_.type(concat.operands[0]).size();
        const std::vector<ValueId> first = inlined_into(concat.operands[0]);
        return std::ranges::any_of(inlined_into(concat.operands[1]), [&](ValueId value) {
            const Primitive& primitive = program_.producer(value).primitive;
            return std::ranges::count(first, value) != 0 && !is<Constant, Expand>(primitive) &&
                   (is<Elementwise, Map>(primitive) ||
                    known_equal(program_.type(value).size(), size));
        });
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
        if (can_overwrite && std::ranges::count(inlined_into(values), base) == 0) return nullptr;
        return [&update, &region, type = program_.type(update.first_result)](Builder& out) {
            return out.add(Pad{region.starts}, {out[update.operands[1]], out[update.operands[0]]},
                           type);
        };
    }

    // The nearest of the values that the kernel of `value` would compute or read.
    std::vector<ValueId> inlined_into(ValueId value) const {
        std::vector<ValueId> found = {value};
        for (std::size_t i = 0; i < found.size() && i < max_ops_followed; ++i) {
            const Operation& operation = program_.producer(found[i]);
            if (is_worth_storing(operation.primitive) ||
                std::ssize(operation.operands) > max_pieces)
                continue;
            for (const ValueId operand : operation.operands) {
                if (std::ranges::count(found, operand) == 0) found.push_back(operand);
            }
        }
        return found;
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
