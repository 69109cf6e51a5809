#include "schedule/templates/gemm.hpp"

namespace fusile::schedule {
namespace {

using lang::Expr;
using Matrices = runtime::BasicMatrices<Dim>;

class MatrixArray {
public:
    MatrixArray(const lang::Array& array, const Matrices& matrices, Arguments& arguments)
        : array_(array),
          offset_(arguments.size(matrices.offset)),
          batch_stride_(arguments.size(matrices.batch_stride)),
          line_stride_(arguments.size(matrices.line_stride)),
          is_column_major_(matrices.is_column_major) {}

    Expr load(Expr batch, Expr row, Expr column, Expr exists) const {
        return array_.load(place(batch, row, column), exists);
    }
    void store(Expr batch, Expr row, Expr column, Expr value, Expr exists) const {
        array_.store(place(batch, row, column), cast(value, array_.dtype()), exists);
    }

private:
    Expr place(Expr batch, Expr row, Expr column) const {
        if (is_column_major_) std::swap(row, column);
        return offset_ + batch * batch_stride_ + row * line_stride_ + column;
    }

    lang::Array array_;
    Expr offset_;
    Expr batch_stride_;
    Expr line_stride_;
    bool is_column_major_;
};

class MatmulOperands final : public GemmOperands {
public:
    MatmulOperands(const runtime::BasicMatmulCall<Dim>& call, const Bindings& bound)
        : left_(bound.reads[0], call.left, bound.arguments),
          right_(bound.reads[1], call.right, bound.arguments),
          epilogue_(bound.epilogue) {
        if (epilogue_) {
            rows_ = bound.arguments.size(call.rows);
        } else {
            result_.emplace(bound.writes[0], call.result(), bound.arguments);
        }
    }

    Expr left(Expr batch, Expr row, Expr step, Expr exists) const override {
        return left_.load(batch, row, step, exists);
    }
    Expr right(Expr batch, Expr step, Column column, Expr exists) const override {
        return right_.load(batch, step, column.number(), exists);
    }
    void store(Expr batch, Expr row, Column column, Expr value, Expr exists) const override {
        if (result_) return result_->store(batch, row, column.number(), value, exists);
        epilogue_(batch * rows_ + row, column.number(), value, exists);
    }

private:
    MatrixArray left_;
    MatrixArray right_;
    std::optional<MatrixArray> result_;
    Epilogue::Writer epilogue_;
    Expr rows_ = 0;
};

}  // namespace

runtime::BasicMatmulCall<Dim> matmul_call(const TemplateOp& op) {
    const graph::Layout left = op.layout(0);
    const graph::Layout right = op.layout(1);
    return {.dtype = op.operands()[0].dtype,
            .batches = left.shape[0],
            .rows = left.shape[1],
            .columns = right.shape[2],
            .k = left.shape[2],
            .left = as_matrices(left).value(),
            .right = as_matrices(right).value(),
            .may_use_tf32 = op.options().tf32,
            .flushes_subnormals = op.options().flush_subnormals};
}

void plan_matmul(const TemplateOp& op) {
    const runtime::BasicMatmulCall<Dim> call = matmul_call(op);
    if (op.try_library(call, {"{} of {} x {} by {} x {}",
                              {call.batches, call.rows, call.k, call.k, call.columns}}))
        return;
    plan_gemm(op, {.name = "matmul_gemm",
                   .batches = call.batches,
                   .m = call.rows,
                   .n = call.columns,
                   .k = call.k,
                   .is_left_k_major = !call.left.is_column_major,
                   .is_right_k_major = call.right.is_column_major,
                   .operands = [&](const Bindings& bound) {
                       return std::make_unique<MatmulOperands>(call, bound);
                   }});
}

}  // namespace fusile::schedule
