#include "backends/cublas/lowering.h"

#include "backends/cublas/algorithms.h"
#include "backends/vendor/optimum.h"

namespace kiln::cublas {
namespace {

/// activation(sumScale * sum + residual + bias).
struct LibraryEpilogue : vendor::NativeEpilogue {
    float sumScale = 1;
};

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

bool usesWorkspace(Task const& task) { return task.outputs[0].type != Type::kFloat32; }

Ranges rangesOf(Extents<Dim> const& sizes) {
    return {rangeOf(sizes.count), rangeOf(sizes.rows), rangeOf(sizes.columns), rangeOf(sizes.depth)};
}

/// The calls of the library for one set of shapes.
struct Calls {
    Batches batches;
    LtProduct product;
    Algorithm algorithm;
    float sumScale;

    void launch(Run run, void* result, void* scratch) const {
        Gemm const& gemm = product.gemm();
        vendor::Addresses const first = vendor::Addresses::of(run, gemm.epilogue);
        auto const operandSize = static_cast<int64_t>(sizeOf(gemm.arithmetic.type));
        auto const resultSize = static_cast<int64_t>(sizeOf(gemm.resultType));
        auto const advance = [](void const* start, int64_t bytes) {
            return start != nullptr ? static_cast<char const*>(start) + bytes : nullptr;
        };
        for (int64_t call = 0; call < batches.callCount(); ++call) {
            Steps const at = batches.offsetsOf(call);
            product.launch(algorithm, sumScale,
                           {advance(first.input, at.left * operandSize), advance(first.weights, at.right * operandSize),
                            first.bias, advance(first.residual, at.result * resultSize),
                            static_cast<char*>(result) + at.result * resultSize, scratch},
                           static_cast<cudaStream_t>(run.stream()));
        }
    }
};

class ProductKernel final : public Kernel {
public:
    ProductKernel(Task const& task, Lowering const& lowering, vendor::Variant const& variant)
        : mBatchesAt(lowering.batchesAt), mArithmetic(vendor::Arithmetic::of(task, task.inputs[0].type)),
          mOffsets{task.inputs[0].offset, task.inputs[1].offset}, mOptimum(task),
          mNative(variant.form().starts_with("fused") ? nativeEpilogue(task, lowering, mArithmetic.type)
                                                      : std::nullopt),
          mFused(task, variant, rangesOf(lowering.sizes)), mPlain(mFused),
          mSeparate(task, lowering.epilogue, usesWorkspace(task)), mAfterNative(task) {}

    void load(Site site) override {
        mSeparate.load(site);
        mAfterNative.load(site);
        Shapes const shapes(mOptimum);
        if (volume(shapes.output()) == 0 || volume(shapes.input()) == 0) {
            return;
        }
        Batches const batches = mBatchesAt(shapes);
        // The optimum of a size that depends on data is a guess, and those of the operands may disagree.
        if (batches.left.columns != batches.right.rows) {
            return;
        }
        if (!mNative || !mFused.prepare(gemmOf(batches, shapes, true), site)) {
            mPlain.prepare(gemmOf(batches, shapes, false), site);
        }
    }

    Launcher configure(Shapes shapes, Site site) const override {
        if (volume(shapes.output()) == 0) {
            return [](Run) {};
        }
        if (volume(shapes.input()) == 0) {
            return mSeparate.configureForZeros(shapes, site);
        }
        if (auto const calls = mNative ? findCalls(shapes, site, true) : nullptr) {
            return [calls, finish = mAfterNative.configure(shapes, site)](Run run) {
                calls->launch(run, run.out(), run.workspace(calls->algorithm.workspaceSize));
                finish(run, run.out());
            };
        }
        auto const calls = findCalls(shapes, site, false);
        if (!calls) {
            fail("cuBLASLt has no algorithm that is right for ", mArithmetic.type, " operands of the shapes ",
                 dimsOf(shapes.input(0)), " and ", dimsOf(shapes.input(1)),
                 "; build with disable-plugins = \"cublas\"");
        }
        size_t const staged = mSeparate.sumBytes(shapes);
        return [calls, staged, epilogue = mSeparate.configure(shapes, site)](Run run) {
            auto* const workspace = static_cast<char*>(run.workspace(staged + calls->algorithm.workspaceSize));
            calls->launch(run, staged > 0 ? workspace : run.out(), workspace + staged);
            epilogue(run, workspace);
        };
    }

private:
    Gemm gemmOf(Batches const& batches, Shapes shapes, bool isFused) const {
        return {batches,
                {shapes.evaluate(mOffsets[0]), shapes.evaluate(mOffsets[1])},
                mArithmetic,
                isFused ? shapes.output().type : Type::kFloat32,
                isFused ? *mNative : LibraryEpilogue()};
    }

    std::shared_ptr<Calls> findCalls(Shapes shapes, Site site, bool isFused) const {
        Batches batches = mBatchesAt(shapes);
        LtProduct product(gemmOf(batches, shapes, isFused), site);
        auto const algorithm = (isFused ? mFused : mPlain).find(product, site);
        if (!algorithm) {
            return nullptr;
        }
        return std::make_shared<Calls>(
            Calls{std::move(batches), std::move(product), *algorithm, isFused ? mNative->sumScale : 1});
    }

    Batches (*mBatchesAt)(Shapes);
    vendor::Arithmetic mArithmetic;
    Dim mOffsets[2];
    vendor::OptimumShapes mOptimum;
    std::optional<LibraryEpilogue> mNative;
    Algorithms mFused;
    /// These give the sums in FP32.
    Algorithms mPlain;
    /// Also takes over from the native epilogue, at shapes where the library lacks it or gets it wrong.
    vendor::SeparateEpilogue mSeparate;
    vendor::SeparateEpilogue mAfterNative;
};

} // namespace

Proposal proposeProduct(Task const& task, Lowering const& lowering, vendor::Arithmetic arithmetic) {
    auto native = nativeEpilogue(task, lowering, arithmetic.type);
    if (native && native->mayOverflowMask(task) && !vendor::hasStoredForm(task, "fused")) {
        native.reset();
    }
    Proposal proposal = task.propose(Layout::kStrided, native ? "fused" : "split");
    proposal.outputs[0].layout = lowering.outputLayout;
    auto const depth = static_cast<double>(optimumOf(lowering.sizes.depth));
    proposal.microseconds =
        arithmetic.estimate(task, 2 * depth * static_cast<double>(optimumOf(task.output().count())));
    // What the library takes to check an algorithm for a new shape. It counts only where Kiln's own kernels compete.
    constexpr double kCheckMicroseconds = 35;
    proposal.configureMicroseconds = task.input(1).isConstant() ? kCheckMicroseconds : 0;
    if (native) {
        native->setFormats(proposal);
    } else {
        proposal.microseconds += vendor::estimatePass(task);
        proposal.workspaceBytes = usesWorkspace(task) ? vendor::workspaceFor(task.output().count(), Type::kFloat32) : 0;
    }
    return proposal;
}

KernelPtr createProduct(Task const& task, Lowering const& lowering, std::string const& variant) {
    return std::make_unique<ProductKernel>(task, lowering, vendor::Variant(task, variant));
}

} // namespace kiln::cublas
