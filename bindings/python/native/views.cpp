// The ops that give views. Each is the library's own op, whose result tells where its elements lie.

#include <algorithm>
#include <array>
#include <span>

#include <fusile/elementwise.hpp>

#include "handle.hpp"
#include "scope.hpp"

namespace fusile::python {
namespace {

using dynamic::Any;

nb::object view_array(const StoragePtr& storage, View view, const Tensor& values, bool is_current,
                      Family family) {
    Handle handle{storage, std::make_shared<const View>(std::move(view))};
    if (is_current) Scope::for_reading(storage).remember(*handle.view, values);
    return to_array(std::move(handle), family);
}

bool has_symbolic_size(const Any& value) {
    const auto* items = std::get_if<dynamic::List>(&value);
    return items != nullptr ? std::ranges::any_of(*items, has_symbolic_size)
                            : std::holds_alternative<Dim>(value);
}

// The same elements, as a view that a chain of ops can follow.
View with_chain(const Handle& x) {
    View view = x.as_view();
    if (view.chain) return view;
    detail::ViewChain chain(view.shape(), view.strides());
    const auto all = [](const Tensor& whole) { return whole; };
    const auto replace = [](const Tensor& /*whole*/, const Tensor& part) { return part; };
    auto lens =
        x.view ? std::make_shared<const Lens>(Lens{view, x.dtype(), all, replace}) : nullptr;
    return {{}, std::move(lens), view.is_read_only, std::move(chain)};
}

// Where `result` lies, if view ops alone have just made it from `part`, which `source` reads.
std::optional<View> view_made(const Tensor& result, const Tensor& part, const View& source) {
    if (source.chain) {
        std::optional<detail::ViewChain> chain = source.chain->followed_by(result, part);
        if (chain) return View{{}, source.lens, source.is_read_only, std::move(chain)};
    } else if (auto layout = detail::layout_of(result, part, source.layout)) {
        return View{std::move(*layout), source.lens, source.is_read_only};
    }
    return std::nullopt;
}

/// An op whose first argument is an array, and whose results are views of that where they can be.
class ViewOp {
public:
    ViewOp(std::string_view op, const nb::args& others) : op_(op), arguments_(1) {
        for (const nb::handle argument : others) arguments_.push_back(to_any(argument));
    }

    nb::object operator()(const Handle& x, bool is_read_only, Family family) {
        const bool is_symbolic = std::ranges::any_of(arguments_, has_symbolic_size);
        const View source = is_symbolic ? with_chain(x) : x.as_view();
        Storage& storage = Scope::for_reading(x.storage);
        const std::uint64_t version = storage.version();
        const bool is_shared = storage.shared_memory() != nullptr;
        if (!is_shared) run(x.read(), source);
        // Shared memory must not be read yet, and a long chain of ops may have been evaluated.
        const bool has_values = !is_shared && are_views();
        if (!has_values) run(detail::placeholder(x.dtype(), x.shape(), storage.device()), source);
        if (!are_views()) {
            run(x.read(), source);
            return to_array({std::make_shared<Storage>(results_[0])}, family);
        }
        nb::list arrays;
        for (std::size_t i = 0; i < results_.size(); ++i) {
            views_[i]->is_read_only |= is_read_only;
            arrays.append(view_array(x.storage, std::move(*views_[i]), results_[i],
                                     has_values && storage.version() == version, family));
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
        views_.clear();
        for (const Any& each : is_list_ ? std::span(*list) : std::span(&result, 1)) {
            results_.push_back(std::get<Tensor>(each));
            views_.push_back(view_made(results_.back(), x, source));
        }
    }

    bool are_views() const {
        return std::ranges::all_of(views_, [](const auto& x) { return x.has_value(); });
    }

    std::string_view op_;
    dynamic::List arguments_;
    std::vector<Tensor> results_;
    std::vector<std::optional<View>> views_;
    bool is_list_ = false;
};

// Without strides, the part counts as row-major.
nb::object through_lens(const Handle& x, Family family, Lens lens,
                        std::optional<Dims> strides = {}) {
    Storage& storage = Scope::for_reading(x.storage);
    const std::uint64_t version = storage.version();
    const bool is_shared = storage.shared_memory() != nullptr;
    const Tensor whole =
        is_shared ? detail::placeholder(x.dtype(), x.shape(), storage.device()) : x.read();
    const Tensor part = inside([&] { return lens.get(whole); });
    lens.dtype = part.dtype();
    View view = View::whole(part.dims(), std::make_shared<const Lens>(std::move(lens)));
    view.is_read_only = view.lens->source.is_read_only;
    if (strides) view.chain.emplace(part.dims(), std::move(*strides));
    return view_array(x.storage, std::move(view), part, !is_shared && storage.version() == version,
                      family);
}

// The key has the values that its arrays have now. The view has the strides of `model`, if any.
nb::object subscript_view(nb::handle array, nb::handle subscripts, nb::handle model) {
    const Handle x = handle_of(array);
    const Any key = to_any(subscripts);
    const CallSite site = callers_site();
    const auto get = [=](const Tensor& whole) {
        return std::get<Tensor>(dynamic::call("subscript", {whole, key}, {}, site));
    };
    const auto put = [=](const Tensor& whole, const Tensor& part) {
        return std::get<Tensor>(dynamic::call("set_subscript", {whole, key, part}, {}, site));
    };
    return through_lens(
        x, family_of(array), {x.as_view(), {}, get, put},
        model.is_none() ? std::nullopt : std::optional(handle_of(model).as_view().strides()));
}

// `narrow`, from the position that the array `start` has now.
nb::object window_view(nb::handle array, int axis, nb::handle start, nb::handle length) {
    const Handle x = handle_of(array);
    const Any first = handle_of(start).read();
    const Any count = to_any(length);
    const CallSite site = callers_site();
    const auto get = [=](const Tensor& whole) {
        return std::get<Tensor>(
            dynamic::call("narrow", {whole, Scalar(axis), first, count}, {}, site));
    };
    const auto put = [=](const Tensor& whole, const Tensor& part) {
        return std::get<Tensor>(
            dynamic::call("slice_scatter", {whole, part, Scalar(axis), first}, {}, site));
    };
    return through_lens(x, family_of(array), {x.as_view(), {}, get, put}, x.as_view().strides());
}

nb::object part_view(nb::handle array, bool is_imaginary) {
    const Handle x = handle_of(array);
    const auto get = [=](const Tensor& z) { return is_imaginary ? imag(z) : real(z); };
    const auto put = [=](const Tensor& z, const Tensor& part) {
        return is_imaginary ? complex(real(z), part) : complex(part, imag(z));
    };
    return through_lens(x, family_of(array), {x.as_view(), {}, get, put});
}

template <bool is_read_only>
nb::object call_view(std::string_view op, nb::handle x, const nb::args& others) {
    const nb::object array =
        as_handle(x) != nullptr ? nb::borrow(x) : call_python(package().convert_foreign, x);
    return ViewOp(op, others)(Handle(handle_of(array)), is_read_only, family_of(array));
}

// Whether a key has only integers, slices between integers, None and the ellipsis.
bool is_basic_key(nb::handle key) {
    static const std::array names = {interned("start"), interned("stop")};
    const auto is_bound = [](nb::handle x) { return x.is_none() || PyLong_CheckExact(x.ptr()); };
    const auto is_basic = [&](nb::handle part) {
        if (!PySlice_Check(part.ptr())) return is_bound(part) || part.ptr() == Py_Ellipsis;
        return is_bound(nb::getattr(part, names[0])) && is_bound(nb::getattr(part, names[1]));
    };
    if (!PyTuple_CheckExact(key.ptr())) return is_basic(key);
    bool are_basic = true;
    for (const nb::handle part : nb::borrow<nb::tuple>(key)) are_basic &= is_basic(part);
    return are_basic;
}

}  // namespace

void define_views(nb::module_& module) {
    module.def("view", call_view<false>)
        .def("read_only_view", call_view<true>)
        .def("subscript_view", subscript_view, nb::arg(), nb::arg(), nb::arg().none())
        .def("is_basic_key", is_basic_key, nb::arg().none())
        .def("window_view", window_view)
        .def("part_view", part_view);
    // Only its stub differs.
    module.attr("views") = module.attr("view");
}

}  // namespace fusile::python
