// Computes the terms of a subdivided nest wherever they are asked for. The lowerings that take a
// block of rows at a time reduce in their own order, and leave the operands and all that follows
// the reductions to this.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "loops/lower/tiles.hpp"

namespace fusile::loops {

/// Where `valid` is false the position may be out of range, and no memory is touched.
struct Coordinate {
    Loop loop;
    lang::Expr position;
    lang::Expr valid = true;
};
/// The loops that are left out are at 0.
using Coordinates = std::vector<Coordinate>;

class PointEvaluator {
public:
    /// Declares the kernel's buffers. A row's neighbours in memory lie along `lanes`.
    PointEvaluator(Nest nest, std::vector<int> reductions, Loop lanes, const Target& target,
                   const Numbering& numbering, Arguments& arguments, lang::Expr chunk);
    /// For a nest without reductions, on arrays that the kernel has declared.
    PointEvaluator(Nest nest, const Target& target, const Numbering& numbering,
                   Arguments& arguments, std::vector<lang::Array> arrays);
    PointEvaluator(const PointEvaluator&) = delete;
    PointEvaluator& operator=(const PointEvaluator&) = delete;

    const Nest& nest() const { return nest_; }
    const lang::Array& buffer_of(int term) const { return tiles_.buffer_of(term); }

    /// Says how to read an element of a stage.
    using StageReader = std::function<lang::Expr(int stage, lang::Expr element, lang::Expr valid)>;
    void read_stages_with(StageReader reader) { read_stage_ = std::move(reader); }

    /// The terms in `given` are not computed again.
    Tuple compute(std::span<const int> terms, const Coordinates& at,
                  const std::map<int, lang::Expr>& given = {});

    /// The index of a term that has no inputs.
    lang::Expr index_of(int term, const Coordinates& at);

    /// Hints that such a term, which is a load, will be needed there. It may be out of range.
    void prefetch(int term, const Coordinates& at) {
        tiles_.buffer_of(term).prefetch(index_of(term, at));
    }

    /// Loads such a term's element and those after it. The index must be a multiple of `width`.
    Tuple load_vector(int term, int width, const Coordinates& at) {
        return tiles_.buffer_of(term).load_vector(index_of(term, at), width);
    }

    /// One row, and a tuple for each of its reductions.
    struct Row {
        lang::Expr position;  // along `lanes`
        lang::Expr valid;
        std::vector<Tuple> results;
    };
    /// Computes and writes what follows from the reductions. The rows are neighbours, and the first
    /// is at a multiple of their number.
    void finish(const Coordinates& at, std::span<const Row> rows);

private:
    void enter_origin();
    void enter(const Coordinates& at);
    void require(int term);
    lang::Expr index_here(int term);
    int pack_width(int rows) const;

    Nest nest_;
    std::vector<int> reductions_;
    int access_bytes_;
    lang::Expr zero_;
    Schedule schedule_;
    Tiles tiles_;
    StageReader read_stage_;
};

/// Goes through `count` positions with a CPU's lanes. `body` gets the first lane's position and a
/// mask, and is traced twice, since only the last vector needs the mask.
void for_each_vector(lang::Expr count, int lanes,
                     const std::function<void(lang::Expr first, lang::Expr valid)>& body);

/// `sum + a * b`, which floats round once.
lang::Expr multiply_add(lang::Expr a, lang::Expr b, lang::Expr sum);

}  // namespace fusile::loops
