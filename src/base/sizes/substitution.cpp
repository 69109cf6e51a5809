#include "base/sizes/substitution.hpp"

namespace fusile::sizes {

Substitution::Substitution(std::span<const Dim> symbols, std::span<const Dim> values) {
    for (std::size_t i = 0; i < symbols.size(); ++i) set(as_symbol(symbols[i])->name, values[i]);
}

Dim Substitution::operator()(const Dim& size) {
    const Polynomial* polynomial = DimParts::polynomial(size);
    if (polynomial == nullptr) return size;
    Dim sum = 0;
    for (const auto& [coefficient, factors] : polynomial->terms) {
        Dim product = coefficient;
        for (const AtomPtr& factor : factors) product = apply(Op::multiply, product, of(factor));
        sum = apply(Op::add, sum, product);
    }
    return sum;
}

Dims Substitution::operator()(const Dims& shape) {
    Dims result;
    result.reserve(shape.size());
    for (const Dim& extent : shape) result.push_back((*this)(extent));
    return result;
}

Dim Substitution::of(const AtomPtr& atom) {
    if (atom->op == Op::symbol) {
        const auto found = values_.find(atom->name);
        return found != values_.end() ? found->second : as_dim(atom);
    }
    if (const auto found = atoms_.find(atom->digest); found != atoms_.end()) return found->second;
    const Dim value = apply(atom->op, (*this)(atom->left), (*this)(atom->right));
    return atoms_[atom->digest] = value;
}

}  // namespace fusile::sizes

namespace fusile {

Shape detail::shape_at(const Dims& shape, const std::map<std::string, std::int64_t>& values) {
    sizes::Substitution substitution;
    for (const auto& [name, value] : values) substitution.set(name, value);
    return substitution(shape).values();
}

}  // namespace fusile
