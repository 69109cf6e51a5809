// Finding an op that was written out, whatever views, casts and order of operands it was given.
//
// A match starts at a root, the op that would be replaced, and follows one element of it back
// through the graph. Where that element lies in each value is an Index, so two paths lead to the
// same data just if they end at the same value and the same Index.
#pragma once

#include <set>

#include "graph/passes/passes.hpp"
#include "graph/passes/replacing.hpp"

namespace fusile::graph {

/// The place in a view's source of the view's element `at`.
Index index_in_source(const Program& program, const Operation& view, const Index& at);

/// The one real number that a value has everywhere, if a few ops give it from constants and sizes.
std::optional<Formula> formula_of(const Program& program, ValueId value,
                                  const PassContext& context);

/// Whether it is a cast from a 16-bit float to float32, or one back.
bool widens(const Program& program, ValueId value);
bool narrows(const Program& program, ValueId value);

/// Those of a composite that works on rows, counted from the front and in order.
std::vector<int> axes_of(const Program& program, const Operation& composite);

/// The row in which an element lies, where rows run along these axes.
Index row_of(const Dims& shape, const std::vector<int>& axes, const Index& at);
bool has_variable(const Index& index, int variable);

/// The floats that a few scalar ops, and any views, give from a result of one of the chosen ops.
std::vector<bool> values_near(const Program& program, int scalar_ops,
                              const std::function<bool(const Operation&)>& is_chosen);

struct Element {
    ValueId value;
    Index at;
    /// The views on the way from the root, in that order.
    std::vector<const Operation*> views = {};
    /// Whether it has users besides the op from which it was reached.
    bool is_shared = false;

    /// Whether they are the same data.
    friend bool operator==(const Element& a, const Element& b) {
        return a.value == b.value && a.at == b.at;
    }
};

/// `base` has the shape of the element's value. The result has that of the root.
ValueId with_views(Builder& out, const Program& program, const Element& element, ValueId base);

struct Factor {
    Element element;
    bool divides = false;
};

struct Product {
    Formula coefficient = 1;
    std::vector<Factor> factors = {};
};

/// A reduction of the row in which the root's element lies.
struct RowStatistic {
    Element operand;
    Dims shape;
    std::vector<int> axes;
    /// Equal for reductions of the same rows.
    Index row;

    Dim length() const { return element_count(separate_axes(shape, axes).first.shape); }
};

/// What all the matches in a program need to know, by value.
struct Survey {
    explicit Survey(const Program& program);

    std::vector<int> users;
    /// Whether it follows from constants and sizes alone, and so is the same everywhere.
    std::vector<bool> is_uniform;
};

/// One attempt to match at one root.
class Match {
public:
    Match(const Program& source, const PassContext& pass, const Survey& found, ValueId at)
        : program(source), context(pass), survey(found), root(at) {}

    const Program& program;
    const PassContext& context;
    const Survey& survey;
    const ValueId root;

    const TensorType& type() const { return program.type(root); }
    /// The root's row-major position, which is variable 0.
    Index position() const { return Index::variable(0, type().size()); }
    Element start() const { return {root, position()}; }

    /// Goes back through views and widening casts, which change no value.
    Element source_of(Element x) const;
    /// Likewise, and through roundings to 16 bits. `confirm` sees to it that those may go.
    Element unrounded(Element x) const;
    /// The source of an operand of the op that gives `x`.
    Element operand(const Element& x, int place) const;
    /// Those of all its operands, if `op` gives it. Else none.
    std::vector<Element> operands(const Element& x, ir::Op op) const;
    std::optional<Formula> formula(ValueId value) const {
        return survey.is_uniform[value] ? formula_of(program, value, context) : std::nullopt;
    }
    /// Whether it is the same for every element of the root, known or not.
    bool is_scalar(const Element& x) const {
        return survey.is_uniform[x.value] || known_equal(program.type(x.value).size(), 1);
    }
    /// Takes apart the products and quotients that nothing else uses. The first may be shared.
    Product product(const Element& x) const;

    /// If `x` is a reduction by `op` of a tensor whose elements are in the root's order.
    std::optional<RowStatistic> reduction(const Element& x, ir::Op op) const;
    /// Likewise by the composite of this name.
    std::optional<RowStatistic> reduction(const Element& x, std::string_view composite) const;

    /// The match holds only if this is true. Nothing is asked before `confirm`.
    void require(Formula condition) { conditions_.push_back(std::move(condition)); }
    /// That a constant is `exact` but for the roundings of writing it down in the root's dtype.
    Formula is_near(const Formula& constant, const Formula& exact) const;
    /// Returns what `find` does, and forgets its conditions if it finds nothing.
    template <class Find>
    auto attempt(const Find& find) {
        const auto count = std::ssize(conditions_);
        auto found = find();
        if (!found) conditions_.erase(conditions_.begin() + count, conditions_.end());
        return found;
    }

    /// Whether one op may replace all that lies between the root and its operands: nothing else
    /// uses that, it has the root's precision and options, and the conditions are true.
    /// The floats in `data` must fit the root's dtype.
    bool confirm(const std::vector<ValueId>& data, const std::vector<ValueId>& other_operands = {});
    /// The ops that a confirmed match replaces.
    const std::set<int>& interior() const { return interior_; }

private:
    std::optional<RowStatistic> along(const Element& x, const std::vector<int>& axes) const;
    void add_factors(Product& product, const Element& x, bool divides, int depth) const;
    bool add_to_interior(ValueId value, const std::vector<ValueId>& leaves);

    std::vector<Formula> conditions_;
    std::set<int> interior_;
};

/// Tries the rule at each of the roots, the last first, so that the largest match wins. It returns
/// null for no match.
Program recognise(Program program, const PassContext& context, const std::vector<bool>& is_root,
                  const std::function<Replacement(Match&)>& rule);

}  // namespace fusile::graph
