#include "graph/format/size_table.hpp"

#include <array>

#include "transforms/user_rules.hpp"

namespace fusile::graph_format {
namespace {

using SizeOp = sizes::Op;

constexpr std::array size_ops = {SizeOp::add,       SizeOp::multiply, SizeOp::quotient,
                                 SizeOp::remainder, SizeOp::min,      SizeOp::max};
constexpr std::array<std::string_view, size_ops.size()> size_op_names = {"+", "*",   "/",
                                                                         "%", "min", "max"};

}  // namespace

Json SizeWriter::size(const Dim& size) {
    if (!size.is_symbolic()) return size.value();
    if (const sizes::Atom* symbol = sizes::as_symbol(size)) return symbol->name;
    const Digest key = sizes::digest_of(size);
    if (!names_.contains(key)) {
        Json entry = expression(size);
        names_[key] = fmt::format("${}", table_.size());
        table_.push_back(std::move(entry));
    }
    return names_[key];
}

Json SizeWriter::expression(const Dim& whole) {
    const sizes::Terms terms = sizes::terms_of(whole);
    if (terms.size() > 1) {
        Json sum = Json::array({"+"});
        for (const sizes::Monomial& term : terms) sum.push_back(size(sizes::sum_of({term})));
        return sum;
    }
    const auto& [coefficient, factors] = terms[0];
    if (coefficient != 1 || factors.size() > 1) {
        Json product = Json::array({"*"});
        if (coefficient != 1) product.push_back(coefficient);
        for (const sizes::AtomPtr& factor : factors) product.push_back(size(sizes::as_dim(factor)));
        return product;
    }
    const sizes::Atom& atom = *factors[0];
    const auto* op = std::ranges::find(size_ops, atom.op);
    if (op == size_ops.end()) fail<ValueError>("a file cannot hold the size {}", whole);
    return Json::array({size_op_names[op - size_ops.begin()], size(atom.left), size(atom.right)});
}

Json SizeWriter::sizes(const Dims& sizes) {
    Json list = Json::array();
    for (const Dim& x : sizes) list.push_back(size(x));
    return list;
}

Json SizeWriter::type(const graph::TensorType& type) {
    Json list = sizes(type.shape);
    list.insert(list.begin(), Json(to_string(type.dtype)));
    return list;
}

void SizeWriter::write_tables(const std::vector<Dim>& dims, Json& document) && {
    for (const Dim& dim : dims) {
        const auto [min, max] = dim.bounds();
        Json entry = {{"name", size(dim)}, {"min", min}};
        if (max) entry["max"] = *max;
        document["dims"].push_back(std::move(entry));
    }
    if (!table_.empty()) document["sizes"] = std::move(table_);
}

SizeReader::SizeReader(Record& document) {
    for (int depth = 0; depth < max_rule_depth; ++depth) {
        const Dim batch = transforms::batch_symbol(depth);
        named_.emplace(to_string(batch), batch);
    }
    for (const Field& field : document.items("dims", max_dims)) {
        Record dim(field);
        const std::string& name = dim["name"].text();
        DimBounds bounds{dim["min"].wide_integer(0, max_elements)};
        if (const auto max = dim.find("max"))
            bounds.max = max->wide_integer(bounds.min + 1, max_elements);
        dim.finish();
        if (bounds.min == max_elements) dim["min"].refuse("below 2^59 - 1");
        if (!named_.emplace(name, dims_.emplace_back(name, bounds)).second)
            fail<FileError>("two sizes are named {}", name);
    }
    for (int number = 0; const Field& field : document.items("sizes", max_sizes)) {
        const std::string name = fmt::format("${}", number++);
        named_.emplace(name, read_within([&] { return "the size " + name; },
                                         [&] { return expression(field); }));
    }
}

Dim SizeReader::expression(const Field& field) const {
    const std::vector<Field> parts = field.items(max_size_terms + 1);
    if (parts.size() < 3) field.refuse("an op and its operands");
    const SizeOp op = size_ops[parts[0].one_of<int>(size_op_names)];
    Dim value = size(parts[1]);
    for (const Field& operand : std::span(parts).subspan(2)) {
        value = sizes::apply(op, value, size(operand));
        if (value.is_symbolic() &&
            sizes::DimParts::polynomial(value)->terms.size() > max_size_terms)
            fail<FileError>("there are more than {} terms", max_size_terms);
    }
    return value;
}

Dim SizeReader::size(const Field& field) const {
    if (!field.json().is_string())
        return field.wide_integer(sizes::Range().min, sizes::Range().max);
    const auto found = named_.find(field.text());
    if (found == named_.end()) field.refuse("a size that is defined before it");
    return found->second;
}

Dims SizeReader::sizes(const Field& field) const {
    Dims list;
    for (const Field& item : field.items(max_ndim)) list.push_back(size(item));
    return list;
}

graph::TensorType SizeReader::type(const Field& field) const {
    const std::vector<Field> parts = field.items(max_ndim + 1);
    if (parts.empty()) field.refuse("a dtype and extents");
    graph::TensorType type{parts[0].dtype(), {}};
    for (const Field& extent : std::span(parts).subspan(1)) type.shape.push_back(size(extent));
    checked_size("a type", type.shape);
    return type;
}

}  // namespace fusile::graph_format
