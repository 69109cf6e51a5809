#include "graph/passes/decompose.hpp"

#include <algorithm>
#include <map>

#include "base/types/error.hpp"
#include "graph/ir/rewriter.hpp"

namespace fusile::graph {
namespace {

bool may_decompose(const Operation& operation) {
    return is<Composite, Sort, Matmul, Conv, Attention, AttentionVjp, Factorise>(
        operation.primitive);
}

class Decomposer {
public:
    Decomposer(const Program& program, const Target& target)
        : program_(program),
          target_(target),
          is_live_(program.values.size()),
          chosen_(program.operations.size()) {
        // From the outputs back, so that a fragment has only the results that are read.
        for (const ValueId output : program.outputs) is_live_[output] = true;
        for (std::size_t number = chosen_.size(); number-- > 0;) {
            const Operation& operation = program.operations[number];
            if (!is_needed(operation)) continue;
            if (may_decompose(operation)) chosen_[number] = fragment_for(operation);
            for (std::size_t place = 0; place < operation.operands.size(); ++place) {
                if (chosen_[number] == nullptr || reads(*chosen_[number], place))
                    is_live_[operation.operands[place]] = true;
            }
        }
    }

    bool changes_anything() const { return !fragments_.empty(); }

    Program write() const {
        Rewriter rewriter(program_);
        for (std::size_t number = 0; number < chosen_.size(); ++number) {
            const Operation& operation = program_.operations[number];
            if (chosen_[number] != nullptr) {
                splice(rewriter, operation, *chosen_[number]);
            } else if (is_needed(operation)) {
                rewriter.keep(operation);
            }
        }
        return std::move(rewriter).finish();
    }

private:
    std::vector<int> live_results(const Operation& operation) const {
        std::vector<int> results;
        for (int result = 0; result < operation.result_count; ++result) {
            if (is_live_[operation.first_result + result]) results.push_back(result);
        }
        return results;
    }

    bool is_needed(const Operation& operation) const {
        return is<Input>(operation.primitive) || communicates(operation.primitive) ||
               !live_results(operation).empty();
    }

    static bool reads(const Program& fragment, std::size_t input) {
        const auto has_it = [&](const std::vector<ValueId>& values) {
            return std::ranges::count(values, static_cast<ValueId>(input)) != 0;
        };
        return has_it(fragment.outputs) ||
               std::ranges::any_of(fragment.operations, has_it, &Operation::operands);
    }

    // The layers of a model are alike, so most fragments are traced once and used often.
    const Program* fragment_for(const Operation& operation) {
        std::vector<TensorType> operands;
        for (const ValueId operand : operation.operands) operands.push_back(program_.type(operand));
        const FragmentBody body = decomposition_of(operation, operands, target_);
        if (!body) return nullptr;

        const std::vector<int> results = live_results(operation);
        ByteWriter key;
        write_signature(key, operation.primitive);
        key.write(results);
        for (const TensorType& type : operands) key.write(type.dtype, type.shape);
        const auto [entry, is_new] = fragments_.try_emplace(key.digest());
        if (!is_new) return &entry->second;

        const auto of_live = [&](const std::vector<Tensor>& given) {
            const std::vector<Tensor> all = body(given);
            std::vector<Tensor> live;
            for (const int result : results) live.push_back(all[result]);
            return live;
        };
        entry->second = decompose(trace_fragment(operands, operation.origin, of_live), target_);
        return &entry->second;
    }

    void splice(Rewriter& rewriter, const Operation& operation, Program fragment) const {
        for (Operation& part : fragment.operations) part.origin = operation.origin;
        const std::vector<ValueId> outputs =
            rewriter.splice(fragment, rewriter.operands_of(operation));
        for (auto output = outputs.begin(); const int result : live_results(operation)) {
            const TensorType& wanted = program_.type(operation.first_result + result);
            const TensorType& given = rewriter.result().type(*output);
            expect(given.dtype == wanted.dtype &&
                       example_of(given.size()) == example_of(wanted.size()),
                   "a decomposition changes the type of its op");
            // A size that the fragment has fixed with a guard is still a symbol to its readers.
            rewriter.replace(operation.first_result + result,
                             known_equal(given.shape, wanted.shape)
                                 ? *output
                                 : rewriter.add(Reshape{}, {*output}, {wanted}, operation.origin));
            ++output;
        }
    }

    const Program& program_;
    const Target& target_;
    std::vector<bool> is_live_;           // by value
    std::vector<const Program*> chosen_;  // by operation
    std::map<Digest, Program> fragments_;
};

}  // namespace

Program decompose(Program program, const Target& target) {
    if (std::ranges::none_of(program.operations, may_decompose)) return program;
    const Decomposer decomposer(program, target);
    if (decomposer.changes_anything()) return decomposer.write();
    return program;
}

}  // namespace fusile::graph
