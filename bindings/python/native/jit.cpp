// A jit function of arrays, with the effects that it has without: it writes to its arguments and to
// what it captures, sees their changes, and may return views of them.

#include <algorithm>
#include <functional>

#include <fusile/creation.hpp>

#include "jit_pattern.hpp"
#include "scope.hpp"

namespace fusile::python {
namespace {

using detail::Tensors;

bool can_be_lent(const Handle& x) { return !x.view && x.storage->shared_memory() == nullptr; }

// The places of the inputs that a replay may overwrite.
std::vector<std::size_t> lendable(const Pattern& pattern, const std::vector<Handle>& inputs) {
    std::vector<std::size_t> places;
    for (const Source& target : pattern.writes) {
        if (target.kind == Source::Kind::input && can_be_lent(inputs[target.place]))
            places.push_back(target.place);
    }
    return places;
}

Arguments arguments_of(const nb::list& leaves, std::vector<Handle> captured) {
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
    return arguments;
}

class Jitted {
    auto tracer(nb::handle function, const Arguments& arguments) {
        return [this, function, &arguments](Tensors& tensors, Tensors& numbers,
                                            Tensors& outputs) -> std::shared_ptr<const void> {
            const WithGil locked;
            return trace_pattern(function, arguments, tensors, numbers, captures_, outputs);
        };
    }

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

    /// What `call` would launch. The leaves are arrays and numbers.
    nb::object explain(nb::handle function, const nb::list& leaves, bool source) {
        return captures_.with_plans([&](detail::JitCache& cache, std::vector<Handle> captured) {
            Arguments arguments = arguments_of(leaves, std::move(captured));
            detail::JitCall& call = arguments.call;
            for (const Handle& x : arguments.inputs) call.tensors.push_back(x.read());
            // A tensor that nothing else holds stands for each array that a run would lend.
            call.before_replay = [&](const void* pattern) {
                const WithGil locked;
                for (const std::size_t place :
                     lendable(*static_cast<const Pattern*>(pattern), arguments.inputs))
                    call.tensors[place] = zeros_like(call.tensors[place]);
            };
            return nb::cast(inside([&] {
                return to_string(detail::explain_jitted(cache, call, tracer(function, arguments)),
                                 {source});
            }));
        });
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
            Arguments arguments = arguments_of(leaves, std::move(captured));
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
            for (const std::size_t place : lendable(pattern, inputs)) {
                inputs[place].storage->lend();
                lent.push_back(place);
            }
        };
        const auto trace = tracer(function, arguments);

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
    nb::class_<Jitted>(module, "Jitted")
        .def(nb::init<int>())
        .def("__call__", &Jitted::call)
        .def("explain", &Jitted::explain);
}

}  // namespace fusile::python
