#include "jit_pattern.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "scope.hpp"

namespace fusile::python {
namespace {

using detail::Tensors;

class Tracer {
public:
    Tracer(const Arguments& arguments, Tensors& outputs)
        : arguments_(arguments), outputs_(outputs) {}

    std::shared_ptr<Pattern> run(nb::handle function, const Tensors& tensors,
                                 const Tensors& numbers, Captures& captures) {
        for (std::size_t place = 0; place < tensors.size(); ++place) {
            storages_.push_back(place < arguments_.arrays.size()
                                    ? std::make_shared<Storage>(tensors[place])
                                    : arguments_.inputs[place].storage);
            places_[storages_.back().get()] = place;
        }
        Scope scope;
        for (std::size_t place = arguments_.arrays.size(); place < tensors.size(); ++place)
            scope.bind(storages_[place], tensors[place]);
        nb::list leaves;
        auto number = numbers.begin();
        auto storage = storages_.begin();
        for (const nb::handle leaf : arguments_.leaves)
            leaves.append(is_plain_number(leaf) ? to_array(*number++)
                                                : to_array(Handle{*storage++}));
        const nb::object found = call_python(function, leaves);
        pattern_->structure = shared(found[1]);
        std::vector<Handle> results;
        for (const nb::handle x : found[0]) results.push_back(handle_of(x));
        add_results(scope, results);
        nb::set reached;
        for (const Scope::Access& access : scope.accesses()) {
            reached.add(std::bit_cast<std::uintptr_t>(access.storage.get()));
            if (!places_.contains(access.storage.get())) {
                pattern_->frozen.push_back(access.storage);
                captures.freeze(access);
            }
            if (!access.is_written) continue;
            pattern_->writes.emplace_back(source_of(access.storage)).version = access.version;
            outputs_.push_back(access.local->read(nullptr));
        }
        call_python(found[2], reached);
        return pattern_;
    }

private:
    Source source_of(const StoragePtr& storage) const {
        const auto found = places_.find(storage.get());
        return found != places_.end() ? Source{Source::Kind::input, found->second}
                                      : Source{Source::Kind::captured, 0, storage};
    }

    Source add_output(Tensor values) {
        outputs_.push_back(std::move(values));
        return {Source::Kind::output, outputs_.size() - 1};
    }

    // Results that overlap stay views of one base. Any other is computed by itself. So is a view
    // through a lens, whose indices exist only in the trace.
    void add_results(const Scope& scope, const std::vector<Handle>& results) {
        std::multimap<const Storage*, const Handle*> by_storage;
        for (const Handle& x : results) by_storage.emplace(x.storage.get(), &x);
        std::map<const Storage*, Source> bases;
        for (const Handle& x : results) {
            const auto [first, last] = by_storage.equal_range(x.storage.get());
            const bool overlaps = std::any_of(first, last, [&](const auto& other) {
                return other.second != &x && may_overlap(x, *other.second);
            });
            Tensor values = x.read();
            const bool is_older = scope.is_older(*x.storage);
            if ((x.view && !x.view->is_strided()) || detail::is_weak(values) ||
                (!is_older && !overlaps)) {
                pattern_->results.push_back({add_output(std::move(values))});
            } else if (is_older) {
                pattern_->results.push_back({source_of(x.storage), x.view});
            } else {
                const auto [base, is_new] = bases.try_emplace(x.storage.get());
                if (is_new) base->second = add_output(Handle{x.storage}.read());
                pattern_->results.push_back({base->second, x.view});
            }
        }
    }

    const Arguments& arguments_;
    Tensors& outputs_;
    std::vector<StoragePtr> storages_;  // by input, as the function sees them
    std::map<const Storage*, std::size_t> places_;
    std::shared_ptr<Pattern> pattern_ = std::make_shared<Pattern>();
};

nb::object view_of(const Handle& base, const View& view) {
    const View outer = base.as_view();
    if (const auto layout =
            outer.chain ? std::nullopt : detail::compose(outer.layout, view.layout)) {
        const View both{*layout, outer.lens, outer.is_read_only || view.is_read_only};
        return to_array({base.storage, std::make_shared<const View>(both)});
    }
    return to_array(inside([&, whole = base.read()] { return view.read(whole); }));
}

}  // namespace

bool is_plain_number(nb::handle leaf) {
    PyObject* x = leaf.ptr();
    return PyFloat_CheckExact(x) || PyLong_CheckExact(x) || PyBool_Check(x) ||
           PyComplex_CheckExact(x);
}

std::shared_ptr<Pattern> trace_pattern(nb::handle function, const Arguments& arguments,
                                       const Tensors& inputs, const Tensors& numbers,
                                       Captures& captures, Tensors& outputs) {
    return Tracer(arguments, outputs).run(function, inputs, numbers, captures);
}

bool has_aliased_write(const Pattern& pattern, std::vector<Handle> arrays) {
    std::vector<bool> is_written(arrays.size());
    for (const Source& target : pattern.writes) {
        if (target.kind == Source::Kind::input) {
            is_written[target.place] = true;
        } else if (StoragePtr storage = target.captured.lock()) {
            arrays.push_back({std::move(storage)});
            is_written.push_back(true);
        }
    }
    for (const std::weak_ptr<Storage>& frozen : pattern.frozen) {
        const StoragePtr storage = frozen.lock();
        const auto is_it = [&](const Source& target) { return target.captured.lock() == storage; };
        if (!storage || std::ranges::any_of(pattern.writes, is_it)) continue;
        arrays.push_back({storage});
        is_written.push_back(false);
    }
    // Shared memory can overlap any other, so it makes one group.
    std::vector<std::pair<const Storage*, std::size_t>> order;
    for (const Handle& x : arrays)
        order.emplace_back(x.storage->shared_memory() ? nullptr : x.storage.get(), order.size());
    std::ranges::sort(order);
    for (auto a = order.begin(); a != order.end(); ++a) {
        for (auto b = a + 1; b != order.end() && b->first == a->first; ++b) {
            if ((is_written[a->second] || is_written[b->second]) &&
                may_overlap(arrays[a->second], arrays[b->second]))
                return true;
        }
    }
    return false;
}

nb::list results_of(const Pattern& pattern, Arguments& arguments) {
    std::vector<nb::object> outputs(arguments.call.results.size());
    const auto base_of = [&](const Source& source) -> nb::object {
        switch (source.kind) {
        case Source::Kind::input:
            return source.place < arguments.arrays.size()
                       ? nb::borrow(arguments.arrays[source.place])
                       : to_array(arguments.inputs[source.place]);
        case Source::Kind::captured: break;
        case Source::Kind::output:
            if (nb::object& output = outputs[source.place]; !output.is_valid())
                output = to_array(std::move(arguments.call.results[source.place]));
            return outputs[source.place];
        }
        return to_array(Handle{StoragePtr(source.captured)});
    };
    nb::list results;
    for (const auto& [source, view] : pattern.results) {
        const nb::object base = base_of(source);
        results.append(view ? view_of(handle_of(base), *view) : base);
    }
    return results;
}

}  // namespace fusile::python
