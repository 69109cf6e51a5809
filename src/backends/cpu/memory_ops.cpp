// Emits each access with the cheapest instructions that its indices allow: one scalar, one vector,
// a few vectors and a shuffle, or lane by lane.

#include "backends/cpu/memory_ops.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <utility>

#include <llvm/Config/llvm-config.h>

#include "backends/cpu/interleaving.hpp"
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

// The lanes' distance in elements, or 0 if that is not a small constant.
int constant_stride(const Lanes& index) {
    if (index.stride == nullptr || LLVMIsAConstantInt(index.stride) == nullptr) return 0;
    const std::int64_t stride = LLVMConstIntGetSExtValue(index.stride);
    return stride >= -max_short_stride && stride <= max_short_stride ? static_cast<int>(stride) : 0;
}

bool has_stride(const Lanes& index, int stride) { return constant_stride(index) == stride; }

LLVMValueRef to_stored_form(const Emitter& out, DType dtype, LLVMValueRef x) {
    return dtype == bool_ ? LLVMBuildZExt(out, x, out.shaped_like(x, out.type(uint8)), "") : x;
}

LLVMValueRef from_stored_form(const Emitter& out, DType dtype, LLVMValueRef x) {
    return dtype == bool_ ? LLVMBuildIsNotNull(out, x, "") : x;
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

// The lowest of the lanes' indices, which are a constant stride apart.
LLVMValueRef lowest_index(const Emitter& out, const Lanes& index) {
    return constant_stride(index) > 0 ? index.first : index_of_lane(out, index, out.lanes() - 1);
}

// How far a lane's index is from that.
int distance_of_lane(const Emitter& out, int stride, int lane) {
    return stride * (stride > 0 ? lane : lane - (out.lanes() - 1));
}

// Joins vectors of one length. The result is padded to a power of two of them.
LLVMValueRef concatenated(const Emitter& out, std::vector<LLVMValueRef> vectors) {
    vectors.resize(std::bit_ceil(vectors.size()), LLVMGetPoison(LLVMTypeOf(vectors[0])));
    for (; vectors.size() > 1; vectors.resize(vectors.size() / 2)) {
        const int length = 2 * static_cast<int>(LLVMGetVectorSize(LLVMTypeOf(vectors[0])));
        for (std::size_t i = 0; i < vectors.size() / 2; ++i)
            vectors[i] = out.shuffle(vectors[2 * i], vectors[2 * i + 1], length, std::identity());
    }
    return vectors[0];
}

// Loads everything from the lowest lane's element to the highest's. The last vector overlaps the
// one before it, so that it does not pass the end of the array.
LLVMValueRef load_strided(const Emitter& out, const Place& place, const Lanes& index) {
    const int stride = constant_stride(index);
    const int span = std::abs(stride) * (out.lanes() - 1) + 1;
    const int width =
        std::min(static_cast<int>(std::bit_floor<unsigned>(span)),
                 out.machine().vector_bytes() / static_cast<int>(itemsize(place.dtype)));
    LLVMTypeRef type = LLVMVectorType(stored_type(out, place.dtype), width);
    LLVMValueRef lowest = lowest_index(out, index);
    std::vector<LLVMValueRef> pieces;
    for (int start = 0; start < span; start += width) {
        LLVMValueRef offset = LLVMConstInt(LLVMTypeOf(lowest), std::min(start, span - width), 0);
        pieces.push_back(load_at(out, place, type, LLVMBuildAdd(out, lowest, offset, "")));
    }
    const int overlap = static_cast<int>(pieces.size()) * width - span;
    LLVMValueRef all = concatenated(out, std::move(pieces));
    return out.shuffle(all, all, out.lanes(), [&](int lane) {
        const int distance = distance_of_lane(out, stride, lane);
        return distance < span / width * width ? distance : distance + overlap;
    });
}

LLVMValueRef load_unmasked(const Emitter& out, const Place& place, const Lanes& index) {
    LLVMTypeRef element = stored_type(out, place.dtype);
    LLVMTypeRef vector = out.vector_of(element);
    if (!is_vector(index.value)) return load_at(out, place, element, index.value);
    if (has_stride(index, 1)) return load_at(out, place, vector, index.first);
    if (constant_stride(index) != 0) return load_strided(out, place, index);
    LLVMValueRef result = LLVMGetPoison(vector);
    for (int lane = 0; lane < out.lanes(); ++lane) {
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
int maskable_stride(const Emitter& out, const Place& place) {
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

LLVMValueRef mask_of_packs(const Emitter& out, const Place& place, int width) {
    LLVMValueRef mask = mask_of(out, place);
    return out.shuffle(mask, mask, width * out.lanes(), [&](int i) { return i / width; });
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

// The length of a run whose constant mask makes it a shorter vector, or else 0. A later load can
// take its values straight from a plain store, and not from a masked one.
int length_of_shorter_run(const Emitter& out, const Place& place) {
    if (!has_stride(place.index, 1) || place.enabled == nullptr || !is_vector(place.enabled) ||
        LLVMIsConstant(place.enabled) == 0)
        return 0;
    int length = 0;
    for (int lane = 0; lane < out.lanes(); ++lane) {
        if (LLVMIsNull(LLVMBuildExtractElement(out, place.enabled, out.integer(lane), "")) != 0)
            continue;
        if (length++ != lane) return 0;
    }
    return std::has_single_bit<unsigned>(length) ? length : 0;
}

LLVMValueRef load_stored_form(const Emitter& out, const Place& place) {
    if (place.enabled == nullptr) return load_unmasked(out, place, place.index);
    if (const int length = length_of_shorter_run(out, place)) {
        LLVMTypeRef type = LLVMVectorType(stored_type(out, place.dtype), length);
        return out.shuffle(load_at(out, place, type, place.index.first), LLVMConstNull(type),
                           out.lanes(), [&](int lane) { return std::min(lane, length); });
    }
    if (const int stride = maskable_stride(out, place)) return load_spaced(out, place, stride);
    if (has_stride(place.index, 1) && can_mask(out, place.dtype)) {
        LLVMTypeRef vector = out.vector_of(stored_type(out, place.dtype));
        return masked_access(out, "llvm.masked.load", vector,
                             {address(out, place, place.index.first), out.spread(place.enabled),
                              LLVMConstNull(vector)},
                             0);
    }
    return constant_stride(place.index) != 0 ? load_run_under_mask(out, place)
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

LLVMValueRef merged(const Emitter& out, const ir::Instruction& atomic, LLVMValueRef old,
                    LLVMValueRef value) {
    const auto op = [&](ir::Op which, const std::vector<LLVMValueRef>& x) {
        return emit_op(out, which, x, atomic.dtype, atomic.dtype);
    };
    if (!is_float(atomic.dtype) || atomic.op == ir::Op::add) return op(atomic.op, {old, value});
    LLVMValueRef stays = atomic.op == ir::Op::minimum ? op(ir::Op::less, {old, value})
                                                      : op(ir::Op::less, {value, old});
    return op(ir::Op::select,
              {op(ir::Op::isnan, {old}), old, op(ir::Op::select, {stays, old, value})});
}

// One core runs a whole group, so an atomic on memory that is the group's own needs no lock.
LLVMValueRef update_alone(const Emitter& out, LLVMValueRef pointer, const Write& write) {
    const ir::Instruction& atomic = write.instruction;
    LLVMValueRef old = LLVMBuildLoad2(out, out.type(atomic.dtype), pointer, "");
    LLVMValueRef fresh = write.value;
    if (atomic.kind == ir::Kind::atomic) fresh = merged(out, atomic, old, fresh);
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

// Calls `visit` for each of the mask's set bits, lowest first.
void for_each_set_lane(const Emitter& out, LLVMValueRef mask,
                       const std::function<void(LLVMValueRef)>& visit) {
    LLVMTypeRef word = out.type(uint64);
    LLVMValueRef slot = out.stack_slot(word);
    LLVMBuildStore(out, LLVMBuildZExt(out, out.mask_bits(mask), word, ""), slot);
    const auto remaining = [&] { return LLVMBuildLoad2(out, word, slot, ""); };
    out.repeat([&] { return LLVMBuildIsNotNull(out, remaining(), ""); },
               [&] {
                   LLVMValueRef bits = remaining();
                   visit(out.intrinsic("llvm.cttz", {word}, {bits, out.constant({bool_, 1})}));
                   LLVMValueRef lower = LLVMBuildSub(out, bits, out.constant({uint64, 1}), "");
                   LLVMBuildStore(out, LLVMBuildAnd(out, bits, lower, ""), slot);
               });
}

LLVMValueRef write_each_lane(const Emitter& out, const Place& place, const Write& write) {
    // Lanes are extracted through memory, or LLVM would store the whole vector again for each lane.
    const auto in_memory = [&](LLVMValueRef x) {
        if (x == nullptr || !is_vector(x)) return x;
        LLVMValueRef copy = out.stack_slot(LLVMTypeOf(x));
        LLVMBuildStore(out, x, copy);
        return copy;
    };
    const std::array lanes = {
        place.index.value, write.value, write.expected,
        write.is_used ? LLVMConstNull(out.vector_of(stored_type(out, place.dtype))) : nullptr};
    std::array<LLVMValueRef, lanes.size()> copies{};
    std::ranges::transform(lanes, copies.begin(), in_memory);
    const auto write_lane = [&](LLVMValueRef lane) {
        const auto type = [&](int i) { return LLVMGetElementType(LLVMTypeOf(lanes[i])); };
        const auto in_lane = [&](int i) {
            return LLVMBuildGEP2(out, type(i), copies[i], &lane, 1, "");
        };
        const auto pick = [&](int i) {
            return copies[i] == lanes[i] ? lanes[i] : LLVMBuildLoad2(out, type(i), in_lane(i), "");
        };
        LLVMValueRef old = write_one(out, address(out, place, pick(0)),
                                     {write.instruction, write.is_contended, pick(1), pick(2)});
        if (write.is_used) LLVMBuildStore(out, old, in_lane(3));
    };
    LLVMValueRef mask = mask_of(out, place);
    const auto write_some = [&] { for_each_set_lane(out, mask, write_lane); };
    if (write.is_contended || write.instruction.kind != ir::Kind::atomic) {
        write_some();
    } else if (LLVMIsConstant(mask) != 0) {
        for (int lane = 0; lane < out.lanes(); ++lane) {
            if (LLVMIsNull(LLVMBuildExtractElement(out, mask, out.integer(lane), "")) == 0)
                write_lane(out.integer(lane));
        }
    } else {
        // Without a lock, the loop would cost as much as the updates.
        const auto write_all = [&] {
            for (int lane = 0; lane < out.lanes(); ++lane) write_lane(out.integer(lane));
        };
        out.branch(out.any(LLVMBuildNot(out, mask, "")), write_some, write_all);
    }
    return write.is_used ? LLVMBuildLoad2(out, LLVMTypeOf(lanes[3]), copies[3], "") : nullptr;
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
    return from_stored_form(out, place.dtype, load_stored_form(out, place));
}

int short_stride(const Place& place) {
    const int stride = constant_stride(place.index);
    return place.enabled == nullptr && std::abs(stride) > 1 ? stride : 0;
}

bool are_packs_adjacent(const Emitter& out, const Place& place, int width) {
    return width > 1 && (std::abs(short_stride(place)) == width ||
                         (has_stride(place.index, width) && can_mask(out, place.dtype)));
}

// LLVM has good shuffles for one long access that is taken apart, or put together, in this way.
std::vector<LLVMValueRef> emit_interleaved_load(const Emitter& out, const Place& place) {
    const int stride = constant_stride(place.index);
    LLVMTypeRef type =
        LLVMVectorType(stored_type(out, place.dtype), std::abs(stride) * out.lanes());
    LLVMValueRef all = place.enabled == nullptr
                           ? load_at(out, place, type, lowest_index(out, place.index))
                           : masked_access(out, "llvm.masked.load", type,
                                           {address(out, place, place.index.first),
                                            mask_of_packs(out, place, stride), LLVMConstNull(type)},
                                           0);
    std::vector<LLVMValueRef> values;
    for (int element = 0; element < std::abs(stride); ++element) {
        const auto source = [&](int lane) { return distance_of_lane(out, stride, lane) + element; };
        values.push_back(from_stored_form(
            out, place.dtype, out.shuffle(all, LLVMGetPoison(type), out.lanes(), source)));
    }
    return values;
}

void emit_interleaved_store(const Emitter& out, const Place& place,
                            std::vector<LLVMValueRef> values) {
    const int count = static_cast<int>(values.size());
    const bool is_reversed = short_stride(place) < 0;
    for (LLVMValueRef& value : values) value = out.spread(to_stored_form(out, place.dtype, value));
    values.resize(std::bit_ceil(values.size()), LLVMGetPoison(LLVMTypeOf(values[0])));
    const auto middle = values.begin() + std::ssize(values) / 2;
    LLVMValueRef low = concatenated(out, {values.begin(), middle});
    LLVMValueRef high = concatenated(out, {middle, values.end()});
    LLVMValueRef all = out.shuffle(low, high, count * out.lanes(), [&](int i) {
        return i % count * out.lanes() + (is_reversed ? out.lanes() - 1 - i / count : i / count);
    });
    LLVMValueRef pointer = address(out, place, lowest_index(out, place.index));
    const auto store = [&] { aligned(LLVMBuildStore(out, all, pointer), itemsize(place.dtype)); };
    if (place.enabled == nullptr) {
        store();
    } else if (!is_vector(place.enabled)) {
        out.branch(place.enabled, store);
    } else {
        masked_access(out, "llvm.masked.store", LLVMTypeOf(all),
                      {all, pointer, mask_of_packs(out, place, count)}, 1);
    }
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
    value = to_stored_form(out, place.dtype, value);
    const bool is_store = write.instruction.kind == ir::Kind::store;
    if (is_store && !is_vector(place.index.value) && !is_vector(value)) {
        out.branch(place.enabled != nullptr ? out.any(place.enabled) : out.constant({bool_, 1}),
                   [&] { LLVMBuildStore(out, value, address(out, place, place.index.value)); });
    } else if (const int length = length_of_shorter_run(out, place); is_store && length > 0) {
        LLVMValueRef all = out.spread(value);
        aligned(LLVMBuildStore(out, out.shuffle(all, all, length, std::identity()),
                               address(out, place, place.index.first)),
                itemsize(place.dtype));
    } else if (is_store && has_stride(place.index, 1) &&
               (place.enabled == nullptr || can_mask(out, place.dtype))) {
        store_vector(out, place, out.spread(value));
    } else if (const int stride = maskable_stride(out, place); is_store && stride > 0) {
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
