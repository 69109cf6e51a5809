#include "kernel/ir/verify.hpp"

#include <algorithm>
#include <bit>

#include "base/types/error.hpp"
#include "kernel/ir/tile_copy.hpp"
#include "kernel/ir/tile_product.hpp"

namespace fusile::ir {
namespace {

struct Fault {
    std::string what;
};

class Verifier {
public:
    explicit Verifier(const Kernel& kernel)
        : kernel_(kernel), states_(kernel.instructions.size(), State::unseen) {}

    void check(const Block& block) {
        for (const Id id : block) {
            current_ = id;
            require(id < states_.size() && states_[id] == State::unseen,
                    "is not in just one block");
            const Instruction& instruction = kernel_[id];
            check_operands(instruction);
            check_types(instruction);
            require(instruction.kind == Kind::when ||
                        (instruction.otherwise.empty() &&
                         (is_loop(instruction.kind) || instruction.body.empty())),
                    "cannot own that block");
            states_[id] = State::visible;
            check(instruction.body);
            check(instruction.otherwise);
            if (instruction.kind == Kind::loop) states_[id] = State::ended;
        }
        for (const Id id : block) states_[id] = State::ended;
    }

private:
    enum class State : std::uint8_t { unseen, visible, ended };

    void require(bool holds, std::string_view fault) const {
        if (!holds) throw Fault{fmt::format("instruction {} {}", current_, fault)};
    }

    void check_operands(const Instruction& instruction) const {
        bool wants_variable = instruction.kind == Kind::read || instruction.kind == Kind::assign ||
                              instruction.kind == Kind::repeat;
        for (const Id operand : instruction.operands) {
            require(operand < states_.size() && states_[operand] == State::visible,
                    "uses a value that is not visible there");
            const Kind kind = kernel_[operand].kind;
            require(wants_variable ? kind == Kind::variable : gives_value(kind),
                    "has an operand of the wrong kind");
            wants_variable = false;
        }
    }

    bool is_scalar(Id id, DType dtype) const {
        return kernel_[id].width == 1 && kernel_[id].dtype == dtype;
    }

    void require_scalars(const Instruction& instruction, std::size_t count, DType dtype) const {
        require(instruction.operands.size() == count, "has the wrong number of operands");
        require(
            std::ranges::all_of(instruction.operands, [&](Id id) { return is_scalar(id, dtype); }),
            "has an operand of the wrong type");
    }

    void check_types(const Instruction& instruction) const {
        const DType dtype = instruction.dtype;
        const bool may_be_vector =
            instruction.kind == Kind::argument || instruction.kind == Kind::pack ||
            instruction.kind == Kind::load || instruction.kind == Kind::store ||
            instruction.kind == Kind::copy_async || instruction.kind >= Kind::load_blocks;
        require(may_be_vector ? std::has_single_bit(instruction.width) : instruction.width == 1,
                "has a width that it cannot have");
        const bool accesses = instruction.kind == Kind::load || instruction.kind == Kind::store;
        require(!accesses || instruction.width * bytes_of(dtype) <= max_access_bytes,
                "is too wide an access");
        switch (instruction.kind) {
        case Kind::constant:
            require(Number::from_bits(dtype, instruction.immediate) == instruction.constant(),
                    "has more bits than its dtype");
            return require_scalars(instruction, 0, dtype);
        case Kind::argument:
            require(instruction.immediate < kernel_.arguments.size() &&
                        kernel_.arguments[instruction.immediate] == dtype,
                    "is no argument of the kernel");
            return require_scalars(instruction, 0, dtype);
        case Kind::group_id:
        case Kind::group_count:
        case Kind::local_id: require(is_integer(dtype), "is not an integer"); [[fallthrough]];
        case Kind::parameter:
        case Kind::commit_copies:
        case Kind::limit_registers:
        case Kind::wait_for_copies:
        case Kind::wait_for_launches:
        case Kind::barrier: return require_scalars(instruction, 0, dtype);
        case Kind::grid_barrier: {
            const Array& words = kernel_.arrays.at(instruction.immediate);
            return require(words.space == Space::output && words.dtype == uint32,
                           "needs a uint32 output");
        }
        case Kind::apply: return check_op(instruction);
        case Kind::pack: return require_scalars(instruction, instruction.width, dtype);
        case Kind::extract:
            return require(instruction.operands.size() == 1 &&
                               kernel_[instruction.operands[0]].dtype == dtype &&
                               kernel_[instruction.operands[0]].width > instruction.immediate,
                           "is no element of its operand");
        case Kind::extract_word: {
            require(instruction.operands.size() == 1, "has the wrong number of operands");
            const Instruction& vector = kernel_[instruction.operands[0]];
            return require(itemsize(vector.dtype) < 4 &&
                               vector.width * itemsize(vector.dtype) / 4 > instruction.immediate,
                           "is no word of its operand");
        }
        case Kind::permute_bytes: return require_scalars(instruction, 2, uint32);
        case Kind::fma_pairs: return require_scalars(instruction, 3, uint32);
        case Kind::load:
        case Kind::store:
        case Kind::atomic:
        case Kind::atomic_exchange:
        case Kind::compare_exchange: return check_access(instruction);
        case Kind::prefetch: {
            const Space space = kernel_.arrays.at(instruction.immediate).space;
            return require(instruction.operands.size() == 1 &&
                               (space == Space::input || space == Space::output),
                           "fetches from no buffer");
        }
        case Kind::copy_tile: return check_tile_copy(instruction);
        case Kind::init_mbarrier:
        case Kind::arrive:
        case Kind::wait_for_phase:
            require_mbarriers(instruction.immediate);
            return require_scalars(instruction, 2, int32);
        case Kind::copy_async:
            require(instruction.operands.size() == 3 &&
                        kernel_.arrays.at(instruction.detail).space == Space::input,
                    "copies from no input");
            [[fallthrough]];
        case Kind::load_blocks:
            return require(kernel_.arrays.at(instruction.immediate).space == Space::shared,
                           "needs a shared array");
        case Kind::multiply_blocks:
            return require(instruction.operands.size() == 10, "has the wrong number of operands");
        case Kind::round_pair: return require_scalars(instruction, 2, float32);
        case Kind::multiply_tiles: check_tiles(instruction); [[fallthrough]];
        case Kind::wait_for_tiles: {
            const Array& sums = kernel_.arrays.at(instruction.immediate);
            return require(sums.space == Space::local && sums.dtype == float32,
                           "needs a local array of sums");
        }
        case Kind::shuffle:
            return require(instruction.operands.size() == 2 &&
                               is_scalar(instruction.operands[0], dtype) &&
                               is_scalar(instruction.operands[1], int32),
                           "has an operand of the wrong type");
        case Kind::jump: return require(false, "is a jump that was not removed");
        case Kind::result:
        case Kind::variable:
        case Kind::read:
        case Kind::shuffle_xor:
        case Kind::broadcast: return require_scalars(instruction, 1, dtype);
        case Kind::assign: return require_scalars(instruction, 2, dtype);
        case Kind::ballot:
        case Kind::when:
        case Kind::repeat: return require_scalars(instruction, 1, bool_);
        case Kind::loop:
            require(is_integer(dtype), "does not count in integers");
            return require_scalars(instruction, 3, dtype);
        }
    }

    void check_tiles(const Instruction& instruction) const {
        require(instruction.operands.size() >= TileProduct::first_of_left + 3,
                "has the wrong number of operands");
        const TileProduct product(kernel_, instruction);
        require_tiles(product.right.array);
        if (product.left) require_tiles(product.left->array);
    }

    void check_tile_copy(const Instruction& copy) const {
        require(copy.operands.size() >= TileCopy::first_coordinate + 2 &&
                    copy.operands.size() <= TileCopy::first_coordinate + TensorMap::max_rank,
                "has the wrong number of operands");
        require_scalars(copy, copy.operands.size(), int32);
        require(kernel_.arrays.at(copy.detail).space == Space::input, "copies from no input");
        require(kernel_[copy.operands[TileCopy::map]].immediate < max_tensor_maps,
                "has too many tensor maps");
        require_tiles(copy.immediate);
        require_mbarriers(kernel_[copy.operands[TileCopy::mbarriers]].immediate);
    }

    void require_tiles(std::uint64_t array) const {
        std::int64_t offset = 0;
        for (std::uint64_t earlier = 0; earlier < array; ++earlier)
            offset += shared_bytes(kernel_.arrays.at(earlier));
        require(kernel_.arrays.at(array).space == Space::shared && offset % tile_alignment == 0,
                "needs an aligned tile in shared memory");
    }

    void require_mbarriers(std::uint64_t number) const {
        const Array& array = kernel_.arrays.at(number);
        require(array.space == Space::shared && array.dtype == uint64, "needs mbarriers");
    }

    void check_op(const Instruction& instruction) const {
        std::vector<DType> operands;
        for (const Id id : instruction.operands) {
            require(kernel_[id].width == 1, "applies an op to a vector");
            operands.push_back(kernel_[id].dtype);
        }
        require(is_well_typed(instruction.op, operands, instruction.dtype),
                "applies an op to dtypes that it does not take");
    }

    void check_access(const Instruction& access) const {
        const bool writes = writes_memory(access.kind);
        require(access.immediate < kernel_.arrays.size(), "accesses no array of the kernel");
        const Array& array = kernel_.arrays[access.immediate];
        require(array.dtype == access.dtype, "differs from its array in dtype");
        require(!writes || array.space != Space::input, "writes to an input");
        require(access.operands.size() == (access.kind == Kind::compare_exchange ? 4
                                           : writes                              ? 3
                                                                                 : 2),
                "has the wrong number of operands");
        const Id index = access.operands[index_operand];
        require(is_scalar(index, int32) || is_scalar(index, int64), "has no int32 or int64 index");
        require(is_scalar(access.operands[enabled_operand], bool_), "is not enabled by a bool");
        if (!writes) return;
        const Instruction& value = kernel_[access.operands[value_operand]];
        require(value.dtype == access.dtype && value.width == access.width,
                "writes a value of the wrong type");
    }

    const Kernel& kernel_;
    std::vector<State> states_;
    Id current_ = 0;
};

}  // namespace

std::optional<std::string> find_fault(const Kernel& kernel) {
    try {
        Verifier(kernel).check(kernel.body);
        return std::nullopt;
    } catch (const Fault& fault) {
        return fault.what;
    }
}

void verify(const Kernel& kernel) {
    if (const auto fault = find_fault(kernel))
        internal_error(fmt::format("in kernel {}, {}", kernel.name, *fault));
}

}  // namespace fusile::ir
