// A jit function of arrays, with the effects that it has without: it writes to its arguments and to
// what it captures, sees their changes, and may return views of them.

#include <fusile/jit.hpp>

#include <algorithm>
#include <bit>
#include <functional>
#include <map>

#include <fusile/error.hpp>

#include "captures.hpp"
#include "handle.hpp"
#include "scope.hpp"

namespace fusile::python {
namespace {

using detail::Tensors;

/// Where a replay finds an array that the trace saw.
struct Source {
    enum class Kind : std::uint8_t { input, captured, output };

    Kind kind = Kind::output;
    std::size_t place = 0;  // among the inputs or the outputs
    std::weak_ptr<Storage> captured = {};
    std::uint64_t version = 0;  // of a captured array that is written, when it was traced
};

/// What a trace found, beside its graph. The graph's last outputs are the values that it writes.
struct Pattern {
    struct Result {
        Source source;
        std::shared_ptr<const View> view = nullptr;
    };

    std::shared_ptr<const nb::object> structure;
    std::vector<Result> results;
    std::vector<Source> writes;
    std::vector<std::weak_ptr<Storage>> frozen;
};

/// One call's leaves. The inputs are its arrays, and then the captured ones that change.
struct Arguments {
    nb::list leaves;
    std::vector<nb::handle> arrays;
    std::vector<Handle> inputs;
    detail::JitCall call;
};

bool is_plain_number(nb::handle leaf) {
    PyObject* x = leaf.ptr();
    return PyFloat_CheckExact(x) || PyLong_CheckExact(x) || PyBool_Check(x) ||
           PyComplex_CheckExact(x);
}

bool can_be_lent(const Handle& x) { return !x.view && x.storage->shared_memory() == nullptr; }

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
            if ((x.view && x.view->lens) || detail::is_weak(values) || (!is_older && !overlaps)) {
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

// The trace took each input for an array of its own, which is wrong if a write to one reaches
// another.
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

nb::object view_of(const Handle& base, const View& view) {
    const View outer = base.as_view();
    if (const auto layout = detail::compose(outer.layout, view.layout)) {
        const View both{*layout, outer.lens, outer.is_read_only || view.is_read_only};
        return to_array({base.storage, std::make_shared<const View>(both)});
    }
    return to_array(inside([&, whole = base.read()] { return view.read(whole); }));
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

class Jitted {
public:
    explicit Jitted(int max_signatures) : captures_({max_signatures}, callers_site()) {}

    /// `function` takes a list of leaves, and gives those of its result with their structure. So
    /// does this, unless a leaf is neither an array nor a number. The third thing that `function`
    /// gives is called after a trace, with the ids of the older storages that it reached.
    nb::object call(nb::handle function, const nb::list& leaves) {
        for (const nb::handle leaf : leaves) {
            if (as_handle(leaf) == nullptr && !is_plain_number(leaf)) return nb::none();
        }
        // Inside another transform it is part of that one's graph.
        if (Scope::is_open()) return call_plainly(function, leaves);
        for (;;) {
            try {
                return replay(function, leaves);
            } catch (const Unlocked&) {
                continue;
            } catch (const Aliased&) {
                return call_plainly(function, leaves);
            }
        }
    }

private:
    struct Unlocked {};  // an array is written whose lock was not taken before it was read
    struct Aliased {};

    static nb::object call_plainly(nb::handle function, const nb::list& leaves) {
        std::optional<Device> device;
        for (const nb::handle leaf : leaves) {
            if (const Handle* x = as_handle(leaf); x != nullptr && !device)
                device = x->storage->device();
        }
        nb::list arrays;
        for (const nb::handle leaf : leaves)
            arrays.append(is_plain_number(leaf) ? weak_array(leaf, device) : nb::borrow(leaf));
        const nb::object found = call_python(function, arrays);
        return nb::make_tuple(found[0], found[1]);
    }

    nb::object replay(nb::handle function, const nb::list& leaves) {
        return captures_.with_plans([&](detail::JitCache& cache, std::vector<Handle> captured) {
            Arguments arguments{leaves, {}, {}, {}};
            for (const nb::handle leaf : leaves) {
                const Handle* array = as_handle(leaf);
                arguments.call.outline += array != nullptr ? 'a' : 'n';
                if (array == nullptr) {
                    arguments.call.numbers.push_back(std::get<Scalar>(to_any(leaf)));
                } else {
                    arguments.arrays.push_back(leaf);
                    arguments.inputs.push_back(*array);
                }
            }
            std::ranges::move(captured, std::back_inserter(arguments.inputs));
            const std::shared_ptr<const Pattern> pattern = run(cache, function, arguments);
            return nb::make_tuple(results_of(*pattern, arguments), *pattern->structure);
        });
    }

    // In one order for all threads.
    std::vector<Storage::Lock> lock_written(const std::vector<Handle>& inputs,
                                            const std::vector<bool>& may_write) const {
        std::vector<Storage*> storages;
        for (std::size_t place = 0; place < std::min(may_write.size(), inputs.size()); ++place) {
            if (may_write[place]) storages.push_back(inputs[place].storage.get());
        }
        std::ranges::sort(storages);
        std::vector<Storage::Lock> locks;
        for (Storage* storage : storages) locks.push_back(storage->lock());
        return locks;
    }

    std::shared_ptr<const Pattern> run(detail::JitCache& cache, nb::handle function,
                                       Arguments& arguments) {
        const std::vector<Handle>& inputs = arguments.inputs;
        detail::JitCall& call = arguments.call;
        const std::vector<bool> is_locked = may_write_;
        std::vector<StoragePtr> kept;  // so that they outlive their locks
        std::vector<Storage::Lock> locks = lock_written(inputs, is_locked);
        detail::SharedReads reads;
        call.tensors.reserve(inputs.size());
        for (const Handle& x : inputs) call.tensors.push_back(x.read(&reads));

        std::vector<std::size_t> lent;
        call.before_replay = [&](const void* found) {
            const auto& pattern = *static_cast<const Pattern*>(found);
            if (pattern.writes.empty()) return;
            const WithGil locked;
            require_locked(pattern, is_locked);
            lock_captured(pattern, kept, locks);
            if (has_aliased_write(pattern, inputs)) throw Aliased();
            for (const Source& target : pattern.writes) {
                if (target.kind == Source::Kind::input) inputs[target.place].require_writable();
            }
            for (const Source& target : pattern.writes) {
                if (target.kind != Source::Kind::input) continue;
                const Handle& x = inputs[target.place];
                if (!can_be_lent(x)) continue;
                x.storage->lend();
                lent.push_back(target.place);
            }
        };
        const auto trace = [&](Tensors& tensors, Tensors& numbers,
                               Tensors& outputs) -> std::shared_ptr<const void> {
            const WithGil locked;
            return Tracer(arguments, outputs).run(function, tensors, numbers, captures_);
        };

        std::shared_ptr<const Pattern> pattern;
        try {
            const Inside inside;
            pattern =
                std::static_pointer_cast<const Pattern>(detail::run_jitted(cache, call, trace));
        } catch (...) {
            for (const std::size_t place : lent) inputs[place].write(call.tensors[place]);
            throw;
        }
        call.tensors.clear();
        write_back(*pattern, inputs, call.results, reads);
        return pattern;
    }

    void require_locked(const Pattern& pattern, const std::vector<bool>& is_locked) {
        bool are_all_locked = true;
        for (const auto& [kind, place, captured, version] : pattern.writes) {
            if (kind != Source::Kind::input || (place < is_locked.size() && is_locked[place]))
                continue;
            may_write_.resize(std::max(may_write_.size(), place + 1));
            may_write_[place] = true;
            are_all_locked = false;
        }
        if (!are_all_locked) throw Unlocked();
    }

    // The plan has their values as constants, so it would undo another thread's write since then.
    // These locks come out of order, and must not be waited for.
    static void lock_captured(const Pattern& pattern, std::vector<StoragePtr>& kept,
                              std::vector<Storage::Lock>& locks) {
        for (const Source& target : pattern.writes) {
            const StoragePtr storage = target.captured.lock();
            if (!storage) continue;
            kept.push_back(storage);
            if (!locks.emplace_back(storage->try_lock()) || storage->version() != target.version)
                throw Unlocked();
        }
    }

    // Arrays that were lent get their values first, since what follows can fail.
    static void write_back(const Pattern& pattern, const std::vector<Handle>& inputs,
                           Tensors& outputs, detail::SharedReads& reads) {
        const auto write_all = [&](const auto& is_due) {
            auto values = outputs.end() - std::ssize(pattern.writes);
            for (const auto& [kind, place, captured, version] : pattern.writes) {
                const Handle x =
                    kind == Source::Kind::input ? inputs[place] : Handle{captured.lock()};
                if (x.storage && is_due(x)) x.write(*values);
                ++values;
            }
        };
        write_all(can_be_lent);
        if (reads.empty()) return write_all(std::not_fn(can_be_lent));
        std::vector<Tensor*> results;
        for (Tensor& x : outputs) results.push_back(&x);
        inside([&] { reads.settle(results); });
        // Settling may have replaced those too.
        write_all([](const Handle&) { return true; });
    }

    Captures captures_;
    std::vector<bool> may_write_;  // by input, in any signature
};

}  // namespace

void define_jit(nb::module_& module) {
    nb::class_<Jitted>(module, "Jitted").def(nb::init<int>()).def("__call__", &Jitted::call);
}

}  // namespace fusile::python
