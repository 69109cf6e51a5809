// Every rule: forward mode against finite differences, reverse against forward, and vmap against a
// loop. Then the same again for the derivative.
#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "graph/ir/composite.hpp"
#include "support/derivative_cases.hpp"
#include "support/devices.hpp"
#include "transforms/rules/rules.hpp"

namespace fusile::testing {
namespace {

using Function = std::function<Tensor(const Tensors&)>;
using Values = std::vector<double>;

Values values_of(const Tensor& x) { return x.to_vector<double>(); }

double dot(const Tensor& a, const Tensor& b) {
    const Values left = values_of(a);
    return std::inner_product(left.begin(), left.end(), values_of(b).begin(), 0.0);
}

void expect_near(const Values& found, const Values& wanted, double tolerance,
                 const std::string& what) {
    ASSERT_EQ(found.size(), wanted.size()) << what;
    for (std::size_t i = 0; i < found.size(); ++i)
        ASSERT_NEAR(found[i], wanted[i], tolerance * (1 + std::abs(wanted[i])))
            << what << ", element " << i;
}

class TransformRules : public ::testing::TestWithParam<DerivativeCase> {
protected:
    Tensor random(const Shape& shape, double low, double high) {
        Values values(zeros(shape).size());
        for (double& value : values)
            value = low + (high - low) * std::ldexp(static_cast<double>(generator_()), -32);
        return tensor(values, shape);
    }

    Tensors random_operands(double low, double high) {
        Tensors operands;
        for (const Shape& shape : GetParam().shapes) operands.push_back(random(shape, low, high));
        return operands;
    }

    Tensors random_point() { return random_operands(GetParam().low, GetParam().high); }

    void check_derivatives(const Function& f) {
        constexpr double step = 1e-6;
        const Tensors point = random_point();
        const Tensors direction = random_operands(-1, 1);
        const auto at = [&](double distance) {
            const Tensors moved =
                tree::map([&](const Tensor& x, const Tensor& t) { return x + distance * t; }, point,
                          direction);
            eval(moved);
            return values_of(f(moved));
        };
        Values slopes = at(step);
        const Values behind = at(-step);
        for (std::size_t i = 0; i < slopes.size(); ++i)
            slopes[i] = (slopes[i] - behind[i]) / (2 * step);

        const auto [value, tangent] = jvp(f, point, direction);
        eval(value, tangent);
        expect_near(values_of(value), at(0), 1e-13, "the value");
        expect_near(values_of(tangent), slopes, 1e-6, "forward mode");
        if (!GetParam().has_reverse_mode) return;

        const Tensor cotangent = random(value.shape(), -1, 1);
        const Tensors gradients = vjp(f, point).second(cotangent);
        eval(gradients);
        double product = 0;
        for (std::size_t i = 0; i < gradients.size(); ++i) {
            ASSERT_EQ(gradients[i].shape(), point[i].shape());
            product += dot(gradients[i], direction[i]);
        }
        expect_near({product}, {dot(cotangent, tangent)}, 1e-11, "reverse mode");
    }

    /// `alone` is the only operand that is a batch, if there is one.
    void check_vmap(const Function& f, std::optional<std::size_t> alone) {
        const Tensors shared = random_point();
        const auto of_batched = [&](Tensors operands) {
            for (std::size_t i = 0; i < operands.size(); ++i) {
                if (alone && i != *alone) operands[i] = shared[i];
            }
            return f(operands);
        };
        const std::array points = {random_point(), random_point(), random_point()};
        Values looped;
        for (const Tensors& point : points)
            std::ranges::copy(values_of(of_batched(point)), std::back_inserter(looped));
        const Tensors batches = tree::map([](const auto&... x) { return stack({x...}); }, points[0],
                                          points[1], points[2]);
        eval(batches);
        expect_near(values_of(vmap(of_batched)(batches)), looped, 1e-12, "vmap");
    }

private:
    std::mt19937 generator_{7};
};

TEST_P(TransformRules, Hold) {
    const Function& f = GetParam().function;
    const std::size_t operands = GetParam().shapes.size();
    check_derivatives(f);
    check_vmap(f, {});
    for (std::size_t i = 0; operands > 1 && i < operands; ++i) check_vmap(f, i);

    SCOPED_TRACE("of the derivative");
    const Tensors direction = random_operands(-1, 1);
    const Function derivative = [&](const Tensors& point) {
        if (!GetParam().has_reverse_mode) return jvp(f, point, direction).second;
        const auto [value, pull_back] = vjp(f, point);
        return concat(
            tree::map([](const Tensor& x) { return reshape(x, {-1}); }, pull_back(value + 1)));
    };
    check_derivatives(derivative);
    check_vmap(derivative, {});
}

INSTANTIATE_TEST_SUITE_P(, TransformRules, ::testing::ValuesIn(derivative_cases()),
                         [](const auto& test) { return test.param.name; });

struct Coverage {
    void add(const graph::Subgraph& graph) {
        for (const graph::Operation& operation : graph.program.operations) {
            primitives.insert(operation.primitive.index());
            if (const auto* custom = std::get_if<graph::Custom>(&operation.primitive))
                add(*custom->body);
            const auto* elementwise = std::get_if<graph::Elementwise>(&operation.primitive);
            if (elementwise != nullptr &&
                is_inexact(graph.program.type(operation.first_result).dtype))
                ops.insert(elementwise->op);
        }
    }

    std::set<std::size_t> primitives;
    std::set<ir::Op> ops;
};

template <class Kind>
void expect_rules(const Coverage& coverage) {
    using namespace graph;
    Primitive primitive = Kind{};
    if (auto* composite = std::get_if<Composite>(&primitive))
        *composite = make_composite("softmax");
    // The leaves have nothing to transform, and no transform meets the others.
    if (is<Input, Parameter, Constant, Iota, Empty, Copy, Control>(primitive)) return;
    if (is<Fft, Elimination, RowMap>(primitive)) return;
    const transforms::Rules* rules = transforms::rules_of(primitive);
    EXPECT_TRUE(rules != nullptr && rules->jvp && rules->vjp && rules->batch)
        << typeid(Kind).name();
    if (is<Collective>(primitive)) return;  // it exists only under a launcher: see ranks_test.cpp

    if (is<Composite>(primitive)) return;  // only an export keeps it: see symbolic_ops_test.cpp
    EXPECT_TRUE(coverage.primitives.contains(primitive.index()))
        << typeid(Kind).name() << " has no case";
}

TEST(TransformCases, CoverEveryPrimitiveAndEveryOp) {
    Coverage coverage;
    for (const DerivativeCase& each : derivative_cases()) {
        Tensors examples;
        for (const Shape& shape : each.shapes) examples.push_back(zeros(shape, float64));
        const auto traced = [&](const Tensors& x) { return Tensors{each.function(x)}; };
        coverage.add(transforms::trace_functions({"test", CallSite()}, examples, {traced}).body());
    }
    [&]<class... Kinds>(const std::variant<Kinds...>&) {
        (expect_rules<Kinds>(coverage), ...);
    }(graph::Primitive());
    for (int number = 0; number < ir::op_count; ++number) {
        const ir::OpInfo& op = ir::info(static_cast<ir::Op>(number));
        const bool is_for_kernels_alone = op.op == ir::Op::truncate || op.op == ir::Op::fence;
        if (is_for_kernels_alone || op.signature == ir::Signature::predicate) continue;
        const bool gives_floats = accepts(op.domain, float64) || accepts(op.domain, complex128);
        EXPECT_TRUE(!gives_floats || coverage.ops.contains(op.op)) << op.name << " has no case";
    }
}

}  // namespace
}  // namespace fusile::testing
