#include "graph/passes/copies.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/sizes/estimate.hpp"
#include "graph/ir/rewriter.hpp"

namespace fusile::graph {
namespace {

// A kernel's launch takes as long as copying this much.
constexpr std::int64_t launch_bytes = 64 << 10;
// Following more readers of each base would make a long program quadratic.
constexpr std::size_t max_readers = 64;

class BaseCopier {
public:
    explicit BaseCopier(const Program& program)
        : program_(program), use_counts_(program.values.size()), is_stored_(program.values.size()) {
        for (const Operation& operation : program.operations) {
            for (const ValueId operand : operation.operands) ++use_counts_[operand];
        }
        for (const ValueId output : program.outputs)
            is_stored_[program.before_reshapes(output)] = true;
        for (int number = 0; number < std::ssize(program.operations); ++number) {
            const Operation& operation = program.operations[number];
            if (!owns_its_buffers(operation.primitive)) continue;
            for (int result = 0; result < operation.result_count; ++result) {
                const auto base = overwritten_operand(operation.primitive, result);
                if (base && !try_to_overwrite({number, *base})) copied_.insert({number, *base});
            }
        }
    }

    bool changes_anything() const {
        return !copied_.empty() || !snapshots_.empty() || !hoisted_.empty();
    }

    Program write() {
        Rewriter safe(program_);
        for (int number = 0; number < std::ssize(program_.operations); ++number) {
            if (const auto late = hoisted_.find(number); late != hoisted_.end()) {
                for (const int operation : late->second) write_once(safe, operation);
            }
            write_once(safe, number);
        }
        return std::move(safe).finish();
    }

private:
    struct Use {
        int operation;
        int operand;

        friend auto operator<=>(const Use&, const Use&) = default;
    };

    // What has to be done before an update.
    struct Readers {
        std::vector<ValueId> snapshots;  // small values that would else be computed too late
        std::set<int> late;              // operations that have to move up
    };

    ValueId value_of(Use use) const {
        return program_.operations[use.operation].operands[use.operand];
    }

    bool try_to_overwrite(Use update) {
        ValueId base = value_of(update);
        if (is<Empty>(program_.producer(base).primitive)) return true;
        const ValueId source = program_.before_reshapes(base);
        const Primitive& producer = program_.producer(source).primitive;
        if (is_stored_[source] || !(is<Input>(producer) ? std::get<Input>(producer).is_writable
                                                        : owns_its_buffers(producer)))
            return false;
        while (base != source && use_counts_[base] == 1) base = program_.producer(base).operands[0];
        if (use_counts_[base] == 1) return true;

        const std::optional<Readers> readers = find_readers(source, update);
        if (!readers) return false;
        Estimate cost = 0;
        for (const ValueId value : readers->snapshots)
            cost += launch_bytes + program_.type(value).bytes();
        if (cost > launch_bytes + program_.type(source).bytes()) return false;
        for (const ValueId value : readers->snapshots) {
            snapshots_.insert(value);
            is_stored_[value] = true;
        }
        for (const int operation : readers->late) hoisted_[update.operation].insert(operation);
        return true;
    }

    // The scheduler computes an op wherever it is needed, so each path from the source has to end
    // at a value that is stored before the update. Nothing if one does not.
    std::optional<Readers> find_readers(ValueId source, Use update) {
        Readers readers;
        std::set<int> seen;
        for (std::vector<ValueId> unstored = {source}; !unstored.empty();) {
            const ValueId value = unstored.back();
            unstored.pop_back();
            for (const Use use : uses_of(value)) {
                if (use == update) continue;
                const Operation& reader = program_.operations[use.operation];
                if (seen.size() > max_readers ||
                    !try_to_hoist(use.operation, update.operation, readers.late))
                    return std::nullopt;
                if (!seen.insert(use.operation).second) continue;
                const ValueId result = reader.first_result;
                if (is_stored_[result] || is<Reduce, Copy>(reader.primitive) ||
                    is_in_memory(reader.primitive))
                    continue;
                const bool is_small =
                    Estimate(2 * program_.type(result).bytes()) <= program_.type(source).bytes();
                (is_small ? readers.snapshots : unstored).push_back(result);
            }
        }
        return readers;
    }

    // Adds the operation to `late` if it follows the update, along with what it is computed from.
    // Fails if one of those has to keep its place, as the update itself does.
    bool try_to_hoist(int number, int update, std::set<int>& late) const {
        if (number < update || !late.insert(number).second) return true;
        const Operation& operation = program_.operations[number];
        return !is_in_memory(operation.primitive) && late.size() <= max_readers &&
               std::ranges::all_of(operation.operands, [&](ValueId operand) {
                   return try_to_hoist(program_.values[operand].operation, update, late);
               });
    }

    // Most programs never ask.
    const std::vector<Use>& uses_of(ValueId value) {
        if (uses_.empty()) {
            uses_.resize(program_.values.size());
            for (int number = 0; number < std::ssize(program_.operations); ++number) {
                for (int place = 0; const ValueId operand : program_.operations[number].operands)
                    uses_[operand].push_back({number, place++});
            }
        }
        return uses_[value];
    }

    void write_once(Rewriter& safe, int number) const {
        const Operation& operation = program_.operations[number];
        if (safe.is_written(operation.first_result)) return;
        const auto copy_of = [&](ValueId value) {
            return safe.add(Copy{}, {safe[value]}, {program_.type(value)}, operation.origin);
        };
        std::vector<ValueId> operands;
        for (int place = 0; const ValueId operand : operation.operands)
            operands.push_back(copied_.contains({number, place++}) ? copy_of(operand)
                                                                   : safe[operand]);
        safe.keep(operation, std::move(operands));
        for (int result = 0; result < operation.result_count; ++result) {
            const ValueId value = operation.first_result + result;
            if (snapshots_.contains(value)) safe.replace(value, copy_of(value));
        }
    }

    const Program& program_;
    // By value.
    std::vector<int> use_counts_;
    std::vector<std::vector<Use>> uses_;
    std::vector<bool> is_stored_;

    std::set<Use> copied_;
    std::set<ValueId> snapshots_;
    std::map<int, std::set<int>> hoisted_;  // by the update that they go before
};

}  // namespace

Program with_own_bases(Program program) {
    BaseCopier copier(program);
    if (copier.changes_anything()) return copier.write();
    return program;
}

Program with_own_outputs(Program program, int carried) {
    std::set<ValueId> taken;
    for (int place = 0; place < std::ssize(program.outputs); ++place) {
        ValueId& output = program.outputs[place];
        const ValueId owner = program.owner_of(program.before_reshapes(output));
        const bool is_anothers =
            is<Input>(program.producer(owner).primitive) && (owner != place || place >= carried);
        if (is_anothers || !taken.insert(owner).second)
            output = program.copy({Copy{}, {output}, 0, 1, program.producer(output).origin},
                                  {program.type(output)});
    }
    return program;
}

}  // namespace fusile::graph
