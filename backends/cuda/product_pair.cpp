// Two products in a row, by gemm_pair.cuh.
#include "backends/cuda/tensor_map.h"
#include "backends/cuda/tiled.h"
#include "backends/cuda/wgmma_source.h"

#include <kiln/ops/product_pair.h>

namespace kiln::cuda {
namespace {

constexpr int kChunkColumns = 64;
constexpr int kMostStages = 16;
constexpr int kMostRowStages = 4;
constexpr int kBarrierBytes = 512;

/// Variants are named after the rows, so a form may go but must not change.
struct Form {
    int warpGroups;
    int producerRegisters;
    int consumerRegisters;
    /// Of the second product, whose sums stay in the registers.
    int mostColumns;

    int rows() const { return 64 * warpGroups; }
    std::string variant() const { return text("wgmma-", rows()); }
};

constexpr Form kForms[] = {
    {.warpGroups = 2, .producerRegisters = 40, .consumerRegisters = 232, .mostColumns = 256},
    {.warpGroups = 3, .producerRegisters = 32, .consumerRegisters = 160, .mostColumns = 128},
};

std::optional<Product> firstProductOf(Task const& task) {
    auto const pair = task.as<ops::ProductPair>();
    Shape shape = task.output().shape();
    if (!pair.convolve) {
        shape.back() = task.input(1).dim(1);
        return Product::of(task, ops::MatMul{pair.epilogue}, shape);
    }
    shape[1] = task.input(1).dim(0);
    Ints const ones(shape.size() - 2, 1);
    Shape const zeros(ones.size(), 0);
    return Product::of(task, ops::Conv{ones, ones, zeros, zeros, 1, pair.epilogue}, shape);
}

/// At least those of a ColumnOperands.
int64_t columnOperandBytes(Product const& product, WarpTile const& tile, int64_t columns) {
    int64_t const width = product.packWidth(tile);
    int64_t bytes = 0;
    for (Operand const& operand : product.operands()) {
        bytes += roundUp(width * static_cast<int64_t>(sizeOf(operand.type)), kVectorBytes);
    }
    return columns / width * std::max<int64_t>(bytes, kVectorBytes);
}

/// a.name()(program, other) gives the program, with the other one's operands where they are the same for all rows.
void addWithColumns(Generator& generator, std::string const& name, Product const& product) {
    std::string copies;
    for (size_t input = 1; Operand const& operand : product.operands()) {
        if (!variesAlong(operand, product.space, 0)) {
            copies += text("program.input", input, " = other.input", input, "; ");
        }
        ++input;
    }
    generator.method(name, text("[](auto program, auto const& other) { ", copies, "return program; }"));
}

class Pair {
public:
    Pair(Product const& first, Form const& form) : mFirst{first}, mSecond(first), mForm(form) {
        Task const& task = first.task;
        auto const pair = task.as<ops::ProductPair>();
        mFirst.flatten();
        mIsConverted = !mFirst.window.empty() || !mFirst.liesWell();
        if (mIsConverted) {
            mFirst.image.strides = denseStrides(mFirst.image.shape, Layout::kChannelsLast);
            mFirst.flatten();
        }
        Type const sums = first.elementBytes() == 1 ? Type::kFloat32 : task.input().type();
        mMiddle = pair.epilogue.empty() ? sums : pair.epilogue.back().type;
        mFirst.result = mSecond.element = mMiddle == Type::kFloat32 ? first.element : mMiddle;
        mSecond.epilogue = pair.secondEpilogue;
        mSecond.space.shape = task.output().shape();
        mSecond.weightsInput = pair.secondWeights();
    }

    bool fits() const {
        Task const& task = mFirst.task;
        Value const weights = task.input(mSecond.weightsInput);
        bool const hasElements = mFirst.elementBytes() <= 2 && mSecond.elementBytes() == mFirst.elementBytes() &&
                                 isFloat(mSecond.element) == isFloat(mFirst.element) &&
                                 (!givesFirst() || task.outputs[1].type == mFirst.result);
        // The first product's type is no reason to round the second one's factors to it.
        bool const narrowsAsBuilt =
            mMiddle != Type::kFloat32 || multipliedType(task, mSecond.weightsInput) == mSecond.element;
        int const width = vectorWidth(mFirst.element);
        return propertiesOf(task).architecture == 90 && !mFirst.mapsWeights() && weights.isConstant() &&
               weights.count() != 0 && hasElements && narrowsAsBuilt && mFirst.channels() % width == 0 &&
               mFirst.columns() % width == 0 && mFirst.window.empty() && fitsTensorMap(mFirst) &&
               secondColumns() <= mForm.mostColumns && stages() >= std::min<int64_t>(chunks(), 2);
    }

    std::string variant() const { return mForm.variant(); }

    Proposal offer() const {
        Proposal proposal = mFirst.propose();
        if (mIsConverted) {
            proposal.inputs[0] = {mFirst.element, mFirst.layout};
        }
        proposal.inputs[mSecond.weightsInput] = {mFirst.task.input(mSecond.weightsInput).type(), Layout::kPacked};
        proposal.variant = variant();
        proposal.microseconds = microseconds();
        proposal.packing = firstWeights().form() + secondWeights().form();
        return proposal;
    }

    Dispatch compile() const {
        Task const& task = mFirst.task;
        Generator generator(task);
        mFirst.addTile(generator, firstTile(), mFirst.columns() % kChunkColumns == 0, mFirst.packing());
        mSecond.addEpilogue(generator, "second", secondTile(), mSecond.columns() == secondColumns());
        generator.view("z", outputOf(task), mSecond.space);
        generator.type("Middle", mSecond.element);
        mFirst.addNarrowing(generator, mSecond.element, mMiddle, task.output(task.outputs.size() - 1));
        addPrefetch(generator);
        addThinning(generator);
        addWithColumns(generator, "epilogueWithColumns", mFirst);
        addWithColumns(generator, "secondWithColumns", mSecond);
        generator.define(Wgmma{mFirst.element, kChunkColumns}.source("startProduct"));
        generator.define(
            Wgmma{mSecond.element, secondColumns(), LeftOperand::kInRegisters}.source("startSecondProduct"));
        generator.size("rowTiles", rowTiles());
        generator.constant("kWarpGroups", mForm.warpGroups);
        generator.constant("kProducerRegisters", mForm.producerRegisters);
        generator.constant("kConsumerRegisters", mForm.consumerRegisters);
        generator.constant("kDepthBytes", depthBytes());
        generator.constant("kChunks", chunks());
        generator.constant("kStages", stages());
        generator.constant("kRowStages", rowStages());
        generator.constant("kPackedColumns", firstWeights().tileColumns());
        generator.constant("kSecondPackedColumns", secondWeights().tileColumns());
        generator.constant("kSecondColumns", mSecond.columns());
        generator.constant("kGivesFirst", givesFirst());
        generator.constant("kStreamsRows", mFirst.streamsRows());
        auto const sharedBytes =
            static_cast<uint32_t>(fixedBytes() + stages() * chunkBytes() + rowStages() * rowsBytes());
        generator.constant("kSharedBytes", sharedBytes);
        Dim const blocks = minOf(rowTiles(), propertiesOf(task).multiprocessors);
        return generator.compile("gemm_pair", {{blocks, 1, 1}, 128 * (mForm.warpGroups + 1), sharedBytes});
    }

    RowMapper mapperAt(Shapes shapes) const { return {mFirst, shapes, mForm.rows(), mFirst.stepBytes()}; }

    PackedWeights firstWeights() const { return mFirst.packed(firstTile(), mFirst.packing()); }

    PackedWeights secondWeights() const {
        int const bytes = mSecond.elementBytes();
        return mSecond.packed(secondTile(), packingForHeldRows(mFirst.columns(), bytes, kChunkColumns * bytes));
    }

private:
    bool givesFirst() const { return mFirst.task.outputs.size() > 1; }
    Dim rowTiles() const { return ceilDiv(mFirst.rows(), mForm.rows()); }
    int64_t chunks() const { return mFirst.columnTiles(kChunkColumns); }
    int secondColumns() const { return static_cast<int>(roundUp(std::min<int64_t>(mSecond.columns(), INT16_MAX), 32)); }
    int64_t depthBytes() const { return roundUp(mFirst.channels() * mFirst.elementBytes(), 32); }
    /// All its operands are loaded ahead, whatever registers that takes.
    WarpTile firstTile() const { return {1, kChunkColumns, INT16_MAX}; }
    WarpTile secondTile() const { return {1, secondColumns(), mForm.consumerRegisters}; }

    int64_t rowsBytes() const { return mForm.rows() * mFirst.steps() * mFirst.stepBytes(); }
    int64_t chunkBytes() const {
        return kChunkColumns *
               (mFirst.steps() * mFirst.stepBytes() + int64_t{secondColumns()} * mSecond.elementBytes());
    }
    int64_t fixedBytes() const {
        return kBarrierBytes + columnOperandBytes(mFirst, firstTile(), chunks() * kChunkColumns) +
               columnOperandBytes(mSecond, secondTile(), secondColumns());
    }
    int64_t roomBytes() const { return propertiesOf(mFirst.task).sharedBytes - fixedBytes(); }
    /// The next tile's rows have room too, unless a block has only one tile or the weights need it.
    int64_t stages() const {
        bool const overlaps = optimumOf(rowTiles()) > propertiesOf(mFirst.task).multiprocessors &&
                              2 * rowsBytes() + 2 * chunkBytes() <= roomBytes();
        return std::min<int64_t>(
            {(roomBytes() - (overlaps ? 2 : 1) * rowsBytes()) / chunkBytes(), chunks(), kMostStages});
    }
    int64_t rowStages() const {
        return std::min<int64_t>((roomBytes() - stages() * chunkBytes()) / rowsBytes(), kMostRowStages);
    }

    /// a.allPixels(), a.keptPixels() and a.pixelSteps(), and a.y() where that lacks some rows.
    void addThinning(Generator& generator) const {
        Ints steps = mFirst.task.as<ops::ProductPair>().firstSteps;
        auto const pixelsOf = [&](Space const& space) {
            return steps.empty() ? Shape{space.length(0)} : permuted(space.shape, space.groups[0]);
        };
        Space kept = mFirst.space;
        if (!steps.empty() && mFirst.task.output(1).shape() != kept.shape) {
            kept.shape = mFirst.task.output(1).shape();
            generator.view("y", outputOf(mFirst.task, 1), kept);
        }
        generator.sizes("allPixels", pixelsOf(mFirst.space));
        generator.sizes("keptPixels", pixelsOf(kept));
        steps.insert(steps.begin(), 1);
        generator.sizes("pixelSteps", toShape(steps));
    }

    /// a.prefetch()(row, column) has L2 fetch the first epilogue's operands that differ from row to row.
    void addPrefetch(Generator& generator) const {
        generator.define("#include \"tma.cuh\"");
        std::string requests;
        for (size_t number = 0; Operand const& operand : mFirst.operands()) {
            if (variesAlong(operand, mFirst.space, 0)) {
                requests += text("prefetchToL2(epilogueOperand", number, "().address(row, column)); ");
            }
            ++number;
        }
        generator.method("prefetch", text("[this](Index row, Index column) { ", requests, "}"));
    }

    double microseconds() const {
        // See "Fitting the estimates" in cuda-kernels.md. The rate is of a row's bytes times its columns.
        constexpr double kMultipliedBytes = 7.0e6;
        constexpr double kMemoryEfficiency = 0.85;
        constexpr double kLatency = 2;
        Task const& task = mFirst.task;
        int64_t const rows = mForm.rows() * ceilDiv(optimumOf(rowTiles()), propertiesOf(task).multiprocessors).value;
        double const working = static_cast<double>(rows * chunks() * chunkBytes()) / kMultipliedBytes +
                               programMicroseconds(mFirst.epilogue, rows * chunks() * kChunkColumns) +
                               programMicroseconds(mSecond.epilogue, rows * secondColumns());
        return kLatency + std::max(working, task.estimate(0, kMemoryEfficiency));
    }

    TiledProduct mFirst;
    /// Only its weights, its epilogue and its result.
    Product mSecond;
    Form mForm;
    /// The graph's type of the first result.
    Type mMiddle;
    /// Whether input 0 must be made dense first.
    bool mIsConverted;
};

class PairKernel final : public DispatchKernel {
public:
    explicit PairKernel(Pair pair)
        : DispatchKernel({pair.compile()}, {pair.firstWeights(), pair.secondWeights()}), mPair(std::move(pair)) {}

    Launcher configure(Shapes shapes, Site /*site*/) const override {
        return [launch = launchAt(shapes), mapper = mPair.mapperAt(shapes), second = weights(1)](Run run) {
            launch(run, mapper.mapAt(run.in()), second);
        };
    }

private:
    /// Its task has ended by the time of configure().
    Pair mPair;
};

std::vector<Pair> pairsOf(Task const& task) {
    std::vector<Pair> pairs;
    if (std::optional<Product> const first = firstProductOf(task)) {
        for (Form const& form : kForms) {
            pairs.emplace_back(*first, form);
        }
    }
    std::erase_if(pairs, [](Pair const& pair) { return !pair.fits(); });
    return pairs;
}

KILN_REGISTER(registry) {
    addTactic<ops::ProductPair>(
        registry,
        [](Task const& task, std::string const& variant) -> KernelPtr {
            return std::make_unique<PairKernel>(named(pairsOf(task), variant));
        },
        [](Task const& task) { return offersOf(pairsOf(task)); });
}

} // namespace
} // namespace kiln::cuda
