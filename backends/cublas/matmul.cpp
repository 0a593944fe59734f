// Matmul through cuBLASLt. The form of a variant may end in:
//   ".t"       a constant right operand is stored transposed
//   ".dense"   both operands are made dense first, where their strides would take many calls
#include "backends/cublas/lowering.h"
#include "backends/vendor/optimum.h"

#include <kiln/ops/quantized.h>
#include <kiln/sdk/plugin.h>

namespace kiln::cublas {
namespace {

/// Whether Batches can take an operand as it lies, at every shape.
bool isReadable(Task const& task, size_t index) {
    if (task.inputIs(index, Layout::kLinear) || task.inputIs(index, Layout::kTransposed)) {
        return true;
    }
    Shape const shape = task.input(index).shape();
    Span<Dim> const strides = task.inputs[index].strides;
    auto const liesAlong = [&](size_t inner, size_t outer) {
        return (shape[inner] == 1 || strides[inner] == 1) &&
               (shape[outer] == 1 || rangeOf(strides[outer] - shape[inner]).min >= 0);
    };
    size_t const last = shape.size() - 1;
    return std::ranges::all_of(strides, [](Dim stride) { return rangeOf(stride).min >= 0; }) &&
           (liesAlong(last, last - 1) || liesAlong(last - 1, last));
}

int64_t callCount(Task const& task, Proposal const& proposal) {
    auto const operand = [&](size_t index) {
        bool const liesAsItIs = proposal.inputs[index].layout == Layout::kStrided;
        Port const& port = task.inputs[index];
        return vendor::optimumShape(task.input(index), port.type, liesAsItIs ? port.strides : Span<Dim>());
    };
    return Batches(operand(0), operand(1), vendor::optimumShape(task.output(), task.outputs[0].type)).callCount();
}

Lowering lower(Task const& task) {
    Shape const output = task.output().shape();
    Shape const right = task.input(1).shape();
    size_t const rows = output.size() - 2;
    // The matrices that share their right operand are most often one taller matrix.
    size_t const firstRowAxis = volume(right, 0, right.size() - 2) == 1 ? 0 : rows;
    Extents<Dim> const sizes{volume(output, 0, firstRowAxis), volume(output, firstRowAxis, rows + 1), output.back(),
                             task.input().dim(-1)};
    return {task.as<ops::MatMul>().epilogue, task.output().axis(-1), Layout::kLinear, sizes,
            [](Shapes shapes) { return Batches(shapes.input(0), shapes.input(1), shapes.output()); }};
}

class MatMulTactic : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        auto const arithmetic = vendor::Arithmetic::wantedBy(task);
        if (!arithmetic) {
            return {};
        }
        Proposal base = proposeProduct(task, lower(task), *arithmetic);
        for (size_t index = 0; index < 2; ++index) {
            bool const inPlace = task.inputs[index].type == arithmetic->type && isReadable(task, index);
            base.inputs[index] = {arithmetic->type, inPlace ? Layout::kStrided : Layout::kLinear};
        }
        Proposals proposals;
        auto const add = [&](Proposal proposal, char const* suffix) {
            proposal.variant += suffix;
            proposal.microseconds +=
                2 * task.device->traits().launchMicroseconds * static_cast<double>(callCount(task, proposal) - 1);
            vendor::addVariants(task, proposal, proposals);
        };
        add(base, "");
        if (task.input(1).isConstant()) {
            Proposal transposed = base;
            transposed.inputs[1].layout = Layout::kTransposed;
            add(transposed, ".t");
        }
        Proposal dense = base;
        dense.inputs[0].layout = dense.inputs[1].layout = Layout::kLinear;
        if (callCount(task, dense) < callCount(task, base) || vendor::hasStoredForm(task, base.variant + ".dense")) {
            add(dense, ".dense");
        }
        return proposals;
    }

    KernelPtr create(Task const& task, std::string const& variant) const override {
        return createProduct(task, lower(task), variant);
    }
};

/// The library multiplies float8 only along contiguous rows of both operands.
class Float8Tactic final : public MatMulTactic {
public:
    Proposals offer(Task const& task) const override {
        Value const weights = task.input(1);
        if (weights.type() != Type::kFloat8 || !task.device->computesIn(Type::kFloat8) || weights.rank() != 2 ||
            !isMultipleOf(weights.dim(0), 16) || !isMultipleOf(weights.dim(1), 16)) {
            return {};
        }
        Proposal proposal = proposeProduct(task, lower(task), {Type::kFloat8, false});
        proposal.inputs[0] = {Type::kFloat8, Layout::kLinear};
        proposal.inputs[1] = {Type::kFloat8, Layout::kTransposed};
        Proposals proposals;
        vendor::addVariants(task, proposal, proposals);
        return proposals;
    }
};

} // namespace

KILN_REGISTER(registry) {
    registry.addTactic<MatMulTactic>("cublas.matmul", ops::MatMul::op(), "cuda");
    registry.addTactic<Float8Tactic>("cublas.quantizedMatmul", ops::QuantizedMatMul::op(), "cuda");
}

} // namespace kiln::cublas

KILN_PLUGIN("cublas");
