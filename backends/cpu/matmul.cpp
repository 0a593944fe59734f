// Matrix products over kernels/cpu/gemm.h. Operands are read where they lie, if the rows of A are contiguous.
#include "backends/cpu/support/flops.h"
#include "backends/cpu/weighted_kernel.h"
#include "kernels/cpu/gemm.h"

#include <kiln/ops/matmul.h>
#include <kiln/sdk/plugin.h>

namespace kiln::cpu {
namespace {

int64_t rowsOf(TensorShape const& matrices) { return matrices.dims[matrices.rank - 2]; }
int64_t columnsOf(TensorShape const& matrices) { return matrices.dims[matrices.rank - 1]; }
int64_t countOf(TensorShape const& matrices) { return volume(matrices, 0, matrices.rank - 2); }

int64_t offsetOfMatrix(TensorShape const& matrices, int64_t index) {
    int64_t offset = 0;
    for (int32_t axis = matrices.rank - 3; axis >= 0; --axis) {
        offset += index % matrices.dims[axis] * matrices.strides[axis];
        index /= matrices.dims[axis];
    }
    return offset;
}

/// The output's axes but the last, as few as possible, with strides in A and in B's list of matrices.
/// The innermost stays within one matrix of B, so leading axes that share B become more rows.
Grid rowGrid(Shapes shapes) {
    TensorShape const& output = shapes.output();
    TensorShape const& b = shapes.input(1);
    Ints const aStrides = broadcastStrides(shapes.input(), output.rank);
    Ints matrices = dimsOf(b);
    matrices[b.rank - 2] = matrices[b.rank - 1] = 1;
    Ints const bStrides = broadcastStrides(linearShape(b.type, matrices), output.rank);
    Grid grid;
    for (int32_t axis = 0; axis + 1 < output.rank; ++axis) {
        grid.push_back({output.dims[axis], {aStrides[axis], bStrides[axis]}});
    }
    grid = coalesce(grid, 2);
    if (grid.back().strides[1] != 0) {
        grid.push_back({1, {0, 0}});
    }
    return grid;
}

class MatMulKernel final : public WeightedKernel {
public:
    explicit MatMulKernel(Task const& task) : WeightedKernel(task, task.as<ops::MatMul>().epilogue, Layout::kLinear) {}

private:
    std::string form() const override { return "cpu.matmul"; }

    int64_t packedSize(TensorShape const& b) const override {
        return countOf(b) * cpu::packedSize(rowsOf(b), columnsOf(b));
    }

    void pack(TensorShape const& b, void const* data, float* packed) const override {
        Plane const source{b.type, b.strides[b.rank - 2], b.strides[b.rank - 1]};
        int64_t const width = panelWidth();
        int64_t const depth = rowsOf(b);
        int64_t const across = divideUp(columnsOf(b), width);
        parallelRanges(threads(), countOf(b) * across, depth * width, [&](Range panels) {
            for (int64_t panel = panels.first; panel < panels.last; ++panel) {
                int64_t const column = panel % across * width;
                int64_t const start = offsetOfMatrix(b, panel / across) + column * source.columnStride;
                packPanels(static_cast<char const*>(data) + start * static_cast<int64_t>(sizeOf(b.type)), source, depth,
                           std::min(width, columnsOf(b) - column), packed + panel * depth * width, depth);
            }
        });
    }

    Routine routineFor(Shapes shapes) const override {
        Grid const grid = rowGrid(shapes);
        int64_t const depth = columnsOf(shapes.input());
        int64_t const columns = columnsOf(shapes.output());
        int64_t const height = grid.back().length;
        Blocking const blocking(pointCount(grid) / std::max<int64_t>(height, 1), height, columns, depth, threads());
        int64_t const matrixSize = cpu::packedSize(depth, columns);
        return {0, [=, this](float const* a, float const* packed, Result const& result, float*) {
                    parallelTasks(threads(), blocking.count(), [&](int64_t task, int) {
                        Blocking::Block const block = blocking.at(task);
                        int64_t const row = block.product * height + block.rows.first;
                        multiply({.a = a + offsetOf(grid, 0, row),
                                  .aRowStride = grid.back().strides[0],
                                  .panels = packed + offsetOf(grid, 1, row) * matrixSize + block.columns.first * depth,
                                  .panelDepth = depth,
                                  .rows = block.rows.size(),
                                  .columns = block.columns.size(),
                                  .depth = depth},
                                 result.destination.from(row, block.columns.first));
                        result.finish({row, row + block.rows.size()}, block.columns);
                    });
                }};
    }
};

class MatMulTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        if (!Epilogue::accepts(task.self(), task.as<ops::MatMul>().epilogue)) {
            return {};
        }
        Proposal proposal = MatMulKernel(task).propose(task, task.estimate(matMulFlops(task.self()), kGemmEfficiency));
        if (hasContiguousRows(task, 0)) {
            proposal.inputs[0].layout = Layout::kStrided;
        }
        if (!task.input(1).isConstant() && task.inputs[1].type == Type::kFloat32) {
            proposal.inputs[1] = anyStrides(task, 1, Layout::kLinear);
        }
        return {proposal};
    }

    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        return std::make_unique<MatMulKernel>(task);
    }
};

} // namespace

KILN_REGISTER(registry) { registry.addTactic<MatMulTactic>("cpu.matmul", ops::MatMul::op(), "cpu"); }

} // namespace kiln::cpu
