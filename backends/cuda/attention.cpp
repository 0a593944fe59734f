// The tactic over kernels/cuda/attention.cuh. Its variants are tilings.
#include "backends/cuda/attention_node.h"

#include <kiln/ops/repeated_mask.h>

namespace kiln::cuda {
namespace {

/// What multiplies: kernels/cuda has an attention_<name>.cuh for each.
struct Products {
    char const* name;
    char const* structure;
    /// Value columns are padded to a multiple of this.
    int columns;
    /// Of the device's peak, with the GPU full: see "Fitting the estimates" in cuda-kernels.md.
    double efficiency;
};

constexpr Products kFma{.name = "fma", .structure = "FmaProducts", .columns = 16, .efficiency = 0.025};
constexpr Products kFloat{.name = "float", .structure = "FloatProducts", .columns = 16, .efficiency = 0.04};
constexpr Products kMma{.name = "mma", .structure = "MmaProducts", .columns = 16, .efficiency = 0.3};
constexpr Products kWgmma{.name = "wgmma", .structure = "WgmmaProducts", .columns = 64, .efficiency = 0.4};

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
    {.products = &kFma, .queryWarps = 1, .keyWarps = 4, .warpKeys = 16, .stages = 2},
    {.products = &kFma, .queryWarps = 2, .keyWarps = 1, .warpKeys = 16, .stages = 2},
    {.products = &kFma, .queryWarps = 4, .keyWarps = 1, .warpKeys = 32, .stages = 2},
    {.products = &kMma, .queryWarps = 1, .keyWarps = 4, .warpKeys = 32, .stages = 2},
    {.products = &kMma, .queryWarps = 2, .keyWarps = 4, .warpKeys = 64, .stages = 2},
    {.products = &kMma, .queryWarps = 4, .keyWarps = 1, .warpKeys = 32, .stages = 2},
    {.products = &kMma, .queryWarps = 4, .keyWarps = 1, .warpKeys = 64, .stages = 2},
    {.products = &kWgmma, .queryWarps = 4, .keyWarps = 1, .warpKeys = 64, .stages = 2},
    {.products = &kWgmma, .queryWarps = 4, .keyWarps = 1, .warpKeys = 64, .stages = 3},
    {.products = &kWgmma, .queryWarps = 4, .keyWarps = 2, .warpKeys = 64, .stages = 2},
    {.products = &kWgmma, .queryWarps = 8, .keyWarps = 1, .warpKeys = 64, .stages = 4},
    {.products = &kFloat, .queryWarps = 1, .keyWarps = 4, .warpKeys = 16, .stages = 2},
    {.products = &kFloat, .queryWarps = 4, .keyWarps = 1, .warpKeys = 32, .stages = 2},
    {.products = &kFloat, .queryWarps = 8, .keyWarps = 1, .warpKeys = 32, .stages = 2},
};

/// A node's sizes under one tiling.
struct Tiled : HeadSizes {
    Tiled(Task const& task, Tiling const& tiling, Type type)
        : HeadSizes(task, type, tiling.products->columns),
          blocks(task.input().dim(0) * task.input().dim(2) * ceilDiv(task.input().dim(1), tiling.queries())),
          sharedBytes(tiling.queries() * std::max(headRowBytes, valueRowBytes) +
                      tiling.stages * tiling.keys() * (headRowBytes + valueRowBytes)) {}

    Dim blocks;
    int64_t sharedBytes;
};

bool suits(Task const& task, Tiling const& tiling, Type type) {
    Properties const& gpu = propertiesOf(task);
    Tiled const tiled(task, tiling, type);
    return (tiling.products == &kFma || tiling.products == &kFloat) == (type == Type::kFloat32) &&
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
    DeviceTraits const traits = task.device->traits();
    double const multiplying =
        flops / traits.flopsPerMicrosecond /
        (tiling.products->efficiency * busy * reuse * (task.as<ops::Attention>().causal ? 2 : 1));
    // At short lengths a warp's start and end count most, and twice if it then merges with others. Fitted to an H100.
    constexpr double kWarpMicroseconds = 0.07;
    constexpr double kUnhidden = 0.1;
    double const working =
        multiplying + warps / propertiesOf(task).multiprocessors * kWarpMicroseconds * (tiling.keyWarps > 1 ? 2 : 1);
    double const memory = task.estimate(0) - traits.launchMicroseconds;
    return traits.launchMicroseconds + std::max(working, memory) + kUnhidden * std::min(working, memory);
}

class AttentionTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        std::optional<Proposal> proposal = proposeAttention(task);
        Type const type = multipliedType(task);
        Proposals proposals;
        for (Tiling const& tiling : kTilings) {
            if (proposal && suits(task, tiling, type)) {
                proposal->variant = tiling.variant();
                proposal->microseconds = estimate(task, tiling, type);
                proposals.push_back(*proposal);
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
        Tiled const tiled(task, *tiling, type);
        Generator generator(task);
        addAttention(generator, tiled);
        generator.constant("kCorrects", !task.allowsTf32);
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
};

} // namespace

KILN_REGISTER(registry) {
    for (char const* const op : {ops::Attention::op(), ops::RepeatedMaskAttention::op()}) {
        registry.addTactic<AttentionTactic>(text("cuda.", op), op, "cuda");
    }
}

} // namespace kiln::cuda
