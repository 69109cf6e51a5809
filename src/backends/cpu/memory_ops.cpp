// Emits each access with the cheapest instructions that its indices allow: one scalar, one vector,
// or lane by lane.

#include "backends/cpu/memory_ops.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include <llvm/Config/llvm-config.h>

#include "backends/cpu/scalar_ops.hpp"
#include "base/types/error.hpp"

namespace fusile::cpu {
namespace {

LLVMTypeRef stored_type(const Emitter& out, DType dtype) {
    return out.type(dtype == bool_ ? uint8 : dtype);
}

LLVMValueRef address(const Emitter& out, const Place& place, LLVMValueRef index) {
    return LLVMBuildGEP2(out, stored_type(out, place.dtype), place.array, &index, 1, "");
}

LLVMValueRef aligned(LLVMValueRef access, std::size_t bytes) {
    LLVMSetAlignment(access, bytes);
    return access;
}

LLVMValueRef load_at(const Emitter& out, const Place& place, LLVMTypeRef type, LLVMValueRef index) {
    return aligned(LLVMBuildLoad2(out, type, address(out, place, index), ""),
                   itemsize(place.dtype));
}

bool has_stride(const Lanes& index, std::int64_t stride) {
    return index.stride != nullptr && LLVMIsAConstantInt(index.stride) != nullptr &&
           LLVMConstIntGetSExtValue(index.stride) == stride;
}

// Whether the processor has masked accesses of this dtype. Otherwise LLVM would branch on each
// lane.
bool can_mask(const Emitter& out, DType dtype) {
    return out.machine().vector_bytes() >= (itemsize(dtype) >= 4 ? 32 : 64);
}

LLVMValueRef index_of_lane(const Emitter& out, const Lanes& index, int lane) {
    if (index.stride == nullptr)
        return LLVMBuildExtractElement(out, index.value, out.integer(lane), "");
    LLVMValueRef count = LLVMConstInt(LLVMTypeOf(index.first), lane, 0);
    return LLVMBuildAdd(out, index.first, LLVMBuildMul(out, index.stride, count, ""), "");
}

// The masked intrinsics took their alignment as an operand until LLVM 22.
LLVMValueRef masked_access(const Emitter& out, std::string_view name, LLVMTypeRef type,
                           std::vector<LLVMValueRef> arguments, [[maybe_unused]] int pointer) {
#if LLVM_VERSION_MAJOR < 22
    arguments.insert(arguments.begin() + pointer + 1, out.integer(1));
#endif
    return out.intrinsic(name, {type, out.pointer_type()}, std::move(arguments));
}

LLVMValueRef load_unmasked(const Emitter& out, const Place& place, const Lanes& index) {
    LLVMTypeRef element = stored_type(out, place.dtype);
    LLVMTypeRef vector = out.vector_of(element);
    const int last = out.lanes() - 1;
    if (!is_vector(index.value)) return load_at(out, place, element, index.value);
    if (has_stride(index, 1)) return load_at(out, place, vector, index.first);
    if (has_stride(index, -1)) {
        LLVMValueRef reversed = load_at(out, place, vector, index_of_lane(out, index, last));
        return out.shuffle(reversed, reversed, out.lanes(), [&](int lane) { return last - lane; });
    }
    LLVMValueRef result = LLVMGetPoison(vector);
    for (int lane = 0; lane <= last; ++lane) {
        LLVMValueRef one = load_at(out, place, element, index_of_lane(out, index, lane));
        result = LLVMBuildInsertElement(out, result, one, out.integer(lane), "");
    }
    return result;
}

LLVMValueRef or_zero(const Emitter& out, LLVMValueRef enabled, LLVMValueRef value) {
    if (is_vector(enabled)) value = out.spread(value);
    return LLVMBuildSelect(out, enabled, value, LLVMConstNull(LLVMTypeOf(value)), "");
}

// Lanes a few elements apart go through one longer vector, whose other elements are masked.
int short_stride(const Emitter& out, const Place& place) {
    for (const int stride : {2, 3, 4}) {
        if (has_stride(place.index, stride) && can_mask(out, place.dtype)) return stride;
    }
    return 0;
}

LLVMValueRef spaced_out(const Emitter& out, LLVMValueRef value, int stride) {
    LLVMValueRef vector = out.spread(value);
    const int length = out.lanes() * static_cast<int>(std::bit_ceil<unsigned>(stride));
    return out.shuffle(vector, LLVMConstNull(LLVMTypeOf(vector)), length, [&](int i) {
        return i % stride == 0 ? std::min(i / stride, out.lanes()) : out.lanes();
    });
}

LLVMValueRef mask_of(const Emitter& out, const Place& place) {
    return out.spread(place.enabled != nullptr ? place.enabled : out.constant({bool_, 1}));
}

LLVMValueRef load_spaced(const Emitter& out, const Place& place, int stride) {
    LLVMValueRef mask = spaced_out(out, mask_of(out, place), stride);
    LLVMTypeRef type =
        LLVMVectorType(stored_type(out, place.dtype), LLVMGetVectorSize(LLVMTypeOf(mask)));
    LLVMValueRef all =
        masked_access(out, "llvm.masked.load", type,
                      {address(out, place, place.index.first), mask, LLVMConstNull(type)}, 0);
    return out.shuffle(all, all, out.lanes(), [&](int lane) { return lane * stride; });
}

// Inactive lanes read element 0, which every array has, so nothing needs to branch.
LLVMValueRef load_each_lane(const Emitter& out, const Place& place) {
    LLVMValueRef index = place.index.value;
    LLVMValueRef safe =
        or_zero(out, is_vector(index) ? place.enabled : out.any(place.enabled), index);
    return or_zero(out, place.enabled, load_unmasked(out, place, {safe}));
}

// Most vectors of a run are wholly enabled, or not at all.
LLVMValueRef load_run_under_mask(const Emitter& out, const Place& place) {
    LLVMTypeRef type = out.vector_of(stored_type(out, place.dtype));
    LLVMValueRef slot = out.stack_slot(type);
    const auto give = [&](LLVMValueRef value) { LLVMBuildStore(out, value, slot); };
    const auto load_whole = [&] { give(load_unmasked(out, place, place.index)); };
    const auto load_some = [&] { give(load_each_lane(out, place)); };
    give(LLVMConstNull(type));
    out.branch(out.any(place.enabled), [&] {
        if (!is_vector(place.enabled)) return load_whole();
        out.branch(out.any(LLVMBuildNot(out, place.enabled, "")), load_some, load_whole);
    });
    return LLVMBuildLoad2(out, type, slot, "");
}

LLVMValueRef load_stored_form(const Emitter& out, const Place& place) {
    if (const int stride = short_stride(out, place)) return load_spaced(out, place, stride);
    if (place.enabled == nullptr) return load_unmasked(out, place, place.index);
    if (has_stride(place.index, 1) && can_mask(out, place.dtype)) {
        LLVMTypeRef vector = out.vector_of(stored_type(out, place.dtype));
        return masked_access(out, "llvm.masked.load", vector,
                             {address(out, place, place.index.first), out.spread(place.enabled),
                              LLVMConstNull(vector)},
                             0);
    }
    return has_stride(place.index, 1) ? load_run_under_mask(out, place)
                                      : load_each_lane(out, place);
}

LLVMAtomicRMWBinOp atomic_op(const ir::Instruction& atomic) {
    if (atomic.kind == ir::Kind::atomic_exchange) return LLVMAtomicRMWBinOpXchg;
    const bool is_signed = is_signed_integer(atomic.dtype);
    const ir::Op op = atomic.op;
    if (op == ir::Op::minimum) return is_signed ? LLVMAtomicRMWBinOpMin : LLVMAtomicRMWBinOpUMin;
    if (op == ir::Op::maximum) return is_signed ? LLVMAtomicRMWBinOpMax : LLVMAtomicRMWBinOpUMax;
    if (op == ir::Op::bit_and) return LLVMAtomicRMWBinOpAnd;
    if (op == ir::Op::bit_or) return LLVMAtomicRMWBinOpOr;
    if (op == ir::Op::bit_xor) return LLVMAtomicRMWBinOpXor;
    expect(op == ir::Op::add, "an op has no atomic form");
    return is_float(atomic.dtype) ? LLVMAtomicRMWBinOpFAdd : LLVMAtomicRMWBinOpAdd;
}

// One core runs a whole group, so an atomic on its shared memory needs no lock.
LLVMValueRef update_alone(const Emitter& out, LLVMValueRef pointer, const Write& write) {
    const ir::Instruction& atomic = write.instruction;
    LLVMValueRef old = LLVMBuildLoad2(out, out.type(atomic.dtype), pointer, "");
    LLVMValueRef fresh = write.value;
    if (atomic.kind == ir::Kind::atomic)
        fresh = emit_op(out, atomic.op, {old, fresh}, atomic.dtype, atomic.dtype);
    if (atomic.kind == ir::Kind::compare_exchange)
        fresh = LLVMBuildSelect(out, LLVMBuildICmp(out, LLVMIntEQ, old, write.expected, ""), fresh,
                                old, "");
    LLVMBuildStore(out, fresh, pointer);
    return old;
}

LLVMValueRef write_one(const Emitter& out, LLVMValueRef pointer, const Write& write) {
    constexpr LLVMAtomicOrdering relaxed = LLVMAtomicOrderingMonotonic;
    if (write.instruction.kind == ir::Kind::store) return LLVMBuildStore(out, write.value, pointer);
    if (!write.is_contended) return update_alone(out, pointer, write);
    if (write.instruction.kind != ir::Kind::compare_exchange)
        return LLVMBuildAtomicRMW(out, atomic_op(write.instruction), pointer, write.value, relaxed,
                                  0);
    return LLVMBuildExtractValue(
        out, LLVMBuildAtomicCmpXchg(out, pointer, write.expected, write.value, relaxed, relaxed, 0),
        0, "");
}

// A loop over the mask's set bits, lowest lane first.
LLVMValueRef write_each_lane(const Emitter& out, const Place& place, const Write& write) {
    LLVMValueRef mask = mask_of(out, place);
    LLVMTypeRef word = out.type(uint64);
    LLVMValueRef slot = out.stack_slot(word);
    LLVMBuildStore(out, LLVMBuildZExt(out, out.mask_bits(mask), word, ""), slot);
    // Lanes are extracted through memory, or LLVM would store the whole vector again for each lane.
    const auto in_memory = [&](LLVMValueRef x) {
        if (x == nullptr || !is_vector(x)) return x;
        LLVMValueRef copy = out.stack_slot(LLVMTypeOf(x));
        LLVMBuildStore(out, x, copy);
        return copy;
    };
    const std::array lanes = {place.index.value, write.value, write.expected,
                              LLVMConstNull(out.vector_of(stored_type(out, place.dtype)))};
    std::array<LLVMValueRef, lanes.size()> copies{};
    std::ranges::transform(lanes, copies.begin(), in_memory);
    const auto remaining = [&] { return LLVMBuildLoad2(out, word, slot, ""); };
    out.repeat(
        [&] { return LLVMBuildIsNotNull(out, remaining(), ""); },
        [&] {
            LLVMValueRef bits = remaining();
            LLVMValueRef lane =
                out.intrinsic("llvm.cttz", {word}, {bits, out.constant({bool_, 1})});
            const auto type = [&](int i) { return LLVMGetElementType(LLVMTypeOf(lanes[i])); };
            const auto in_lane = [&](int i) {
                return LLVMBuildGEP2(out, type(i), copies[i], &lane, 1, "");
            };
            const auto pick = [&](int i) {
                return copies[i] == lanes[i] ? lanes[i]
                                             : LLVMBuildLoad2(out, type(i), in_lane(i), "");
            };
            LLVMValueRef old = write_one(out, address(out, place, pick(0)),
                                         {write.instruction, write.is_contended, pick(1), pick(2)});
            if (is_atomic(write.instruction.kind)) LLVMBuildStore(out, old, in_lane(3));
            LLVMValueRef lower = LLVMBuildSub(out, bits, out.constant({uint64, 1}), "");
            LLVMBuildStore(out, LLVMBuildAnd(out, bits, lower, ""), slot);
        });
    return LLVMBuildLoad2(out, LLVMTypeOf(lanes[3]), copies[3], "");
}

void store_vector(const Emitter& out, const Place& place, LLVMValueRef vector) {
    LLVMValueRef pointer = address(out, place, place.index.first);
    if (place.enabled != nullptr) {
        masked_access(out, "llvm.masked.store", LLVMTypeOf(vector),
                      {vector, pointer, out.spread(place.enabled)}, 1);
        return;
    }
    const auto store = [&] {
        aligned(LLVMBuildStore(out, vector, pointer), itemsize(place.dtype));
    };
    if (!place.streaming) return store();
    const std::size_t alignment = std::min<std::size_t>(itemsize(place.dtype) * out.lanes(), 64);
    const auto stream = [&] {
        out.annotate(aligned(LLVMBuildStore(out, vector, pointer), alignment), "nontemporal",
                     {LLVMValueAsMetadata(out.integer(1))});
    };
    if (!out.machine().is_standalone()) return stream();
    LLVMValueRef start = LLVMBuildPtrToInt(out, place.array, out.type(uint64), "");
    LLVMValueRef excess = LLVMBuildAnd(out, start, out.constant({uint64, alignment - 1}), "");
    out.branch(LLVMBuildIsNull(out, excess, ""), stream, store);
}

}  // namespace

LLVMValueRef emit_load(const Emitter& out, const Place& place) {
    LLVMValueRef value = load_stored_form(out, place);
    return place.dtype == bool_ ? LLVMBuildIsNotNull(out, value, "") : value;
}

// Prefetches the first lane's cache line into the second-level cache.
void emit_prefetch(const Emitter& out, const Place& place) {
    LLVMValueRef index =
        is_vector(place.index.value) ? index_of_lane(out, place.index, 0) : place.index.value;
    out.intrinsic("llvm.prefetch", {out.pointer_type()},
                  {address(out, place, index), out.integer(0), out.integer(2), out.integer(1)});
}

LLVMValueRef emit_write(const Emitter& out, const Place& place, Write write) {
    // A branch is cheaper than a mask that is the same in every lane.
    if (write.instruction.kind == ir::Kind::store && place.enabled != nullptr &&
        !is_vector(place.enabled)) {
        Place unmasked = place;
        unmasked.enabled = nullptr;
        out.branch(place.enabled, [&] { emit_write(out, unmasked, write); });
        return nullptr;
    }
    LLVMValueRef& value = write.value;
    if (place.dtype == bool_)
        value = LLVMBuildZExt(out, value, out.shaped_like(value, out.type(uint8)), "");
    const bool is_store = write.instruction.kind == ir::Kind::store;
    if (is_store && !is_vector(place.index.value) && !is_vector(value)) {
        out.branch(place.enabled != nullptr ? out.any(place.enabled) : out.constant({bool_, 1}),
                   [&] { LLVMBuildStore(out, value, address(out, place, place.index.value)); });
    } else if (is_store && has_stride(place.index, 1) &&
               (place.enabled == nullptr || can_mask(out, place.dtype))) {
        store_vector(out, place, out.spread(value));
    } else if (const int stride = short_stride(out, place); is_store && stride > 0) {
        LLVMValueRef spaced = spaced_out(out, value, stride);
        masked_access(out, "llvm.masked.store", LLVMTypeOf(spaced),
                      {spaced, address(out, place, place.index.first),
                       spaced_out(out, mask_of(out, place), stride)},
                      1);
    } else if (is_store && place.enabled == nullptr && is_vector(place.index.value)) {
        for (int lane = 0; lane < out.lanes(); ++lane) {
            LLVMValueRef pointer = address(out, place, index_of_lane(out, place.index, lane));
            LLVMBuildStore(out,
                           LLVMBuildExtractElement(out, out.spread(value), out.integer(lane), ""),
                           pointer);
        }
    } else {
        return write_each_lane(out, place, write);
    }
    return nullptr;
}

}  // namespace fusile::cpu
