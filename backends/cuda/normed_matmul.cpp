// A norm and the product after it, by gemm_normed.cuh.
#include "backends/cuda/norm_prologue.h"
#include "backends/cuda/product.h"
#include "backends/cuda/wgmma_source.h"

#include <kiln/ops/normed_matmul.h>

namespace kiln::cuda {
namespace {

constexpr int kTileRows = 64;
constexpr int kChunkColumns = 64;
/// The elements of a row that a lane loads at once.
constexpr int kWidth = 8;
/// Of a thread, beside its rows and its sums.
constexpr int kOtherRegisters = 40;

/// Variants are named after the warpgroups, so a form may go but must not change.
struct Form {
    int warpGroups;
    /// That a thread may use.
    int registers;
    /// With shorter rows, the form is no faster than the next.
    int leastDepth = 0;
};

constexpr Form kForms[] = {
    {.warpGroups = 2, .registers = 248, .leastDepth = 136},
    {.warpGroups = 3, .registers = 168},
    {.warpGroups = 4, .registers = 128},
};

/// The last output.
Product productOf(Task const& task, ops::NormedMatMul const& node) {
    Shape const shape = task.output(task.outputs.size() - 1).shape();
    int64_t const last = std::ssize(shape) - 1;
    Space const space{shape, {axesBetween(0, last), {last}}};
    Type const element = multipliedType(task, node.weightsInput());
    Dim const rows = space.length(0);
    Operand const normal = scratch(element, {rows, task.input(node.weightsInput()).dim(0)});
    Product product{task, element, node.productEpilogue, space, normal, {rows}};
    product.layout = Layout::kLinear;
    product.weightsInput = node.weightsInput();
    product.result = task.outputs.back().type;
    return product;
}

int64_t bytesOfOneEach(std::vector<Operand> const& operands) {
    int64_t bytes = 0;
    for (Operand const& operand : operands) {
        bytes += static_cast<int64_t>(sizeOf(operand.type));
    }
    return bytes;
}

class NormedProduct {
public:
    NormedProduct(Task const& task, Form const& form)
        : mNorm(task.as<ops::NormedMatMul>()), mProduct(productOf(task, mNorm)), mForm(form),
          mSpace{task.output().shape(),
                 {axesBetween(0, mNorm.firstAxis), axesBetween(mNorm.firstAxis, task.output().rank())}} {}

    bool fits() const {
        Value const weights = task().input(mNorm.weightsInput());
        bool const hasElements = mProduct.elementBytes() == 2 && sizeOf(prologueOf(task(), mNorm).back().type) <= 4 &&
                                 (!givesNormal() || task().outputs[0].type == mProduct.element);
        auto const isGain = [&](Operand const& operand) {
            return task().input(operand.index).isConstant() && !variesAlong(operand, mSpace, 0);
        };
        bool const isPlainNorm = !mNorm.checked && mNorm.twin.empty() && std::ranges::all_of(gains(), isGain);
        return propertiesOf(task()).architecture == 90 && hasElements && isPlainNorm && weights.isConstant() &&
               weights.count() != 0 && mSpace.length(1).isConstant() && depth() % kWidth == 0 &&
               depth() >= mForm.leastDepth && holds(bytesOfOneEach(sources())) &&
               tile().registers >= kChunkColumns / 2 + kOtherRegisters &&
               sharedBytes() <= propertiesOf(task()).sharedBytes;
    }

    std::string variant() const { return text("wgmma-", mForm.warpGroups, "x", kTileRows); }

    Proposal offer() const {
        Proposal proposal = proposeRowMajor(task());
        for (Operand const& source : sources()) {
            if (source.shape == mSpace.shape && contiguousWidth(source, mSpace) < vectorWidth(source.type)) {
                proposal.inputs[source.index].layout = Layout::kLinear;
            }
        }
        proposal.inputs[mNorm.weightsInput()] = {task().input(mNorm.weightsInput()).type(), Layout::kPacked};
        proposal.variant = variant();
        proposal.microseconds = microseconds();
        proposal.packing = weights().form();
        return proposal;
    }

    Dispatch compile() const {
        Generator generator(task());
        addNorm(generator);
        mProduct.addTile(generator, tile(), mProduct.columns() % kChunkColumns == 0, packing());
        generator.define(Wgmma{mProduct.element, kChunkColumns, LeftOperand::kInRegisters}.source("startProduct"));
        generator.size("rowTiles", rowTiles());
        generator.size("slices", slices());
        generator.constant("kChunks", chunks());
        generator.constant("kPackedColumns", weights().tileColumns());
        generator.constant("kSharedBytes", sharedBytes());
        Dim const blocks = slices() * minOf(rowTiles(), floorDiv(multiprocessors(), slices()));
        return generator.compile("gemm_normed",
                                 {{blocks, 1, 1}, 128 * mForm.warpGroups, static_cast<uint32_t>(sharedBytes())});
    }

    PackedWeights weights() const { return mProduct.packed(tile(), packing()); }

private:
    Task const& task() const { return mProduct.task; }
    bool givesNormal() const { return task().output().isOutput() || !task().output().users().empty(); }
    std::vector<Operand> sources() const { return inputsOf(task(), mNorm.sourceCount()); }
    /// The operands of the norm's epilogue.
    std::vector<Operand> gains() const {
        std::vector<Operand> const all = inputsOf(task(), mNorm.weightsInput());
        return {all.begin() + static_cast<ptrdiff_t>(mNorm.firstEpilogueOperand()), all.end()};
    }

    int64_t depth() const { return mProduct.channels(); }
    int64_t paddedDepth() const { return roundUp(depth(), int64_t{4} * kWidth); }
    int64_t chunks() const { return ceilDiv(mProduct.columns(), kChunkColumns).value; }
    int multiprocessors() const { return propertiesOf(task()).multiprocessors; }
    Dim rowTiles() const { return ceilDiv(mProduct.rows(), kTileRows); }
    /// As many as leave no warpgroup a second tile.
    Dim slices() const {
        Dim const fullBlocks = maxOf(ceilDiv(rowTiles(), mForm.warpGroups), 1);
        return maxOf(minOf(floorDiv(multiprocessors(), fullBlocks), chunks()), 1);
    }
    Packing packing() const { return packingForHeldRows(depth(), 2, paddedDepth() % 64 == 0 ? 128 : 64); }

    /// For a lane's quarters of two rows, with so many bytes for each element.
    int64_t registersFor(int64_t bytes) const { return paddedDepth() * bytes / 8; }
    bool holds(int64_t bytes) const { return registersFor(bytes) + kOtherRegisters <= mForm.registers; }
    WarpTile tile() const { return {1, kChunkColumns, mForm.registers - static_cast<int>(registersFor(2))}; }

    int64_t chunkBytes() const { return kChunkColumns * paddedDepth() * mProduct.elementBytes(); }
    /// Each chunk has a barrier, and each pack of gains some padding.
    int64_t sharedBytes() const {
        return chunks() * (chunkBytes() + kVectorBytes) + kVectorBytes +
               paddedDepth() / kWidth * (kWidth * bytesOfOneEach(gains()) + int64_t{2} * kVectorBytes);
    }

    void addNorm(Generator& generator) const {
        generator.constant("kDepth", depth());
        generator.constant("kCentered", mNorm.centered);
        generator.constant("kHoldsFloats", holds(sizeof(float)));
        generator.constant("kGivesNormal", givesNormal());
        generator.constant("kGivesInput", mNorm.alsoGivesInput);
        generator.real("kEpsilon", mNorm.epsilon);
        addPrologue(generator, mNorm, mSpace);
        generator.epilogue("normEpilogue", mNorm.epilogue, mNorm.firstEpilogueOperand(), mSpace);
        mProduct.addNarrowing(generator, mProduct.element, task().output().type(), task().output());
        generator.view("normal", outputOf(task()), mSpace);
        generator.view("copy", outputOf(task(), mNorm.alsoGivesInput ? 1 : 0), mSpace);
    }

    double microseconds() const {
        // See "Fitting the estimates" in cuda-kernels.md. The rates are those of one multiprocessor.
        constexpr double kMultipliedBytes = 7.0e6;
        constexpr double kNormalizedElements = 1.2e4;
        constexpr double kLatencyOfTile = 1.5;
        int64_t const ownTiles = ceilDiv(optimumOf(rowTiles()), multiprocessors() / optimumOf(slices())).value;
        int64_t const rows = ownTiles * kTileRows;
        int64_t const ownChunks = ceilDiv(chunks(), optimumOf(slices())).value;
        double const working = static_cast<double>(rows * depth()) / kNormalizedElements +
                               std::max(static_cast<double>(rows * ownChunks * chunkBytes()) / kMultipliedBytes,
                                        programMicroseconds(mProduct.epilogue, rows * ownChunks * kChunkColumns));
        auto const rounds = static_cast<double>(ceilDiv(ownTiles, mForm.warpGroups).value);
        return rounds * kLatencyOfTile + std::max(working, task().estimate(0));
    }

    ops::NormedMatMul mNorm;
    Product mProduct;
    Form mForm;
    /// Of the norm.
    Space mSpace;
};

std::vector<NormedProduct> waysOf(Task const& task) {
    std::vector<NormedProduct> ways;
    for (Form const& form : kForms) {
        ways.emplace_back(task, form);
    }
    std::erase_if(ways, [](NormedProduct const& way) { return !way.fits(); });
    return ways;
}

KILN_REGISTER(registry) {
    addTactic<ops::NormedMatMul>(
        registry,
        [](Task const& task, std::string const& variant) -> KernelPtr {
            NormedProduct const product = named(waysOf(task), variant);
            return kernelOf({product.compile()}, product.weights());
        },
        [](Task const& task) { return offersOf(waysOf(task)); });
}

} // namespace
} // namespace kiln::cuda
