#include "graph/passes/matching.hpp"

#include <cfloat>
#include <ranges>

namespace fusile::graph {
namespace {

// These keep each attempt short, and so the passes linear.
constexpr int max_formula_ops = 48;
constexpr int max_product_depth = 4;
constexpr std::size_t max_views = 32;

class FormulaReader {
public:
    FormulaReader(const Program& program, const PassContext& context)
        : program_(program), context_(context) {}

    std::optional<Formula> read(ValueId value) {
        const Operation& operation = program_.producer(value);
        const DType dtype = program_.type(value).dtype;
        if (++ops_ > max_formula_ops || is_complex(dtype)) return std::nullopt;
        if (const auto* constant = std::get_if<Constant>(&operation.primitive)) {
            if (constant->argument) return std::nullopt;
            const std::optional<int> number = context_.number_of(operation);
            return number ? Formula::scalar(*number, constant->value) : Formula(constant->value);
        }
        if (const auto* iota = std::get_if<Iota>(&operation.primitive)) {
            if (!known_equal(iota->step, 0)) return std::nullopt;
            return Formula::apply(ir::Op::cast, dtype, {Formula::size(iota->start)});
        }
        if (is_view(operation.primitive)) return read(operation.operands[0]);
        const std::optional<ir::Op> op = scalar_op_of(program_, value);
        if (!op) return std::nullopt;
        std::vector<Formula> operands;
        for (const ValueId operand : operation.operands) {
            std::optional<Formula> formula = read(operand);
            if (!formula) return std::nullopt;
            operands.push_back(std::move(*formula));
        }
        return Formula::apply(*op, dtype, std::move(operands));
    }

private:
    const Program& program_;
    const PassContext& context_;
    int ops_ = 0;
};

bool casts_between(const Program& program, ValueId value, bool is_widening) {
    if (scalar_op_of(program, value) != ir::Op::cast) return false;
    DType wide = program.type(program.producer(value).operands[0]).dtype;
    DType narrow = program.type(value).dtype;
    if (is_widening) std::swap(wide, narrow);
    return wide == float32 && is_half(narrow);
}

}  // namespace

Index index_in_source(const Program& program, const Operation& view, const Index& at) {
    if (is<Reshape>(view.primitive)) return at;
    return view_layout(view.primitive, program.type(view.operands[0]).shape,
                       program.type(view.first_result).shape)
        .locate(at);
}

std::optional<Formula> formula_of(const Program& program, ValueId value,
                                  const PassContext& context) {
    return FormulaReader(program, context).read(value);
}

bool widens(const Program& program, ValueId value) { return casts_between(program, value, true); }
bool narrows(const Program& program, ValueId value) { return casts_between(program, value, false); }

std::vector<int> axes_of(const Program& program, const Operation& composite) {
    return resolve_axes(composite.origin.op,
                        std::get<Composite>(composite.primitive).get<std::vector<int>>("axes"),
                        program.type(composite.operands[0]).shape);
}

Index row_of(const Dims& shape, const std::vector<int>& axes, const Index& at) {
    Dims kept = shape;
    for (const int axis : axes) kept[axis] = 1;
    return view_layout(Expand{}, kept, shape).locate(at);
}

bool has_variable(const Index& index, int variable) {
    bool is_found = false;
    index.for_each_variable([&](int some) { is_found |= some == variable; });
    return is_found;
}

std::vector<bool> values_near(const Program& program, int scalar_ops,
                              const std::function<bool(const Operation&)>& is_chosen) {
    std::vector<int> ops_left(program.values.size(), -1);
    std::vector<bool> is_near(program.values.size());
    for (const Operation& operation : program.operations) {
        const ValueId value = operation.first_result;
        const int cost = is<Elementwise>(operation.primitive) ? 1 : 0;
        if (!is_float(program.type(value).dtype)) continue;
        if (is_chosen(operation)) {
            ops_left[value] = scalar_ops;
        } else if (cost > 0 || is_view(operation.primitive)) {
            for (const ValueId operand : operation.operands)
                ops_left[value] = std::max(ops_left[value], ops_left[operand] - cost);
        }
        is_near[value] = ops_left[value] >= 0;
    }
    return is_near;
}

ValueId with_views(Builder& out, const Program& program, const Element& element, ValueId base) {
    const DType dtype = out.type(base).dtype;
    for (const Operation* view : element.views | std::views::reverse)
        base = out.add(view->primitive, {base}, {dtype, program.type(view->first_result).shape});
    return base;
}

Survey::Survey(const Program& program)
    : users(count_users(program)), is_uniform(program.values.size()) {
    for (const Operation& operation : program.operations) {
        const Primitive& primitive = operation.primitive;
        const auto* iota = std::get_if<Iota>(&primitive);
        is_uniform[operation.first_result] =
            iota != nullptr ? known_equal(iota->step, 0)
                            : (is<Constant, Elementwise>(primitive) || is_view(primitive)) &&
                                  std::ranges::all_of(operation.operands,
                                                      [&](ValueId x) { return is_uniform[x]; });
    }
}

Element Match::source_of(Element x) const {
    while (x.views.size() < max_views && x.at.depth() < 2) {
        const Operation& operation = program.producer(x.value);
        if (is_view(operation.primitive)) {
            x.at = index_in_source(program, operation, x.at);
            x.views.push_back(&operation);
        } else if (!widens(program, x.value)) {
            break;
        }
        x.value = operation.operands[0];
        x.is_shared |= survey.users[x.value] > 1;
    }
    return x;
}

Element Match::unrounded(Element x) const {
    for (int casts = 0; casts < max_product_depth && narrows(program, x.value); ++casts) {
        const bool was_shared = x.is_shared;
        x = operand(x, 0);
        x.is_shared |= was_shared;
    }
    return x;
}

Element Match::operand(const Element& x, int place) const {
    const ValueId value = program.producer(x.value).operands[place];
    return source_of({value, x.at, x.views, survey.users[value] > 1});
}

std::vector<Element> Match::operands(const Element& x, ir::Op op) const {
    const Element result = unrounded(x);
    if (scalar_op_of(program, result.value) != op) return {};
    std::vector<Element> all;
    for (int place = 0; place < ir::info(op).arity; ++place) all.push_back(operand(result, place));
    return all;
}

Product Match::product(const Element& x) const {
    Product all;
    add_factors(all, x, false, 0);
    return all;
}

void Match::add_factors(Product& product, const Element& x, bool divides, int depth) const {
    if (const std::optional<Formula> number = formula(x.value)) {
        product.coefficient =
            divides ? product.coefficient / *number : product.coefficient * *number;
        return;
    }
    const Element result = unrounded(x);
    const std::optional<ir::Op> op = scalar_op_of(program, result.value);
    if ((op != ir::Op::multiply && op != ir::Op::divide) || (result.is_shared && depth > 0) ||
        depth == max_product_depth)
        return product.factors.push_back({x, divides});
    add_factors(product, operand(result, 0), divides, depth + 1);
    add_factors(product, operand(result, 1), divides != (op == ir::Op::divide), depth + 1);
}

std::optional<RowStatistic> Match::reduction(const Element& x, ir::Op op) const {
    const Element result = unrounded(x);
    const auto* reduce = std::get_if<Reduce>(&program.producer(result.value).primitive);
    if (reduce == nullptr || reduce->combiner->op != op) return std::nullopt;
    return along(result, reduce->axes);
}

std::optional<RowStatistic> Match::reduction(const Element& x, std::string_view composite) const {
    const Element result = unrounded(x);
    if (composite_of(program, result.value, composite) == nullptr) return std::nullopt;
    return along(result, axes_of(program, program.producer(result.value)));
}

std::optional<RowStatistic> Match::along(const Element& x, const std::vector<int>& axes) const {
    const ValueId rows = program.producer(x.value).operands[0];
    const Dims& shape = program.type(rows).shape;
    if (axes.empty() || !known_equal(program.type(rows).size(), type().size())) return std::nullopt;
    if (x.at != row_of(shape, axes, position())) return std::nullopt;
    return RowStatistic{source_of({rows, position()}), shape, axes, x.at};
}

// A 16-bit constant may have been rounded twice. In a wider one, six digits of a
// float32 are near enough to move a result by less than the error of a math function.
Formula Match::is_near(const Formula& constant, const Formula& exact) const {
    const DType dtype = type().dtype;
    return constant.is_near(exact, dtype == float64   ? 8 * DBL_EPSILON
                                   : dtype == float32 ? 8 * FLT_EPSILON
                                   : dtype == float16 ? 0x1p-10
                                                      : 0x1p-7);
}

// Returns whether the value is computed within the match. A view of an operand is not.
bool Match::add_to_interior(ValueId value, const std::vector<ValueId>& leaves) {
    const int number = program.values[value].operation;
    if (interior_.contains(number)) return true;
    if (std::ranges::count(leaves, value) != 0 || survey.is_uniform[value]) return false;
    const Operation& operation = program.operations[number];
    bool is_computed = !is_view(operation.primitive) && !widens(program, value);
    for (const ValueId operand : operation.operands)
        is_computed |= add_to_interior(operand, leaves);
    if (is_computed) interior_.insert(number);
    return is_computed;
}

bool Match::confirm(const std::vector<ValueId>& data, const std::vector<ValueId>& other_operands) {
    const DType dtype = type().dtype;
    for (const ValueId value : data) {
        const DType given = program.type(value).dtype;
        if (given != dtype && widened(given) != dtype) return false;
    }
    std::vector<ValueId> leaves = data;
    leaves.insert(leaves.end(), other_operands.begin(), other_operands.end());
    interior_.clear();
    add_to_interior(root, leaves);

    std::map<ValueId, std::set<int>> users_within;
    for (const int number : interior_) {
        for (const ValueId x : program.operations[number].operands) users_within[x].insert(number);
    }
    const Numerics& numerics = program.producer(root).origin.numerics;
    for (const int number : interior_) {
        const Operation& operation = program.operations[number];
        const ValueId value = operation.first_result;
        const DType own = program.type(value).dtype;
        if ((value != root && std::ssize(users_within[value]) != survey.users[value]) ||
            (own != dtype && own != widened(dtype) && own != bool_) ||
            (!is_view(operation.primitive) && operation.origin.numerics != numerics))
            return false;
    }
    return context.guards.ask(conditions_);
}

Program recognise(Program program, const PassContext& context, const std::vector<bool>& is_root,
                  const std::function<Replacement(Match&)>& rule) {
    if (std::count(is_root.begin(), is_root.end(), true) == 0) return program;
    const Survey survey(program);
    std::vector<bool> is_replaced(program.operations.size());
    Replacements replacements;
    for (auto root = static_cast<ValueId>(is_root.size()) - 1; root >= 0; --root) {
        const int number = program.values[root].operation;
        if (!is_root[root] || is_replaced[number] || is_view(program.producer(root).primitive))
            continue;
        Match match(program, context, survey, root);
        Replacement replacement = rule(match);
        if (!replacement) continue;
        replacements[number] = std::move(replacement);
        for (const int inner : match.interior()) is_replaced[inner] = true;
    }
    return replaced(std::move(program), replacements);
}

}  // namespace fusile::graph
