// The two ways in which a CPU's lanes share a pass of an FFT. Both keep the real and the imaginary
// parts apart, so that a butterfly exchanges nothing between lanes.

#include <algorithm>
#include <ranges>

#include "loops/lower/combine.hpp"
#include "schedule/templates/butterflies.hpp"
#include "schedule/templates/fft_memory.hpp"

namespace fusile::schedule {
namespace {

using lang::Complex;
using lang::Expr;

class SplitBuffer {
public:
    SplitBuffer(DType part, std::int64_t length)
        : real_(lang::shared_array(part, length)), imag_(lang::shared_array(part, length)) {}

    Complex load(Expr place, Expr valid = true) const {
        return {real_.load(place, valid), imag_.load(place, valid)};
    }
    void store(Expr place, const Complex& x, Expr valid = true) const {
        real_.store(place, x.real, valid);
        imag_.store(place, x.imag, valid);
    }

private:
    lang::Array real_;
    lang::Array imag_;
};

// Transposes a square of vectors. If there are too few, the last one is repeated.
std::vector<Complex> transposed_square(std::span<const Complex> x, int lanes, Expr lane) {
    Tuple real;
    Tuple imag;
    for (int i = 0; i < lanes; ++i) {
        const Complex& row = x[std::min<std::size_t>(i, x.size() - 1)];
        real.push_back(row.real);
        imag.push_back(row.imag);
    }
    real = transposed(std::move(real), lane);
    imag = transposed(std::move(imag), lane);
    std::vector<Complex> columns;
    for (int i = 0; i < lanes; ++i) columns.push_back({real[i], imag[i]});
    return columns;
}

// Covers `count` positions with vectors, for work that may be repeated. The last vector overlaps
// the one before it, so that only a lone one needs a mask. `body` gets the first lane's position.
void cover_with_vectors(std::int64_t count, int lanes, Expr lane,
                        const std::function<void(Expr first, Expr valid)>& body) {
    const Expr zero = lang::constant(0, lane.dtype());
    if (count < lanes) return body(zero, lane < count);
    lang::loop(zero, count, lanes, [&](Expr first) {
        body(count % lanes == 0 ? first : minimum(first, count - lanes), true);
    });
}

// Each lane has a transform of its own, so the twiddle factors are scalars. The stages go back and
// forth between two buffers, in Stockham's order.
class LaneForEachTransform {
public:
    LaneForEachTransform(const FftPass& pass, FftMemory& memory, const Bindings& bound)
        : pass_(pass), memory_(memory), lanes_(pass.group_size), lane_(bound.local()) {
        const std::size_t exchanges =
            pass.stages.size() - 1 + (pass.reads_rows ? 1 : 0) + (pass.writes_rows ? 1 : 0);
        for (std::size_t i = 0; i < std::min<std::size_t>(exchanges, 2); ++i)
            buffers_.emplace_back(pass.problem.part, pass.results() * lanes_);
    }

    void write() {
        if (pass_.reads_rows) load_rows();
        for (std::size_t number = 0; number < pass_.stages.size(); ++number) write_stage(number);
        if (pass_.writes_rows) store_rows();
    }

private:
    Expr literal(std::int64_t x) const { return lang::constant(x, lane_.dtype()); }
    Expr place_of(Expr t) const { return t * lanes_ + lane_; }
    const SplitBuffer& before_stage(std::size_t number) const {
        return buffers_[(number + (pass_.reads_rows ? 0 : 1)) % 2];
    }

    void load_rows() {
        cover_with_vectors(pass_.place.radix, lanes_, lane_, [&](Expr first, Expr valid) {
            std::vector<Complex> square;
            for (int row = 0; row < lanes_; ++row)
                square.push_back(memory_.load(memory_.line(literal(row)), first + lane_, valid));
            square = transposed_square(square, lanes_, lane_);
            for (int i = 0; i < std::min<std::int64_t>(lanes_, pass_.place.radix); ++i)
                before_stage(0).store(place_of(first + i), square[i]);
        });
    }

    void write_stage(std::size_t number) {
        const FftStage& stage = pass_.stages[number];
        const std::int64_t stride = pass_.place.radix / stage.radix;
        const FftMemory::Line line = memory_.line(lane_);
        lang::loop(literal(0), stride, 1, [&](Expr j) {
            std::vector<Complex> x;
            for (std::int64_t i = 0; i < stage.radix; ++i) {
                const Expr t = j + i * stride;
                x.push_back(number == 0 && !pass_.reads_rows
                                ? memory_.load(line, t)
                                : memory_.twiddled(before_stage(number).load(place_of(t)), stage, i,
                                                   j % stage.done));
            }
            for (std::int64_t i = 0; const Complex& term : butterfly(x)) {
                const Expr t = stage.first_result(j) + i++ * stage.done;
                if (number + 1 == pass_.stages.size() && !pass_.writes_rows) {
                    memory_.store(line, t, term);
                } else {
                    before_stage(number + 1).store(place_of(t), term);
                }
            }
        });
    }

    void store_rows() {
        const SplitBuffer& terms = before_stage(pass_.stages.size());
        const auto read = [&](Expr t) { return terms.load(place_of(t)); };
        if (pass_.problem.fft.untangles)
            terms.store(place_of(literal(pass_.place.radix)), read(literal(0)));
        const std::int64_t count = memory_.wanted_results();
        cover_with_vectors(count, lanes_, lane_, [&](Expr first, Expr valid) {
            std::vector<Complex> square;
            for (int i = 0; i < std::min<std::int64_t>(lanes_, count); ++i)
                square.push_back(memory_.result(first + i, read));
            for (int row = 0; const Complex& x : transposed_square(square, lanes_, lane_))
                memory_.store(memory_.line(literal(row++)), first + lane_, x, valid);
            lang::barrier();
        });
    }

    const FftPass& pass_;
    FftMemory& memory_;
    int lanes_;
    Expr lane_;
    std::vector<SplitBuffer> buffers_;
};

// The lanes have neighbouring butterflies of one transform, which is decimated in time. The first
// stage transposes its results, and puts them in digit-reversed order. The others work in place.
class LanesAlongTransform {
public:
    LanesAlongTransform(const FftPass& pass, FftMemory& memory, const Bindings& bound)
        : pass_(pass),
          memory_(memory),
          lanes_(pass.group_size),
          lane_(bound.local()),
          zero_(bound.arguments.literal(0)),
          line_(memory.line(zero_)),
          buffer_(pass.problem.part, pass.results()) {}

    void write() {
        write_first_stage();
        for (const FftStage& stage : pass_.stages | std::views::drop(1)) write_stage(stage);
        store_results();
    }

private:
    Expr digit_reversed(Expr j) const {
        Expr place = zero_;
        for (const auto [radix, done] : pass_.stages | std::views::drop(1) | std::views::reverse) {
            place = place + j % radix * done;
            j = j / radix;
        }
        return place;
    }

    void write_first_stage() {
        const std::int64_t radix = pass_.stages[0].radix;
        const std::int64_t stride = pass_.place.radix / radix;
        cover_with_vectors(stride, lanes_, lane_, [&](Expr first, Expr valid) {
            std::vector<Complex> x;
            for (std::int64_t i = 0; i < radix; ++i)
                x.push_back(memory_.load(line_, first + i * stride + lane_, valid));
            x = butterfly(x);
            const Expr places = digit_reversed(first + lane_);
            for (std::int64_t top = 0; top < radix; top += lanes_) {
                const std::vector<Complex> rows =
                    transposed_square(std::span(x).subspan(top), lanes_, lane_);
                const Expr exists = top + lanes_ <= radix ? Expr(true) : lane_ < radix - top;
                for (int row = 0; row < std::min<std::int64_t>(lanes_, stride); ++row) {
                    const Expr place =
                        lang::broadcast_first(row == 0 ? places : lang::shuffle_xor(places, row));
                    buffer_.store(place + top + lane_, rows[row], exists);
                }
            }
            lang::barrier();
        });
    }

    void write_stage(const FftStage& stage) const {
        const auto butterflies = [&](Expr block, Expr k, Expr valid) {
            std::vector<Complex> x;
            for (std::int64_t i = 0; i < stage.radix; ++i)
                x.push_back(memory_.twiddled(buffer_.load(block + k + i * stage.done, valid), stage,
                                             i, k, valid));
            for (std::int64_t i = 0; const Complex& term : butterfly(x))
                buffer_.store(block + k + i++ * stage.done, term, valid);
        };
        const std::int64_t rest = stage.done % lanes_;
        const std::int64_t whole = stage.done - rest;
        lang::loop(zero_, pass_.place.radix, stage.done * stage.radix, [&](Expr block) {
            if (whole > 0)
                lang::loop(zero_, whole, lanes_,
                           [&](Expr first) { butterflies(block, first + lane_, true); });
            if (rest > 0) butterflies(block, whole + lane_, lane_ < rest);
        });
        lang::barrier();
    }

    void store_results() {
        if (pass_.problem.fft.untangles) {
            buffer_.store(pass_.place.radix + lane_, buffer_.load(zero_), lane_ == 0);
            lang::barrier();
        }
        cover_with_vectors(memory_.wanted_results(), lanes_, lane_, [&](Expr first, Expr valid) {
            const auto read = [&](Expr t) { return buffer_.load(t, valid); };
            memory_.store(line_, first + lane_, memory_.result(first + lane_, read, valid), valid);
            lang::barrier();
        });
    }

    const FftPass& pass_;
    FftMemory& memory_;
    int lanes_;
    Expr lane_;
    Expr zero_;
    FftMemory::Line line_;
    SplitBuffer buffer_;
};

}  // namespace

void write_pass_on_cpu(const FftPass& pass, FftMemory& memory, const Bindings& bound) {
    if (pass.mapping == FftPass::Mapping::lanes_along_transform)
        return LanesAlongTransform(pass, memory, bound).write();
    LaneForEachTransform(pass, memory, bound).write();
}

}  // namespace fusile::schedule
