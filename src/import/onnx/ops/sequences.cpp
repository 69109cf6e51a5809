// Sequences and optionals exist only while a model is traced, so their positions must be known.

#include "import/onnx/ops/pieces.hpp"

namespace fusile::onnx {
namespace {

// Each piece is a value of its own, so their number is bounded as that of nodes is.
constexpr std::int64_t max_pieces = 1 << 16;

// Unlike an axis, a position may be one past the end, to insert there.
std::int64_t position_in(const Values& items, const Dim& position, bool may_be_end = false) {
    const std::int64_t count = std::ssize(items);
    const std::int64_t given = position.value();
    if (given < -count || given >= count + (may_be_end ? 1 : 0))
        fail<ValueError>("a sequence of {} has no position {}", count, given);
    return given < 0 ? given + count : given;
}

Results sequence_insert_node(const NodeCall& x) {
    Values items = x.value(0).sequence();
    items.insert(x.has(2) ? items.begin() + position_in(items, x.size(2), true) : items.end(),
                 x.value(1));
    return Value::sequence_of(items);
}

Results sequence_erase_node(const NodeCall& x) {
    Values items = x.value(0).sequence();
    items.erase(items.begin() + position_in(items, x.has(1) ? x.size(1) : -1));
    return Value::sequence_of(items);
}

Results sequence_at_node(const NodeCall& x) {
    const Values& items = x.value(0).sequence();
    return items[position_in(items, x.size(1))];
}

Results concat_from_sequence_node(const NodeCall& x) {
    const std::vector<Tensor> pieces = tensors_of(x.value(0).sequence());
    const int ndim = pieces.at(0).ndim();
    return x.flag("new_axis") ? stack(pieces, x.axis(0, ndim + 1))
                              : concat(pieces, x.axis(0, ndim));
}

Results split_to_sequence_node(const NodeCall& x) {
    const Tensor whole = x[0];
    const int axis = x.axis(0);
    Dims lengths = x.has(1) ? x.sizes(1) : Dims{1};
    if (!x.has(1) || x.value(1).ndim() == 0) {
        const Dim each = lengths[0];
        const std::int64_t count = ((whole.dim(axis) + each - 1) / each).value();
        if (count < 0 || count > max_pieces)
            fail<ValueError>("it would have {} pieces; the most is {}", count, max_pieces);
        lengths.assign(count, each);
        if (count > 0) lengths.back() = whole.dim(axis) - (count - 1) * each;
    }
    Values pieces;
    for (Dim start = 0; const Dim& length : lengths) {
        const Tensor piece = narrow(whole, axis, start, length);
        pieces.emplace_back(x.has(1) || x.flag("keepdims", true) ? piece : squeeze(piece, axis));
        start += length;
    }
    return Value::sequence_of(pieces);
}

}  // namespace

Ops sequence_ops() {
    using X = const NodeCall&;
    return {
        {"ConcatFromSequence", concat_from_sequence_node, "axis new_axis"},
        {"Optional", [](X x) -> Results { return x.has(0) ? x.value(0) : Value(); }, "type"},
        {"OptionalGetElement", [](X x) -> Results { return x.value(0); }},
        {"OptionalHasElement",
         [](X x) -> Results {
             return HostArray{bool_, {}, {Dim(x.has(0))}};
         }},
        {"SequenceAt", sequence_at_node},
        {"SequenceConstruct", [](X x) -> Results { return Value::sequence_of(x.inputs); }},
        {"SequenceEmpty", [](X) -> Results { return Value::sequence_of({}); }, "dtype"},
        {"SequenceErase", sequence_erase_node},
        {"SequenceInsert", sequence_insert_node},
        {"SequenceLength",
         [](X x) -> Results {
             return HostArray{int64, {}, {Dim(x.value(0).sequence().size())}};
         }},
        {"SplitToSequence", split_to_sequence_node, "axis keepdims"},
    };
}

}  // namespace fusile::onnx
