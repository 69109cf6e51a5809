// A group computes a square tile of the result. Slabs of both factors pass through shared memory,
// the next being fetched while this one is multiplied, and each invocation keeps a block of sums in
// registers.

#include <algorithm>
#include <bit>

#include "schedule/templates/product.hpp"

namespace fusile::schedule {
namespace {

using lang::Expr;

// Neighbouring rows or columns that always go together, so that shared memory is accessed by
// vectors.
constexpr int quad = 4;
// Over all its tiles. Such a product takes no time either way, and a thin slab compiles faster.
constexpr std::int64_t small_product_steps = 128;
// Up to this depth a sum is one chain, as in the vendors' libraries. A deeper one goes in blocks,
// which are long enough to hide the cost of putting their sums away.
constexpr std::int64_t max_chain_depth = 4096;
constexpr int block_depth = 512;
constexpr int max_slabs_in_a_pass = 4;

struct ProductTiling {
    ProductTiling(const Product& product, DType sum, const Target& target) : dtype(sum) {
        while (side * side > target.max_group_size) side /= 2;
        vector = std::clamp(target.access_bytes / static_cast<int>(itemsize(dtype)), 1, quad);
        quads = 2;
        if (itemsize(dtype) > 4 ||
            Estimate(Dim::min(product.rows, product.columns)) <= tile() / 2 ||
            Estimate(tiles_in(product)) < target.compute_units) {
            quads = 1;
        }
        const bool is_small = Estimate(tiles_in(product)) * product.depth <= small_product_steps;
        slab = is_small ? std::min(side, 4) : side;
        while (2 * slab * pitch() * bytes_of(dtype) > target.shared_bytes) slab /= 2;
        if (is_inexact(dtype) && Estimate(product.depth) > max_chain_depth)
            levels = cascade_levels(ceil_div(product.depth, block_depth));
        while (Estimate(iterations(product)) > target.max_iterations &&
               slabs_in_a_pass < max_slabs_in_a_pass)
            slabs_in_a_pass *= 2;
    }

    /// With the passes that only end a loop, and those of the cascade.
    Dim iterations(const Product& product) const {
        return ceil_div(product.depth, slab * slabs_in_a_pass) +
               (levels > 0 ? ceil_div(product.depth, block_depth) * (3 + levels) : 0);
    }

    int group_size() const { return side * side; }
    int tile() const { return side * quads * quad; }
    /// The padding puts a slab's steps in different banks.
    int pitch() const { return tile() + quad; }
    Dim tiles_in(const Product& product) const {
        return product.batches * ceil_div(product.rows, tile()) * ceil_div(product.columns, tile());
    }

    DType dtype;
    int side = 16;  // of the square of invocations
    int quads = 1;  // of rows, and of columns, for one invocation
    int slab = 1;   // steps of the depth
    int vector = 1;
    int levels = 0;           // of the cascade, if there is one
    int slabs_in_a_pass = 1;  // of the loop; more, where a device limits the passes
};

/// One factor's slab: for each step of the depth, a tile's rows or columns.
class Slab {
public:
    /// Gives the factor at a step of the depth, and at a row or column of the tile.
    using Reader = std::function<Expr(Expr step, Expr across)>;

    Slab(const ProductTiling& tiling, bool lies_along_depth, Expr local)
        : tiling_(tiling),
          array_(lang::shared_array(tiling.dtype, std::int64_t{tiling.slab} * tiling.pitch())) {
        const int quads_across = tiling.tile() / quad;
        for (int first = 0; first < tiling.slab * quads_across; first += tiling.group_size()) {
            const Expr number = local + first;
            shares_.push_back(
                {lies_along_depth ? number % tiling.slab : number / quads_across,
                 (lies_along_depth ? number / tiling.slab : number % quads_across) * quad,
                 number < tiling.slab * quads_across});
            for (int i = 0; i < quad; ++i) fetched_.emplace_back(lang::constant(0, tiling.dtype));
        }
    }

    void fetch(Expr first_step, const Reader& read) const {
        for (std::size_t i = 0; i < fetched_.size(); ++i) {
            const Share& share = shares_[i / quad];
            fetched_[i].set(
                cast(read(first_step + share.step, share.across + i % quad), tiling_.dtype));
        }
    }

    void publish() const {
        const std::vector<Expr> values = values_of(fetched_);
        for (std::size_t i = 0; i < values.size(); i += tiling_.vector) {
            const Share& share = shares_[i / quad];
            array_.store_vector(share.step * tiling_.pitch() + share.across + i % quad,
                                std::span(values).subspan(i, tiling_.vector), share.exists);
        }
    }

    /// The `i`th row or column of the invocation at `place` along the square's side.
    Expr line(Expr place, int i) const {
        return place * quad + (i / quad * tiling_.side * quad + i % quad);
    }

    std::vector<Expr> at(int step, Expr place) const {
        std::vector<Expr> values;
        for (int i = 0; i < tiling_.quads * quad; i += tiling_.vector) {
            for (const Expr value :
                 array_.load_vector(line(place, i) + step * tiling_.pitch(), tiling_.vector))
                values.push_back(value);
        }
        return values;
    }

private:
    /// A quad that this invocation fetches.
    struct Share {
        Expr step;
        Expr across;
        Expr exists;
    };

    const ProductTiling& tiling_;
    lang::Array array_;
    std::vector<Share> shares_;
    std::vector<lang::Variable> fetched_;
};

void write_tiles(const Product& product, const ProductTiling& tiling, const Bindings& bound) {
    Arguments& arguments = bound.arguments;
    const std::unique_ptr<Factors> factors = product.factors(bound);
    const Expr rows = arguments.size(product.rows);
    const Expr columns = arguments.size(product.columns);
    const Expr depth = arguments.size(product.depth);
    const Divisor across = arguments.divisor(ceil_div(product.columns, tiling.tile()));
    const Divisor down = arguments.divisor(ceil_div(product.rows, tiling.tile()));
    const Expr batch = down.quotient(across.quotient(bound.group()));
    const Expr top = down.remainder(across.quotient(bound.group())) * tiling.tile();
    const Expr start = across.remainder(bound.group()) * tiling.tile();

    const Slab left(tiling, product.left_lies_along_depth, bound.local());
    const Slab right(tiling, product.right_lies_along_depth, bound.local());
    // Rows and columns past the edge repeat the last. Their sums are never stored.
    const auto fetch = [&](Expr first_step) {
        left.fetch(first_step, [&](Expr step, Expr row) {
            return factors->left(batch, minimum(top + row, rows - 1), step, step < depth);
        });
        right.fetch(first_step, [&](Expr step, Expr column) {
            return factors->right(batch, step, {minimum(start + column, columns - 1), 0},
                                  step < depth);
        });
    };
    const Expr y = bound.local() / tiling.side;
    const Expr x = bound.local() % tiling.side;
    const int block = tiling.quads * quad;
    const SumBlock sums(block, block, tiling.dtype);
    const auto add_products = [&](Expr begin, Expr end) {
        lang::loop(begin, end, tiling.slab * tiling.slabs_in_a_pass, [&](Expr first_step) {
            for (int slab = 1; slab <= tiling.slabs_in_a_pass; ++slab) {
                left.publish();
                right.publish();
                lang::barrier();
                fetch(first_step + slab * tiling.slab);
                for (int step = 0; step < tiling.slab; ++step)
                    sums.add_outer_product(left.at(step, y), right.at(step, x));
                lang::barrier();
            }
        });
    };

    fetch(arguments.literal(0));
    if (tiling.levels == 0) {
        add_products(0, depth);
    } else {
        // Its index is known only at run time, which keeps it out of the registers.
        const lang::Array waiting({tiling.dtype, ir::Space::local, tiling.levels * block * block});
        const auto place = [&](Expr level, int i, int j) {
            return level * (block * block) + (i * block + j);
        };
        lang::loop(0, depth, block_depth, [&](Expr begin) {
            const Expr end = minimum(begin + block_depth, depth);
            sums.clear();
            add_products(begin, end);
            sums.cascade(waiting, place, begin / block_depth, end == depth);
        });
    }
    for (int i = 0; i < block; ++i) {
        for (int j = 0; j < block; ++j) {
            const Expr row = top + left.line(y, i);
            const Expr column = start + right.line(x, j);
            factors->store(batch, row, {column, 0}, sums.at(i, j), row < rows && column < columns);
        }
    }
}

}  // namespace

void plan_product_in_tiles(const Routine& routine, const Product& product, RoutineKernel kernel) {
    const ProductTiling tiling(product, in_whole_words(kernel.reads[0].dtype), routine.target());
    kernel.schedule = fmt::format("tiles of {0} x {0}", tiling.tile());
    kernel.groups = tiling.tiles_in(product);
    kernel.group_size = tiling.group_size();
    kernel.iterations = tiling.iterations(product);
    routine.launch(kernel, [&](const Bindings& bound) { write_tiles(product, tiling, bound); });
}

}  // namespace fusile::schedule
