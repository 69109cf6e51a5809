#include "base/sizes/size_program.hpp"

#include <algorithm>

namespace fusile::sizes {

SizeProgram::SizeProgram(std::span<const Dim> symbols) {
    reserve(static_cast<int>(symbols.size()));
    for (int number = 0; const Dim& each : symbols) {
        const Atom& atom = *as_symbol(each);
        symbols_[atom.name] = number++;
        require({each - atom.range.min, Guard::Kind::natural});
        require({atom.range.max - each, Guard::Kind::natural});
    }
}

int SizeProgram::constant(std::int64_t value) {
    const auto [entry, is_new] = known_.try_emplace(digest_of(Dim(value)), std::ssize(registers_));
    if (is_new) {
        registers_.push_back(value);
        is_constant_.push_back(true);
    }
    return entry->second;
}

int SizeProgram::reserve(int count) {
    registers_.resize(registers_.size() + count);
    is_constant_.resize(registers_.size());
    return static_cast<int>(registers_.size()) - count;
}

int SizeProgram::emit(Op op, int left, int right) {
    if (is_constant_[left] && is_constant_[right]) {
        if (const auto value = evaluate(op, registers_[left], registers_[right]))
            return constant(*value);
    }
    const auto [entry, is_new] = emitted_.try_emplace({op, left, right}, std::ssize(registers_));
    if (is_new) instructions_.push_back({op, reserve(1), left, right});
    return entry->second;
}

int SizeProgram::add(const Atom& atom) {
    if (atom.op == Op::symbol) return symbols_.at(atom.name);
    if (const auto found = known_.find(atom.digest); found != known_.end()) return found->second;
    const int left = add(atom.left);
    const int result = emit(atom.op, left, add(atom.right));
    return known_[atom.digest] = result;
}

int SizeProgram::add(const Dim& size) {
    if (!size.is_symbolic()) return constant(example_of(size));
    std::optional<int> sum;
    for (const auto& [coefficient, factors] : DimParts::polynomial(size)->terms) {
        std::optional<int> product;
        const auto multiply = [&](int factor) {
            product = product ? emit(Op::multiply, *product, factor) : factor;
        };
        for (const AtomPtr& factor : factors) multiply(add(*factor));
        if (coefficient != 1 || !product) multiply(constant(coefficient));
        sum = sum ? emit(Op::add, *sum, *product) : *product;
    }
    return *sum;
}

void SizeProgram::require(const Guard& guard) {
    const int tested = add(guard.size);
    checks_.push_back({guard.kind, tested, instructions_.size()});
}

bool SizeProgram::run(std::span<const std::int64_t> symbols,
                      std::vector<std::int64_t>& registers) const {
    registers = registers_;
    std::ranges::copy(symbols, registers.begin());
    std::size_t done = 0;
    const auto runs_up_to = [&](std::size_t end) {
        for (; done < end; ++done) {
            const auto [op, result, left, right] = instructions_[done];
            const auto value = evaluate(op, registers[left], registers[right]);
            if (!value) return false;
            registers[result] = *value;
        }
        return true;
    };
    const auto passes = [&](const Check& check) {
        if (!runs_up_to(check.after)) return false;
        const std::int64_t value = registers[check.tested];
        return check.kind == Guard::Kind::natural
                   ? value >= 0
                   : (value == 0) == (check.kind == Guard::Kind::zero);
    };
    return std::ranges::all_of(checks_, passes) && runs_up_to(instructions_.size());
}

}  // namespace fusile::sizes
