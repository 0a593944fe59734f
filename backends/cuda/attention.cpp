// The tactic over kernels/cuda/attention.cuh. Its variants are tilings.
#include "backends/cuda/tactic.h"

#include <kiln/ops/matmul.h>

#include <charconv>

namespace kiln::cuda {
namespace {

constexpr size_t kMask = 3;
/// Beyond this, a warp's sums no longer fit its registers.
constexpr int64_t kLargestHead = 256;

/// What multiplies: kernels/cuda has an attention_<name>.cuh for each.
struct Products {
    char const* name;
    char const* structure;
    /// Value columns are padded to a multiple of this.
    int columns;
    /// Of the device's peak, with the GPU full.
    double efficiency;
};

constexpr Products kFma{"fma", "FmaProducts", 16, 0.025};
constexpr Products kMma{"mma", "MmaProducts", 16, 0.3};
constexpr Products kWgmma{"wgmma", "WgmmaProducts", 64, 0.4};

struct Tiling {
    Products const* products;
    int queryWarps;
    int keyWarps;
    int warpKeys;
    int stages;

    int threads() const { return 32 * queryWarps * keyWarps; }
    int queries() const { return 16 * queryWarps; }
    int keys() const { return warpKeys * keyWarps; }
    /// "mma-64x32x2-s3": a block's queries, a warp's keys, the warps that share queries, and the stages.
    std::string variant() const {
        return text(products->name, "-", queries(), "x", warpKeys, "x", keyWarps, "-s", stages);
    }
};

// Plans name these, so rows are only ever added.
constexpr Tiling kTilings[] = {
    {&kFma, 1, 4, 16, 2},   {&kFma, 2, 1, 16, 2},   {&kFma, 4, 1, 32, 2},   {&kMma, 1, 4, 32, 2},
    {&kMma, 2, 4, 64, 2},   {&kMma, 4, 1, 32, 2},   {&kMma, 4, 1, 64, 2},   {&kWgmma, 4, 1, 64, 2},
    {&kWgmma, 4, 1, 64, 3}, {&kWgmma, 4, 2, 64, 2}, {&kWgmma, 8, 1, 64, 4},
};

/// A node's sizes under one tiling.
struct Tiled {
    Tiled(Task const& task, Tiling const& tiling, Type type)
        : headColumns(roundUp(toInt(task.input(0).dim(3)), 16)),
          valueColumns(roundUp(toInt(task.input(2).dim(3)), tiling.products->columns)),
          blocks(task.input().dim(0) * task.input().dim(2) * ceilDiv(task.input().dim(1), tiling.queries())) {
        auto const elementBytes = static_cast<int64_t>(sizeOf(type));
        int64_t const headRow = roundUp(headColumns * elementBytes, 128);
        int64_t const valueRow = roundUp(valueColumns * elementBytes, 128);
        sharedBytes =
            tiling.queries() * std::max(headRow, valueRow) + tiling.stages * tiling.keys() * (headRow + valueRow);
    }

    int64_t headColumns;
    int64_t valueColumns;
    Dim blocks;
    int64_t sharedBytes;
};

bool suits(Task const& task, Tiling const& tiling, Type type) {
    Properties const& gpu = propertiesOf(task);
    Tiled const tiled(task, tiling, type);
    return (tiling.products == &kFma) == (type == Type::kFloat32) &&
           (tiling.products != &kWgmma || gpu.architecture == 90) && tiled.sharedBytes <= gpu.sharedBytes;
}

double estimate(Task const& task, Tiling const& tiling, Type type) {
    Tiled const tiled(task, tiling, type);
    auto const blocks = static_cast<double>(optimumOf(tiled.blocks));
    auto const keys = static_cast<double>(roundUp(optimumOf(task.input(1).dim(1)), 16));
    double const flops =
        2 * blocks * tiling.queries() * keys * static_cast<double>(tiled.headColumns + tiled.valueColumns);
    // A multiprocessor needs about eight warps to be busy, and small tiles read the keys more often.
    double const warps = std::max(blocks, 1.0) * tiling.queryWarps * tiling.keyWarps;
    double const busy = std::min(1.0, warps / (8.0 * propertiesOf(task).multiprocessors));
    double const reuse = tiling.queries() / (tiling.queries() + 16.0);
    return task.estimate(flops /
                         (tiling.products->efficiency * busy * reuse * (task.as<ops::Attention>().causal ? 2 : 1)));
}

bool isSupportedHead(Dim size) { return size.isConstant() && size.value > 0 && size.value <= kLargestHead; }

Space eachAxisOf(Shape shape) { return {std::move(shape), {{0}, {1}, {2}, {3}}}; }

void addOperands(Generator& generator, Task const& task) {
    bool aligned = true;
    for (size_t index = 0; index < kMask; ++index) {
        Operand const operand = inputOf(task, index);
        Space const space = eachAxisOf(operand.shape);
        int const chunk = vectorWidth(operand.type);
        aligned = aligned && isMultipleOf(operand.shape[3], chunk) && contiguousWidth(operand, space) >= chunk;
        generator.view(std::string(1, "qkv"[index]), operand, space);
    }
    generator.constant("kAligned", aligned);
    generator.view("y", outputOf(task), eachAxisOf(task.output().shape()));
    Program const epilogue = task.as<ops::Attention>().epilogue;
    generator.constant("kHasEpilogue", !epilogue.empty());
    generator.epilogue("epilogue", epilogue, task.inputs.size(), eachAxisOf(task.output().shape()));

    Shape const query = task.input(0).shape();
    Shape const key = task.input(1).shape();
    bool const hasMask = task.inputs.size() > kMask;
    // Without a mask the kernel never reads this view, but still names it.
    Operand const mask = hasMask ? inputOf(task, kMask) : scratch(Type::kFloat32, {});
    Space const scores = eachAxisOf({query[0], query[2], query[1], key[1]});
    generator.view("mask", mask, scores);
    generator.constant("kMaskRows", variesAlong(mask, scores, 2) ? 2 : 1);
    generator.constant("kHasMask", hasMask);
    generator.constant("kMaskWidth", widthDividing(key[1], 2));
    generator.size("batches", query[0]);
    generator.size("queries", query[1]);
    generator.size("heads", query[2]);
    generator.size("keys", key[1]);
    generator.size("headsPerGroup", floorDiv(query[2], key[2]));
}

class AttentionTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        auto const scale = static_cast<float>(task.as<ops::Attention>().scale);
        Type const type = multipliedType(task);
        if (type > Type::kBFloat16 || !std::isfinite(scale) || !isSupportedHead(task.input(0).dim(3)) ||
            !isSupportedHead(task.input(2).dim(3))) {
            return {};
        }
        Proposal proposal = task.propose(Layout::kStrided);
        for (size_t index = 0; index < kMask; ++index) {
            bool const readsInPlace = task.inputs[index].type == type && !task.input(index).isConstant();
            proposal.inputs[index] = {type, readsInPlace ? Layout::kStrided : Layout::kLinear};
        }
        if (task.inputs.size() > kMask && task.input(kMask).isConstant()) {
            // Narrowed, masks as different as -1e9 and -1e38 would become equal.
            proposal.inputs[kMask] = {task.input(kMask).type(), Layout::kLinear};
        }
        Proposals proposals;
        for (Tiling const& tiling : kTilings) {
            if (suits(task, tiling, type)) {
                proposal.variant = tiling.variant();
                proposal.microseconds = estimate(task, tiling, type);
                proposals.push_back(proposal);
            }
        }
        return proposals;
    }

    KernelPtr create(Task const& task, std::string const& variant) const override {
        Type const type = task.inputs[0].type;
        auto const* const tiling = std::ranges::find(kTilings, variant, &Tiling::variant);
        if (tiling == std::end(kTilings) || !suits(task, *tiling, type)) {
            fail("attention has no variant '", variant, "' for ", type, " heads of this size on this GPU");
        }
        auto const schema = task.as<ops::Attention>();
        Tiled const tiled(task, *tiling, type);
        Generator generator(task);
        addOperands(generator, task);
        generator.type("Element", type);
        generator.define(text("#define PTX_ELEMENT \"", type == Type::kBFloat16 ? "bf16" : "f16", "\""));
        generator.define(text("constexpr float kScale = ", hexadecimal(static_cast<float>(schema.scale)), ";"));
        generator.constant("kCausal", schema.causal);
        generator.constant("kZeroesNan", schema.zeroesNan);
        generator.constant("kZeroesMaskedRows", schema.zeroesMaskedRows);
        generator.constant("kMaskReplaces", schema.maskReplaces);
        generator.real("kReplacingMask", ops::kReplacingMask);
        generator.constant("kHeadSize", toInt(task.input(0).dim(3)));
        generator.constant("kValueSize", toInt(task.input(2).dim(3)));
        generator.constant("kHeadColumns", tiled.headColumns);
        generator.constant("kValueColumns", tiled.valueColumns);
        generator.constant("kQueryWarps", tiling->queryWarps);
        generator.constant("kKeyWarps", tiling->keyWarps);
        generator.constant("kWarpKeys", tiling->warpKeys);
        generator.constant("kStages", tiling->stages);
        generator.constant("kSharedBytes", tiled.sharedBytes);
        // Small heads get by with 128 registers a thread, which lets 512 threads share a multiprocessor.
        bool const sharesMultiprocessor = tiling->keyWarps == 1 && tiled.headColumns <= 64 && tiled.valueColumns <= 64;
        generator.constant("kResidentBlocks", sharesMultiprocessor ? 512 / tiling->threads() : 1);
        generator.define(text("#include \"attention_", tiling->products->name, ".cuh\""));
        generator.define(text("using Products = ", tiling->products->structure, ";"));
        Grid const grid{{tiled.blocks, 1, 1}, tiling->threads(), static_cast<uint32_t>(tiled.sharedBytes)};
        return kernelOf({generator.compile("attention", grid)});
    }

private:
    /// Exact in any locale, and unlike realLiteral() a constant expression.
    static std::string hexadecimal(float number) {
        char digits[32];
        char* const end = std::to_chars(digits, std::end(digits), std::abs(number), std::chars_format::hex).ptr;
        return text(number < 0 ? "-0x" : "0x", std::string(digits, end), "F");
    }
};

} // namespace

KILN_REGISTER(registry) { registry.addTactic<AttentionTactic>("cuda.attention", ops::Attention::op(), "cuda"); }

} // namespace kiln::cuda
