#include "kernel/passes/translator.hpp"

#include <array>

#include "base/types/error.hpp"
#include "kernel/dsl/trace.hpp"

namespace fusile::lower {
namespace {

using ir::Kind;
using lang::Expr;

Elements one_part_each(const std::vector<Expr>& values) {
    Elements elements;
    for (const Expr value : values) elements.push_back({value});
    return elements;
}

Parts first_parts(std::span<const Parts> elements) {
    Parts values;
    for (const Parts& element : elements) values.push_back(element.front());
    return values;
}

}  // namespace

ir::Kernel Translator::run() {
    return lang::trace_kernel(old_.name, old_.group_size, [&] {
        lang::builder().kernel().arguments = old_.arguments;
        for (std::size_t number = 0; number < old_.arrays.size(); ++number)
            arrays_.emplace_back(array(number));
        translate(old_.body);
    });
}

Elements Translator::argument(std::uint64_t number, DType dtype, int width) {
    lang::builder().kernel().arguments[number] = dtype;
    return one_part_each(lang::elements_of(lang::emit({.kind = Kind::argument,
                                                       .dtype = dtype,
                                                       .width = static_cast<std::uint8_t>(width),
                                                       .immediate = number})));
}

Parts Translator::apply(ir::Op op, std::span<const Parts> operands, DType /*operand*/,
                        DType result) {
    return {lang::apply_op(op, first_parts(operands), result)};
}

Elements Translator::access(const Access& access) {
    const lang::Array& array = arrays_[access.array];
    const Parts values = first_parts(access.values);
    if (access.kind == Kind::load) {
        if (access.is_atomic_load) return {{array.atomic_load(access.index, access.enabled)}};
        return one_part_each(array.load_vector(access.index, access.width, access.enabled));
    }
    if (access.kind == Kind::store) {
        array.store_vector(access.index, values, access.enabled);
        return {};
    }
    if (access.kind == Kind::atomic)
        return {{array.atomic(access.op, access.index, values[0], access.enabled)}};
    if (access.kind == Kind::atomic_exchange)
        return {{array.atomic_exchange(access.index, values[0], access.enabled)}};
    return {{array.compare_exchange(access.index, access.expected[0], values[0], access.enabled)}};
}

Elements Translator::access_in_pairs(const Access& access) {
    const lang::Array& array = arrays_[access.array];
    if (access.kind == Kind::atomic) {
        return {{array.atomic_add(access.index * 2, access.values[0][0], access.enabled),
                 array.atomic_add(access.index * 2 + 1, access.values[0][1], access.enabled)}};
    }
    Access halves{access.kind,
                  access.array,
                  array.dtype(),
                  2 * access.width,
                  access.index * 2,
                  access.enabled,
                  {}};
    for (const Parts& value : access.values)
        halves.values.insert(halves.values.end(), {{value[0]}, {value[1]}});
    const Elements loaded = Translator::access(halves);
    Elements pairs;
    for (std::size_t i = 0; i < loaded.size(); i += 2)
        pairs.push_back({loaded[i][0], loaded[i + 1][0]});
    return pairs;
}

Expr Translator::exchange(const ir::Instruction& instruction, Expr value, Expr lane) {
    if (instruction.kind == Kind::shuffle) return lang::shuffle(value, lane);
    if (instruction.kind == Kind::ballot) return lang::ballot(value);
    if (instruction.kind == Kind::broadcast) return lang::broadcast_first(value);
    return lang::shuffle_xor(value, static_cast<int>(instruction.immediate));
}

void Translator::translate(const ir::Block& block) {
    for (const ir::Id id : block) values_[id] = translate(id);
}

Elements Translator::translate(ir::Id id) {
    const ir::Instruction& old = old_[id];
    const std::vector<ir::Id>& x = old.operands;
    lang::builder().set_site(old.site);
    const auto all_operands = [&] {
        Elements operands;
        for (const ir::Id operand : x) operands.push_back(parts(operand));
        return operands;
    };
    switch (old.kind) {
    case Kind::constant: return {constant(old.constant())};
    case Kind::argument: return argument(old.immediate, old.dtype, old.width);
    case Kind::group_id:
    case Kind::group_count:
    case Kind::local_id: {
        const Parts number = {
            lang::emit({.kind = old.kind, .dtype = changes(old.dtype) ? int32 : old.dtype})};
        return {changes(old.dtype) ? apply(ir::Op::cast, {&number, 1}, int32, old.dtype) : number};
    }
    case Kind::apply: return {apply(old.op, all_operands(), old_[x.back()].dtype, old.dtype)};
    case Kind::pack: return all_operands();
    case Kind::extract: return {values_[x[0]][old.immediate]};
    case Kind::extract_word: internal_error("a vector that is read as words is taken apart");
    case Kind::variable:
        variables_[id] = std::vector<lang::Variable>(parts(x[0]).begin(), parts(x[0]).end());
        break;
    case Kind::read: return {values_of(variables_[x[0]])};
    case Kind::assign: assign(variables_[x[0]], parts(x[1])); break;
    case Kind::when:
        lang::when(
            parts(x[0])[0], [&] { translate(old.body); }, [&] { translate(old.otherwise); });
        break;
    case Kind::loop: translate_loop(id); break;
    case Kind::repeat: lang::repeat(variables_[x[0]][0], [&] { translate(old.body); }); break;
    case Kind::grid_barrier: lang::grid_barrier(arrays_[old.immediate].number()); break;
    case Kind::barrier: lang::barrier(); break;
    case Kind::shuffle_xor:
    case Kind::shuffle:
    case Kind::broadcast:
    case Kind::ballot: {
        Parts received;
        for (const Expr part : parts(x[0]))
            received.push_back(exchange(old, part, parts(x.back())[0]));
        return {received};
    }
    case Kind::load:
    case Kind::store:
    case Kind::atomic:
    case Kind::atomic_exchange:
    case Kind::compare_exchange:
        return access(
            {old.kind, old.immediate, old.dtype, old.width, index_of(old),
             parts(x[ir::enabled_operand])[0],
             writes_memory(old.kind) ? values_[x[ir::value_operand]] : Elements(), old.op,
             old.kind == Kind::compare_exchange ? parts(x[ir::expected_operand]) : Parts(),
             old.kind == Kind::load && old.detail != 0});
    case Kind::prefetch: {
        // A buffer keeps its layout in bytes, so the index is rescaled to the new element type.
        const lang::Array& buffer = arrays_[old.immediate];
        const std::int64_t before = bytes_of(old_.arrays[old.immediate].dtype);
        const std::int64_t after = bytes_of(buffer.dtype());
        buffer.prefetch(before >= after ? index_of(old) * (before / after)
                                        : index_of(old) / (after / before));
        break;
    }
    case Kind::copy_async:
    case Kind::copy_tile:
    case Kind::load_blocks:
        expect(arrays_[old.immediate].dtype() == old_.arrays[old.immediate].dtype,
               "a device with tensor cores lacks their type");
        [[fallthrough]];
    case Kind::commit_copies:
    case Kind::wait_for_copies:
    case Kind::init_mbarrier:
    case Kind::arrive:
    case Kind::wait_for_phase:
    case Kind::limit_registers:
    case Kind::multiply_blocks:
    case Kind::round_pair:
    case Kind::permute_bytes:
    case Kind::fma_pairs:
    case Kind::wait_for_launches:
    case Kind::multiply_tiles:
    case Kind::wait_for_tiles:
    case Kind::jump:
    case Kind::parameter:
    case Kind::result: {
        ir::Instruction same = old;
        for (ir::Id& operand : same.operands) operand = parts(operand)[0].id();
        const Expr value = lang::emit(std::move(same));
        if (gives_value(old.kind)) return one_part_each(lang::elements_of(value));
        break;
    }
    }
    return {};
}

// The low word is enough, since a device without 64-bit integers has no array that large.
Expr Translator::index_of(const ir::Instruction& access) const {
    const ir::Id index = access.operands[ir::index_operand];
    return changes(old_[index].dtype) ? bitcast(parts(index)[0], int32) : parts(index)[0];
}

void Translator::translate_loop(ir::Id id) {
    const ir::Instruction& loop = old_[id];
    const Parts& begin = parts(loop.operands[0]);
    const Parts& end = parts(loop.operands[1]);
    const Parts& step = parts(loop.operands[2]);
    const auto body = [&](Parts counter) {
        values_[id] = {std::move(counter)};
        translate(loop.body);
    };
    if (!changes(loop.dtype))
        return lang::loop(begin[0], end[0], step[0], [&](Expr counter) { body({counter}); });

    const auto is_before_end = [&](const Parts& at) {
        return apply(ir::Op::less, std::array{at, end}, loop.dtype, bool_)[0];
    };
    const std::vector<lang::Variable> counter(begin.begin(), begin.end());
    const lang::Variable running(is_before_end(begin));
    lang::repeat(running, [&] {
        body(values_of(counter));
        const Parts next = apply(ir::Op::add, std::array{parts(id), step}, loop.dtype, loop.dtype);
        assign(counter, next);
        running.set(is_before_end(next));
    });
}

}  // namespace fusile::lower
