// Launching a user's kernel, and choosing between candidates by timing them.

#include <nanobind/stl/tuple.h>

#include <fusile/autotune.hpp>
#include <fusile/error.hpp>
#include <fusile/kernel.hpp>

#include "handle.hpp"
#include "lang.hpp"

namespace fusile::python {
namespace {

using detail::KernelParameter;
using Role = KernelParameter::Role;

Extents extents_of(nb::handle counts) {
    std::vector<Dim> n;
    for (const nb::handle count : counts) {
        std::optional<Dim> size = as_size(count);
        if (!size) throw TypeError("a grid's counts are integers");
        n.push_back(std::move(*size));
    }
    switch (n.size()) {
    case 1: return {n[0]};
    case 2: return {n[0], n[1]};
    case 3: return {n[0], n[1], n[2]};
    default: throw ValueError("a grid and its groups have one, two or three axes");
    }
}

/// A kernel with its parameters' types settled.
class TypedKernel {
public:
    TypedKernel(std::string name, const std::vector<std::tuple<Role, DType, int>>& parameters)
        : traces_(detail::make_traces(std::move(name), false)) {
        for (const auto& [role, dtype, width] : parameters)
            parameters_.push_back({role, dtype, width});
    }

    /// Writes the results to their arrays, and returns what the kernel has printed.
    std::string launch(const Grid& grid, const nb::list& arrays, nb::handle body) const {
        std::vector<Tensor> tensors = read_all(arrays);
        std::vector<detail::KernelArgument> arguments;
        for (std::size_t i = 0; i < parameters_.size(); ++i) {
            const Role role = parameters_[i].role;
            const bool is_result = role == Role::update || role == Role::output;
            if (is_result) handle_of(arrays[i]).require_writable();
            arguments.push_back(
                {.tensor = &tensors.at(i), .result = is_result ? &tensors[i] : nullptr});
        }
        const auto trace = [&] {
            const WithGil locked;
            call_python(body);
        };
        std::string printed;
        inside([&] {
            detail::launch(*traces_, grid, nullptr, parameters_, arguments, trace, &printed);
        });
        for (std::size_t i = 0; i < arguments.size(); ++i) {
            if (arguments[i].result != nullptr) handle_of(arrays[i]).write(std::move(tensors[i]));
        }
        return printed;
    }

private:
    std::shared_ptr<detail::KernelTraces> traces_;
    std::vector<KernelParameter> parameters_;
};

class Tuner {
public:
    Tuner(std::string name, std::vector<std::string> candidates)
        : tuner_(detail::make_tuner(std::move(name), std::move(candidates))) {}

    std::size_t choose(nb::handle arrays, nb::handle trial) const {
        const std::vector<Tensor> operands = read_all(arrays);
        const auto run = [&](std::size_t candidate, const std::vector<Tensor>& copies) {
            const WithGil locked;
            try {
                call_python(trial, candidate, copies);
                return std::vector<Tensor>();
            } catch (const nb::python_error& error) {
                if (!error.matches(PyExc_Exception)) throw Ending{std::current_exception()};
                throw Error(nb::repr(error.value()).c_str());
            }
        };
        try {
            return inside([&] { return detail::choose(*tuner_, operands, detail::Trial(run)); });
        } catch (const Ending& ending) {
            std::rethrow_exception(ending.cause);
        }
    }

private:
    /// Carries Ctrl-C past the tuner, which would take it for one candidate's failure.
    struct Ending {
        std::exception_ptr cause;
    };

    std::shared_ptr<detail::Tuner> tuner_;
};

}  // namespace

void define_launches(nb::module_& lang) {
    nb::enum_<Role>(lang, "Role")
        .value("number", Role::number)
        .value("input", Role::input)
        .value("update", Role::update)
        .value("output", Role::output);
    nb::class_<Grid>(lang, "Grid")
        .def("__init__", [](Grid* grid, nb::handle count, bool counts_groups,
                            const nb::tuple& group, int vector_width, bool check_bounds) {
            const LaunchOptions options{group.empty() ? Extents() : extents_of(group), vector_width,
                                        check_bounds};
            new (grid) Grid{extents_of(count), counts_groups, options, callers_site()};
        });
    nb::class_<TypedKernel>(lang, "TypedKernel")
        .def(nb::init<std::string, const std::vector<std::tuple<Role, DType, int>>&>())
        .def("launch", &TypedKernel::launch);
    nb::class_<Tuner>(lang, "Tuner")
        .def(nb::init<std::string, std::vector<std::string>>())
        .def("choose", &Tuner::choose);
}

}  // namespace fusile::python
