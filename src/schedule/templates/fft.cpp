// Stockham's self-sorting FFT, at two levels. A pass is a kernel whose groups do whole transforms
// in shared memory, in stages of butterflies. A transform that is too long for that takes several
// passes, each of which is one stage with a large radix.
//
// On a CPU each lane has a transform of its own, so the twiddle factors are scalars and no lanes
// are exchanged between stages. On a GPU the threads share the butterflies of a few transforms.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/types/text.hpp"
#include "schedule/templates/butterflies.hpp"
#include "schedule/templates/lane_rows.hpp"
#include "schedule/templates/template_op.hpp"

namespace fusile::schedule {
namespace {

using lang::Complex;
using lang::Expr;

// A CPU's larger butterflies would not fit its registers.
constexpr std::int64_t largest_radix_on_cpu = 8;
constexpr std::int64_t largest_radix_on_gpu = 16;
// Where a transform's elements are far apart, a group reads this many bytes of neighbours at once.
constexpr std::int64_t least_run_bytes = 64;
// A lone transform of this length is split, so that its passes fill a CPU's lanes.
constexpr std::int64_t min_length_to_split = 256;
constexpr std::int64_t min_points_of_a_group = 1024;
constexpr int bank_bits = 5;

/// A radix of a Stockham FFT, and the product of the radices before it.
struct Stage {
    std::int64_t radix;
    std::int64_t done;

    /// Where the butterfly `j` puts its first result. The others follow at strides of `done`.
    Expr first_result(Expr j) const { return j / done * (done * radix) + j % done; }
};

std::vector<Stage> stages_of(std::int64_t length, std::int64_t largest_radix) {
    std::vector<Stage> stages;
    for (std::int64_t done = 1; const std::int64_t radix : split_evenly(length, largest_radix)) {
        stages.push_back({radix, done});
        done *= radix;
    }
    return stages;
}

/// The operand as (outer, length, inner).
struct FftProblem {
    explicit FftProblem(const TemplateOp& op)
        : part(real_like(op.results()[0].dtype)),
          is_on_cpu(op.is_on_cpu()),
          outer(op.layout(0).shape[0]),
          length(op.layout(0).shape[1].value()),
          inner(is_complex(op.operands()[0].dtype) ? op.layout(0).shape[2] : 1) {
        const std::int64_t both_buffers = 4 * bytes_of(part);
        const std::int64_t room = (op.target().shared_bytes - 4 * shared_alignment) / both_buffers;
        capacity = is_on_cpu ? op.target().shared_bytes / both_buffers : room - (room >> bank_bits);
        side_by_side =
            is_on_cpu ? op.target().subgroup_size : least_run_bytes / (2 * bytes_of(part));
    }

    std::vector<Stage> passes() const {
        if (!is_on_cpu && known_equal(inner, 1) && length <= capacity) return {{length, 1}};
        const bool is_lone = is_on_cpu && length >= min_length_to_split &&
                             Estimate(2 * outer * inner) < static_cast<double>(side_by_side);
        return stages_of(length, std::min(capacity / side_by_side, is_lone ? length / 2 : length));
    }

    DType part;
    bool is_on_cpu;
    Dim outer;
    std::int64_t length;
    Dim inner;
    std::int64_t capacity = 0;      // the points that a group has room for
    std::int64_t side_by_side = 0;  // the transforms that a group needs where they are strided
};

/// One kernel.
struct FftPass {
    FftPass(const FftProblem& whole, Stage own, const Target& target)
        : problem(whole),
          place(own),
          stages(
              stages_of(own.radix, whole.is_on_cpu ? largest_radix_on_cpu : largest_radix_on_gpu)),
          reads_rows(known_equal(whole.inner, 1) && own.radix == whole.length),
          writes_rows(known_equal(whole.inner, 1) && own.done == 1),
          extents{whole.inner, own.done, whole.length / own.radix / own.done, whole.outer} {
        if (whole.is_on_cpu) {
            group_size = static_cast<int>(transforms = whole.side_by_side);
            const auto is_one = [](const Dim& extent) { return known_equal(extent, 1); };
            auto* lowest = std::find_if_not(extents.begin(), extents.end() - 1, is_one);
            if (lowest == &extents.back() || Estimate(2 * *lowest) >= group_size)
                digit_of_lanes = lowest - extents.begin();
            return;
        }
        const std::int64_t points =
            reads_rows ? std::min(whole.capacity, min_points_of_a_group) : whole.capacity;
        transforms = static_cast<std::int64_t>(
            std::bit_floor<std::uint64_t>(std::max<std::int64_t>(points / own.radix, 1)));
        const std::int64_t butterflies =
            transforms * own.radix / std::ranges::max(stages, {}, &Stage::radix).radix;
        group_size = static_cast<int>(std::min<std::int64_t>(
            round_up(butterflies, target.subgroup_size), cooperating_group_size(target)));
    }

    Dim count() const { return element_count(extents); }
    Dim groups() const {
        std::array counts = extents;
        if (!digit_of_lanes) return ceil_div(count(), transforms);
        counts[*digit_of_lanes] = ceil_div(counts[*digit_of_lanes], transforms);
        return element_count(counts);
    }

    const FftProblem& problem;
    Stage place;
    std::vector<Stage> stages;
    // Whether a transform's elements are neighbours in memory, or else those of several are.
    bool reads_rows;
    bool writes_rows;
    // A transform's number has four digits: its inner position, its place among the transforms of
    // the earlier passes and among those of the later ones, and its outer position.
    std::array<Dim, 4> extents;
    // If a CPU's lanes differ in just one of them, their addresses are evenly spaced.
    std::optional<std::size_t> digit_of_lanes;
    std::int64_t transforms = 1;  // of a group
    int group_size = 1;
};

// A stage's factors lie from `done - 1` on, in a row of `done` for each input but the first.
void write_twiddles(const FftPass& pass, const Bindings& bound, int group_size) {
    const Expr place = bound.group() * group_size + bound.local() + 1;
    Expr steps = bound.arguments.literal(0);
    for (const auto [radix, done] : pass.stages)
        steps = select(place >= done,
                       place / done * (place % done) * (pass.place.radix / done / radix), steps);
    const Expr exists = place < pass.place.radix;
    const Complex root =
        root_of_unity(select(exists, steps, 0), pass.place.radix, pass.problem.part);
    bound.writes[0].store_vector(2 * (place - 1), std::array{root.real, root.imag}, exists);
}

class PassWriter {
public:
    PassWriter(const FftPass& pass, const graph::Fft& fft, const Bindings& bound)
        : pass_(pass),
          problem_(pass.problem),
          fft_(fft),
          bound_(bound),
          extent_of_lanes_(bound.arguments.size(
              pass.digit_of_lanes ? pass.extents[*pass.digit_of_lanes] : pass.count())),
          transposes_input_(problem_.is_on_cpu && pass.reads_rows),
          ends_in_shared_((problem_.is_on_cpu && pass.writes_rows) || fft.untangles) {
        if (!known_equal(problem_.inner, 1)) inner_ = bound.arguments.divisor(problem_.inner);
        if (pass.digit_of_lanes && *pass.digit_of_lanes + 1 < pass.extents.size())
            vectors_ = bound.arguments.divisor(
                ceil_div(pass.extents[*pass.digit_of_lanes], pass.transforms));
        const std::int64_t points = pass.transforms * pass.place.radix;
        const std::size_t exchanges =
            pass.stages.size() - 1 + (transposes_input_ ? 1 : 0) + (ends_in_shared_ ? 1 : 0);
        for (std::size_t i = 0; i < 2 * std::min<std::size_t>(exchanges, 2); ++i)
            shared_.push_back(lang::shared_array(
                problem_.part, points + (problem_.is_on_cpu ? 0 : points >> bank_bits)));
    }

    void write() const {
        if (transposes_input_) transpose_input();
        for (std::size_t number = 0; number < pass_.stages.size(); ++number) {
            if (number > 0 && !problem_.is_on_cpu) lang::barrier();
            write_stage(number);
        }
        if (ends_in_shared_) fft_.untangles ? untangle_output() : transpose_output();
    }

private:
    /// One of the group's transforms, and where it lies in memory.
    struct Line {
        Expr number;
        Expr exists;
        Expr source;
        Expr destination;
        Expr phase;  // its place among the transforms of the earlier passes
    };

    Expr strided(Expr place) const { return inner_ ? place * inner_->size() : place; }
    Expr strided(std::int64_t place) const { return strided(bound_.arguments.literal(place)); }

    Line line(Expr number) const {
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
        const Expr start = outer * problem_.length + phase;
        return {number, of_lane < extent_of_lanes_, strided(start + later * done) + inner,
                strided(start + later * (done * radix)) + inner, phase};
    }

    // The inverse is the forward transform with the real and the imaginary parts exchanged.
    Complex oriented(const Complex& x, bool is_at_an_end) const {
        return fft_.is_inverse && is_at_an_end ? Complex{x.imag, x.real} : x;
    }

    static Complex load(const lang::Array& array, Expr place, Expr exists) {
        const std::vector<Expr> parts = array.load_vector(2 * place, 2, exists);
        return {parts[0], parts[1]};
    }

    Complex read_memory(const Line& line, Expr t) const {
        const auto [radix, done] = pass_.place;
        const Complex x = oriented(
            load(bound_.reads[0], line.source + t * strided(problem_.length / radix), line.exists),
            done == 1);
        return done == 1 ? x
                         : rotated(x, root_of_unity(line.phase * t, done * radix, problem_.part));
    }

    std::array<Expr, 2> finished(const Complex& term) const {
        const bool is_last = pass_.place.done * pass_.place.radix == problem_.length;
        const auto [real, imag] = oriented(term, is_last);
        const auto scaled = [&](Expr x) {
            if (!is_last || fft_.divisor == 1) return x;
            int exponent = 0;
            return std::frexp(fft_.divisor, &exponent) == 0.5 ? x * (1 / fft_.divisor)
                                                              : x / fft_.divisor;
        };
        return {scaled(real), scaled(imag)};
    }

    void write_memory(const Line& line, Expr t, const Complex& term) const {
        bound_.writes[0].store_vector(2 * (line.destination + t * strided(pass_.place.done)),
                                      finished(term), line.exists);
    }

    // A GPU skips a word after each round of its banks, so that strides of powers of two spread.
    Expr shared_place(Expr transform, Expr t) const {
        if (problem_.is_on_cpu) return t * pass_.transforms + transform;
        const Expr place =
            pass_.reads_rows ? transform * pass_.place.radix + t : t * pass_.transforms + transform;
        return place + (place >> bank_bits);
    }

    // The real and then the imaginary parts that a stage reads, and the stage before it writes.
    const lang::Array* before_stage(std::size_t number) const {
        return &shared_[2 * ((number + (transposes_input_ ? 0 : 1)) % 2)];
    }
    Complex read_shared(std::size_t stage, Expr place) const {
        return {before_stage(stage)[0].load(place), before_stage(stage)[1].load(place)};
    }
    void write_shared(std::size_t stage, Expr place, const Complex& x) const {
        before_stage(stage)[0].store(place, x.real);
        before_stage(stage)[1].store(place, x.imag);
    }

    LaneRows rows_in(const lang::Array& array, Expr Line::*start) const {
        return {array, 2 * pass_.place.radix, pass_.group_size, [&](std::int64_t lane) {
                    const Line own = line(bound_.arguments.literal(lane));
                    return LaneRows::Row{2 * own.*start, own.exists};
                }};
    }

    void transpose_input() const {
        const LaneRows rows = rows_in(bound_.reads[0], &Line::source);
        rows.for_each_piece([&](Expr first, int count) {
            const std::vector<Expr> parts = rows.load(first, count);
            for (int i = 0; i < count; i += 2)
                write_shared(0, shared_place(bound_.local(), (first + i) / 2),
                             oriented({parts[i], parts[i + 1]}, true));
        });
    }

    void transpose_output() const {
        const LaneRows rows = rows_in(bound_.writes[0], &Line::destination);
        rows.for_each_piece([&](Expr first, int count) {
            std::vector<Expr> parts;
            for (int i = 0; i < count; i += 2) {
                const Expr place = shared_place(bound_.local(), (first + i) / 2);
                std::ranges::copy(finished(read_shared(pass_.stages.size(), place)),
                                  std::back_inserter(parts));
            }
            rows.store(first, parts);
        });
    }

    // Takes the spectra of a real signal's even and odd elements apart. A term and its opposite
    // follow from the same two numbers.
    void untangle_output() const {
        const std::int64_t half = problem_.length;
        const std::int64_t jobs = half / 2 + 1;
        lang::barrier();
        lang::loop(bound_.local(), pass_.transforms * jobs, pass_.group_size, [&](Expr job) {
            const Line own = line(job / jobs);
            const Expr k = job % jobs;
            const auto at = [&](Expr t) {
                return read_shared(pass_.stages.size(), shared_place(own.number, t));
            };
            const Complex term = at(k);
            const Complex opposite = at(select(k == 0, k, half - k));
            const Complex root = root_of_unity(k, 2 * half, problem_.part);
            const Complex odd =
                rotated({term.imag + opposite.imag, opposite.real - term.real}, root);
            const Complex even = {term.real + opposite.real, term.imag - opposite.imag};
            const auto store = [&](Expr t, const Complex& x) {
                const Expr row = bound_.group() * pass_.transforms + own.number;
                bound_.writes[0].store_vector(2 * (row * (half + 1) + t), finished(x), own.exists);
            };
            store(half - k, {even.real - odd.real, odd.imag - even.imag});
            store(k, {even.real + odd.real, even.imag + odd.imag});
        });
    }

    void write_butterfly(std::size_t number, const Line& line, Expr j) const {
        const Stage& stage = pass_.stages[number];
        std::vector<Complex> x;
        for (std::int64_t input = 0; input < stage.radix; ++input) {
            const Expr t = j + input * (pass_.place.radix / stage.radix);
            x.push_back(number == 0 && !transposes_input_
                            ? read_memory(line, t)
                            : read_shared(number, shared_place(line.number, t)));
            if (number > 0 && input > 0)
                x.back() = rotated(x.back(), load(bound_.reads[1],
                                                  j % stage.done + (input * stage.done - 1), true));
        }
        for (std::int64_t result = 0; const Complex& term : butterfly(x)) {
            const Expr t = stage.first_result(j) + result++ * stage.done;
            if (number + 1 == pass_.stages.size() && !ends_in_shared_) {
                write_memory(line, t, term);
            } else {
                write_shared(number + 1, shared_place(line.number, t), term);
            }
        }
    }

    void write_stage(std::size_t number) const {
        const std::int64_t butterflies = pass_.place.radix / pass_.stages[number].radix;
        const Expr local = bound_.local();
        if (problem_.is_on_cpu) {
            const Line own = line(local);
            return lang::loop(bound_.arguments.literal(0), butterflies, 1,
                              [&](Expr j) { write_butterfly(number, own, j); });
        }
        const bool goes_along =
            number + 1 == pass_.stages.size() ? pass_.writes_rows : pass_.reads_rows;
        lang::loop(local, pass_.transforms * butterflies, pass_.group_size, [&](Expr job) {
            write_butterfly(number, line(goes_along ? job / butterflies : job % pass_.transforms),
                            goes_along ? job % butterflies : job / pass_.transforms);
        });
    }

    const FftPass& pass_;
    const FftProblem& problem_;
    const graph::Fft& fft_;
    const Bindings& bound_;
    Expr extent_of_lanes_;
    bool transposes_input_;
    bool ends_in_shared_;
    std::optional<Divisor> vectors_;   // along the digit of the lanes, unless that is the highest
    std::optional<Divisor> inner_;     // unless it is 1
    std::vector<lang::Array> shared_;  // the real and the imaginary parts of two buffers
};

}  // namespace

void plan_fft(const TemplateOp& op, const graph::Fft& fft) {
    const FftProblem problem(op);
    const Dim numbers = 2 * problem.outer * problem.length * problem.inner;
    Storage source{op.operands()[0].slot, problem.part, numbers};
    for (const Stage place : problem.passes()) {
        const FftPass pass(problem, place, op.target());
        std::vector<std::int64_t> radices;
        for (const Stage& stage : pass.stages) radices.push_back(stage.radix);
        const bool is_last = place.done * place.radix == problem.length;
        TemplateKernel kernel{
            .name = "fft",
            .schedule = fmt::format("Stockham, radices {}", join(radices, " x ")),
            .groups = pass.groups(),
            .group_size = pass.group_size,
            .work = Estimate(numbers) * static_cast<double>(20 + 10 * pass.stages.size()),
            .reads = {source},
            .writes = {is_last ? Storage{op.results()[0].slot, problem.part,
                                         numbers + (fft.untangles ? 2 * problem.outer : 0)}
                               : op.temporary(problem.part, numbers)}};
        if (pass.stages.size() > 1) {
            const int group_size = cooperating_group_size(op.target());
            const TemplateKernel twiddles{.name = "fft_twiddles",
                                          .schedule = "elementwise",
                                          .groups = ceil_div(place.radix, group_size),
                                          .group_size = group_size,
                                          .work = 40 * static_cast<double>(place.radix),
                                          .writes = {op.temporary(problem.part, 2 * place.radix)}};
            op.launch(twiddles,
                      [&](const Bindings& bound) { write_twiddles(pass, bound, group_size); });
            kernel.reads.push_back(twiddles.writes[0]);
        }
        op.launch(kernel, [&](const Bindings& bound) { PassWriter(pass, fft, bound).write(); });
        source = kernel.writes[0];
    }
}

}  // namespace fusile::schedule
