#pragma once

#include <map>

#include "loops/lower/tiles.hpp"
#include "loops/stencil/tile_memory.hpp"

namespace fusile::stencil {

/// What every part of a pipeline's kernel is traced from.
struct KernelContext {
    const Pipeline& pipeline;
    const Schedule& schedule;
    std::span<const Reach> bounds;
    const Stages& stages;
    const loops::Numbering& numbering;
    loops::Arguments& arguments;
    TileMemory& memory;
    /// The values of a time loop's counters in this step, by their funcs.
    std::map<int, lang::Expr> counters = {};
};

/// The values of funcs around one point of a sweep. Each is computed once, so the points that a
/// thread takes together share their common terms.
class FuncValues {
public:
    enum class Region : std::uint8_t {
        interior,  // every point that is read lies inside every box
        border,
        folded,  // the point came from a fold, so it is not aligned and may be anywhere
    };

    FuncValues(const KernelContext& context, int sweep, Coordinates point, Region region)
        : context_(context), sweep_(sweep), point_(std::move(point)), region_(region) {}

    lang::Expr at(const Read& read, const Offset& offset) { return tuple_at(read, offset).front(); }

private:
    using Values = std::vector<lang::Expr>;

    const Values& tuple_at(const Read& read, const Offset& offset);
    Values compute(int id, const Offset& offset);
    Values compute_term(const Func& func, const Offset& offset);
    lang::Expr load(int id, const Offset& offset);
    lang::Expr choose(const Func& func, const Offset& offset);
    lang::Expr fold(const Func& func, const Offset& offset) const;

    const KernelContext& context_;
    int sweep_;
    Coordinates point_;
    Region region_;
    std::map<Read, Values> known_;
};

}  // namespace fusile::stencil
