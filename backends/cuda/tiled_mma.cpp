// The tilings of gemm_mma.cuh.
#include "backends/cuda/tiled.h"

namespace kiln::cuda {
namespace {

/// See the kernel for the terms. Variants are named after these numbers, so a row may go but must not change.
struct Form {
    WarpTile warp;
    int warpsDown;
    int warpsAcross;
    int stages;
    int splits = 1;

    int rows() const { return 16 * warp.slabs * warpsDown; }
    int columns() const { return warp.columns * warpsAcross; }
};

/// All fit the 99 KB of the smallest GPUs, except the first in FP32.
constexpr Form kForms[] = {
    {.warp = {.slabs = 4, .columns = 64, .registers = 255}, .warpsDown = 2, .warpsAcross = 2, .stages = 3},
    {.warp = {.slabs = 2, .columns = 64, .registers = 168}, .warpsDown = 4, .warpsAcross = 1, .stages = 3},
    {.warp = {.slabs = 2, .columns = 32, .registers = 128}, .warpsDown = 2, .warpsAcross = 2, .stages = 4},
    {.warp = {.slabs = 1, .columns = 32, .registers = 128}, .warpsDown = 4, .warpsAcross = 1, .stages = 4},
    {.warp = {.slabs = 1, .columns = 32, .registers = 128}, .warpsDown = 4, .warpsAcross = 1, .stages = 4, .splits = 4},
};

Dim rowTiles(TiledProduct const& product, Form const& form) { return ceilDiv(product.rows(), form.rows()); }
Dim tilesOf(TiledProduct const& product, Form const& form) {
    return rowTiles(product, form) * product.columnTiles(form.columns());
}

/// The sums of a split product, which follow the unfolded image in the workspace.
Operand partsOf(TiledProduct const& product, Form const& form) {
    Dim const count = form.splits > 1 ? tilesOf(product, form) * (form.splits * form.rows() * form.columns()) : 0;
    return scratch(accumulatorFor(product.element), {count}, floorDiv(product.unfoldedBytes, 4));
}

Dim workspaceBytes(TiledProduct const& product, Form const& form) {
    return product.unfoldedBytes + partsOf(product, form).shape[0] * 4;
}

uint32_t sharedBytesOf(TiledProduct const& product, Form const& form) {
    return form.stages * (form.rows() + product.panels() * form.columns()) * product.stepBytes();
}

Dispatch compile(TiledProduct const& product, Form const& form, bool addsParts) {
    Generator generator(product.task, workspaceBytes(product, form));
    product.addTiles(generator, form.warp, rowTiles(product, form), form.columns(), product.prefersRowsFirst());
    generator.constant("kWarpsDown", form.warpsDown);
    generator.constant("kWarpsAcross", form.warpsAcross);
    generator.constant("kStages", form.stages);
    generator.constant("kSplits", form.splits);
    generator.constant("kAddsParts", addsParts);
    generator.tensor("x", product.image);
    generator.tensor("parts", partsOf(product, form));
    return generator.compile("gemm_mma", {{tilesOf(product, form), addsParts ? 1 : form.splits, 1},
                                          32 * form.warpsDown * form.warpsAcross,
                                          addsParts ? 0 : sharedBytesOf(product, form)});
}

KernelPtr create(TiledProduct const& product, Form const& form) {
    std::vector<Dispatch> dispatches = product.firstDispatches;
    dispatches.push_back(compile(product, form, false));
    if (form.splits > 1) {
        dispatches.push_back(compile(product, form, true));
    }
    return kernelOf(std::move(dispatches), product.packed(form.warp, product.packing()));
}

Tiling tilingOf(TiledProduct const& product, Form const& form) {
    int64_t const multiprocessors = propertiesOf(product.task).multiprocessors;
    int64_t const blocks = optimumOf(tilesOf(product, form)) * form.splits;
    auto const blockSteps = static_cast<double>(ceilDiv(blocks, multiprocessors).value * multiprocessors *
                                                ceilDiv(product.steps(), form.splits).value);
    // See "Fitting the estimates" in cuda-kernels.md. Small tiles wait for their operands, so each row and column
    // counts as more sums. A step's bytes stand for its operations: 8-bit ones take half as long.
    constexpr int kSumsPerOperand = 48;
    constexpr double kEfficiency = 0.6;
    double const area = form.rows() * form.columns() + kSumsPerOperand * (form.rows() + form.columns());
    double const microseconds =
        product.task.estimate(blockSteps * area * product.panels() * product.stepBytes(), kEfficiency) +
        product.task.device->traits().launchMicroseconds * (form.splits > 1 ? 2 : 1);
    bool const isPlausible = form.splits > 1 ? product.steps() >= 3 * form.splits && blocks <= 3 * multiprocessors
                                             : form.columns() == 32 || 2 * blocks >= multiprocessors;
    return {text("mma-", form.rows(), "x", form.columns(), form.splits > 1 ? text("-split", form.splits) : ""),
            microseconds,
            isPlausible && product.fills(form.rows(), form.columns()),
            workspaceBytes(product, form),
            form.warp,
            [&form](TiledProduct const& tiled) { return create(tiled, form); }};
}

} // namespace

std::vector<Tiling> mmaTilings(TiledProduct const& product) {
    std::vector<Tiling> tilings;
    for (Form const& form : kForms) {
        if (sharedBytesOf(product, form) <= propertiesOf(product.task).sharedBytes) {
            tilings.push_back(tilingOf(product, form));
        }
    }
    return tilings;
}

} // namespace kiln::cuda
