#include <fusile/arrays/view_chain.hpp>

#include <algorithm>
#include <array>

#include <fusile/views.hpp>

#include "api/call.hpp"
#include "api/capture.hpp"
#include "base/types/error.hpp"

namespace fusile::detail {
namespace {

// Axes merge only where each steps over just the whole of the next, and then they may split again.
std::optional<Dims> strides_after_reshape(const Dims& shape, const Dims& strides,
                                          const Dims& result) {
    Dims found(result.size(), Dim(0));
    auto axis = std::ssize(shape);
    Dim stride = 1;
    Dim covered = 1;  // by the result's axes so far, of the source's that have merged
    Dim merged = 1;
    for (auto place = std::ssize(result); place-- > 0;) {
        if (always_equal(result[place], 1)) continue;
        if (always_equal(covered, merged)) covered = merged = 1;
        while (always_equal(merged, 1) || !always_multiple(merged, covered * result[place])) {
            if (axis-- == 0) return std::nullopt;
            if (always_equal(shape[axis], 1)) continue;
            if (always_equal(merged, 1)) stride = strides[axis];
            if (!always_equal(strides[axis], stride * merged)) return std::nullopt;
            merged *= shape[axis];
        }
        found[place] = stride * covered;
        covered *= result[place];
    }
    return found;
}

bool is_row_major(const Dims& shape, const Dims& strides) {
    const Dims own = contiguous_strides(shape);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (!always_equal(shape[axis], 1) && !always_equal(strides[axis], own[axis])) return false;
    }
    return true;
}

std::optional<Dims> strides_after(const graph::Primitive& view, const Dims& shape,
                                  const Dims& strides, const Dims& result) {
    if (is_row_major(shape, strides)) return view_layout(view, shape, result).strides;
    if (graph::is<graph::Reshape>(view)) return strides_after_reshape(shape, strides, result);
    // A diagonal or a window keeps these, with which no reshape merges its axes.
    Dims found(result.size(), Dim(1));
    if (const auto* permute = std::get_if<graph::Permute>(&view)) {
        for (std::size_t axis = 0; axis < result.size(); ++axis)
            found[axis] = strides[permute->axes[axis]];
    } else if (const auto* slice = std::get_if<graph::Slice>(&view)) {
        for (std::size_t axis = 0; axis < result.size(); ++axis)
            found[axis] = strides[axis] * slice->steps[axis];
    } else if (graph::is<graph::Expand>(view)) {
        const std::size_t added = result.size() - shape.size();
        for (std::size_t axis = 0; axis < result.size(); ++axis) {
            const bool repeats = axis < added || always_equal(shape[axis - added], 1);
            found[axis] = repeats ? 0 : strides[axis - added];
        }
    }
    return found;
}

}  // namespace

struct ViewChain::Step {
    std::shared_ptr<const Step> previous;
    graph::Primitive view;
    Dims result;
    Digest digest;  // of the chain up to here

    Tensor apply(const Call& call, const Tensor& operand) const {
        return call.add(view, {&operand, 1}, {{operand.dtype(), result}});
    }

    Tensor invert(const Call& call, const Tensor& operand, const Tensor& values) const {
        if (graph::is<graph::Reshape>(view)) return call.reshape(values, operand.dims());
        if (const auto* slice = std::get_if<graph::Slice>(&view)) {
            return call.add(graph::UpdateSlice{*slice}, std::array{operand, values},
                            {{operand.dtype(), operand.dims()}});
        }
        const auto* permute = std::get_if<graph::Permute>(&view);
        expect(permute != nullptr, "a view that repeats elements is written to");
        std::vector<int> axes(permute->axes.size());
        for (int place = 0; const int axis : permute->axes) axes[axis] = place++;
        return permute_dims(values, axes);
    }

    static std::vector<const Step*> up_to(const Step* last) {
        std::vector<const Step*> steps;
        for (; last != nullptr; last = last->previous.get()) steps.push_back(last);
        std::ranges::reverse(steps);
        return steps;
    }
};

ViewChain::ViewChain(Dims shape) : shape_(std::move(shape)), strides_(contiguous_strides(shape_)) {}

ViewChain::ViewChain(Dims shape, Dims strides)
    : shape_(std::move(shape)), strides_(std::move(strides)) {}

std::optional<ViewChain> ViewChain::followed_by(const Tensor& view, const Tensor& part) const {
    if (is_zero(view.count())) return ViewChain(view.dims());
    const std::lock_guard lock(graph_mutex());
    std::vector<const graph::Node*> nodes;
    for (const graph::Node* node = node_of(view).get(); node != node_of(part).get();
         node = node->operands()[0].node.get()) {
        if (node->is_evaluated() || !graph::is_view(node->primitive())) return std::nullopt;
        nodes.push_back(node);
    }
    ViewChain chain = *this;
    std::ranges::reverse(nodes);
    for (const graph::Node* node : nodes) {
        const graph::Primitive& primitive = node->primitive();
        const Dims& result = node->types()[0].shape;
        std::optional<Dims> strides =
            strides_after(primitive, chain.shape_, chain.strides_, result);
        if (!strides) return std::nullopt;
        ByteWriter writer;
        writer.write(chain.last_ ? chain.last_->digest : Digest(), result);
        write_signature(writer, primitive);
        chain.last_ = std::make_shared<Step>(Step{chain.last_, primitive, result, writer.digest()});
        chain.shape_ = result;
        chain.strides_ = std::move(*strides);
    }
    return chain;
}

Tensor ViewChain::read(const Tensor& source) const {
    const Call call("view", CallSite());
    if (is_zero(element_count(shape_)))
        return call.empty({source.dtype(), shape_}, source.device());
    Tensor part = source;
    for (const Step* step : Step::up_to(last_.get())) part = step->apply(call, part);
    return part;
}

Tensor ViewChain::write(const Tensor& source, const Tensor& values) const {
    const Call call("set_subscript", CallSite());
    if (is_zero(element_count(shape_))) return source;
    const std::vector<const Step*> steps = Step::up_to(last_.get());
    std::vector<Tensor> operands{source};
    for (const Step* step : steps) operands.push_back(step->apply(call, operands.back()));
    Tensor updated = values;
    for (std::size_t i = steps.size(); i-- > 0;)
        updated = steps[i]->invert(call, operands[i], updated);
    return updated;
}

bool operator==(const ViewChain& a, const ViewChain& b) {
    if (!a.last_ || !b.last_) return a.last_ == b.last_ && known_equal(a.shape_, b.shape_);
    return a.last_->digest == b.last_->digest;
}

}  // namespace fusile::detail
