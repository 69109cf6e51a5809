#include "schedule/templates/fft_memory.hpp"

#include <algorithm>
#include <cmath>

#include "schedule/fusion/fft_fusion.hpp"
#include "schedule/templates/butterflies.hpp"

namespace fusile::schedule {
namespace {

using lang::Complex;
using lang::Expr;

// A stage's factors lie in a row of `done` for each input but the first, from `done` on. The roots
// that untangle follow them. A CPU keeps the imaginary parts apart, this far from the real ones.
std::int64_t table_length(const FftPass& pass) {
    return round_up(pass.place.radix + (pass.problem.fft.untangles ? pass.results() : 0),
                    pass.group_size);
}

// The inverse is the forward transform with the real and the imaginary parts exchanged.
Complex exchanged_if(bool is_inverse, const Complex& x) {
    return is_inverse ? Complex{x.imag, x.real} : x;
}

Complex divided(const Complex& x, double divisor) {
    int exponent = 0;
    if (divisor == 1) return x;
    if (std::frexp(divisor, &exponent) == 0.5) return x * (1 / divisor);
    return {x.real / divisor, x.imag / divisor};
}

Complex as_parts(Expr x) {
    return {lang::apply_op(ir::Op::real, {x}), lang::apply_op(ir::Op::imag, {x})};
}

Expr as_one_value(const Complex& x) { return lang::apply_op(ir::Op::complex, {x.real, x.imag}); }

Coordinates point_at(Expr outer, Expr position, Expr inner, Expr valid) {
    return {{outer_axis, outer, valid}, {length_axis, position, valid}, {inner_axis, inner, valid}};
}

void fill_twiddles(const TemplateOp& op, const FftPass& pass, const Storage& storage) {
    const std::int64_t length = table_length(pass);
    const std::int64_t n = pass.place.radix;
    const TemplateKernel kernel{.name = "fft_twiddles",
                                .schedule = "elementwise",
                                .groups = length / pass.group_size,
                                .group_size = pass.group_size,
                                .work = 40 * static_cast<double>(length),
                                .writes = {storage}};
    op.launch(kernel, [&](const Bindings& bound) {
        const Expr place = bound.group() * pass.group_size + bound.local();
        Expr half_steps = bound.arguments.literal(0);
        for (const auto [radix, done] : pass.stages)
            half_steps = select(place >= done,
                                place / done * (place % done) * (2 * n / done / radix), half_steps);
        half_steps = select(place >= n, minimum(place - n, n), half_steps);
        const Complex root = root_of_unity(half_steps, 2 * n, pass.problem.part);
        const lang::Array& table = bound.writes[0];
        if (!pass.is_on_cpu())
            return table.store_vector(2 * place, std::array{root.real, root.imag});
        table.store(place, root.real);
        table.store(place + length, root.imag);
    });
}

}  // namespace

std::size_t place_among(const std::vector<Storage>& all, const Storage& storage) {
    const auto is_same = [&](const Storage& x) {
        return x.slot == storage.slot && x.dtype == storage.dtype;
    };
    return std::ranges::find_if(all, is_same) - all.begin();
}

std::map<int, Expr> FftMemory::Port::given(Expr result) const {
    std::map<int, Expr> values;
    for (const int load : loads) values.emplace(load, result);
    return values;
}

Expr FftMemory::Port::stored_value(const Coordinates& at, Expr result) {
    const int value = evaluator.value().nest().terms[stores[0]].inputs[0];
    return evaluator.value().compute({&value, 1}, at, given(result))[0];
}

void FftMemory::Port::store(const Coordinates& at, Expr result) {
    evaluator.value().compute(stores, at, given(result));
}

FftMemory::FftMemory(const FftPass& pass, const FftEnd& source, const FftEnd& destination,
                     const TemplateOp& op, const TemplateKernel& kernel, const Bindings& bound)
    : pass_(pass),
      problem_(pass.problem),
      bound_(bound),
      extent_of_lanes_(bound.arguments.size(pass.digit_of_lanes ? pass.extents[*pass.digit_of_lanes]
                                                                : pass.count())) {
    if (!known_equal(problem_.inner, 1)) inner_ = bound.arguments.divisor(problem_.inner);
    if (pass.digit_of_lanes && *pass.digit_of_lanes + 1 < pass.extents.size())
        vectors_ =
            bound.arguments.divisor(ceil_div(pass.extents[*pass.digit_of_lanes], pass.transforms));
    // A CPU accesses pairs as whole vectors only if it sees their stride.
    if (pass.is_on_cpu()) bound.arguments.compile_in_small_sizes();
    open(source_, source, op, kernel);
    open(destination_, destination, op, kernel);
}

void FftMemory::open(Port& port, const FftEnd& end, const TemplateOp& op,
                     const TemplateKernel& kernel) {
    const auto array_of = [&](const Storage& storage) {
        const std::size_t read = place_among(kernel.reads, storage);
        return read < kernel.reads.size() ? bound_.reads[read]
                                          : bound_.writes[place_among(kernel.writes, storage)];
    };
    // Any array will do for a value that is never accessed.
    for (const std::optional<Storage>& storage : end.storages)
        port.arrays.push_back(storage ? array_of(*storage) : bound_.writes[0]);
    if (end.nest == nullptr) return;
    for (int id = 0; id < std::ssize(end.nest->terms); ++id) {
        const Term& term = end.nest->terms[id];
        if (term.writes()) port.stores.push_back(id);
        if (term.kind == Term::Kind::load && !end.storages[term.buffer]) port.loads.push_back(id);
    }
    port.evaluator.emplace(*end.nest, op.target(), op.numbering(), bound_.arguments, port.arrays);
}

FftMemory::Line FftMemory::line(Expr number) const {
    const Expr zero = bound_.arguments.literal(0);
    const Expr group = bound_.group();
    const Expr of_lane =
        (vectors_ ? vectors_->remainder(group) : group) * pass_.transforms + number;
    std::array digits = {zero, zero, zero, zero};
    Expr rest = vectors_ ? vectors_->quotient(group) : of_lane;
    for (std::size_t i = 0; i < digits.size(); ++i) {
        if (i == pass_.digit_of_lanes) {
            digits[i] = of_lane;
        } else if (i + 1 == digits.size()) {
            digits[i] = rest;
        } else if (!known_equal(pass_.extents[i], 1)) {
            digits[i] = i == 0 ? inner_->remainder(rest) : rest % pass_.extents[i].value();
            rest = i == 0 ? inner_->quotient(rest) : rest / pass_.extents[i].value();
        }
    }
    const auto [inner, phase, later, outer] = digits;
    const auto [radix, done] = pass_.place;
    const bool is_full = pass_.transforms == 1 ||
                         (pass_.digit_of_lanes &&
                          known_multiple(pass_.extents[*pass_.digit_of_lanes], pass_.transforms));
    return {.exists = is_full ? Expr(true) : of_lane < extent_of_lanes_,
            .outer = outer,
            .inner = inner,
            .source = phase + later * done,
            .destination = phase + later * (done * radix),
            .phase = phase};
}

std::int64_t FftMemory::wanted_results() const {
    return destination_.evaluator && pass_.is_first()
               ? destination_.evaluator->nest().extents[length_axis].value()
               : pass_.results();
}

Expr FftMemory::address(const Line& line, Expr position, std::int64_t length) const {
    const Expr row = line.outer * length + position;
    return 2 * (inner_ ? row * inner_->size() + line.inner : row);
}

Complex FftMemory::fetch(const Line& line, Expr position, Expr valid) {
    if (!source_.evaluator) {
        const std::vector<Expr> parts =
            source_.arrays[0].load_vector(address(line, position, problem_.length), 2, valid);
        return {parts[0], parts[1]};
    }
    const auto element = [&](Expr inner) {
        return source_.stored_value(point_at(line.outer, position, inner, valid));
    };
    const Expr first = element(line.inner);
    if (!is_complex(first.dtype())) return {first, element(line.inner + 1)};
    return as_parts(first);
}

Complex FftMemory::load(const Line& line, Expr t, Expr valid) {
    const auto [radix, done] = pass_.place;
    const Complex x =
        fetch(line, line.source + t * (problem_.length / radix), valid && line.exists);
    if (pass_.is_first()) return exchanged_if(problem_.fft.is_inverse, x);
    return rotated(x, root_of_unity(line.phase * t, done * radix, problem_.part));
}

void FftMemory::deliver(const Line& line, Expr position, const Complex& x, Expr valid) {
    const std::int64_t length = problem_.length + (problem_.fft.untangles ? 1 : 0);
    if (!destination_.evaluator) {
        return destination_.arrays[0].store_vector(address(line, position, length),
                                                   std::array{x.real, x.imag}, valid);
    }
    const std::int64_t kept = destination_.evaluator->nest().extents[length_axis].value();
    const auto finish = [&](Expr inner, Expr element) {
        const Expr is_kept = kept < length ? valid && position < kept : valid;
        destination_.store(point_at(line.outer, position, inner, is_kept), element);
    };
    if (!problem_.fft.gives_pairs) return finish(line.inner, as_one_value(x));
    finish(line.inner, x.real);
    finish(line.inner + 1, x.imag);
}

Complex FftMemory::finished(const Complex& term) const {
    const graph::Fft& fft = problem_.fft;
    return pass_.is_last() ? divided(exchanged_if(fft.is_inverse, term), fft.divisor) : term;
}

void FftMemory::store(const Line& line, Expr t, const Complex& term, Expr valid) {
    deliver(line, line.destination + t * pass_.place.done, finished(term), valid && line.exists);
}

Complex FftMemory::pass_on(const Line& line, Expr t, const Complex& term, const FftMemory& next) {
    const Expr x = destination_.stored_value(point_at(line.outer, t, line.inner, line.exists),
                                             as_one_value(finished(term)));
    return exchanged_if(next.problem_.fft.is_inverse, as_parts(x));
}

// A real signal's term follows from the spectra of its even and its odd elements, which are the
// Hermitian and the anti-Hermitian part of the packed signal's.
Complex FftMemory::result(Expr t, const Reader& read, Expr valid) const {
    const Complex term = read(t);
    if (!problem_.fft.untangles) return term;
    const std::int64_t half = problem_.length;
    const Complex opposite = read(half - t);
    const Complex root =
        pass_.has_table ? table_entry(half + t, valid) : root_of_unity(t, 2 * half, problem_.part);
    return Complex{term.real + opposite.real, term.imag - opposite.imag} +
           rotated({term.imag + opposite.imag, opposite.real - term.real}, root);
}

Complex FftMemory::table_entry(Expr place, Expr valid) const {
    const lang::Array& table = bound_.reads.back();
    if (pass_.is_on_cpu())
        return {table.load(place, valid), table.load(place + table_length(pass_), valid)};
    const std::vector<Expr> parts = table.load_vector(2 * place, 2, valid);
    return {parts[0], parts[1]};
}

Complex FftMemory::twiddled(const Complex& x, const FftStage& stage, std::int64_t input, Expr k,
                            Expr valid) const {
    if (stage.done == 1 || input == 0) return x;
    if (pass_.has_table) return rotated(x, table_entry(k + input * stage.done, valid));
    const std::int64_t steps = input * (pass_.place.radix / stage.done / stage.radix);
    return rotated(x, root_of_unity(k * steps, pass_.place.radix, problem_.part));
}

Storage plan_twiddles(const TemplateOp& op, const FftPass& pass) {
    return op.table("twiddles of " + pass.radices(), pass.problem.part, 2 * table_length(pass),
                    [&](const Storage& storage) { fill_twiddles(op, pass, storage); });
}

}  // namespace fusile::schedule
