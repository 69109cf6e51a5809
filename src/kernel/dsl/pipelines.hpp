// Hopper's producers and consumers: TMA copies, mbarriers, and warpgroups with roles of their own.
// All of it needs a target with warpgroup products.
#pragma once

#include <functional>

#include "kernel/dsl/control.hpp"
#include "kernel/dsl/tile_products.hpp"

namespace fusile::lang {

/// A phase of an mbarrier ends once it has had its arrivals, and all the bytes that they announced.
/// Declare them before `specialise`.
class Mbarriers {
public:
    Mbarriers(int count, int arrivals);
    explicit Mbarriers(const Array& declared) : array_(declared) {}

    void arrive(Expr index, int announced_bytes = 0) const;
    /// Waits for the end of a phase, which is the current one or the one before. They count from 0,
    /// and phase -1 has always ended.
    void wait(Expr index, Expr phase) const;

    const Array& array() const { return array_; }

private:
    Array array_;
};

/// An input as TMA sees it.
struct TensorMap {
    /// Starts to fill a whole tile from these coordinates on, the column first. One thread calls
    /// it.
    void copy(const TileRows& tile, int columns, std::vector<Expr> coordinates,
              const Mbarriers& mbarriers, Expr mbarrier) const;

    Array input;
    int first_argument;         // of those that fusile::TensorMap describes
    std::vector<bool> repeats;  // for each coordinate: whether it makes no difference
};

/// The stages that a producer fills and its consumers use, round and round. Each side counts its
/// own turns.
class StageRing {
public:
    /// The stages are a power of two.
    StageRing(int stages, int consumers);

    /// The producer waits until the turn's stage is free, and then `copy` has to bring `bytes`.
    void fill(Expr turn, std::int64_t bytes,
              const std::function<void(Expr stage, const Mbarriers& filled)>& copy) const;
    /// A consumer waits for the turn's bytes, and gets its stage.
    Expr take(Expr turn) const;
    void release(Expr turn) const;

    Expr stage_of(Expr turn) const { return turn & (stages_ - 1); }

private:
    Expr round_of(Expr turn) const;

    int stages_;
    Mbarriers filled_;
    Mbarriers freed_;
};

/// Warp specialisation. One thread of the group's last warpgroup runs `produce`, and the other
/// warpgroups run `consume` with most of its registers. Nothing may follow it.
void specialise(const std::function<void()>& produce, const std::function<void()>& consume);

}  // namespace fusile::lang
