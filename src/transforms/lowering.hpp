// From the structured primitives to those that can be planned.
#pragma once

#include "transforms/closure.hpp"

namespace fusile::transforms {

/// Filters empty tensors out of a plan, which cannot hold them.
class Sieve {
public:
    explicit Sieve(Types types) : types_(std::move(types)) {}

    const Types& types() const { return types_; }
    bool keeps_nothing() const;
    Tensors keep(const Tensors& all) const;
    Tensors restore(const Call& call, Tensors kept, Device device) const;

private:
    Types types_;
};

Tensors lower(const Call& call, const graph::Custom& custom, const Tensors& operands,
              const Types& types, Device device);
Tensors lower(const Call& call, const graph::Cond& cond, const Tensors& operands,
              const Types& types, Device device);
Tensors lower(const Call& call, const graph::While& loop, const Tensors& operands,
              const Types& types, Device device);
Tensors lower(const Call& call, const graph::ScanLoop& loop, const Tensors& operands,
              const Types& types, Device device);

}  // namespace fusile::transforms
