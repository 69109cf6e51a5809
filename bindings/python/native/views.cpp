// The ops that give views. Each is the library's own op, whose result tells where its elements lie.

#include <algorithm>
#include <span>

#include <fusile/elementwise.hpp>

#include "handle.hpp"
#include "scope.hpp"

namespace fusile::python {
namespace {

using dynamic::Any;

nb::object view_array(const StoragePtr& storage, View view, const Tensor& values, bool is_current) {
    Handle handle{storage, std::make_shared<const View>(std::move(view))};
    if (is_current) Scope::for_reading(storage).remember(*handle.view, values);
    return to_array(std::move(handle));
}

/// An op whose first argument is an array, and whose results are views of that where they can be.
class ViewOp {
public:
    ViewOp(std::string_view op, const nb::args& others) : op_(op), arguments_(1) {
        for (const nb::handle argument : others) arguments_.push_back(to_any(argument));
    }

    nb::object operator()(const Handle& x, bool is_read_only) {
        const View source = x.as_view();
        Storage& storage = Scope::for_reading(x.storage);
        const std::uint64_t version = storage.version();
        const bool is_shared = storage.shared_memory() != nullptr;
        if (!is_shared) run(x.read(), source);
        // Shared memory must not be read yet, and a long chain of ops may have been evaluated.
        const bool has_values = !is_shared && are_views();
        if (!has_values) run(detail::placeholder(x.dtype(), x.shape(), storage.device()), source);
        if (!are_views()) {
            run(x.read(), source);
            return to_array(results_[0]);
        }
        nb::list arrays;
        for (std::size_t i = 0; i < results_.size(); ++i) {
            arrays.append(view_array(
                x.storage, {*layouts_[i], source.lens, is_read_only || source.is_read_only},
                results_[i], has_values && storage.version() == version));
        }
        return is_list_ ? nb::object(arrays) : arrays[0];
    }

private:
    void run(const Tensor& x, const View& source) {
        const CallSite site = callers_site();
        const Inside inside;
        arguments_[0] = x;
        const Any result = dynamic::call(op_, arguments_, {}, site);
        const auto* list = std::get_if<dynamic::List>(&result);
        is_list_ = list != nullptr;
        results_.clear();
        layouts_.clear();
        for (const Any& each : is_list_ ? std::span(*list) : std::span(&result, 1)) {
            results_.push_back(std::get<Tensor>(each));
            layouts_.push_back(detail::layout_of(results_.back(), x, source.layout));
        }
    }

    bool are_views() const {
        return std::ranges::all_of(layouts_, [](const auto& x) { return x.has_value(); });
    }

    std::string_view op_;
    dynamic::List arguments_;
    std::vector<Tensor> results_;
    std::vector<std::optional<detail::Strided>> layouts_;
    bool is_list_ = false;
};

nb::object through_lens(const Handle& x, Lens lens) {
    Storage& storage = Scope::for_reading(x.storage);
    const std::uint64_t version = storage.version();
    const bool is_shared = storage.shared_memory() != nullptr;
    const Tensor whole =
        is_shared ? detail::placeholder(x.dtype(), x.shape(), storage.device()) : x.read();
    const Tensor part = inside([&] { return lens.get(whole); });
    lens.dtype = part.dtype();
    const bool is_read_only = lens.source.is_read_only;
    return view_array(x.storage,
                      {detail::Strided::whole(part.shape()),
                       std::make_shared<const Lens>(std::move(lens)), is_read_only},
                      part, !is_shared && storage.version() == version);
}

// The key has the values that its arrays have now.
nb::object subscript_view(nb::handle array, nb::handle subscripts) {
    const Handle x = handle_of(array);
    const Any key = to_any(subscripts);
    const CallSite site = callers_site();
    const auto get = [=](const Tensor& whole) {
        return std::get<Tensor>(dynamic::call("subscript", {whole, key}, {}, site));
    };
    const auto put = [=](const Tensor& whole, const Tensor& part) {
        return std::get<Tensor>(dynamic::call("set_subscript", {whole, key, part}, {}, site));
    };
    return through_lens(x, {x.as_view(), {}, get, put});
}

nb::object part_view(nb::handle array, bool is_imaginary) {
    const Handle x = handle_of(array);
    const auto get = [=](const Tensor& z) { return is_imaginary ? imag(z) : real(z); };
    const auto put = [=](const Tensor& z, const Tensor& part) {
        return is_imaginary ? complex(real(z), part) : complex(part, imag(z));
    };
    return through_lens(x, {x.as_view(), {}, get, put});
}

template <bool is_read_only>
nb::object call_view(std::string_view op, nb::handle x, const nb::args& others) {
    const nb::object array =
        as_handle(x) != nullptr ? nb::borrow(x) : call_python(package().convert_foreign, x);
    return ViewOp(op, others)(Handle(handle_of(array)), is_read_only);
}

}  // namespace

void define_views(nb::module_& module) {
    module.def("view", call_view<false>)
        .def("read_only_view", call_view<true>)
        .def("subscript_view", subscript_view)
        .def("part_view", part_view);
    // Only its stub differs.
    module.attr("views") = module.attr("view");
}

}  // namespace fusile::python
