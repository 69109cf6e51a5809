// Launches the passes of an FFT. The first has the prologue, if there is one, and the last has the
// epilogue.

#include <algorithm>
#include <deque>

#include "base/types/text.hpp"
#include "schedule/fusion/fft_fusion.hpp"
#include "schedule/templates/fft_memory.hpp"

namespace fusile::schedule {
namespace {

/// One FFT's part in a kernel.
struct FftLeg {
    FftPass pass;
    FftEnd source;
    FftEnd destination;
};

// `value` is the FFT's operand or its result.
FftEnd end_at(const TemplateOp& op, ValueId value, const std::optional<Nest>& nest) {
    const auto storage_of = [&](ValueId x) -> std::optional<Storage> {
        const std::vector<NestBuffer>& bound = op.group().built.nest.buffers;
        if (std::ranges::count(bound, x, &NestBuffer::value) == 0) return std::nullopt;
        return op.storage_of(x);
    };
    if (!nest) {
        const std::optional<Storage> whole = storage_of(value);
        if (!whole || !is_complex(whole->dtype)) return {{whole}};
        return {{Storage{whole->slot, real_like(whole->dtype), 2 * whole->size}}};
    }
    FftEnd end{{}, &*nest};
    for (const NestBuffer& buffer : nest->buffers) end.storages.push_back(storage_of(buffer.value));
    return end;
}

void bind_end(TemplateKernel& kernel, const FftEnd& end, bool is_destination) {
    for (std::size_t i = 0; i < end.storages.size(); ++i) {
        if (!end.storages[i]) continue;
        const bool is_written =
            end.nest != nullptr ? end.nest->buffers[i].is_written : is_destination;
        std::vector<Storage>& bound = is_written ? kernel.writes : kernel.reads;
        if (place_among(bound, *end.storages[i]) == bound.size()) bound.push_back(*end.storages[i]);
    }
    if (end.nest == nullptr) return;
    kernel.work += end.nest->cost_of_terms() * Estimate(element_count(end.nest->extents));
    kernel.prefers_wide_indices |= std::ranges::any_of(end.nest->terms, [](const Term& term) {
        return !term.index.stays_within(max_narrow_index);
    });
}

std::string schedule_of_pass(const FftPass& pass) {
    const bool is_in_place = pass.mapping == FftPass::Mapping::lanes_along_transform;
    return fmt::format("{}, radices {}", is_in_place ? "Cooley-Tukey" : "Stockham", pass.radices());
}

// The legs' passes differ only in their directions and their divisors.
void launch_pass(const TemplateOp& op, const std::vector<FftLeg>& legs) {
    const FftPass& pass = legs[0].pass;
    const Estimate points = Estimate(pass.count()) * static_cast<double>(pass.place.radix);
    TemplateKernel kernel{
        .name = "fft",
        .schedule = schedule_of_pass(pass) + (legs.size() > 1 ? ", twice" : ""),
        .groups = pass.groups(),
        .group_size = pass.group_size,
        .work = points * static_cast<double>(legs.size() * (40 + 20 * pass.stages.size())),
        .writes = {}};
    for (const FftLeg& leg : legs) {
        bind_end(kernel, leg.source, false);
        bind_end(kernel, leg.destination, true);
    }
    if (pass.has_table) kernel.reads.push_back(plan_twiddles(op, pass));
    op.launch(kernel, [&](const Bindings& bound) {
        std::deque<FftMemory> chain;
        for (const FftLeg& leg : legs)
            chain.emplace_back(leg.pass, leg.source, leg.destination, op, kernel, bound);
        if (pass.is_on_cpu()) return write_pass_on_cpu(pass, chain[0], bound);
        write_pass_on_gpu(pass, chain, bound);
    });
}

// A leg for each of its passes.
std::vector<FftLeg> legs_of(const TemplateOp& op, const FftFusion& fusion) {
    const Program& program = op.program();
    const Operation& fft = program.operations[fusion.operation];
    const auto& [dtype, shape] = program.type(fft.operands[0]);
    const FftProblem problem{std::get<graph::Fft>(fft.primitive), real_like(dtype), shape[0],
                             shape[1].value(), is_complex(dtype) ? shape[2] : 1};
    const Dim numbers = 2 * problem.outer * problem.length * problem.inner;
    std::vector<FftLeg> legs;
    for (const FftPass& pass : passes_of(problem, op.target())) {
        legs.push_back({pass,
                        pass.is_first()
                            ? end_at(op, program.before_reshapes(fft.operands[0]), fusion.prologue)
                            : legs.back().destination,
                        pass.is_last() ? end_at(op, fft.first_result, fusion.epilogue)
                                       : FftEnd{{op.temporary(problem.part, numbers)}}});
    }
    return legs;
}

}  // namespace

void plan_fft(const TemplateOp& op) {
    const FusedGroup& group = op.group();
    const FftFusion alone{group.built.operations.back()};
    const FftFusion& fusion = group.fft ? *group.fft : alone;
    if (fusion.earlier)
        return launch_pass(op, {legs_of(op, *fusion.earlier)[0], legs_of(op, fusion)[0]});
    for (const FftLeg& leg : legs_of(op, fusion)) launch_pass(op, {leg});
}

}  // namespace fusile::schedule
