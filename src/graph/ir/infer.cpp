#include "graph/ir/infer.hpp"

#include <limits>

#include "base/types/error.hpp"
#include "base/types/text.hpp"
#include "graph/ir/program.hpp"

namespace fusile::graph {
namespace {

using TypeList = std::vector<TensorType>;
using TypeSpan = std::span<const TensorType>;

constexpr std::int64_t max_window_size = 1 << 29;  // so that no product of two overflows

// Unlike Dim's operators, these throw if plain numbers overflow.
Dim checked_sum(const Dim& a, const Dim& b) { return sizes::apply(sizes::Op::add, a, b); }
Dim checked_product(const Dim& a, const Dim& b) { return sizes::apply(sizes::Op::multiply, a, b); }

bool may_be_at_most(const Dim& a, const Dim& b) { return !exceeds(a, b); }

bool may_be_within(const Dim& x, const Dim& least, const Dim& most) {
    return may_be_at_most(least, x) && may_be_at_most(x, most);
}

bool may_equal(const Dim& a, const Dim& b) { return always_equal(a, b) || may_be_within(a, b, b); }

bool may_match(const Dims& a, const Dims& b) { return std::ranges::equal(a, b, may_equal); }

TypeList input_types(const Program& program) {
    TypeList types;
    for (const Operation& operation : program.operations) {
        if (is<Input>(operation.primitive)) types.push_back(program.type(operation.first_result));
    }
    return types;
}

TypeList output_types(const Program& program) {
    TypeList types;
    for (const ValueId output : program.outputs) types.push_back(program.type(output));
    return types;
}

/// A visitor of primitives.
class Inference {
public:
    Inference(TypeSpan operands, TypeSpan stated) : x_(operands), stated_(stated) {}

    TypeList operator()(const Input& /*input*/) const { return leaf(); }
    TypeList operator()(const Empty& /*empty*/) const { return leaf(); }
    TypeList operator()(const Parameter& /*parameter*/) const {
        return x_.empty() ? leaf() : TypeList{only_operand()};
    }
    TypeList operator()(const Copy& /*copy*/) const { return {only_operand()}; }
    TypeList operator()(const Detach& /*detach*/) const { return {only_operand()}; }

    TypeList operator()(const Constant& constant) const {
        require_operands(0);
        return {{constant.value.dtype, stated().shape}};
    }

    TypeList operator()(const Iota& iota) const {
        require_dtype("its result", stated().dtype, ir::Domain::reals);
        checked_sum(iota.start, checked_product(iota.step, stated().size()));
        return leaf();
    }

    TypeList operator()(const Elementwise& elementwise) const {
        const ir::OpInfo& info = ir::info(elementwise.op);
        require_operands(info.arity);
        const std::vector<DType> dtypes = dtypes_of(x_);
        const DType result = info.signature == ir::Signature::conversion
                                 ? stated().dtype
                                 : ir::result_dtype(info.op, dtypes);
        if (!ir::is_well_typed(info.op, dtypes, result))
            fail<TypeError>("it does not take ({})", join(dtypes, ", "));
        return {{result, common_shape()}};
    }

    TypeList operator()(const Map& map) const {
        require_dtypes(map.function->parameters);
        if (map.result < 0 || map.result >= std::ssize(map.function->results))
            fail<TypeError>("its function has no result {}", map.result);
        return {{map.function->results[map.result], common_shape()}};
    }

    TypeList operator()(const Reshape& /*reshape*/) const {
        if (!may_equal(only_operand().size(), stated().size())) refuse_view("has other elements");
        return view();
    }

    TypeList operator()(const Permute& permute) const {
        const Dims& source = only_operand().shape;
        std::vector<int> sorted = permute.axes;
        std::ranges::sort(sorted);
        require_increasing_axes(sorted);
        require_one_for_each_axis("axes", sorted.size(), source);
        Dims shape;
        for (const int axis : permute.axes) shape.push_back(source[axis]);
        return {{x_[0].dtype, shape}};
    }

    TypeList operator()(const Expand& /*expand*/) const {
        const Dims& source = only_operand().shape;
        const Dims& shape = stated().shape;
        const auto broadcasts = [](const Dim& from, const Dim& to) {
            return known_equal(from, 1) || may_equal(from, to);
        };
        if (source.size() > shape.size() ||
            !std::equal(source.rbegin(), source.rend(), shape.rbegin(), broadcasts))
            refuse_view("is no broadcast");
        return view();
    }

    TypeList operator()(const Slice& slice) const {
        require_region(slice, only_operand(), stated());
        return view();
    }

    TypeList operator()(const AsStrided& strided) const {
        const Dims& shape = stated().shape;
        const Dim last = only_operand().size() - 1;
        require_one_for_each_axis("strides", strided.strides.size(), shape);
        if (stated().is_empty()) return view();
        Dim lowest = strided.offset;
        Dim highest = strided.offset;
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            const Dim reach = checked_product(strided.strides[axis], shape[axis] - 1);
            lowest = checked_sum(lowest, Dim::min(reach, 0));
            highest = checked_sum(highest, Dim::max(reach, 0));
        }
        if (!may_be_at_most(0, lowest) || !may_be_at_most(highest, last))
            fail<IndexError>("it reads the places {} to {}, and shape {} has 0 to {}", lowest,
                             highest, format_shape(x_[0].shape), last);
        return view();
    }

    TypeList operator()(const Pad& pad) const {
        require_operands(pad.border == Border::constant ? 2 : 1);
        const TensorType result{x_[0].dtype, stated().shape};
        require_one_for_each_axis("extents", result.shape.size(), x_[0].shape);
        require_one_for_each_axis("widths", pad.before.size(), x_[0].shape);
        for (const Dim& width : pad.before) {
            if (!may_be_within(width, -max_elements, max_elements))
                fail<ShapeError>("a width is {}, which no tensor has room for", width);
        }
        if (pad.border == Border::constant) {
            require_type(1, result);
        } else if (x_[0].is_empty() && !result.is_empty()) {
            fail<ShapeError>("shape {} is empty, so only a constant can pad it",
                             format_shape(x_[0].shape));
        }
        return {result};
    }

    TypeList operator()(const Concat& concat) const {
        TensorType result = first(x_, 1)[0];
        require_axis(concat.axis);
        Dim length = 0;
        for (std::size_t i = 0; i < x_.size(); ++i) {
            result.shape[concat.axis] = shape_with_axes(i, result.shape.size())[concat.axis];
            require_type(i, result);
            length = checked_sum(length, result.shape[concat.axis]);
        }
        result.shape[concat.axis] = length;
        return {result};
    }

    TypeList operator()(const Reduce& reduce) const {
        require_dtypes(tuple_of(*reduce.combiner));
        if (!reduce.combiner->commutes) throw TypeError("its function does not commute");
        const Dims& whole = common_shape();
        require_increasing_axes(reduce.axes);
        const bool keeps_axes = stated().shape.size() == whole.size();
        Dims shape;
        for (int axis = 0; axis < std::ssize(whole); ++axis) {
            const bool is_reduced = std::ranges::binary_search(reduce.axes, axis);
            if (!is_reduced || keeps_axes) shape.push_back(is_reduced ? 1 : whole[axis]);
        }
        TypeList results;
        for (const TensorType& x : x_) results.push_back({x.dtype, shape});
        return results;
    }

    TypeList operator()(const Scan& scan) const {
        require_operands(tuple_of(*scan.combiner).size());
        const Dims& shape = common_shape();
        require_axis(scan.axis);
        TypeList results;
        while (results.size() < x_.size()) results.push_back({stated(results.size()).dtype, shape});
        return results;
    }

    TypeList operator()(const Gather& gather) const {
        require_operands(2);
        require_indices(gather.axis);
        return {{x_[0].dtype, x_[1].shape}};
    }

    TypeList operator()(const Scatter& scatter) const {
        require_operands(3);
        require_indices(scatter.axis);
        require_type(2, {x_[0].dtype, x_[1].shape});
        if (scatter.merge == Merge::replace) return {x_[0]};
        require_dtype("its base", x_[0].dtype,
                      scatter.merge == Merge::add ? ir::Domain::numbers : ir::Domain::reals);
        if (itemsize(x_[0].dtype) < 4)
            fail<TypeError>("it combines 32 bits or more, not {}", x_[0].dtype);
        return {x_[0]};
    }

    TypeList operator()(const UpdateSlice& update) const {
        require_operands(2);
        require_type(1, {x_[0].dtype, x_[1].shape});
        require_region(update.region, x_[0], x_[1]);
        return {x_[0]};
    }

    TypeList operator()(const Sort& /*sort*/) const {
        require_dtype("its operand", only_operand().dtype, ir::Domain::ordered);
        require_axis(0);
        return stated_.size() == 1 ? TypeList{x_[0]} : TypeList{x_[0], {int64, x_[0].shape}};
    }

    TypeList operator()(const Matmul& /*matmul*/) const {
        require_operands(2);
        const Dims& left = shape_with_axes(0, 3);
        const Dim& columns = shape_with_axes(1, 3)[2];
        require_type(1, {x_[0].dtype, {left[0], left[2], columns}});
        const bool is_wide =
            is_half(x_[0].dtype) && !stated_.empty() && stated_[0].dtype == float32;
        return {{is_wide ? float32 : x_[0].dtype, {left[0], left[1], columns}}};
    }

    TypeList operator()(const Conv& primitive) const {
        require_operands(2);
        const ConvShape& conv = primitive.shape;
        const auto& [down, across] = conv.axes;
        const DType dtype = x_[0].dtype;
        const Dim inputs = checked_product(conv.groups, conv.inputs_per_group);
        const Dim outputs = checked_product(conv.groups, conv.outputs_per_group);
        require_type(0, {dtype, {conv.images, inputs, down.input, across.input}});
        const TensorType weights{
            dtype,
            {conv.is_transposed ? inputs : outputs,
             conv.is_transposed ? conv.outputs_per_group : conv.inputs_per_group, down.window,
             across.window}};
        const TensorType output{dtype, {conv.images, outputs, down.output, across.output}};
        require_type(1, primitive.gives_weights ? output : weights);
        for (const auto& axis : conv.axes) require_windows(axis, conv.is_transposed);
        return {primitive.gives_weights ? weights : output};
    }

    TypeList operator()(const Attention& attention) const {
        require_operands(attention.operand_count());
        for (int place = attention.temperature_operand();
             place < attention.first_function_operand(); ++place) {
            require_dtype("a scale or a fill", x_[place].dtype, ir::Domain::floats);
            shape_with_axes(place, 0);
        }
        TypeList results = attended(attention, 2);
        if (attention.interleaves_heads) {
            for (TensorType& type : results) std::swap(type.shape[1], type.shape[2]);
        }
        return results;
    }

    TypeList operator()(const AttentionVjp& vjp) const {
        require_operands(vjp.attention.has_mask ? 6 : 5);
        const TypeList given = attended(vjp.attention, 3);
        require_type(x_.size() - 2, given[0]);
        require_type(x_.size() - 1, given[1]);
        return {x_.begin(), x_.begin() + 3};
    }

    TypeList operator()(const Fft& fft) const {
        const DType dtype = only_operand().dtype;
        const Dims& shape = shape_with_axes(0, 3);
        if (fft.gives_pairs) return {{real_like(dtype), {shape[0], shape[1], 2}}};
        return {{complex_like(dtype),
                 {shape[0], shape[1] + (fft.untangles ? 1 : 0), is_complex(dtype) ? shape[2] : 1}}};
    }

    TypeList operator()(const Elimination& elimination) const {
        require_operands(elimination.kind == EliminationKind::substitute ? 2 : 1);
        return {x_.back()};
    }

    TypeList operator()(const RowMap& map) const {
        TypeList types;
        for (std::int64_t first = 0; const std::int64_t length : map.lengths) {
            types.push_back({map.function->results[first], {shape_with_axes(0, 2)[0], length}});
            first += length;
        }
        return types;
    }

    TypeList operator()(const Factorise& how) const {
        const auto& [dtype, shape] = only_operand();
        const bool is_eig = how.kind == Factorisation::eig;
        if (!(is_eig ? is_complex(dtype) : is_inexact(dtype)) || is_narrow_float(dtype))
            fail<TypeError>("it does not take {}", dtype);
        require_axis(1);
        const Dim& m = shape.end()[-2];
        const Dim& n = shape.back();
        const Dim left = how.vectors == Vectors::complete ? m : Dim::min(m, n);
        const Dim right = how.vectors == Vectors::complete ? n : Dim::min(m, n);
        if (how.kind != Factorisation::qr && how.kind != Factorisation::svd && !may_equal(m, n))
            fail<ShapeError>("the matrices of shape {} are not square", format_shape(shape));
        if (!may_be_at_most(Dim::max(checked_product(m, left), checked_product(n, right)),
                            max_factor_elements))
            fail<ShapeError>("shape {} would have a factor of more than 2^28 elements",
                             format_shape(shape));

        const DType real = real_like(dtype);
        TypeList types;
        switch (how.kind) {
        case Factorisation::determinant: types = {{dtype, {}}, {dtype, {}}, {real, {}}}; break;
        case Factorisation::qr: types = {{dtype, {left, n}}, {dtype, {m, left}}}; break;
        case Factorisation::svd:
            types = {{real, {Dim::min(m, n)}}, {dtype, {m, left}}, {dtype, {right, n}}};
            break;
        case Factorisation::eigh: types = {{real, {n}}, {dtype, {n, n}}}; break;
        case Factorisation::eig: types = {{dtype, {n}}, {dtype, {n, n}}}; break;
        case Factorisation::cofactors: types = {{dtype, {n, n}}}; break;
        }
        if (how.vectors == Vectors::none) types.resize(1);
        for (TensorType& type : types)
            type.shape.insert(type.shape.begin(), shape.begin(), shape.end() - 2);
        return types;
    }

    TypeList operator()(const Collective& collective) const {
        TensorType type = only_operand();
        if (collective.root < 0 || collective.root >= collective.ranks)
            fail<ShapeError>("{} ranks have no root {}", collective.ranks, collective.root);
        const bool scatters = collective.kind == Exchange::scatter_sum;
        if ((scatters || collective.kind == Exchange::sum) && itemsize(type.dtype) < 4)
            fail<TypeError>("it adds 32 bits or more, not {}", type.dtype);
        if (collective.kind == Exchange::gather)
            type.shape.insert(type.shape.begin(), collective.ranks);
        if (!scatters) return {type};
        if (type.shape.empty() || !may_equal(type.shape[0], collective.ranks))
            fail<ShapeError>("shape {} has no piece for each of {} ranks", format_shape(type.shape),
                             collective.ranks);
        type.shape.erase(type.shape.begin());
        return {type};
    }

    TypeList operator()(const Launch& launch) const {
        const UserKernel& kernel = *launch.kernel;
        if (!may_be_within(launch.groups, 0, std::numeric_limits<std::int32_t>::max()))
            fail<ShapeError>("kernel {} has {} groups, not 0 to 2^31 - 1", kernel.name,
                             launch.groups);
        for (const SizeArgument& size : launch.sizes) {
            if (!may_be_within(size.value, 0, size.max))
                fail<ShapeError>(
                    "an id or a size of kernel {} reaches {}, and may reach {}; use "
                    "global_id<std::int64_t>() and size<std::int64_t>()",
                    kernel.name, size.value, size.max);
        }
        std::vector<DType> dtypes;
        TypeList results;
        auto array = kernel.code.arrays.begin();
        for (const auto& [operand, result] : kernel.bindings) {
            while (!is_buffer(array->space)) ++array;
            const DType dtype = array++->dtype;
            if (operand) dtypes.push_back(dtype);
            if (!result) continue;
            const bool is_in_place = operand && *operand < std::ssize(x_);
            results.push_back({dtype, (is_in_place ? x_[*operand] : stated(*result)).shape});
        }
        require_dtypes(dtypes);
        return results;
    }

    TypeList operator()(const Composite& composite) const { return {result_type(composite, x_)}; }

    TypeList operator()(const Control& control) const {
        TypeList results = output_types(*control.bodies.at(0));
        for (const auto& body : control.bodies) require_body(*body, x_, results);
        if (control.kind != Control::Kind::counted) require_condition();
        require_same_types("a carried result", first(x_, control.carried),
                           first(results, control.carried));
        return results;
    }

    TypeList operator()(const Custom& custom) const {
        first(x_, custom.arguments);
        TypeList results = output_types(custom.body->program);
        require_body(custom.body->program, x_, results);
        return results;
    }

    TypeList operator()(const Cond& cond) const {
        require_condition();
        TypeList results = output_types(cond.branches[0]->program);
        for (const SubgraphPtr& branch : cond.branches)
            require_body(branch->program, x_.subspan(1), results);
        return results;
    }

    TypeList operator()(const While& loop) const {
        const TypeSpan state = first(x_, std::ssize(loop.body->program.outputs));
        require_body(loop.test->program, x_, TypeList{{bool_, {}}});
        require_body(loop.body->program, x_, state);
        return {state.begin(), state.end()};
    }

    TypeList operator()(const ScanLoop& loop) const {
        first(x_, loop.carried + loop.scanned);
        TypeList inputs(x_.begin(), x_.end());
        for (TensorType& row : std::span(inputs).subspan(loop.carried, loop.scanned)) {
            if (row.shape.empty() || !may_equal(row.shape[0], loop.length))
                fail<ShapeError>("shape {} has no {} steps", format_shape(row.shape), loop.length);
            row.shape.erase(row.shape.begin());
        }
        if (!may_be_at_most(0, loop.length)) fail<ShapeError>("it has {} steps", loop.length);
        TypeList results = output_types(loop.body->program);
        require_body(loop.body->program, inputs, results);
        require_same_types("a carried result", first(x_, loop.carried),
                           first(results, loop.carried));
        for (TensorType& stacked : std::span(results).subspan(loop.carried))
            stacked.shape.insert(stacked.shape.begin(), loop.length);
        return results;
    }

private:
    static std::vector<DType> dtypes_of(TypeSpan types) {
        std::vector<DType> dtypes;
        for (const TensorType& type : types) dtypes.push_back(type.dtype);
        return dtypes;
    }

    static TypeSpan first(TypeSpan types, std::int64_t count) {
        if (count < 0 || count > std::ssize(types))
            fail<TypeError>("it needs {} values where it has {}", count, types.size());
        return types.first(count);
    }

    static const std::vector<DType>& tuple_of(const Combiner& combiner) {
        const std::vector<DType>& tuple = combiner.function->results;
        std::vector<DType> twice = tuple;
        twice.insert(twice.end(), tuple.begin(), tuple.end());
        if (combiner.function->parameters != twice ||
            !std::ranges::equal(combiner.identity, tuple, {}, &Number::dtype))
            throw TypeError("its function does not join two tuples like its identity into one");
        return tuple;
    }

    static void require_dtype(const char* what, DType dtype, ir::Domain domain) {
        if (!ir::accepts(domain, dtype)) fail<TypeError>("{} cannot be {}", what, dtype);
    }

    static void require_one_for_each_axis(const char* what, std::size_t count, const Dims& shape) {
        if (count != shape.size())
            fail<ShapeError>("it has {} {} for shape {}", count, what, format_shape(shape));
    }

    static void require_region(const Slice& region, const TensorType& whole,
                               const TensorType& part) {
        require_one_for_each_axis("extents", part.shape.size(), whole.shape);
        require_one_for_each_axis("starts", region.starts.size(), whole.shape);
        require_one_for_each_axis("steps", region.steps.size(), whole.shape);
        if (part.is_empty()) return;
        for (std::size_t axis = 0; axis < whole.shape.size(); ++axis) {
            const Dim& start = region.starts[axis];
            const std::int64_t step = region.steps[axis];
            if (step == 0) fail<ShapeError>("the step for axis {} is 0", axis);
            checked_product(step, whole.size());  // which bounds its stride
            const Dim end = checked_sum(start, checked_product(step, part.shape[axis] - 1));
            if (!may_be_at_most(0, step > 0 ? start : end) ||
                !may_be_at_most(step > 0 ? end : start, whole.shape[axis] - 1))
                fail<IndexError>("the positions {} to {} are outside axis {} of shape {}", start,
                                 end, axis, format_shape(whole.shape));
        }
    }

    // The windows lie on the input, or on a transposed convolution's output. Less than a stride or
    // a dilation of that is left over.
    static void require_windows(const ConvShape::Axis& axis, bool is_transposed) {
        const auto require = [](const char* name, const Dim& value, std::int64_t least) {
            if (!may_be_within(value, least, max_window_size))
                fail<ShapeError>("the {} is {}, not {} to 2^29", name, value, least);
        };
        require("window", axis.window, 1);
        require("stride", axis.stride, 1);
        require("padding", axis.padding, 0);
        require("dilation", axis.dilation, 1);
        const Dim& windows = is_transposed ? axis.input : axis.output;
        const Dim& extent = is_transposed ? axis.output : axis.input;
        const Dim reach = checked_sum(checked_product(windows - 1, axis.stride),
                                      (axis.window - 1) * axis.dilation + 1);
        if (!may_be_within(extent + 2 * axis.padding - reach, 0,
                           Dim::max(axis.stride, axis.dilation) - 1))
            fail<ShapeError>("an extent of {} does not have {} windows", extent, windows);
    }

    static void require_body(const Program& body, TypeSpan inputs, TypeSpan outputs) {
        require_same_types("an input of its body", inputs, input_types(body));
        require_same_types("an output of its body", outputs, output_types(body));
    }

    const TensorType& stated(std::size_t result = 0) const {
        return first(stated_, static_cast<std::int64_t>(result) + 1).back();
    }

    TypeList leaf() const {
        require_operands(0);
        return {stated()};
    }

    TypeList view() const { return {{x_[0].dtype, stated().shape}}; }

    [[noreturn]] void refuse_view(const char* why) const {
        fail<ShapeError>("it takes shape {} to {}, which {}", format_shape(x_[0].shape),
                         format_shape(stated().shape), why);
    }

    void require_operands(std::size_t count) const {
        if (x_.size() != count) fail<TypeError>("it has {} operands, not {}", x_.size(), count);
    }

    const TensorType& only_operand() const {
        require_operands(1);
        return x_[0];
    }

    void require_type(std::size_t operand, const TensorType& wanted) const {
        require_same_types("an operand", {&wanted, 1}, x_.subspan(operand, 1));
    }

    void require_dtypes(const std::vector<DType>& wanted) const {
        if (dtypes_of(x_) != wanted)
            fail<TypeError>("its operands are ({}), not ({})", join(dtypes_of(x_), ", "),
                            join(wanted, ", "));
    }

    void require_condition() const {
        first(x_, 1);
        require_type(0, {bool_, {}});
    }

    const Dims& common_shape() const {
        const Dims& shape = first(x_, 1)[0].shape;
        for (std::size_t i = 1; i < x_.size(); ++i) require_type(i, {x_[i].dtype, shape});
        return shape;
    }

    const Dims& shape_with_axes(std::size_t operand, std::size_t count) const {
        const Dims& shape = x_[operand].shape;
        if (shape.size() != count)
            fail<ShapeError>("an operand has shape {}, not {} axes", format_shape(shape), count);
        return shape;
    }

    void require_axis(int axis) const {
        if (axis < 0 || axis >= std::ssize(x_[0].shape))
            fail<ShapeError>("shape {} has no axis {}", format_shape(x_[0].shape), axis);
    }

    void require_increasing_axes(const std::vector<int>& axes) const {
        for (const int axis : axes) require_axis(axis);
        if (std::ranges::adjacent_find(axes, std::greater_equal()) != axes.end())
            fail<ShapeError>("the axes ({}) repeat, or are out of order", join(axes, ", "));
    }

    void require_indices(int axis) const {
        require_axis(axis);
        require_dtype("its indices", x_[1].dtype, ir::Domain::integers);
        Dims shape = x_[0].shape;
        shape[axis] = shape_with_axes(1, shape.size())[axis];
        require_type(1, {x_[1].dtype, shape});
    }

    /// The result, and `statistics` numbers for each query.
    TypeList attended(const Attention& attention, int statistics) const {
        const Dims& q = shape_with_axes(0, 4);
        const Dims& v = shape_with_axes(2, 4);
        const DType dtype = x_[0].dtype;
        require_dtype("its queries", dtype, ir::Domain::floats);
        require_type(1, {dtype, {q[0], v[1], v[2], q[3]}});
        require_type(2, {dtype, {q[0], v[1], v[2], v[3]}});
        if (!may_equal(q[1] % Dim::max(v[1], 1), 0))
            fail<ShapeError>("the queries' {} heads do not fall into {} groups", q[1], v[1]);
        if (attention.has_mask) {
            if (x_[3].dtype != bool_) require_dtype("its mask", x_[3].dtype, ir::Domain::floats);
            require_type(3, {x_[3].dtype, {q[0], q[1], q[2], v[2]}});
        }
        return {{dtype, {q[0], q[1], q[2], v[3]}},
                {widened(dtype), {q[0], q[1], q[2], statistics}}};
    }

    TypeSpan x_;  // the operands
    TypeSpan stated_;
};

}  // namespace

std::vector<TensorType> infer(const Primitive& primitive, std::span<const TensorType> operands,
                              std::span<const TensorType> stated) {
    for (const TensorType& type : stated) checked_size("its result", type.shape);
    return std::visit(Inference(operands, stated), primitive);
}

void require_same_types(const char* what, std::span<const TensorType> wanted,
                        std::span<const TensorType> given) {
    if (wanted.size() != given.size())
        fail<TypeError>("{} is missing or spare: there are {}, not {}", what, given.size(),
                        wanted.size());
    for (std::size_t i = 0; i < wanted.size(); ++i) {
        const auto message = [&] {
            return fmt::format("{} is {}, not {}", what, to_string(given[i]), to_string(wanted[i]));
        };
        if (wanted[i].dtype != given[i].dtype) throw TypeError(message());
        if (!may_match(wanted[i].shape, given[i].shape)) throw ShapeError(message());
    }
}

std::string to_string(const TensorType& type) {
    return fmt::format("{}[{}]", type.dtype, join(type.shape, ", "));
}

}  // namespace fusile::graph
