// Gathers and scatters. An index out of range is an IndexError when a result is read.

#include "import/onnx/ops/pieces.hpp"

namespace fusile::onnx {
namespace {

// Row-major positions in `shape`. A coordinate out of range gives a position that is too.
Tensor flat_positions(const std::vector<Tensor>& coordinates, const Dims& shape) {
    Tensor position = zeros({}, int64);
    Tensor is_inside = ones({}, bool_);
    for (std::size_t axis = 0; axis < coordinates.size(); ++axis) {
        const Tensor given = astype(coordinates[axis], int64);
        const Tensor coordinate = where(given < 0, given + shape.at(axis), given);
        is_inside = is_inside && coordinate >= 0 && coordinate < shape[axis];
        position = position * shape[axis] + coordinate;
    }
    return where(is_inside, position, element_count(shape));
}

Tensor positions_along(const Tensor& x, int axis) {
    return along(arange(x.dim(axis)), axis, x.ndim());
}

// The axes that the last one of `indices` points into become one.
struct IndexedRows {
    IndexedRows(const Tensor& data, const Tensor& indices, int batch_axes) {
        const int depth = batch_axes + checked_axis(indices.dim(-1), data.ndim() + 1);
        const Dims indexed = extents(data.dims(), 0, depth);
        std::vector<Tensor> coordinates = unstack(indices, -1);
        for (int axis = batch_axes; axis-- > 0;)
            coordinates.insert(coordinates.begin(),
                               positions_along(coordinates.at(coordinates.size() - 1), axis));
        rows = reshape(data, Dims{element_count(indexed)} + extents(data.dims(), depth));
        numbers =
            broadcast_to(flat_positions(coordinates, indexed), extents(indices.dims(), 0, -1));
    }

    Tensor rows;
    Tensor numbers;
};

Tensor scattered(const NodeCall& x, const Tensor& data, const Tensor& indices,
                 const Tensor& updates, int axis) {
    const std::string_view how =
        x.choice("reduction", {"none", "add", "sub", "max", "min", "mean"});
    if (how == "none") return scatter(data, indices, updates, axis);
    if (how == "max") return scatter_max(data, indices, updates, axis);
    if (how == "min") return scatter_min(data, indices, updates, axis);
    if (how != "mean") return scatter_add(data, indices, how == "add" ? updates : -updates, axis);
    const DType dtype = is_float(data.dtype()) ? widened(data.dtype()) : int64;
    const Tensor total = scatter_add(astype(data, dtype), indices, astype(updates, dtype), axis);
    const Tensor count = scatter_add(ones_like(total), indices, ones_like(updates, dtype), axis);
    return astype(is_float(dtype) ? total / count : floor_divide(total, count), data.dtype());
}

Results gather_elements_node(const NodeCall& x) {
    Tensor data = x[0];
    const Tensor indices = x.with_ndim(1, data.ndim());
    const int along_axis = x.axis(0);
    for (int axis = 0; axis < data.ndim(); ++axis) {
        if (axis != along_axis) data = narrow(data, axis, 0, indices.dim(axis));
    }
    return take_along_axis(data, indices, along_axis);
}

Results scatter_elements_node(const NodeCall& x) {
    const Tensor data = x[0];
    const Tensor indices = x.with_ndim(1, data.ndim());
    const int along_axis = x.axis(0);
    std::vector<Slice> corner(data.ndim());
    bool is_whole = true;
    for (int axis = 0; axis < data.ndim(); ++axis) {
        if (axis == along_axis || always_equal(indices.dim(axis), data.dim(axis))) continue;
        corner[axis].stop = indices.dim(axis);
        is_whole = false;
    }
    const Tensor updated = scattered(x, slice(data, corner), indices, x[2], along_axis);
    return is_whole ? updated : slice_scatter(data, updated, corner);
}

Results gather_nd_node(const NodeCall& x) {
    const auto [rows, numbers] =
        IndexedRows(x[0], x[1], checked_axis(x.integer("batch_dims", 0), x.value(0).ndim()));
    return take(rows, numbers, 0);
}

Results scatter_nd_node(const NodeCall& x) {
    const auto [rows, numbers] = IndexedRows(x[0], x[1], 0);
    const Tensor updates = reshape(x[2], Dims{numbers.count()} + extents(rows.dims(), 1));
    return reshape(scattered(x, rows, along(numbers, 0, rows.ndim()), updates, 0), x[0].dims());
}

Results one_hot_node(const NodeCall& x) {
    const Tensor indices = astype(x[0], int64);
    const Dim depth = x.size(1);
    const int axis = x.axis(-1, indices.ndim() + 1);
    const Tensor hot = expand_dims(where(indices < 0, indices + depth, indices), axis);
    const std::vector<Tensor> off_and_on = unstack(reshape(x[2], {2}));
    return where(hot == along(arange(depth), axis, hot.ndim()), off_and_on[1], off_and_on[0]);
}

Results reverse_sequence_node(const NodeCall& x) {
    const Tensor given = x[0];
    const int time_axis = checked_axis(x.integer("time_axis", 0), given.ndim());
    const int batch_axis = checked_axis(x.integer("batch_axis", 1), given.ndim());
    const Tensor time = positions_along(given, time_axis);
    const Tensor lengths = along(x[1], batch_axis, given.ndim());
    const Tensor sources = where(time < lengths, lengths - 1 - time, time);
    return take_along_axis(given, broadcast_to(sources, given.dims()), time_axis);
}

Results tensor_scatter_node(const NodeCall& x) {
    const Tensor cache = x[0];
    const Tensor update = x.with_ndim(1, cache.ndim());
    const int axis = x.axis(-2);
    const Tensor starts = x.has(2) ? x[2] : zeros({1}, int64);
    const Tensor places = along(starts, 0, cache.ndim()) + positions_along(update, axis);
    const bool wraps = x.choice("mode", {"linear", "circular"}) == "circular";
    return scatter(cache, places, update, axis, {wraps ? IndexMode::wrap : IndexMode::raise});
}

}  // namespace

Ops indexing_ops() {
    return {
        {"Gather",
         [](const NodeCall& x) -> Results { return taken(x.value(0), x.value(1), x.axis(0)); },
         "axis"},
        {"GatherElements", gather_elements_node, "axis"},
        {"GatherND", gather_nd_node, "batch_dims"},
        {"OneHot", one_hot_node, "axis"},
        {"ReverseSequence", reverse_sequence_node, "batch_axis time_axis"},
        {"Scatter", scatter_elements_node, "axis"},
        {"ScatterElements", scatter_elements_node, "axis reduction"},
        {"ScatterND", scatter_nd_node, "reduction"},
        {"TensorScatter", tensor_scatter_node, "axis mode"},
    };
}

}  // namespace fusile::onnx
