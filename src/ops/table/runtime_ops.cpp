// The functions of the layers below the ops that bindings call by name too.

#include <fusile/eval.hpp>
#include <fusile/options.hpp>

#include "ops/table/op.hpp"

namespace fusile {
namespace {

Tensor moved_to(const Tensor& x, Device device) { return x.to(device); }
std::string printed(const Tensor& x) { return to_string(x); }
void change_options(const OptionChanges& changes) { set_options(changes); }
void eval_all(const std::vector<Tensor>& tensors) { eval(tensors); }
void async_eval_all(const std::vector<Tensor>& tensors) { async_eval(tensors); }

}  // namespace

FUSILE_FIELDS(OptionChanges, fuse, deterministic, vendor_libraries, tf32, fast_math,
              flush_subnormals, threads, memory_limit, search_schedules)

FUSILE_OP_AS(to_device, moved_to, "x, /, device", "The same values on another device.");
FUSILE_OP_AS(to_string, printed, "x, /", "The text that NumPy prints for the same array.");
FUSILE_OP_AS(set_options, change_options, "", "Changes these options for the whole process.");
FUSILE_OP_AS(eval, eval_all, "*arrays", "Computes and stores the arrays, and waits for them.");
FUSILE_OP_AS(async_eval, async_eval_all, "*arrays", "Starts to compute and store the arrays.");
FUSILE_OP(synchronize, "device", "Waits for all the work that was started on the device.");
FUSILE_OP(empty_cache, "device", "Gives the device back the memory that no array holds.");

}  // namespace fusile
