#include "backends/cublas/lowering.h"

#include "backends/cublas/product.h"

#include <cuda_runtime_api.h>

namespace kiln::cublas {
namespace {

/// Takes the one number that multiplies the sum out of `program`, and gives it; 1 when there is none.
float takeSumScale(Program& program) {
    auto const readsSum = [&](Instruction const& user) {
        return std::any_of(user.operands, user.operands + operandCount(user.opcode), [&](int32_t operand) {
            return program[operand].opcode == Opcode::kInput && program[operand].integer == 0;
        });
    };
    if (std::ranges::count_if(program, readsSum) != 1) {
        return 1;
    }
    Instruction& user = *std::ranges::find_if(program, readsSum);
    Instruction const& factor = program[user.operands[1]];
    if (user.opcode != Opcode::kMultiply || factor.opcode != Opcode::kConstant) {
        return 1;
    }
    user = program[user.operands[0]];
    return static_cast<float>(factor.real);
}

std::optional<LibraryEpilogue> nativeEpilogue(Task const& task, Lowering const& lowering, Type operands) {
    Type const type = task.outputs[0].type;
    bool const isFloat8 = operands == Type::kFloat8;
    // The library's epilogue gives 16 bits after a float8 product, and else FP32 or its operands' type.
    if (isFloat8 ? sizeOf(type) != 2 : type != operands && type != Type::kFloat32) {
        return {};
    }
    Program program = lowering.epilogue;
    float const sumScale = isFloat8 ? takeSumScale(program) : 1;
    auto const native = vendor::NativeEpilogue::match(task, program, lowering.columnAxis, type);
    if (!native) {
        return {};
    }
    // The library's GELU is a quick tanh form, within 5e-4 of either definition: fit for 16-bit results only.
    bool const isGelu = native->activation == Opcode::kGelu || native->activation == Opcode::kGeluTanh;
    bool const fits = !native->activation || native->activation == Opcode::kRelu || (isGelu && sizeOf(type) == 2);
    return fits ? std::optional(LibraryEpilogue{*native, sumScale}) : std::nullopt;
}

/// A separate epilogue gets the sums in FP32: it may well be what brings them into a narrow type's range.
bool usesWorkspace(Task const& task) { return task.outputs[0].type != Type::kFloat32; }

class ProductKernel final : public Kernel {
public:
    ProductKernel(Task const& task, Lowering const& lowering, std::string const& variant)
        : mBatchesAt(lowering.batchesAt), mChoice(task, variant),
          mArithmetic(vendor::Arithmetic::of(task, task.inputs[0].type)),
          mOffsets{task.inputs[0].offset, task.inputs[1].offset},
          mNative(mChoice.form().starts_with("fused") ? nativeEpilogue(task, lowering, mArithmetic.type)
                                                      : std::nullopt),
          mUsesWorkspace(!mNative && usesWorkspace(task)),
          mResultType(mUsesWorkspace ? Type::kFloat32 : task.outputs[0].type),
          mSeparate(task, lowering.epilogue, mUsesWorkspace ? std::optional(mResultType) : std::nullopt) {}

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
    std::shared_ptr<Product> findProduct(Shapes shapes, Site site, LibraryEpilogue const& epilogue) const {
        Product::Request request{mBatchesAt(shapes),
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

    Batches (*mBatchesAt)(Shapes);
    vendor::Choice mChoice;
    vendor::Arithmetic mArithmetic;
    Dim mOffsets[2];
    std::optional<LibraryEpilogue> mNative;
    bool mUsesWorkspace;
    Type mResultType;
    /// Also takes over from the native epilogue, at shapes where the library lacks it.
    vendor::SeparateEpilogue mSeparate;
};

} // namespace

Proposal proposeProduct(Task const& task, Lowering const& lowering, vendor::Arithmetic arithmetic) {
    auto const native = nativeEpilogue(task, lowering, arithmetic.type);
    Proposal proposal = task.propose(Layout::kStrided, native ? "fused" : "split");
    proposal.outputs[0].layout = lowering.outputLayout;
    auto const depth = static_cast<double>(optimumOf(lowering.depth));
    proposal.microseconds =
        arithmetic.estimate(task, 2 * depth * static_cast<double>(optimumOf(task.output().count())));
    if (native) {
        native->setFormats(proposal);
    } else {
        proposal.microseconds += vendor::estimatePass(task);
        proposal.workspaceBytes = usesWorkspace(task) ? vendor::workspaceFor(task.output().count(), Type::kFloat32) : 0;
    }
    return proposal;
}

KernelPtr createProduct(Task const& task, Lowering const& lowering, std::string const& variant) {
    return std::make_unique<ProductKernel>(task, lowering, variant);
}

} // namespace kiln::cublas
