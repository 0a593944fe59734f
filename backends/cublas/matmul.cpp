// Matmul through cuBLASLt. The forms of its variants:
//   fused, split    the library runs the epilogue, or a kernel of ours does after it
//   then ".t"       a constant right operand is stored transposed
//   or ".dense"     both operands are made dense first, where their strides would take many calls
#include "backends/cublas/product.h"

#include <kiln/ops/matmul.h>
#include <kiln/sdk/plugin.h>

#include <cuda_runtime_api.h>

namespace kiln::cublas {
namespace {

using vendor::NativeEpilogue;

/// The library writes FP32 or its operands' type.
bool canWrite(Type output, Type operands) { return output == operands || output == Type::kFloat32; }

std::optional<NativeEpilogue> nativeEpilogue(Task const& task, Type operands) {
    Type const type = task.outputs[0].type;
    auto const native = NativeEpilogue::match(task, task.as<ops::MatMul>().epilogue, task.output().rank() - 1, type);
    if (!native || !canWrite(type, operands)) {
        return {};
    }
    // The library's GELU is a quick tanh form, within 5e-4 of either definition: fit for 16-bit results only.
    bool const isGelu = native->activation == Opcode::kGelu || native->activation == Opcode::kGeluTanh;
    bool const fits = !native->activation || native->activation == Opcode::kRelu || (isGelu && sizeOf(type) == 2);
    return fits ? native : std::nullopt;
}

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

TensorShape optimumShape(Value value, Port const& port, Layout layout) {
    Shape const shape = value.shape();
    Shape const dense = denseStrides(shape);
    TensorShape optimum{port.type, layout, static_cast<int32_t>(shape.size()), {}, {}};
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        optimum.dims[axis] = optimumOf(shape[axis]);
        Dim const stride = layout == Layout::kStrided ? port.strides[axis] : dense[axis];
        optimum.strides[axis] = optimum.dims[axis] == 1 ? 0 : optimumOf(stride);
    }
    return optimum;
}

int64_t callCount(Task const& task, Proposal const& proposal) {
    return Batches(optimumShape(task.input(0), task.inputs[0], proposal.inputs[0].layout),
                   optimumShape(task.input(1), task.inputs[1], proposal.inputs[1].layout),
                   optimumShape(task.output(), task.outputs[0], Layout::kLinear))
        .callCount();
}

class MatMulKernel final : public Kernel {
public:
    MatMulKernel(Task const& task, std::string const& variant)
        : mChoice(task, variant), mArithmetic(vendor::Arithmetic::of(task, task.inputs[0].type)),
          mOffsets{task.inputs[0].offset, task.inputs[1].offset},
          mNative(mChoice.form().starts_with("fused") ? nativeEpilogue(task, mArithmetic.type) : std::nullopt),
          mUsesWorkspace(!mNative && usesWorkspace(task)),
          mResultType(mUsesWorkspace ? Type::kFloat32 : task.outputs[0].type),
          mSeparate(task, task.as<ops::MatMul>().epilogue, mUsesWorkspace ? std::optional(mResultType) : std::nullopt) {
    }

    /// A separate epilogue gets the sums in FP32: it may well be what brings them into a narrow type's range.
    static bool usesWorkspace(Task const& task) { return task.outputs[0].type != Type::kFloat32; }

    void load(Site site) override { mSeparate.load(site); }

    Launcher configure(Shapes shapes, Site site) const override {
        if (volume(shapes.output()) == 0) {
            return [](Run) {};
        }
        if (volume(shapes.input()) == 0) {
            return configureEmptySum(shapes, site);
        }
        if (auto const product = mNative ? findProduct(shapes, site, *mNative) : nullptr) {
            return [product](Run run) { product->launch(run, run.out(), run.workspace(product->scratchBytes())); };
        }
        auto const product = findProduct(shapes, site, {});
        if (!product) {
            fail("cuBLASLt has no algorithm for ", mArithmetic.type, " operands of the shapes ",
                 dimsOf(shapes.input(0)), " and ", dimsOf(shapes.input(1)));
        }
        size_t const staged = mUsesWorkspace ? vendor::workspaceFor(volume(shapes.output()), mResultType) : 0;
        return [product, staged, epilogue = mSeparate.configure(shapes, site)](Run run) {
            auto* const workspace = static_cast<char*>(run.workspace(staged + product->scratchBytes()));
            product->launch(run, staged > 0 ? workspace : run.out(), workspace + staged);
            epilogue(run);
        };
    }

private:
    std::shared_ptr<Product> findProduct(Shapes shapes, Site site, NativeEpilogue const& epilogue) const {
        Product::Request request{Batches(shapes.input(0), shapes.input(1), shapes.output()),
                                 mArithmetic,
                                 mResultType,
                                 epilogue,
                                 {shapes.evaluate(mOffsets[0]), shapes.evaluate(mOffsets[1])}};
        auto product = std::make_shared<Product>(std::move(request), site);
        return product->choose(mChoice.rankAt(shapes), mChoice.scratchBytes()) ? product : nullptr;
    }

    Launcher configureEmptySum(Shapes shapes, Site site) const {
        size_t const bytes = volume(shapes.output()) * sizeOf(mResultType);
        return [this, bytes, epilogue = mSeparate.configure(shapes, site)](Run run) {
            void* const result = mUsesWorkspace ? run.workspace(bytes) : run.out();
            if (auto const status = cudaMemsetAsync(result, 0, bytes, static_cast<cudaStream_t>(run.stream()))) {
                fail("CUDA could not clear a result: ", cudaGetErrorString(status));
            }
            epilogue(run);
        };
    }

    vendor::Choice mChoice;
    vendor::Arithmetic mArithmetic;
    Dim mOffsets[2];
    std::optional<NativeEpilogue> mNative;
    bool mUsesWorkspace;
    Type mResultType;
    /// Also takes over from the native epilogue, at shapes where the library lacks it.
    vendor::SeparateEpilogue mSeparate;
};

class MatMulTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        auto const arithmetic = vendor::Arithmetic::wantedBy(task);
        if (!arithmetic) {
            return {};
        }
        Proposal const base = propose(task, *arithmetic);
        Proposals proposals;
        auto const add = [&](Proposal proposal, char const* suffix) {
            proposal.variant += suffix;
            proposal.microseconds +=
                2 * task.device->traits().launchMicroseconds * static_cast<double>(callCount(task, proposal) - 1);
            vendor::addChoices(task, proposal, proposals);
        };
        add(base, "");
        if (task.input(1).isConstant()) {
            Proposal transposed = base;
            transposed.inputs[1].layout = Layout::kTransposed;
            add(transposed, ".t");
        }
        Proposal dense = base;
        dense.inputs[0].layout = dense.inputs[1].layout = Layout::kLinear;
        if (callCount(task, dense) < callCount(task, base)) {
            add(dense, ".dense");
        }
        return proposals;
    }

    KernelPtr create(Task const& task, std::string const& variant) const override {
        return std::make_unique<MatMulKernel>(task, variant);
    }

private:
    static Proposal propose(Task const& task, vendor::Arithmetic arithmetic) {
        auto const native = nativeEpilogue(task, arithmetic.type);
        Proposal proposal = task.propose(Layout::kStrided, native ? "fused" : "split");
        for (size_t index = 0; index < 2; ++index) {
            bool const inPlace = task.inputs[index].type == arithmetic.type && isReadable(task, index);
            proposal.inputs[index] = {arithmetic.type, inPlace ? Layout::kStrided : Layout::kLinear};
        }
        auto const depth = static_cast<double>(optimumOf(task.input().dim(-1)));
        proposal.microseconds =
            arithmetic.estimate(task, 2 * depth * static_cast<double>(optimumOf(task.output().count())));
        if (native) {
            native->setFormats(proposal);
        } else {
            proposal.microseconds += vendor::estimatePass(task);
            if (MatMulKernel::usesWorkspace(task)) {
                proposal.workspaceBytes = vendor::workspaceFor(task.output().count(), Type::kFloat32);
            }
        }
        return proposal;
    }
};

} // namespace

KILN_REGISTER(registry) { registry.addTactic<MatMulTactic>("cublas.matmul", ops::MatMul::op(), "cuda"); }

} // namespace kiln::cublas

KILN_PLUGIN("cublas");
