#include "ops/sorting_network.hpp"

#include <bit>

#include <fusile/joining.hpp>
#include <fusile/views.hpp>

#include "base/sizes/estimate.hpp"
#include "base/types/dtype.hpp"
#include "kernel/dsl/control.hpp"
#include "kernel/dsl/function.hpp"

namespace fusile {
namespace {

// A longer row does not fit the registers.
constexpr std::int64_t max_network_inputs = 32;
// Each length is a kernel of its own, which fewer rows would not pay for.
constexpr std::int64_t min_network_rows = 2048;

class SortingNetwork {
public:
    using Expr = lang::Expr;
    using Wires = std::vector<Expr>;

    explicit SortingNetwork(bool is_descending) : is_descending_(is_descending) {}

    Wires values(const Wires& keys) const {
        if (!is_float(keys[0].dtype())) return merge_exchange(keys);
        // Stability shows only in keys that tie but differ, which are NaNs and signed zeros.
        Expr needs_stability = false;
        for (const Expr key : keys) {
            const DType word = signed_like(key.dtype());
            needs_stability = needs_stability || lang::isnan(key) ||
                              lang::bitcast(key, word) == lang::constant(Number::lowest(word));
        }
        const Wires sorted = merge_exchange(keys);
        const std::vector<lang::Variable> results(sorted.begin(), sorted.end());
        lang::when(needs_stability, [&] { assign(results, transposition(keys, keys.size())); });
        return values_of(results);
    }

    Wires values_and_order(Wires keys) const {
        const std::size_t count = keys.size();
        for (std::size_t i = 0; i < count; ++i) keys.push_back(lang::constant(i, int32));
        return transposition(keys, count);
    }

private:
    // Batcher's network (Knuth's algorithm 5.2.2M). It is short, but not stable.
    Wires merge_exchange(Wires keys) const {
        const std::size_t top = std::bit_ceil(keys.size()) / 2;
        for (std::size_t bit = top; bit > 0; bit /= 2) {
            const auto exchange_all = [&](std::size_t distance, std::size_t side) {
                for (std::size_t i = 0; i + distance < keys.size(); ++i) {
                    if ((i & bit) == side) exchange(keys[i], keys[i + distance]);
                }
            };
            exchange_all(bit, 0);
            for (std::size_t far = top; far > bit; far /= 2) exchange_all(far - bit, bit);
        }
        return keys;
    }

    void exchange(Expr& first, Expr& second) const {
        // These selects are one instruction each, whereas a float's minimum also looks for NaN.
        const bool selects = is_float(first.dtype());
        const Expr low =
            selects ? lang::select(first < second, first, second) : lang::minimum(first, second);
        const Expr high =
            selects ? lang::select(second < first, first, second) : lang::maximum(first, second);
        first = is_descending_ ? high : low;
        second = is_descending_ ? low : high;
    }

    // Odd-even transposition sort, which is stable because it swaps only neighbours. The wires
    // after the `count` keys move with them.
    Wires transposition(const Wires& given, std::size_t count) const {
        const std::vector<lang::Variable> state(given.begin(), given.end());
        lang::loop(lang::constant(0, int32), count, 2, [&](Expr /*round*/) {
            Wires wires = values_of(state);
            for (const std::size_t parity : {0, 1}) {
                for (std::size_t i = parity; i + 1 < count; i += 2) {
                    const Expr swaps = precedes(wires[i + 1], wires[i]);
                    for (std::size_t wire = i; wire < wires.size(); wire += count) {
                        const Expr first = lang::select(swaps, wires[wire + 1], wires[wire]);
                        wires[wire + 1] = lang::select(swaps, wires[wire], wires[wire + 1]);
                        wires[wire] = first;
                    }
                }
            }
            assign(state, wires);
        });
        return values_of(state);
    }

    Expr precedes(Expr a, Expr b) const {
        if (!is_float(a.dtype())) return is_descending_ ? a > b : a < b;
        return !(is_descending_ ? a <= b : a >= b) && !lang::isnan(a);
    }

    bool is_descending_;
};

std::shared_ptr<const ir::Function> network_function(DType dtype, std::int64_t count,
                                                     bool is_descending, bool wants_order) {
    const SortingNetwork network(is_descending);
    ir::Function function =
        *lang::trace_function(std::vector(count, dtype), [&](std::span<const lang::Expr> row) {
            const SortingNetwork::Wires keys(row.begin(), row.end());
            return wants_order ? network.values_and_order(keys) : network.values(keys);
        });
    // Its one loop is short whatever the keys, so it needs no watching and has a known cost.
    function.has_loops = false;
    function.cost = static_cast<double>(count) * static_cast<double>(wants_order ? 3 * count : 8);
    return std::make_shared<ir::Function>(std::move(function));
}

}  // namespace

bool suits_sorting_network(const Dims& shape) {
    // The length is tested last, because reading its value specialises the plan to it.
    return Estimate(element_count(shape)) >= Estimate(shape.back() * min_network_rows) &&
           small_value(shape.back(), max_network_inputs).value_or(0) > 1;
}

std::vector<Tensor> sort_by_network(const Call& call, const Tensor& x, bool is_descending,
                                    bool wants_order) {
    const std::int64_t count = x.dim(-1).value();
    const DType key = is_narrow_float(x.dtype()) ? float32 : x.dtype() == bool_ ? uint8 : x.dtype();
    const auto function = network_function(key, count, is_descending, wants_order);
    std::vector<Tensor> columns;
    for (std::int64_t i = 0; i < count; ++i) columns.push_back(call.cast(narrow(x, -1, i, 1), key));

    const auto joined = [&](int first, DType dtype) {
        std::vector<Tensor> results;
        for (int result = first; result < first + count; ++result) {
            const Tensor column = call.add(graph::Map{function, result}, columns,
                                           {{function->results[result], columns[0].dims()}});
            results.push_back(call.cast(column, dtype));
        }
        return concat(results, -1);
    };
    if (!wants_order) return {joined(0, x.dtype())};
    return {joined(0, x.dtype()), joined(static_cast<int>(count), int64)};
}

}  // namespace fusile
