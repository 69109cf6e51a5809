// How a pass changes a program. It first reads all of it and notes what to replace, so a pass that
// finds nothing copies nothing.
#pragma once

#include <map>

#include "graph/ir/rewriter.hpp"

namespace fusile::graph {

/// Adds ops to the changed program, in the place of one op of the source.
class Builder {
public:
    Builder(Rewriter& rewriter, Origin origin) : rewriter_(rewriter), origin_(origin) {}

    /// The changed program's value for an earlier one of the source. All else takes such values.
    ValueId operator[](ValueId source) const { return rewriter_[source]; }
    TensorType type(ValueId value) const { return rewriter_.result().type(value); }
    /// Of the ops that follow. At first it is that of the op which is replaced.
    const Origin& origin() const { return origin_; }
    void set_origin(Origin origin) { origin_ = origin; }

    ValueId add(Primitive primitive, std::vector<ValueId> operands, const TensorType& result) {
        return add_all(std::move(primitive), std::move(operands), {result});
    }
    /// Returns the first result.
    ValueId add_all(Primitive primitive, std::vector<ValueId> operands,
                    const std::vector<TensorType>& results);

    /// A composite whose result has the type of its first operand. It gives the ops its name.
    ValueId composite(const char* name, const NamedAttributes& attributes,
                      std::vector<ValueId> operands);

    ValueId constant(double value, DType dtype);
    /// The operands are broadcast.
    ValueId apply(ir::Op op, std::vector<ValueId> operands);

    // These return `x` itself where it needs no change.
    ValueId cast(ValueId x, DType dtype);
    ValueId reshape(ValueId x, const Dims& shape);
    ValueId expand(ValueId x, const Dims& shape);
    /// The leading part of each axis.
    ValueId crop(ValueId x, const Dims& shape);

    /// Its first element, with no axes.
    ValueId scalar(ValueId x) { return reshape(crop(x, Dims(type(x).shape.size(), Dim(1))), {}); }
    ValueId permute(ValueId x, std::vector<int> axes);

private:
    Rewriter& rewriter_;
    Origin origin_;
};

/// Returns what stands for an op's first result. Its other results follow that one.
using Replacement = std::function<ValueId(Builder&)>;
/// By the number of the op.
using Replacements = std::map<int, Replacement>;

/// The replacements may read the program. What they leave unused is dropped, and no output comes to
/// share the buffer of an input or of another output.
Program replaced(Program&& program, const Replacements& replacements);

/// By value: how many ops read it, and one more if it is an output.
std::vector<int> count_users(const Program& program);

/// The scalar op that gives a value, if one does.
std::optional<ir::Op> scalar_op_of(const Program& program, ValueId value);
/// Null unless the composite of this name gives the value.
const Composite* composite_of(const Program& program, ValueId value, std::string_view name);

}  // namespace fusile::graph
