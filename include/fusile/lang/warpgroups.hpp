// Hopper's own instructions, for devices where `capabilities().has_warpgroups`. A warpgroup is 128
// neighbouring invocations. TMA copies tiles to shared memory, mbarriers say when they are there,
// and wgmma multiplies them, all while the kernel goes on.
#pragma once

#include <vector>

#include <fusile/lang/arrays.hpp>
#include <fusile/lang/control.hpp>

namespace fusile {

inline constexpr int warpgroup_size = 128;
/// Of the sums that a warpgroup holds.
inline constexpr int warpgroup_rows = 64;

namespace detail {

/// A rectangle of one of an array's tiles.
struct TilePart {
    ArrayId array;
    Traced start;
    int rows;
    int columns;
    bool is_transposed = false;
};

ArrayId declare_tiles(DType dtype, int count, int rows, int columns);
TilePart tile_of(ArrayId tiles, const Subscript& which);
TilePart part_of(const TilePart& tile, int axis, const Subscript& which, int length);

ArrayId declare_mbarriers(int count, int arrivals);
void arrive(ArrayId mbarriers, const Subscript& which, int bytes);
void wait_for_phase(ArrayId mbarriers, const Subscript& which, Id phase);
void copy_tile(const TilePart& to, ArrayId from, const std::vector<Subscript>& corner,
               ArrayId mbarriers, const Subscript& which);

ArrayId declare_sums(int columns);
void add_product(ArrayId sums, const TilePart& left, const TilePart& right, CallSite site);
void wait_for_sums(ArrayId sums, int later);
void for_each_pair(ArrayId sums, Callback<void(Id row, Id column, Id first, Id second)> visit);

void specialise(Callback<void()> produce, Callback<void()> consume);

}  // namespace detail

/// A matrix in shared memory, in the layout that TMA writes and wgmma reads.
template <class T>
class Tile {
public:
    /// Not for programs.
    explicit Tile(detail::TilePart part) : part_(std::move(part)) {}
    const detail::TilePart& part() const { return part_; }

    Tile transposed() const {
        detail::TilePart other = part_;
        other.is_transposed = !other.is_transposed;
        return Tile(std::move(other));
    }
    /// One of the bands of `count` rows, or columns, which is a multiple of 64.
    Tile rows(const detail::Subscript& band, int count) const {
        return Tile(detail::part_of(part_, 0, band, count));
    }
    Tile columns(const detail::Subscript& band, int count) const {
        return Tile(detail::part_of(part_, 1, band, count));
    }

    int bytes() const { return 2 * part_.rows * part_.columns; }

private:
    detail::TilePart part_;
};

/// Tiles of `Float16` or `BFloat16`. Each side is 64, 128, 192 or 256.
template <class T>
class SharedTiles {
public:
    SharedTiles(int count, int rows, int columns)
        : array_(detail::declare_tiles(detail::dtype_for<T>, count, rows, columns)) {}

    Tile<T> operator[](const detail::Subscript& which) const {
        return Tile<T>(detail::tile_of(array_, which));
    }

private:
    detail::ArrayId array_;
};

/// A phase of one ends when it has had `arrivals` arrivals, and the bytes that they announced.
/// `specialise` or a `barrier` has to come before their first use.
class Mbarriers {
public:
    Mbarriers(int count, int arrivals) : array_(detail::declare_mbarriers(count, arrivals)) {}

    void arrive(const detail::Subscript& which, int announced_bytes = 0) const {
        detail::arrive(array_, which, announced_bytes);
    }
    /// Waits for the end of the current phase or of the one before. Phase -1 has always ended.
    void wait(const detail::Subscript& which, const Index& phase) const {
        detail::wait_for_phase(array_, which, phase.id());
    }

    /// Not for programs.
    detail::ArrayId id() const { return array_; }

private:
    detail::ArrayId array_;
};

/// One invocation starts to fill a whole tile from the last two axes of `from`. The corner has a
/// coordinate for each axis, and what lies outside the tensor becomes zeros. The corner's column
/// and the length of the tensor's rows are multiples of 8. The mbarrier counts the tile's bytes.
template <class T>
void copy_tile(const Tile<T>& to, const In<T>& from, const std::vector<detail::Subscript>& corner,
               const Mbarriers& mbarriers, const detail::Subscript& which) {
    detail::copy_tile(to.part(), from.id(), corner, mbarriers.id(), which);
}

/// 64 rows of sums in a warpgroup's registers, which start as zeros. All its invocations must reach
/// each call.
class WarpgroupSums {
public:
    explicit WarpgroupSums(int columns) : array_(detail::declare_sums(columns)) {}
    WarpgroupSums(const WarpgroupSums&) = delete;
    WarpgroupSums& operator=(const WarpgroupSums&) = delete;
    ~WarpgroupSums() = default;

    /// Starts to add `left @ right`. Until it is waited for, nothing may write the tiles.
    template <class T>
    void add_product(const Tile<T>& left, const Tile<T>& right,
                     CallSite site = CallSite::current()) {
        detail::add_product(array_, left.part(), right.part(), site);
    }
    /// Waits until only the warpgroup's `later` latest products can be under way.
    void wait(int later = 0) { detail::wait_for_sums(array_, later); }

    /// Calls `visit(row, column, Vec<float, 2>)` for each two neighbours that the invocation holds.
    template <class Visit>
    void for_each(const Visit& visit) const {
        using detail::Id;
        detail::for_each_pair(array_, [&](Id row, Id column, Id first, Id second) {
            visit(Index(row), Index(column), detail::Contents<Vec<float, 2>>::of({first, second}));
        });
    }

private:
    detail::ArrayId array_;
};

Index warpgroup_id();

/// Warp specialisation. One invocation of the group's last warpgroup runs `produce`, while the one
/// to three others run `consume` with most of its registers. They meet only at mbarriers.
template <class Produce, class Consume>
void specialise(const Produce& produce, const Consume& consume) {
    detail::specialise(produce, consume);
}

}  // namespace fusile
