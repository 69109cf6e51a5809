// What a pass of an FFT reads and writes outside its group: its points, through any prologue and
// epilogue, and its twiddle factors.
#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "kernel/math/complex.hpp"
#include "loops/lower/point_evaluator.hpp"
#include "schedule/templates/fft_pass.hpp"
#include "schedule/templates/template_op.hpp"

namespace fusile::schedule {

/// One end of a pass: an array of real and imaginary parts, or a nest that stands for it.
struct FftEnd {
    /// The nest's buffers in order, or the array. A value that is never in memory has none.
    std::vector<std::optional<Storage>> storages;
    const Nest* nest = nullptr;
};

/// The place of a storage in a kernel's list, or the length of that. An FFT's operand may be there
/// twice, as parts and as the complex numbers that its epilogue reads.
std::size_t place_among(const std::vector<Storage>& all, const Storage& storage);

class FftMemory {
public:
    /// One of the group's transforms, and where it lies.
    struct Line {
        lang::Expr exists;
        lang::Expr outer;
        lang::Expr inner;
        // Its first element along the length.
        lang::Expr source;
        lang::Expr destination;
        lang::Expr phase;  // its place among the transforms of the earlier passes
    };
    using Reader = std::function<lang::Complex(lang::Expr t)>;

    /// The table, if the pass has one, is the last that the kernel reads.
    FftMemory(const FftPass& pass, const FftEnd& source, const FftEnd& destination,
              const TemplateOp& op, const TemplateKernel& kernel, const Bindings& bound);

    Line line(lang::Expr number) const;
    /// How many of each transform's results are wanted.
    std::int64_t wanted_results() const;

    lang::Complex load(const Line& line, lang::Expr t, lang::Expr valid = true);
    void store(const Line& line, lang::Expr t, const lang::Complex& term, lang::Expr valid = true);
    /// In place of a store and the next FFT's load, gives that FFT's first input.
    lang::Complex pass_on(const Line& line, lang::Expr t, const lang::Complex& term,
                          const FftMemory& next);
    /// The result `t`, from the last stage's terms. If the pass untangles, `read` must give the
    /// first of them again after the last.
    lang::Complex result(lang::Expr t, const Reader& read, lang::Expr valid = true) const;

    /// Multiplies an input of a stage's butterfly by its twiddle factor. `k` is below `stage.done`.
    lang::Complex twiddled(const lang::Complex& x, const FftStage& stage, std::int64_t input,
                           lang::Expr k, lang::Expr valid = true) const;

private:
    struct Port {
        std::vector<lang::Array> arrays;
        std::optional<PointEvaluator> evaluator;
        std::vector<int> loads;  // of the FFT's result
        std::vector<int> stores;

        /// These take the FFT's result at the point, if the nest loads it.
        lang::Expr stored_value(const Coordinates& at, lang::Expr result = 0);
        void store(const Coordinates& at, lang::Expr result);
        std::map<int, lang::Expr> given(lang::Expr result) const;
    };

    void open(Port& port, const FftEnd& end, const TemplateOp& op, const TemplateKernel& kernel);
    lang::Expr address(const Line& line, lang::Expr position, std::int64_t length) const;
    lang::Complex fetch(const Line& line, lang::Expr position, lang::Expr valid);
    void deliver(const Line& line, lang::Expr position, const lang::Complex& x, lang::Expr valid);
    lang::Complex finished(const lang::Complex& term) const;
    lang::Complex table_entry(lang::Expr place, lang::Expr valid) const;

    const FftPass& pass_;
    const FftProblem& problem_;
    const Bindings& bound_;
    lang::Expr extent_of_lanes_;
    std::optional<Divisor> vectors_;  // along the digit of the lanes, unless that is the highest
    std::optional<Divisor> inner_;    // unless it is 1
    Port source_;
    Port destination_;
};

/// Launches the kernel that makes a pass's table, unless an earlier pass had the same one.
Storage plan_twiddles(const TemplateOp& op, const FftPass& pass);

void write_pass_on_cpu(const FftPass& pass, FftMemory& memory, const Bindings& bound);
/// The group does one FFT for each memory, and each passes its results on to the next.
void write_pass_on_gpu(const FftPass& pass, std::deque<FftMemory>& chain, const Bindings& bound);

}  // namespace fusile::schedule
