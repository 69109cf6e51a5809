#pragma once

#include <vector>

#include "api/call.hpp"

namespace fusile::transforms {

/// Adds up the cotangents of some slices of one tensor. Slices that lie apart along an axis are
/// concatenated, so the work grows with their size and not with their number times the tensor's.
class SliceSum {
public:
    SliceSum(Origin origin, Dims shape) : origin_(origin), shape_(std::move(shape)) {}

    /// The slice has steps of 1, and is not empty.
    void add(Dims starts, Tensor cotangent) {
        parts_.push_back({std::move(starts), std::move(cotangent)});
    }

    /// `sum` may have no value.
    Tensor added_to(Tensor sum) &&;

private:
    struct Part {
        Dims starts;
        Tensor values;
    };

    /// Parts that differ only on one axis, and lie apart on it.
    struct Row {
        int axis;
        std::vector<Part> parts;

        Dim end() const { return parts.back().starts[axis] + parts.back().values.dim(axis); }
        bool can_take(const Part& part) const;
    };

    int first_cut_axis(const Part& part) const;
    Tensor spread(const Call& call, const Row& row) const;

    Origin origin_;
    Dims shape_;
    std::vector<Part> parts_;
};

}  // namespace fusile::transforms
