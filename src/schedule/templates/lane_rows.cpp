#include "schedule/templates/lane_rows.hpp"

#include "loops/lower/combine.hpp"

namespace fusile::schedule {

using lang::Expr;

LaneRows::LaneRows(lang::Array array, std::int64_t length, int lanes,
                   const std::function<Row(std::int64_t)>& row_of)
    : array_(array), length_(length) {
    for (int lane = 0; lane < lanes; ++lane) rows_.push_back(row_of(lane));
}

Expr LaneRows::is_enabled(const Row& row, int count) const {
    return count == std::ssize(rows_) ? row.exists : row.exists && lane() < count;
}

std::vector<Expr> LaneRows::load(Expr first, int count) const {
    std::vector<Expr> square;
    for (const Row& row : rows_)
        square.push_back(array_.load(row.start + first + lane(), is_enabled(row, count)));
    square = loops::transposed(std::move(square), lane());
    square.erase(square.begin() + count, square.end());
    return square;
}

void LaneRows::store(Expr first, std::vector<Expr> elements) const {
    const int count = static_cast<int>(elements.size());
    elements.resize(rows_.size(), elements.back());
    for (auto row = rows_.begin(); const Expr vector : loops::transposed(elements, lane())) {
        array_.store(row->start + first + lane(), vector, is_enabled(*row, count));
        ++row;
    }
}

void LaneRows::for_each_piece(const std::function<void(Expr, int)>& body) const {
    const int lanes = static_cast<int>(rows_.size());
    const int rest = static_cast<int>(length_ % lanes);
    const DType index = lane().dtype();
    if (length_ >= lanes)
        lang::loop(lang::constant(0, index), length_ - rest, lanes,
                   [&](Expr first) { body(first, lanes); });
    if (rest > 0) body(lang::constant(length_ - rest, index), rest);
}

}  // namespace fusile::schedule
