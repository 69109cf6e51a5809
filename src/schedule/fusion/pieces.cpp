#include "schedule/fusion/pieces.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "graph/ir/pieces.hpp"
#include "schedule/cost/profile.hpp"
#include "schedule/loops.hpp"

namespace fusile::schedule {
namespace {

using graph::Border;
using graph::is;

// The ops after an even Concat are compiled once for each piece, so only this many are looked at.
constexpr std::size_t max_ops_after_concat = 16;

Index coordinate_on(int axis, const Dims& shape, const Index& at) {
    graph::Layout layout{shape, Dims(shape.size())};
    layout.strides[axis] = 1;
    return layout.locate(at);
}

bool is_always_within(const Index& index, const Dim& extent) {
    const auto [least, most] = index.bounds();
    return known_at_most(0, least) && known_at_most(most + 1, extent);
}

// The rolls that alone lead to a value from elementwise ops, outermost first.
std::vector<const Operation*> rolls_of_computed(const Program& program, ValueId value) {
    std::vector<const Operation*> rolls;
    while (is_roll(program, program.producer(program.before_reshapes(value)))) {
        rolls.push_back(&program.producer(program.before_reshapes(value)));
        value = rolls.back()->operands[0];
    }
    while (is<graph::Reshape, graph::Slice>(program.producer(value).primitive))
        value = program.producer(value).operands[0];
    if (!is<graph::Elementwise, graph::Map>(program.producer(value).primitive)) rolls.clear();
    return rolls;
}

}  // namespace

std::vector<PieceRead> Pieces::reads(const Operation& operation, const Index& at) {
    return is<graph::Pad>(operation.primitive) ? reads_of_pad(operation, at)
                                               : reads_of_concat(operation, at);
}

std::vector<PieceRead> Pieces::reads_of_pad(const Operation& operation, const Index& at) {
    std::vector<PieceRead> found;
    if (auto inner = read_shifted(operation, std::get<graph::Pad>(operation.primitive).before, at))
        found.push_back(std::move(*inner));
    if (found.empty() || !found[0].tests.empty()) found.push_back({operation.operands[1], at});
    return found;
}

std::optional<PieceRead> Pieces::read_shifted(const Operation& pad, const Dims& before,
                                              const Index& at) {
    const Border border = std::get<graph::Pad>(pad.primitive).border;
    const Dims& source = program_.type(pad.operands[0]).shape;
    const Dims& shape = program_.type(pad.first_result).shape;
    graph::Layout unpadded{shape, contiguous_strides(source)};
    PieceRead read{pad.operands[0], Index()};
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
        if (known_equal(before[axis], 0) && known_equal(shape[axis], source[axis])) continue;
        const Index shifted = coordinate_on(axis, shape, at) + Index(-before[axis]);
        const std::optional<Index> place = border == Border::constant
                                               ? tested(shifted, source[axis], read)
                                               : folded({shifted, source[axis], border});
        if (!place) return std::nullopt;
        read.index = read.index + *place * std::exchange(unpadded.strides[axis], 0);
    }
    read.index = read.index + unpadded.locate(at);
    return read;
}

std::vector<PieceRead> Pieces::reads_of_concat(const Operation& operation, const Index& at) {
    const int axis = std::get<graph::Concat>(operation.primitive).axis;
    const Dims& shape = program_.type(operation.first_result).shape;
    const Index coordinate = coordinate_on(axis, shape, at);

    // A remainder is in range for every piece, so they need no masks, and can share their work.
    std::optional<std::pair<Index, Index>> divided;
    if (is_even(program_, operation) && has_short_stretches(program_, operation)) {
        divided = coordinate.divide(program_.type(operation.operands[0]).shape[axis]);
        if (divided->second.depth() > at.depth()) divided.reset();
    }

    std::vector<PieceRead> found;
    Dim start = 0;
    for (std::int64_t number = 0; const ValueId piece : operation.operands) {
        const Dims& source = program_.type(piece).shape;
        PieceRead read{piece, Index()};
        const std::optional<Index> place =
            divided ? tested(divided->first + Index(-number++), 1, read)
                    : tested(coordinate + Index(-start), source[axis], read);
        start += source[axis];
        if (!place) continue;
        graph::Layout others{shape, contiguous_strides(source)};
        const Dim stride = std::exchange(others.strides[axis], 0);
        read.index = others.locate(at) + (divided ? divided->second : *place) * stride;
        if (read.tests.empty()) return {read};
        found.push_back(std::move(read));
    }
    return found;
}

std::vector<Index> Pieces::places(const Operation& concat, const Index& at) {
    const int axis = std::get<graph::Concat>(concat.primitive).axis;
    graph::Layout region{program_.type(concat.operands[0]).shape,
                         contiguous_strides(program_.type(concat.first_result).shape)};
    std::vector<Index> found;
    for (const ValueId piece : concat.operands) {
        Index moved = at;
        const std::vector<const Operation*> rolls = rolls_of_computed(program_, piece);
        for (const Operation* roll : rolls | std::views::reverse) {
            Dims back;
            for (const Dim& shift : std::get<graph::Pad>(roll->primitive).before)
                back.push_back(-shift);
            moved = read_shifted(*roll, back, moved).value().index;
        }
        found.push_back(region.locate(moved));
        region.offset += region.shape[axis] * region.strides[axis];
    }
    return found;
}

std::optional<Index> Pieces::tested(const Index& index, const Dim& extent, PieceRead& read) {
    const auto [least, most] = index.bounds();
    if (known_at_most(most, -1) || known_at_most(extent, least)) return std::nullopt;
    if (is_always_within(index, extent)) return index;
    read.tests.push_back(variable_for({index, extent, Border::constant}));
    return Index::variable(read.tests.back(), extent);
}

Index Pieces::folded(const Coordinate& given) {
    Coordinate coordinate = given;
    auto& [index, extent, border] = coordinate;
    if (known_equal(extent, 1)) return Index();

    // Two rolls of an axis are one, or none.
    if (border == Border::wrap && index.terms().size() == 1) {
        const auto inner = coordinates_.find(index.terms()[0].digit.variable);
        if (inner != coordinates_.end() && inner->second.border == Border::wrap &&
            known_equal(inner->second.extent, extent) &&
            index == Index::variable(inner->first, extent) + Index(index.offset()))
            index = inner->second.index + Index(index.offset());
    }
    if (is_always_within(index, extent)) return index;

    // A kernel folds a coordinate just once, so one that may lie further out needs a division.
    const auto [least, most] = index.bounds();
    const Dim reach = border == Border::wrap ? extent : extent - 1;
    if (border != Border::edge &&
        !(assume_at_most(-least, reach) && assume_at_most(most + 1, extent + reach))) {
        const Dim period = border == Border::wrap ? extent : Dim::max(2 * reach, 1);
        index = (index + Index(round_up(Dim::max(-least, 0), period))).divide(period).second;
    }
    return Index::variable(variable_for(coordinate), extent);
}

int Pieces::variable_for(const Coordinate& coordinate) {
    const auto [entry, is_new] =
        variables_.try_emplace({coordinate.index, Index(coordinate.extent), coordinate.border});
    if (is_new) {
        entry->second = new_variable_(coordinate);
        coordinates_.emplace(entry->second, coordinate);
    }
    return entry->second;
}

// A variable depends only on earlier ones, so the latest is replaced first.
Index Pieces::resolved(Index index) const {
    for (const int variable : tests_of(index))
        index = index.substitute(variable, coordinates_.at(variable).index);
    return index;
}

std::vector<int> Pieces::tests_of(const Index& index) const {
    if (coordinates_.empty()) return {};
    std::set<int, std::greater<>> pending;
    const auto note = [&](int variable) {
        if (coordinates_.contains(variable)) pending.insert(variable);
    };
    std::vector<int> tests;
    for (index.for_each_variable(note); !pending.empty();) {
        const int variable = pending.extract(pending.begin()).value();
        const Coordinate& coordinate = coordinates_.at(variable);
        if (coordinate.is_tested()) tests.push_back(variable);
        coordinate.index.for_each_variable(note);
    }
    return tests;
}

const Operation* even_concat_behind(const Program& program, ValueId value,
                                    const std::function<bool(int operation)>& is_loaded) {
    std::vector<ValueId> found = {value};
    for (std::size_t i = 0; i < found.size() && i < max_ops_after_concat; ++i) {
        if (is_loaded(program.values[found[i]].operation)) continue;
        const Operation& operation = program.producer(found[i]);
        if (is<graph::Concat>(operation.primitive) && is_even(program, operation))
            return &operation;
        if (is<graph::Elementwise, graph::Map, graph::Reshape, graph::Copy>(operation.primitive))
            found.insert(found.end(), operation.operands.begin(), operation.operands.end());
    }
    return nullptr;
}

// A piece that is one wide has no mask. If the reader takes the pieces one after the other, each is
// then fetched from memory once for all of them.
double cost_of_choosing(const Program& program, const Operation& concat, const Index& at,
                        std::size_t candidates, const Target& target) {
    const int axis = std::get<graph::Concat>(concat.primitive).axis;
    const auto& [dtype, shape] = program.type(concat.first_result);
    const bool is_fetched_again =
        known_equal(shape[axis], std::ssize(concat.operands)) &&
        !has_short_stretches(program, concat) &&
        std::ranges::none_of(coordinate_on(axis, shape, at).terms(),
                             [](const Index::Term& part) { return part.digit.is_lowest(); });
    return static_cast<double>(candidates - 1) *
           (is_fetched_again
                ? profile_of(target).additions_per_byte() * static_cast<double>(bytes_of(dtype))
                : load_cost + 1);
}

}  // namespace fusile::schedule
