// A user's function of scalars on arrays, and as source text.

#include <deque>

#include <fusile/lambda.hpp>

#include "handle.hpp"
#include "lang.hpp"

namespace fusile::python {
namespace {

struct Function {
    detail::FunctionPtr traced;
};

Function trace(const std::vector<DType>& parameters, nb::handle body) {
    return {detail::trace_function(parameters, [&](const detail::Id* ids) {
        const nb::object results = call_python(body, scalars_of({ids, ids + parameters.size()}));
        return ids_of(nb::cast<Scalars>(results));
    })};
}

/// Calls `op` inside the library, with the arrays as operands of the caller's line.
template <class Op>
std::vector<Tensor> with_operands(nb::handle arrays, const Op& op) {
    const std::vector<Tensor> tensors = read_all(arrays);
    const CallSite site = callers_site();
    const Inside inside;
    std::deque<Operand> operands;  // they cannot be moved
    std::vector<const Operand*> addresses;
    for (const Tensor& x : tensors) addresses.push_back(&operands.emplace_back(x, site));
    return op(addresses);
}

std::vector<Scalar> numbers_of(nb::handle given) {
    std::vector<Scalar> numbers;
    for (const nb::handle x : given) numbers.push_back(std::get<Scalar>(to_any(x)));
    return numbers;
}

}  // namespace

void define_lambdas(nb::module_& lang) {
    nb::enum_<Language>(lang, "Language")
        .value("c", Language::c)
        .value("cuda", Language::cuda)
        .value("opencl", Language::opencl)
        .value("wgsl", Language::wgsl);
    nb::class_<Function>(lang, "Function")
        .def("map",
             [](const Function& f, nb::handle arrays) {
                 return with_operands(arrays,
                                      [&](const auto& x) { return detail::map(f.traced, x); });
             })
        .def(
            "reduce",
            [](const Function& f, nb::handle identity, nb::handle arrays,
               const std::optional<std::vector<int>>& axes, bool keep) {
                return with_operands(arrays, [&, start = numbers_of(identity)](const auto& x) {
                    return detail::reduce(f.traced, start, x, axes ? Axes(*axes) : Axes(), {keep});
                });
            },
            nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
        .def("scan",
             [](const Function& f, nb::handle identity, nb::handle arrays, int axis) {
                 return with_operands(arrays, [&, start = numbers_of(identity)](const auto& x) {
                     return detail::associative_scan(f.traced, start, x, axis);
                 });
             })
        .def("to_source", [](const Function& f, Language language, const std::string& name,
                             const std::vector<std::string>& parameters) {
            return detail::to_source(*f.traced, language, {name, parameters});
        });
    lang.def("trace_function", trace);
}

}  // namespace fusile::python
