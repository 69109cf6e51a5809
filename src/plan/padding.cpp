#include "plan/padding.hpp"

#include <algorithm>
#include <bit>

#include "base/types/dtype.hpp"
#include "base/types/shape.hpp"

namespace fusile::runtime {
namespace {

// So fine a rounding seldom adds a tile to a product.
constexpr std::int64_t roundings_per_doubling = 8;
// A GPU does this many multiplications in the time that a recording saves on one launch.
constexpr double max_padding_work = 1 << 26;

class PaddingCheck {
public:
    PaddingCheck(const LoweredPlan& plan, std::span<const std::int64_t> exact,
                 std::span<const std::int64_t> padded)
        : plan_(plan), exact_(exact), padded_(padded) {}

    bool passes() const {
        bool is_right = std::ranges::all_of(plan_.places, [&](const LoweredPlan::Place& place) {
            return padded_[place.bytes] >= exact_[place.bytes];
        });
        for_each_instruction(plan_.code, [&](const code::Instruction& x) {
            if (const auto* call = std::get_if<code::Call>(&x.action)) is_right &= can_pad(*call);
            // A slot of a temporary could get the memory of a result.
            is_right &= !std::holds_alternative<code::Swap>(x.action);
        });
        return is_right;
    }

private:
    bool can_pad(const code::Call& step) const {
        const auto at = [&](std::span<const std::int64_t> registers) {
            return map_sizes(plan_.calls[step.call],
                             [&](code::Register x) { return registers[x]; });
        };
        const LibraryCall exact = at(exact_);
        const LibraryCall padded = at(padded_);
        if (exact == padded) return true;
        if (!std::holds_alternative<MatmulCall>(exact)) return false;

        MatmulCall x = std::get<MatmulCall>(exact);
        const auto& wanted = std::get<MatmulCall>(padded);
        const std::int64_t added_rows = wanted.rows - x.rows;
        const std::int64_t element = bytes_of(x.dtype);
        const bool fills_result =
            exact_[plan_.places[step.slots.back()].bytes] == x.rows * x.columns * element;
        x.rows = wanted.rows;
        // One matrix has no use for a stride to the next.
        x.left.batch_stride = wanted.left.batch_stride;
        return x == wanted && x.batches == 1 && !x.left.is_column_major && added_rows > 0 &&
               fills_result &&
               static_cast<double>(added_rows * x.columns) * static_cast<double>(x.k) <=
                   max_padding_work &&
               has_room(step.slots[0],
                        (x.left.offset + (x.rows - 1) * x.left.line_stride + x.k) * element) &&
               has_room(step.slots.back(), x.rows * x.columns * element) &&
               (!x.has_addend || has_room(step.slots.end()[-2], x.rows * x.columns * element));
    }

    bool has_room(int slot, std::int64_t bytes) const {
        const LoweredPlan::Place& place = plan_.places[slot];
        return place.buffer >= plan_.first_temporary && padded_[place.bytes] >= bytes;
    }

    const LoweredPlan& plan_;
    std::span<const std::int64_t> exact_;
    std::span<const std::int64_t> padded_;
};

}  // namespace

std::optional<std::vector<std::int64_t>> padded_registers(const LoweredPlan& plan,
                                                          std::span<const std::int64_t> registers) {
    if (plan.padding_limits.empty()) return std::nullopt;
    std::vector<std::int64_t> symbols;
    for (const std::int64_t limit : plan.padding_limits) {
        const std::int64_t value = registers[symbols.size()];
        const auto magnitude = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(value));
        symbols.push_back(std::min(
            round_up(value, std::max<std::int64_t>(magnitude / roundings_per_doubling, 1)), limit));
    }
    std::vector<std::int64_t> padded;
    if (!plan.sizes.run(symbols, padded) || !PaddingCheck(plan, registers, padded).passes())
        return std::nullopt;
    return padded;
}

}  // namespace fusile::runtime
