// A GPU's threads share the butterflies of a few transforms, in Stockham's order. They hold a whole
// stage's results in registers across a barrier, so one buffer of shared memory is enough.

#include "schedule/templates/butterflies.hpp"
#include "schedule/templates/fft_memory.hpp"

namespace fusile::schedule {
namespace {

using lang::Complex;
using lang::Expr;

class SharedButterflies {
public:
    SharedButterflies(const FftPass& pass, std::deque<FftMemory>& chain, const Bindings& bound)
        : pass_(pass), chain_(chain), local_(bound.local()) {
        if (pass.stages.size() > 1 || pass.problem.fft.untangles || chain.size() > 1)
            shared_ = lang::shared_array(pass.problem.part, 2 * pass.transforms * pass.pitch());
    }

    void write() const {
        for (std::size_t number = 0; number < chain_.size(); ++number) {
            for (const FftStage& stage : pass_.stages) write_stage(number, stage);
        }
        if (pass_.problem.fft.untangles) untangle(chain_.back());
    }

private:
    /// One of a thread's butterflies.
    struct Job {
        Expr exists;
        Expr transform;
        Expr j;
        std::vector<Complex> points = {};
    };

    // Neighbouring threads take what lies together in memory, at the nearer end of the pass.
    std::vector<Job> jobs_of(const FftStage& stage) const {
        const std::int64_t each = pass_.place.radix / stage.radix;
        const std::int64_t all = pass_.transforms * each;
        const bool goes_along = stage.done == 1 ? pass_.reads_rows : pass_.writes_rows;
        std::vector<Job> jobs;
        for (std::int64_t first = 0; first < all; first += pass_.group_size) {
            const bool is_full = first + pass_.group_size <= all;
            const Expr job = is_full ? local_ + first : minimum(local_ + first, all - 1);
            const Expr exists = is_full ? Expr(true) : local_ < all - first;
            if (pass_.transforms == 1) {
                jobs.push_back({exists, lang::constant(0, job.dtype()), job});
            } else if (goes_along) {
                jobs.push_back({exists, job / each, job % each});
            } else {
                jobs.push_back({exists, job % pass_.transforms, job / pass_.transforms});
            }
        }
        return jobs;
    }

    // A butterfly's points lie within one run of the padding, or whole runs apart. So their places
    // differ by constants.
    Expr place_of(Expr transform, Expr first, std::int64_t offset) const {
        return 2 * (transform * pass_.pitch() + pass_.padded(first)) + 2 * pass_.padded(offset);
    }

    Complex read(Expr place) const {
        const std::vector<Expr> parts = shared_->load_vector(place, 2);
        return {parts[0], parts[1]};
    }

    std::vector<Complex> inputs_of(std::size_t number, const FftStage& stage,
                                   const Job& job) const {
        FftMemory& memory = chain_[number];
        const std::int64_t stride = pass_.place.radix / stage.radix;
        const FftMemory::Line line = memory.line(job.transform);
        std::vector<Complex> x;
        for (std::int64_t i = 0; i < stage.radix; ++i) {
            if (stage.done > 1) {
                x.push_back(memory.twiddled(read(place_of(job.transform, job.j, i * stride)), stage,
                                            i, job.j % stage.done));
            } else if (number > 0) {
                x.push_back(read(place_of(job.transform, job.j + i * stride, 0)));
            } else {
                x.push_back(memory.load(line, job.j + i * stride, job.exists));
            }
        }
        return x;
    }

    // `number` is the FFT's place in the chain.
    void write_stage(std::size_t number, const FftStage& stage) const {
        FftMemory& memory = chain_[number];
        const bool is_last = &stage == &pass_.stages.back();
        const bool passes_on = is_last && number + 1 < chain_.size();
        const bool leaves = is_last && !passes_on && !pass_.problem.fft.untangles;
        std::vector<Job> jobs = jobs_of(stage);
        for (Job& job : jobs) {
            job.points = butterfly(inputs_of(number, stage, job));
            const FftMemory::Line line = memory.line(job.transform);
            for (std::int64_t i = 0; Complex & point : job.points) {
                const Expr t = job.j + i++ * stage.done;
                if (leaves) memory.store(line, t, point, job.exists);
                if (passes_on) point = memory.pass_on(line, t, point, chain_[number + 1]);
            }
        }
        if (leaves) return;
        if (number > 0 || stage.done > 1) lang::barrier();
        for (const auto& [exists, transform, j, points] : jobs) {
            for (std::int64_t i = 0; i < stage.radix; ++i)
                shared_->store_vector(place_of(transform, stage.first_result(j), i * stage.done),
                                      std::array{points[i].real, points[i].imag}, exists);
        }
        lang::barrier();
    }

    void untangle(FftMemory& memory) const {
        const std::int64_t each = memory.wanted_results();
        lang::loop(local_, pass_.transforms * each, pass_.group_size, [&](Expr job) {
            const Expr transform = job / each;
            const auto term = [&](Expr t) {
                return read(place_of(transform, select(t == pass_.place.radix, 0, t), 0));
            };
            memory.store(memory.line(transform), job % each, memory.result(job % each, term));
        });
    }

    const FftPass& pass_;
    std::deque<FftMemory>& chain_;
    Expr local_;
    std::optional<lang::Array> shared_;
};

}  // namespace

void write_pass_on_gpu(const FftPass& pass, std::deque<FftMemory>& chain, const Bindings& bound) {
    SharedButterflies(pass, chain, bound).write();
}

}  // namespace fusile::schedule
