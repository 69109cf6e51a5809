#include <fusile/lang/control.hpp>

#include "base/types/error.hpp"
#include "kernel/dsl/control.hpp"
#include "kernel/dsl/trace.hpp"
#include "kernel/frontend/tracer.hpp"
#include "kernel/passes/rewrite.hpp"

namespace fusile {
namespace {

constexpr int max_unroll = 256;

void emit_jump(ir::Jump jump) {
    lang::emit({.kind = ir::Kind::jump, .immediate = static_cast<std::uint64_t>(jump)});
}

void jump_in_loop(const char* name, ir::Jump jump) {
    frontend::Tracer::current();
    if (lang::builder().loop_depth() == 0)
        fail<ValueError>("{} is outside any fu::loop; a C++ loop has ended before the kernel runs",
                         name);
    emit_jump(jump);
}

}  // namespace

void break_loop() { jump_in_loop("break_loop", ir::Jump::out_of_loop); }
void continue_loop() { jump_in_loop("continue_loop", ir::Jump::next_iteration); }

void exit_kernel() {
    frontend::Tracer::current().kernel("exit_kernel");
    emit_jump(ir::Jump::out_of_kernel);
}

namespace detail {

Id trace_when(Id condition, Callback<void()> body) {
    return static_cast<Id>(lang::builder().add_region(
        {.kind = ir::Kind::when, .operands = {frontend::expr(condition).id()}},
        [&](ir::Id) { frontend::Tracer::current().run_block(body); }));
}

void trace_otherwise(Id when, Callback<void()> body) {
    frontend::Tracer& tracer = frontend::Tracer::current();
    if (!lang::builder().ends_with(static_cast<ir::Id>(when)))
        throw ValueError(
            "otherwise must follow its fu::when at once: fu::when(...).otherwise(...)");
    lang::builder().add_otherwise(static_cast<ir::Id>(when), [&] { tracer.run_block(body); });
}

void trace_loop(Id begin, Id end, Id step, int unroll, Callback<void(Id)> body) {
    using frontend::expr;
    if (const auto known = lower::as_constant(expr(step)); known && known->as_double() <= 0)
        fail<ValueError>("loop: the step is {}; count up, and subtract the counter from the end",
                         to_string(*known));
    if (unroll < 1 || unroll > max_unroll)
        fail<ValueError>("loop: unroll is {}; use 1 to {}", unroll, max_unroll);
    lang::builder().add_region(
        {.kind = ir::Kind::loop,
         .dtype = expr(begin).dtype(),
         .detail = static_cast<std::uint16_t>(unroll),
         .operands = {expr(begin).id(), expr(end).id(), expr(step).id()}},
        [&](ir::Id counter) {
            frontend::Tracer::current().run_block([&] { body(static_cast<Id>(counter)); });
        });
}

void trace_while(Callback<Id()> condition, Callback<void()> body) {
    frontend::Tracer& tracer = frontend::Tracer::current();
    lang::repeat(lang::Variable(lang::constant(true, bool_)), [&] {
        tracer.run_block([&] {
            trace_otherwise(trace_when(condition(), body),
                            [] { emit_jump(ir::Jump::out_of_loop); });
        });
    });
}

}  // namespace detail
}  // namespace fusile
