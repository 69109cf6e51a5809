#pragma once

#include <map>

#include "kernel/dsl/control.hpp"
#include "loops/lower/tiles.hpp"
#include "loops/sequential.hpp"

namespace fusile::loops {

/// The state of unrolled rows, by tensor and place in the row. There is a variable for each of a
/// thread's rows, or just one if the rows share the tensor.
using StateVariables = std::map<std::pair<int, std::int64_t>, std::vector<lang::Variable>>;

/// What the stages of a kernel have in common.
struct StageContext {
    const SequentialNest& loop;
    const Target& target;
    const Numbering& numbering;
    Arguments& arguments;
    int rows_per_group = 1;
    std::map<int, lang::Array> arrays = {};  // by tensor
    std::optional<lang::Array> status = {};
    StateVariables registers = {};
};

/// Writes one stage of a sequential nest, once for each pass that the kernel has code for.
class StageWriter {
public:
    StageWriter(const Nest& stage, const Schedule& schedule, const StageContext& context);
    StageWriter(const StageWriter&) = delete;
    StageWriter& operator=(const StageWriter&) = delete;

    /// Turns to these rows, and computes what is the same in all their passes.
    void start_rows(const Step& rows);
    /// Issues the loads of a pass that do not depend on the passes before it.
    Tuple load_ahead(lang::Expr pass);
    /// `loaded` is what `load_ahead` gave for this pass, or else empty.
    void write_pass(lang::Expr pass, const Tuple& loaded);

private:
    void for_each_step(Loop loop, const std::function<void()>& body);
    void compute_before(int end);
    void compute(int id);
    void access_register(int id);
    void write_from_first_row(int id);
    void reduce(int id);

    const StageContext& context_;
    const Schedule& schedule_;
    const Nest nest_;
    const std::vector<Variation> variations_;
    CrossThreadReducer threads_;
    std::vector<LoopEmitter> loops_;
    Tiles tiles_;
    std::vector<int> early_loads_;
    std::optional<lang::Expr> pass_;
};

}  // namespace fusile::loops
