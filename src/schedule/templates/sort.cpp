// A merge sort of rows. Each thread sorts a short run in registers, a group merges those into a
// tile in shared memory, and each later pass merges neighbouring stretches of tiles. Every merge is
// divided evenly along its merge path (Green, McColl and Bader, 2012). The sort is stable, compares
// keys of any dtype, and needs nothing of a device but barriers.

#include <algorithm>
#include <bit>
#include <limits>

#include "kernel/dsl/trace.hpp"
#include "schedule/templates/template_op.hpp"

namespace fusile::schedule {
namespace {

using lang::Expr;

// Longer runs amortise the search for the merge path better, but take more registers. Odd lengths
// avoid bank conflicts in shared memory.
constexpr int run_of_keys = 15;
constexpr int run_of_pairs = 11;
// Sorting a few keys takes no time either way, and a short run compiles several times faster.
constexpr int run_of_few = 3;
constexpr std::int64_t few_keys = 768;

struct SortTiling {
    SortTiling(const TemplateOp& op, const graph::Sort& sort)
        : length(op.layout(0).shape.back()),
          rows(op.results()[0].size / length),
          key(in_whole_words(op.results()[0].dtype)),
          is_descending(sort.is_descending),
          group_size(cooperating_group_size(op.target())) {
        if (op.results().size() > 1) position = index_dtype_for({length});
        const std::int64_t bytes = bytes_of(key) + (position ? bytes_of(*position) : 0);
        run = Estimate(rows * length) <= few_keys ? run_of_few
              : position                          ? run_of_pairs
                                                  : run_of_keys;
        while (run > 1 && tile() * bytes > op.target().shared_bytes) run -= 2;
        threads_per_row = 1 << room_for(ceil_log2(Dim::min(ceil_div(length, run), group_size)));
    }

    int tile() const { return group_size * run; }
    Dim tiles_per_row() const { return ceil_div(length, tile()); }

    Expr precedes(Expr a, Expr b) const {
        if (!is_float(key)) return is_descending ? a > b : a < b;
        return !(is_descending ? a <= b : a >= b) && !isnan(a);
    }

    /// A key that precedes no other.
    Number last_key() const {
        if (is_float(key)) return Number::from(std::numeric_limits<double>::quiet_NaN(), key);
        return is_descending ? Number::lowest(key) : Number::highest(key);
    }

    Dim length;
    Dim rows;
    DType key;
    std::optional<DType> position;  // set if the keys' original indices are wanted too
    bool is_descending;
    int group_size;
    int run = 1;
    int threads_per_row = 1;  // that sort one row, or one tile of it
};

/// A key, and then its position if there is one.
using Item = std::vector<Expr>;
using KeyReader = std::function<Expr(Expr)>;

/// How many of the first `count` items of the merge come from the first of two sorted sequences.
Expr find_on_path(const SortTiling& tiling, const KeyReader& first, Expr first_length,
                  const KeyReader& second, Expr second_length, Expr count) {
    const lang::Variable low(maximum(count - second_length, 0));
    const lang::Variable high(minimum(count, first_length));
    const lang::Variable running(low.get() < high.get());
    lang::repeat(running, [&] {
        const Expr middle = (low.get() + high.get()) >> 1;
        const Expr second_goes_first = tiling.precedes(second(count - 1 - middle), first(middle));
        high.set(select(second_goes_first, middle, high.get()));
        low.set(select(second_goes_first, low.get(), middle + 1));
        running.set(low.get() < high.get());
    });
    return low.get();
}

/// A group's items in shared memory.
class SharedTile {
public:
    SharedTile(const SortTiling& tiling, const Bindings& bound)
        : tiling_(tiling),
          bound_(bound),
          local_(bound.local()),
          arrays_{lang::shared_array(tiling.key, tiling.tile())} {
        if (tiling.position) arrays_.push_back(lang::shared_array(*tiling.position, tiling.tile()));
    }

    /// Fills the tile, with neighbouring threads taking neighbouring items.
    void fill(const std::function<Item(Expr)>& item_at) const {
        std::vector<Item> items;
        for (int j = 0; j < tiling_.run; ++j)
            items.push_back(item_at(local_ + j * tiling_.group_size));
        for (int j = 0; j < tiling_.run; ++j) put(local_ + j * tiling_.group_size, items[j]);
        lang::barrier();
    }

    /// Stores the tile. `place_of` gives an item's index in the results, and whether it has one.
    void drain(const std::function<std::pair<Expr, Expr>(Expr)>& place_of) const {
        for (int j = 0; j < tiling_.run; ++j) {
            const Expr at = local_ + j * tiling_.group_size;
            const auto [place, exists] = place_of(at);
            for (std::size_t i = 0; i < arrays_.size(); ++i)
                bound_.writes[i].store(place, cast(arrays_[i].load(at), bound_.writes[i].dtype()),
                                       exists);
        }
    }

    /// An odd-even transposition sort. It swaps only neighbours, so equal keys stay in order.
    void sort_own_run() const {
        std::vector<Item> items(tiling_.run);
        for (int j = 0; j < tiling_.run; ++j) {
            for (const lang::Array& array : arrays_)
                items[j].push_back(array.load(local_ * tiling_.run + j));
        }
        for (int round = 0; round < tiling_.run; ++round) {
            for (int j = round % 2; j + 1 < tiling_.run; j += 2) {
                const Item a = items[j];
                const Item b = items[j + 1];
                const Expr swaps = tiling_.precedes(b[0], a[0]);
                for (std::size_t i = 0; i < a.size(); ++i) {
                    items[j][i] = select(swaps, b[i], a[i]);
                    items[j + 1][i] = select(swaps, a[i], b[i]);
                }
            }
        }
        put_own_run(items);
    }

    /// Merges the items from `begin` to `middle` with those from there to `end`. Each thread
    /// makes the part of the result that lies in its own run.
    void merge(Expr begin, Expr middle, Expr end) const {
        const auto within = [&](Expr at) { return minimum(at, tiling_.tile() - 1); };
        const auto keys_from = [&](Expr start) {
            return [=, this](Expr i) { return arrays_[0].load(start + i); };
        };
        const Expr before = minimum(local_ * tiling_.run, end) - begin;
        const Expr taken = find_on_path(tiling_, keys_from(begin), middle - begin,
                                        keys_from(middle), end - middle, before);
        Expr left = begin + taken;
        Expr right = middle + before - taken;
        Expr left_key = arrays_[0].load(within(left));
        Expr right_key = arrays_[0].load(within(right));
        std::vector<Item> items;
        for (int j = 0; j < tiling_.run; ++j) {
            const Expr takes_right =
                right < end && (left >= middle || tiling_.precedes(right_key, left_key));
            const Expr source = select(takes_right, right, left);
            items.push_back({select(takes_right, right_key, left_key)});
            if (tiling_.position) items.back().push_back(arrays_[1].load(within(source)));
            const Expr next_key = arrays_[0].load(within(source + 1));
            left = select(takes_right, left, source + 1);
            right = select(takes_right, source + 1, right);
            left_key = select(takes_right, left_key, next_key);
            right_key = select(takes_right, next_key, right_key);
        }
        lang::barrier();
        put_own_run(items);
    }

private:
    void put(Expr at, const Item& item) const {
        for (std::size_t i = 0; i < arrays_.size(); ++i)
            arrays_[i].store(at, cast(item[i], arrays_[i].dtype()));
    }

    void put_own_run(const std::vector<Item>& items) const {
        for (int j = 0; j < tiling_.run; ++j) put(local_ * tiling_.run + j, items[j]);
        lang::barrier();
    }

    const SortTiling& tiling_;
    const Bindings& bound_;
    Expr local_;
    std::vector<lang::Array> arrays_;
};

// A tile is part of one row, or several whole rows, each padded to fill its threads' runs.
void write_tile_sort(const SortTiling& tiling, const Bindings& bound) {
    Arguments& arguments = bound.arguments;
    const Divisor tiles = arguments.divisor(tiling.tiles_per_row());
    const Divisor capacity = arguments.divisor(std::int64_t{tiling.threads_per_row} * tiling.run);
    const Expr first_row =
        tiles.quotient(bound.group()) * arguments.size(tiling.group_size / tiling.threads_per_row);
    const Expr rows = arguments.size(tiling.rows);
    const Expr length = arguments.size(tiling.length);
    const auto column_of = [&](Expr at) {
        return tiles.remainder(bound.group()) * tiling.tile() + capacity.remainder(at);
    };
    const auto place_of = [&](Expr at) {
        const Expr row = first_row + capacity.quotient(at);
        return std::pair(row * length + column_of(at), row < rows && column_of(at) < length);
    };

    const SharedTile tile(tiling, bound);
    tile.fill([&](Expr at) -> Item {
        const auto [place, exists] = place_of(at);
        const Expr key = cast(bound.reads[0].load(place, exists), tiling.key);
        return {select(exists, key, lang::constant(tiling.last_key())), column_of(at)};
    });
    tile.sort_own_run();
    lang::loop(0, arguments.size(std::countr_zero<unsigned>(tiling.threads_per_row)), 1,
               [&](Expr level) {
                   const Expr runs = arguments.literal(1) << (level & 31);
                   const Expr begin = (bound.local() & -(runs * 2)) * tiling.run;
                   tile.merge(begin, begin + runs * tiling.run, begin + runs * (2 * tiling.run));
               });
    tile.drain(place_of);
}

/// The two sorted stretches that are merged to give one tile of the result.
struct Stretches {
    Stretches(const SortTiling& tiling, std::int64_t tiles_each, Expr tile, Arguments& arguments) {
        const Divisor tiles = arguments.divisor(tiling.tiles_per_row());
        const Expr length = arguments.size(tiling.length);
        const Expr width = arguments.size(tiles_each * tiling.tile());
        const Expr column =
            (tiles.remainder(tile) & arguments.size(-2 * tiles_each)) * tiling.tile();
        first = tiles.quotient(tile) * length + column;
        first_length = minimum(length - column, width);
        second_length = minimum(length - column - first_length, width);
        before = tiles.remainder(tile) * tiling.tile() - column;
    }

    Expr second() const { return first + first_length; }

    Expr first = 0;
    Expr first_length = 0;
    Expr second_length = 0;
    Expr before = 0;  // items of the merge that precede the tile
};

void write_path_search(const SortTiling& tiling, std::int64_t tiles_each, const Bindings& bound) {
    const Expr tile = bound.group() * lang::builder().kernel().group_size + bound.local();
    lang::when(tile < bound.arguments.size(tiling.rows * tiling.tiles_per_row()), [&] {
        const Stretches stretches(tiling, tiles_each, tile, bound.arguments);
        const auto keys_from = [&](Expr start) {
            return [=, &bound](Expr i) { return bound.reads[0].load(start + i); };
        };
        const Expr taken =
            find_on_path(tiling, keys_from(stretches.first), stretches.first_length,
                         keys_from(stretches.second()), stretches.second_length, stretches.before);
        bound.writes[0].store(tile, cast(taken, bound.writes[0].dtype()));
    });
}

void write_merge(const SortTiling& tiling, std::int64_t tiles_each, const Bindings& bound) {
    const Stretches stretches(tiling, tiles_each, bound.group(), bound.arguments);
    const auto taken_before = [&](Expr tile, Expr exists) {
        return cast(bound.reads.back().load(tile, exists), bound.arguments.index_dtype());
    };
    const Expr rest = stretches.first_length + stretches.second_length - stretches.before;
    const Expr count = minimum(rest, tiling.tile());
    const Expr taken = taken_before(bound.group(), true);
    const Expr from_first = select(rest > count, taken_before(bound.group() + 1, rest > count),
                                   stretches.first_length) -
                            taken;
    const Expr first = stretches.first + taken;
    const Expr second = stretches.second() + (stretches.before - taken) - from_first;

    const SharedTile tile(tiling, bound);
    tile.fill([&](Expr at) {
        Item item;
        for (std::size_t i = 0; i < bound.writes.size(); ++i)
            item.push_back(
                bound.reads[i].load(select(at < from_first, first, second) + at, at < count));
        return item;
    });
    tile.merge(bound.arguments.literal(0), from_first, count);
    tile.drain(
        [&](Expr at) { return std::pair(stretches.first + stretches.before + at, at < count); });
}

}  // namespace

void plan_sort(const TemplateOp& op, const graph::Sort& sort) {
    const SortTiling tiling(op, sort);
    const Dim size = tiling.rows * tiling.length;
    const Dim tiles = tiling.rows * tiling.tiles_per_row();
    const auto storage_for = [&](std::int64_t sorted_tiles) {
        if (known_at_most(tiling.tiles_per_row(), sorted_tiles)) return op.results();
        std::vector<Storage> storage{op.temporary(tiling.key, size)};
        if (tiling.position) storage.push_back(op.temporary(*tiling.position, size));
        return storage;
    };
    constexpr double work_of_a_merge = 100;  // for each item; its loads are not vectors

    TemplateKernel pass{.name = "sort_tiles",
                        .schedule = "merge sort",
                        .groups = ceil_div(tiles, tiling.group_size / tiling.threads_per_row),
                        .group_size = tiling.group_size,
                        .work = work_of_a_merge * Estimate(size),
                        .reads = op.operands(),
                        .writes = storage_for(1)};
    op.launch(pass, [&](const Bindings& bound) { write_tile_sort(tiling, bound); });

    for (std::int64_t tiles_each = 1; !known_at_most(tiling.tiles_per_row(), tiles_each);
         tiles_each *= 2) {
        // A search is a chain of loads, so small groups spread them over the device.
        const int searchers = op.target().subgroup_size;
        const TemplateKernel search{
            .name = "sort_paths",
            .schedule = "merge sort",
            .groups = ceil_div(tiles, searchers),
            .group_size = searchers,
            .work = 20 * work_of_a_merge * Estimate(tiles),
            .reads = {pass.writes[0]},
            .writes = {op.temporary(index_dtype_for({tiling.length}), tiles)}};
        op.launch(search,
                  [&](const Bindings& bound) { write_path_search(tiling, tiles_each, bound); });

        pass.name = "sort_merge";
        pass.reads = std::exchange(pass.writes, storage_for(2 * tiles_each));
        pass.reads.push_back(search.writes[0]);
        op.launch(pass, [&](const Bindings& bound) { write_merge(tiling, tiles_each, bound); });
    }
}

}  // namespace fusile::schedule
