// A product with few rows spends its time on reading the right factor, and uses each element of
// that just once. So nothing is staged: a lane loads and computes its own part of the tensor cores'
// operands. A sum may be taken in any order, so the lane takes consecutive steps of K, whichever
// steps the instruction has in mind for it. The columns go where the instruction has its 16 rows,
// and the rows where it has its 8 columns.

#include "loops/skinny_gemm.hpp"

#include <algorithm>

#include "kernel/dsl/blocks.hpp"
#include "loops/lower/gemm.hpp"
#include "loops/lower/unrolled_block.hpp"
#include "loops/subdivide.hpp"

namespace fusile::loops {
namespace {

using lang::Expr;

class SkinnyGemmWriter {
public:
    SkinnyGemmWriter(const Nest& nest, const Schedule& schedule, const Target& target,
                     const Numbering& numbering, Arguments& arguments)
        : tiling_(*schedule.find<SkinnyGemm>()),
          gemms_(find_gemms(nest)),
          dtype_(tensor_core_dtype(nest, gemms_).value()),
          subgroups_(schedule.group_size() / lanes),
          arguments_(arguments),
          nest_(subdivided(nest,
                           {tiling_.shape.batches, tiling_.shape.rows,
                            tiling_.shape.columns / tiling_.column_run, tiling_.column_run},
                           {tiling_.shape.k / tiling_.k_run, tiling_.k_run})),
          left_(nest_, each(&Gemm::left), places(1)),
          right_(nest_, each(&Gemm::right), places(tiling_.column_run)),
          terms_(nest_, each(&Gemm::sum), in_column_run, target, numbering, arguments,
                 arguments.literal(0)) {
        const Divisor down = arguments.divisor(tiling_.tiles_down());
        const Divisor across = arguments.divisor(tiling_.tiles_across());
        const Expr group = lang::group_id(arguments.index_dtype());
        // The groups that share columns are neighbours, and so find them in the cache.
        top_ = down.remainder(group) * tiling_.tile_rows();
        first_column_run_ =
            across.remainder(down.quotient(group)) * (tiling_.tile_columns() / tiling_.column_run);
        last_row_ = arguments.size(tiling_.shape.rows - 1);
        last_column_run_ = arguments.size(tiling_.shape.columns / tiling_.column_run - 1);
        batch_ = across.quotient(down.quotient(group));
    }

    void write() {
        for (std::size_t i = 0; i < gemms_.size() * tiling_.lane_rows * tiling_.lane_columns * 2;
             ++i)
            sums_.emplace_back(lang::constant(0, float32));
        // All subgroups make as many iterations. One that has no tile left repeats the last.
        const Dim tiles = tiling_.shape.k / tiling_.tile_k();
        const Expr count = arguments_.size(tiles);
        const bool is_even = known_multiple(tiles, subgroups_);
        lang::loop(0, count, subgroups_, [&](Expr first) {
            const Expr tile = first + subgroup();
            prefetch(tile + subgroups_, count);
            const Tuple before = values_of(sums_);
            const Tuple after = with_products(before, is_even ? tile : minimum(tile, count - 1));
            for (std::size_t i = 0; i < sums_.size(); ++i)
                sums_[i].set(is_even ? after[i] : select(tile < count, after[i], before[i]));
        });
        const lang::Array partial_sums =
            lang::shared_array(float32, std::ssize(gemms_) * subgroups_ * partial_sums_of(tiling_));
        publish(partial_sums);
        lang::barrier();
        finish(partial_sums);
    }

private:
    static constexpr int lanes_across = SkinnyGemm::lanes_across;
    static constexpr int lanes_along_k = SkinnyGemm::lanes_along_k;
    static constexpr int lanes = lanes_across * lanes_along_k;
    static constexpr Loop batches{0}, rows{1}, column_runs{2}, in_column_run{3}, k_runs{4},
        in_k_run{5};

    /// The loads of a block of a factor, which has yet to be computed.
    struct Loaded {
        Coordinates at;
        std::map<int, Expr> values;
    };
    /// For each of a lane's rows or columns, and each product: the pairs of a run of K.
    using Words = std::vector<std::vector<Tuple>>;

    std::vector<int> each(int Gemm::*term) const {
        std::vector<int> terms;
        for (const Gemm& gemm : gemms_) terms.push_back(gemm.*term);
        return terms;
    }

    std::vector<UnrolledBlock::Place> places(int columns) const {
        std::vector<UnrolledBlock::Place> all;
        for (int column = 0; column < columns; ++column) {
            for (int step = 0; step < tiling_.k_run; ++step)
                all.push_back({{in_column_run, column}, {in_k_run, step}});
        }
        return all;
    }

    Expr local() const { return lang::local_id(arguments_.index_dtype()); }
    Expr subgroup() const { return local() / lanes; }
    Expr lane_across() const { return local() % lanes / lanes_along_k; }
    Expr lane_along_k() const { return local() % lanes_along_k; }

    // Where this lane's blocks of a factor are, in one of the runs of a tile of K. Rows and columns
    // past the edge repeat the last, and their sums are never stored.
    std::vector<Coordinates> blocks_along(Loop loop, Expr first, Expr last, int count, Expr tile,
                                          int run) const {
        const Expr k_run = (tile * tiling_.unroll + run) * lanes_along_k + lane_along_k();
        std::vector<Coordinates> blocks;
        for (int i = 0; i < count; ++i)
            blocks.push_back({{batches, batch_},
                              {loop, minimum(first + lane_across() + i * lanes_across, last)},
                              {k_runs, k_run}});
        return blocks;
    }
    std::vector<Coordinates> left_blocks(Expr tile, int run) const {
        return blocks_along(rows, top_, last_row_, tiling_.lane_rows, tile, run);
    }
    std::vector<Coordinates> right_blocks(Expr tile, int run) const {
        return blocks_along(column_runs, first_column_run_, last_column_run_,
                            tiling_.lane_columns / tiling_.column_run, tile, run);
    }

    std::vector<Loaded> load(const UnrolledBlock& factor, const std::vector<Coordinates>& blocks) {
        std::vector<Loaded> loaded;
        for (const Coordinates& at : blocks) loaded.push_back({at, factor.load(terms_, at)});
        return loaded;
    }

    // Registers have no room for the next tiles, but the cache has.
    void prefetch(Expr tile, Expr count) {
        lang::when(tile < count, [&] {
            for (int run = 0; run < tiling_.unroll; ++run) {
                for (const Coordinates& at : right_blocks(tile, run)) right_.prefetch(terms_, at);
            }
        });
    }

    Words words_of(const UnrolledBlock& factor, const std::vector<Loaded>& blocks) {
        const std::size_t products = gemms_.size();
        Words words;
        for (const Loaded& block : blocks) {
            const Tuple values = factor.compute(terms_, block.at, block.values);
            for (std::size_t first = 0; first < values.size(); first += 2 * products) {
                if (first % (tiling_.k_run * products) == 0) words.emplace_back(products);
                for (std::size_t i = 0; i < products; ++i)
                    words.back()[i].push_back(
                        round_pair(values[first + i], values[first + products + i], dtype_));
            }
        }
        return words;
    }

    // The four sums that one instruction updates: of two rows, in this column and the next.
    std::size_t first_sum(std::size_t product, int row, int column) const {
        return ((product * tiling_.lane_rows + row) * tiling_.lane_columns + column) * 2;
    }

    Tuple with_products(Tuple sums, Expr tile) {
        std::vector<std::vector<Loaded>> columns;
        for (int i = 0; i < tiling_.unroll; ++i)
            columns.push_back(load(right_, right_blocks(tile, i)));
        for (int i = 0; i < tiling_.unroll; ++i) {
            const Words left = words_of(left_, load(left_, left_blocks(tile, i)));
            const Words right = words_of(right_, columns[i]);
            for (std::size_t product = 0; product < gemms_.size(); ++product)
                multiply(left, right, product, sums);
        }
        return sums;
    }

    void multiply(const Words& left, const Words& right, std::size_t product, Tuple& sums) const {
        for (int word = 0; word < tiling_.k_run / 2; word += 2) {
            for (int column = 0; column < tiling_.lane_columns; column += 2) {
                const Tuple& first = right[column][product];
                const Tuple& second = right[column + 1][product];
                const std::array wide = {first[word], second[word], first[word + 1],
                                         second[word + 1]};
                for (int row = 0; row < tiling_.lane_rows; ++row) {
                    const auto own = std::span(sums).subspan(first_sum(product, row, column), 4);
                    const auto narrow = std::span(left[row][product]).subspan(word, 2);
                    std::ranges::copy(lang::multiply_blocks(dtype_, wide, narrow, own),
                                      own.begin());
                }
            }
        }
    }

    Expr place_of(std::size_t product, Expr subgroup, Expr row, Expr column) const {
        const int each = partial_sums_of(tiling_);
        return (subgroup + product * subgroups_) * each + row * (each / tiling_.tile_rows()) +
               column;
    }

    void publish(const lang::Array& partial_sums) const {
        const int run = tiling_.column_run;
        for (std::size_t product = 0; product < gemms_.size(); ++product) {
            for (int i = 0; i < 2 * tiling_.lane_rows; ++i) {
                const Expr row = lane_along_k() * 2 + (i / 2 * lanes_across + i % 2);
                for (int j = 0; j < tiling_.lane_columns; ++j) {
                    const Expr column = (lane_across() + j / run * lanes_across) * run + j % run;
                    partial_sums.store(place_of(product, subgroup(), row, column),
                                       sums_[first_sum(product, i / 2, j) + i % 2].get());
                }
            }
        }
    }

    // Each thread adds up the partial sums of some results, and computes what follows from them.
    void finish(const lang::Array& partial_sums) {
        const int width = tiling_.tile_columns();
        const Expr height =
            minimum(arguments_.size(tiling_.shape.rows) - top_, tiling_.tile_rows());
        const Expr columns = arguments_.size(tiling_.shape.columns);
        lang::loop(local(), height * width, subgroups_ * lanes, [&](Expr result) {
            std::vector<Tuple> totals;
            for (std::size_t product = 0; product < gemms_.size(); ++product) {
                const auto part = [&](int i) {
                    return partial_sums.load(
                        place_of(product, arguments_.literal(i), result / width, result % width));
                };
                Expr total = part(0);
                for (int i = 1; i < subgroups_; ++i) total = total + part(i);
                totals.push_back({total});
            }
            const Expr column = first_column_run_ * tiling_.column_run + result % width;
            const PointEvaluator::Row row{column % tiling_.column_run, true, totals};
            lang::when(column < columns, [&] {
                terms_.finish({{batches, batch_},
                               {rows, top_ + result / width},
                               {column_runs, column / tiling_.column_run}},
                              {&row, 1});
            });
        });
    }

    const SkinnyGemm& tiling_;
    std::vector<Gemm> gemms_;
    DType dtype_;
    int subgroups_;
    Arguments& arguments_;
    Nest nest_;
    UnrolledBlock left_;
    UnrolledBlock right_;
    PointEvaluator terms_;
    Expr batch_ = 0;
    Expr top_ = 0;
    Expr last_row_ = 0;
    Expr first_column_run_ = 0;
    Expr last_column_run_ = 0;
    std::vector<lang::Variable> sums_;
};

}  // namespace

void write_skinny_gemm(const Nest& nest, const Schedule& schedule, const Target& target,
                       const Numbering& numbering, Arguments& arguments) {
    SkinnyGemmWriter(nest, schedule, target, numbering, arguments).write();
}

}  // namespace fusile::loops
