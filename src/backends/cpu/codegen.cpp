// A group's invocations become the lanes of vectors. Where they diverge on a branch or a loop, both
// paths run under a mask, and a path that no lane takes is skipped. Nothing is left to a
// vectoriser.

#include "backends/cpu/codegen.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "backends/cpu/dot_bytes.hpp"
#include "backends/cpu/interleaving.hpp"
#include "backends/cpu/memory_ops.hpp"
#include "backends/cpu/scalar_ops.hpp"
#include "backends/cpu/uniformity.hpp"
#include "base/types/error.hpp"
#include "kernel/ir/families.hpp"

namespace fusile::cpu {
namespace {

using ir::Id;
using ir::Instruction;
using ir::Kind;
using ir::Op;

enum Parameter : unsigned { buffers, arguments, shared, first_group, end_group };

LLVMValueRef declare_entry_point(LLVMModuleRef module, const std::string& name) {
    LLVMContextRef context = LLVMGetModuleContext(module);
    LLVMTypeRef pointer = LLVMPointerTypeInContext(context, 0);
    LLVMTypeRef integer = LLVMInt64TypeInContext(context);
    std::array parameters = {pointer, pointer, pointer, integer, integer};
    LLVMValueRef function = LLVMAddFunction(
        module, name.c_str(),
        LLVMFunctionType(LLVMVoidTypeInContext(context), parameters.data(), parameters.size(), 0));
    constexpr std::string_view no_unwind = "nounwind";
    const unsigned kind = LLVMGetEnumAttributeKindForName(no_unwind.data(), no_unwind.size());
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                            LLVMCreateEnumAttribute(context, kind, 0));
    return function;
}

// With its kernels exported, a WebAssembly object is a module that needs no linker.
void export_from_module(LLVMValueRef function, const std::string& name) {
    LLVMAddTargetDependentFunctionAttr(function, "wasm-export-name", name.c_str());
}

// A call clobbers every vector register. If a branch that makes one is taken to be rare, the saving
// and restoring stay inside it.
bool is_library_call(const Instruction& instruction) {
    return instruction.kind == Kind::apply &&
           ir::info(instruction.op).accuracy == ir::Accuracy::approximate;
}

class Generator {
public:
    Generator(LLVMModuleRef module, const ir::Kernel& kernel, const Machine& machine)
        : kernel_(kernel),
          function_(declare_entry_point(module, kernel.name)),
          out_(function_, kernel.group_size, machine),
          varying_(find_varying(kernel)),
          interleaving_(kernel),
          is_used_(kernel.instructions.size()),
          values_(kernel.instructions.size()) {
        for (const Instruction& instruction : kernel.instructions) {
            for (const Id operand : instruction.operands) is_used_[operand] = true;
        }
    }

    void run() {
        if (out_.machine().is_standalone()) LLVMSetVisibility(function_, LLVMHiddenVisibility);
        if (out_.machine().is_webassembly()) export_from_module(function_, kernel_.name);
        load_parameters();
        counted_loop(parameter(first_group), parameter(end_group), out_.constant({int64, 1}), int64,
                     [&](LLVMValueRef group) {
                         group_ = group;
                         emit(kernel_.body);
                     });
        // Only x86 leaves non-temporal stores out of the ordering that the thread pool gives.
        if (!out_.machine().is_arm() &&
            std::ranges::any_of(kernel_.arrays, &ir::Array::streaming)) {
            out_.intrinsic("llvm.x86.sse.sfence", {}, {});
        }
        LLVMBuildRetVoid(out_);
    }

private:
    LLVMValueRef parameter(Parameter which) const { return LLVMGetParam(function_, which); }
    LLVMValueRef value(Id id) const { return values_[id].front().value; }

    void load_parameters() {
        const auto word = [&](Parameter array, std::int64_t position, DType dtype) {
            return Place{parameter(array), dtype, {out_.integer(position)}, nullptr, false};
        };
        std::int64_t bound = 0;
        std::int64_t shared_offset = 0;
        for (const ir::Array& array : kernel_.arrays) {
            if (array.space == ir::Space::shared) {
                LLVMValueRef offset = out_.integer(shared_offset);
                arrays_.push_back(
                    LLVMBuildGEP2(out_, out_.type(uint8), parameter(shared), &offset, 1, ""));
                shared_offset += ir::shared_bytes(array);
            } else {
                LLVMValueRef position = out_.integer(bound++);
                LLVMTypeRef pointer = out_.pointer_type();
                arrays_.push_back(LLVMBuildLoad2(
                    out_, pointer,
                    LLVMBuildGEP2(out_, pointer, parameter(buffers), &position, 1, ""), ""));
            }
        }
        for (const DType dtype : kernel_.arguments) {
            const std::int64_t position =
                std::ssize(arguments_) * bytes_of(uint64) / bytes_of(dtype);
            arguments_.push_back(emit_load(out_, word(arguments, position, dtype)));
        }
    }

    void emit(const ir::Block& block) {
        for (const Id id : block) {
            const Instruction& instruction = kernel_[id];
            if (ir::is_access(instruction.kind)) {
                emit_access(id);
            } else if (instruction.kind == Kind::pack) {
                for (const Id element : instruction.operands)
                    values_[id].push_back(values_[element][0]);
            } else {
                values_[id] = {emit_scalar(id)};
            }
        }
    }

    LLVMValueRef fitted(Id id, LLVMValueRef x) const { return varying_[id] ? out_.spread(x) : x; }

    LLVMValueRef read(Id variable) const {
        return LLVMBuildLoad2(out_, LLVMGetAllocatedType(value(variable)), value(variable), "");
    }

    Lanes emit_scalar(Id id) {
        const Instruction& instruction = kernel_[id];
        const std::vector<Id>& operands = instruction.operands;
        const DType dtype = instruction.dtype;
        switch (instruction.kind) {
        case Kind::constant: return {out_.constant(instruction.constant())};
        case Kind::argument: return {arguments_[instruction.immediate]};
        case Kind::group_id: return {emit_op(out_, Op::cast, {group_}, int64, dtype)};
        case Kind::local_id:
            return {out_.lane_numbers(dtype), out_.constant({dtype, 0}), out_.constant({dtype, 1})};
        case Kind::apply: return emit_apply(id);
        case Kind::extract: return {fitted(id, values_[operands[0]][instruction.immediate].value)};
        case Kind::variable: {
            LLVMValueRef initial = fitted(id, value(operands[0]));
            LLVMValueRef slot = out_.stack_slot(LLVMTypeOf(initial));
            LLVMBuildStore(out_, initial, slot);
            return {slot};
        }
        case Kind::read: return {read(operands[0])};
        case Kind::assign: {
            LLVMValueRef fresh = fitted(operands[0], value(operands[1]));
            if (mask_ != nullptr && varying_[operands[0]])
                fresh = LLVMBuildSelect(out_, mask_, fresh, read(operands[0]), "");
            return {LLVMBuildStore(out_, fresh, value(operands[0]))};
        }
        case Kind::prefetch:
            emit_prefetch(
                out_, {arrays_[instruction.immediate], kernel_.arrays[instruction.immediate].dtype,
                       values_[operands[0]][0], nullptr, false});
            return {};
        case Kind::when: emit_when(instruction); return {};
        case Kind::loop: emit_loop(id); return {};
        case Kind::repeat: emit_repeat(instruction); return {};
        case Kind::shuffle_xor: {
            LLVMValueRef x = value(operands[0]);
            const auto partner = [&](int lane) {
                return lane ^ static_cast<int>(instruction.immediate);
            };
            return {is_vector(x) ? out_.shuffle(x, x, out_.lanes(), partner) : x};
        }
        case Kind::shuffle: return {fitted(id, shuffled(value(operands[0]), value(operands[1])))};
        case Kind::ballot:
            return {LLVMBuildZExt(out_, out_.mask_bits(out_.spread(value(operands[0]))),
                                  out_.type(uint32), "")};
        case Kind::broadcast:
            return {LLVMBuildExtractElement(out_, out_.spread(value(operands[0])), out_.integer(0),
                                            "")};
        case Kind::barrier: return {};  // the lanes are in step already
        case FUSILE_ACCESS_KINDS:
        case FUSILE_GRID_KINDS:
        case FUSILE_TENSOR_CORE_KINDS:
        case Kind::pack:
        case Kind::parameter:
        case Kind::result:
        case Kind::jump: break;
        }
        internal_error("an instruction has no scalar form on the CPU");
    }

    LLVMValueRef shuffled(LLVMValueRef x, LLVMValueRef sources) const {
        if (!is_vector(x)) return x;
        if (!is_vector(sources)) return LLVMBuildExtractElement(out_, x, sources, "");
        if (LLVMIsConstant(sources) != 0)
            return LLVMBuildShuffleVector(out_, x, LLVMGetPoison(LLVMTypeOf(x)), sources, "");
        LLVMValueRef result = x;
        for (int lane = 0; lane < out_.lanes(); ++lane) {
            LLVMValueRef source = LLVMBuildExtractElement(out_, sources, out_.integer(lane), "");
            result =
                LLVMBuildInsertElement(out_, result, shuffled(x, source), out_.integer(lane), "");
        }
        return result;
    }

    // The instruction for a dot product also adds it to a sum, which LLVM does not see by itself.
    LLVMValueRef emit_sum_with_dot(Id id) const {
        const Instruction& sum = kernel_[id];
        for (int side = 0; side < 2 && sum.op == Op::add; ++side) {
            const Instruction& dot = kernel_[sum.operands[side]];
            if (dot.kind != Kind::apply || dot.op != Op::dot_bytes) continue;
            const auto lanes = [&](Id operand) { return fitted(id, value(operand)); };
            return emit_dot_bytes(out_, lanes(dot.operands[0]), lanes(dot.operands[1]),
                                  lanes(sum.operands[1 - side]));
        }
        return nullptr;
    }

    Lanes emit_apply(Id id) const {
        if (LLVMValueRef sum = emit_sum_with_dot(id)) return {sum};
        const Instruction& instruction = kernel_[id];
        std::vector<LLVMValueRef> operands;
        for (const Id operand : instruction.operands)
            operands.push_back(fitted(id, value(operand)));
        const DType dtype = kernel_[instruction.operands.back()].dtype;
        Lanes result{emit_op(out_, instruction.op, operands, dtype, instruction.dtype)};
        if (instruction.op == Op::bitcast && is_integer(dtype) && is_integer(instruction.dtype))
            return values_[instruction.operands[0]][0];
        if (!varying_[id] || !is_integer(dtype) || operands.size() != 2) return result;
        return with_stride(result, instruction.op, values_[instruction.operands[0]][0],
                           values_[instruction.operands[1]][0]);
    }

    // Evenly spaced lanes stay evenly spaced under addition, and under multiplication by a uniform
    // value.
    Lanes with_stride(Lanes result, Op op, Lanes a, Lanes b) const {
        if (op == Op::multiply && is_vector(b.value)) std::swap(a, b);
        for (Lanes* x : {&a, &b}) {
            if (!is_vector(x->value))
                *x = {x->value, x->value, LLVMConstNull(LLVMTypeOf(x->value))};
            if (x->stride == nullptr) return result;
        }
        const bool scales = op == Op::multiply && !is_vector(b.value);
        if (!scales && op != Op::add && op != Op::subtract) return result;
        return {result.value, emit_op(out_, op, {a.first, b.first}, int64, int64),
                emit_op(out_, op, {a.stride, scales ? b.first : b.stride}, int64, int64)};
    }

    void emit_access(Id id) {
        const Instruction& access = kernel_[id];
        const Id guard = access.operands[ir::enabled_operand];
        const bool always = kernel_[guard].kind == Kind::constant && kernel_[guard].immediate != 0;
        Place place{arrays_[access.immediate], access.dtype,
                    values_[access.operands[ir::index_operand]][0], always ? nullptr : value(guard),
                    kernel_.arrays[access.immediate].streaming};
        // Some lane is active whenever code runs, so a uniform load needs no mask.
        if (access.kind != Kind::load || varying_[id])
            place.enabled = out_.both(mask_, place.enabled);
        if (const auto group = interleaving_.group_of(id, std::abs(short_stride(place)));
            !group.empty())
            return emit_interleaved(id, place, group);
        if (are_packs_adjacent(out_, place, access.width)) return emit_adjacent_packs(id, place);
        const ir::Array& array = kernel_.arrays[access.immediate];
        for (int element = 0; element < access.width; ++element) {
            if (element > 0) place.index = moved(place.index, 1);
            if (access.kind == Kind::load) {
                values_[id].push_back({emit_load(out_, place)});
            } else {
                const Write write{access, is_buffer(array.space) && !array.partitioned,
                                  values_[access.operands[ir::value_operand]][element].value,
                                  access.kind == Kind::compare_exchange
                                      ? value(access.operands[ir::expected_operand])
                                      : nullptr,
                                  is_used_[id]};
                values_[id].push_back({emit_write(out_, place, write)});
            }
        }
    }

    void emit_adjacent_packs(Id id, const Place& place) {
        if (kernel_[id].kind == Kind::load) {
            for (LLVMValueRef x : emit_interleaved_load(out_, place)) values_[id].push_back({x});
            return;
        }
        std::vector<LLVMValueRef> stored;
        for (const Lanes& element : values_[kernel_[id].operands[ir::value_operand]])
            stored.push_back(element.value);
        emit_interleaved_store(out_, place, std::move(stored));
    }

    // A group is loaded at its first access, or stored at its last.
    void emit_interleaved(Id id, Place place, const std::vector<Id>& group) {
        place.index = moved(place.index, group.begin() - std::ranges::find(group, id));
        if (kernel_[id].kind == Kind::load) {
            if (!values_[id].empty()) return;
            for (auto member = group.begin(); LLVMValueRef x : emit_interleaved_load(out_, place))
                values_[*member++] = {{x}};
            return;
        }
        values_[id] = {{value(kernel_[id].operands[ir::value_operand])}};
        if (std::ranges::any_of(group, [&](Id member) { return values_[member].empty(); })) return;
        std::vector<LLVMValueRef> stored;
        for (const Id member : group) stored.push_back(value(member));
        emit_interleaved_store(out_, place, std::move(stored));
    }

    Lanes moved(Lanes index, std::int64_t by) const {
        LLVMTypeRef type = LLVMTypeOf(index.value);
        LLVMValueRef step =
            LLVMConstInt(is_vector(index.value) ? LLVMGetElementType(type) : type, by, 1);
        if (!is_vector(index.value)) return {LLVMBuildAdd(out_, index.value, step, "")};
        return with_stride({LLVMBuildAdd(out_, index.value, out_.spread(step), "")}, Op::add, index,
                           {step});
    }

    void under_mask(LLVMValueRef mask, const std::function<void()>& body) {
        LLVMValueRef outer = std::exchange(mask_, mask);
        body();
        mask_ = outer;
    }

    void emit_when(const Instruction& when) {
        LLVMValueRef condition = value(when.operands[0]);
        if (!is_vector(condition)) {
            out_.branch(
                condition, [&] { emit(when.body); }, [&] { emit(when.otherwise); });
            return;
        }
        const auto side = [&](LLVMValueRef chosen, const ir::Block& block) {
            if (block.empty()) return;
            LLVMValueRef mask = out_.both(mask_, chosen);
            LLVMValueRef branch =
                out_.branch(out_.any(mask), [&] { under_mask(mask, [&] { emit(block); }); });
            if (std::ranges::any_of(block, [&](Id id) { return is_library_call(kernel_[id]); }))
                out_.mark_unlikely(branch);
        };
        side(condition, when.body);
        side(LLVMBuildNot(out_, condition, ""), when.otherwise);
    }

    void emit_repeat(const Instruction& repeat) {
        const auto running = [&] {
            LLVMValueRef flag = read(repeat.operands[0]);
            return is_vector(flag) ? out_.both(mask_, flag) : flag;
        };
        out_.repeat([&] { return out_.any(running()); },
                    [&] {
                        under_mask(varying_[repeat.operands[0]] ? running() : mask_,
                                   [&] { emit(repeat.body); });
                    });
    }

    // Lanes that start evenly spaced and take equal steps stay evenly spaced while they are active.
    void emit_loop(Id id) {
        const Instruction& loop = kernel_[id];
        const Lanes begin = values_[loop.operands[0]][0];
        LLVMValueRef step = value(loop.operands[2]);
        LLVMValueRef first = nullptr;
        if (begin.stride != nullptr && !is_vector(step)) {
            first = out_.stack_slot(LLVMTypeOf(begin.first));
            LLVMBuildStore(out_, begin.first, first);
        }
        counted_loop(fitted(id, begin.value), fitted(id, value(loop.operands[1])), fitted(id, step),
                     loop.dtype, [&](LLVMValueRef counter) {
                         values_[id] = {{counter}};
                         if (first != nullptr) {
                             LLVMValueRef now = LLVMBuildLoad2(out_, LLVMTypeOf(step), first, "");
                             LLVMBuildStore(out_, LLVMBuildAdd(out_, now, step, ""), first);
                             values_[id] = {{counter, now, begin.stride}};
                         }
                         emit(loop.body);
                     });
    }

    void counted_loop(LLVMValueRef begin, LLVMValueRef end, LLVMValueRef step, DType dtype,
                      const std::function<void(LLVMValueRef)>& body) {
        LLVMValueRef slot = out_.stack_slot(LLVMTypeOf(begin));
        LLVMBuildStore(out_, begin, slot);
        const auto counter = [&] { return LLVMBuildLoad2(out_, LLVMTypeOf(begin), slot, ""); };
        const auto running = [&] {
            LLVMValueRef below = emit_op(out_, Op::less, {counter(), end}, dtype, bool_);
            return is_vector(below) ? out_.both(mask_, below) : below;
        };
        out_.repeat([&] { return out_.any(running()); },
                    [&] {
                        LLVMValueRef now = counter();
                        LLVMValueRef after = LLVMBuildAdd(out_, now, step, "");
                        if (is_vector(now)) {
                            LLVMValueRef mask = running();
                            under_mask(mask, [&] { body(now); });
                            after = LLVMBuildSelect(out_, mask, after, now, "");
                        } else {
                            body(now);
                        }
                        LLVMBuildStore(out_, after, slot);
                    });
    }

    const ir::Kernel& kernel_;
    LLVMValueRef function_;
    Emitter out_;
    std::vector<bool> varying_;
    Interleaving interleaving_;
    std::vector<bool> is_used_;
    std::vector<std::vector<Lanes>> values_;  // one entry for each element of an IR vector
    std::vector<LLVMValueRef> arrays_;
    std::vector<LLVMValueRef> arguments_;
    LLVMValueRef group_ = nullptr;
    LLVMValueRef mask_ = nullptr;  // null while every lane is on
};

}  // namespace

void generate(LLVMModuleRef module, const ir::Kernel& kernel, const Machine& machine) {
    Generator(module, kernel, machine).run();
}

}  // namespace fusile::cpu
