// Convolutions with narrow groups, by gemm_grouped.cuh.
#include "backends/cuda/product.h"

#include <kiln/ops/window.h>

#include <numeric>

namespace kiln::cuda {
namespace {

constexpr int kStepBytes = 32;
constexpr int kChunkChannels = 8;
constexpr int kMostColumns = 64;
/// The kernel unrolls its depth, so this limits its length: a block's steps times its columns.
constexpr int64_t kMostStepColumns = 2560;

/// Variants are named after these numbers, so a row may go but must not change.
struct Form {
    int warps;
    int slabs;

    int pixels() const { return 16 * warps * slabs; }
    std::string variant() const { return text(warps, "x", 16 * slabs); }
};

constexpr Form kForms[] = {
    {.warps = 4, .slabs = 1},
    {.warps = 4, .slabs = 2},
    {.warps = 7, .slabs = 2},
    {.warps = 4, .slabs = 4},
};

class GroupedConv {
public:
    GroupedConv(Product product, Form const& form) : mProduct(std::move(product)), mForm(form) {}

    /// Also chooses the box.
    bool fits() {
        bool const hasUnits = hasHalves()
                                  ? mProduct.groupColumns() == 4 && mProduct.groups % 2 == 0
                                  : mProduct.channels() % kChunkChannels == 0 && mProduct.groupColumns() % 8 == 0;
        if (mProduct.groups == 1 || mProduct.elementBytes() != 2 || !hasUnits || columns() > kMostColumns ||
            steps() * columns() > kMostStepColumns || sizeOf(mProduct.task.outputs[0].type) > 4) {
            return false;
        }
        Ints box(mProduct.pixels.size(), 1);
        tryBoxes(box, box.size(), mForm.pixels());
        return !mBox.empty();
    }

    std::string variant() const { return mForm.variant(); }

    Proposal offer() const {
        Proposal proposal = mProduct.propose();
        if (!mProduct.liesWell()) {
            proposal.inputs[0] = {mProduct.element, Layout::kChannelsLast};
        }
        proposal.variant = variant();
        proposal.microseconds = microsecondsWith(mBox);
        proposal.packing = weights().form();
        return proposal;
    }

    KernelPtr create() const {
        Generator generator(mProduct.task);
        mProduct.addTile(generator, warpTile(), mProduct.columns() % columns() == 0, packing());
        generator.constant("kHasHalves", hasHalves());
        generator.constant("kUnitChunks", unitChunks());
        generator.constant("kUnitColumns", unitColumns());
        generator.constant("kDepthChunks", depthChunks());
        generator.constant("kColumnTiles", columnTiles());
        generator.constant("kPixelBytes", pixelBytes());
        generator.constant("kBoxPixels", pixelsOf(mBox));
        generator.constant("kPatchPixels", pixelsOf(patchOf(mBox)));
        generator.sizes("box", toShape(mBox));
        generator.sizes("patch", toShape(patchOf(mBox)));
        Shape boxes;
        for (size_t axis = 0; axis < mBox.size(); ++axis) {
            boxes.push_back(ceilDiv(mProduct.pixels[axis], mBox[axis]));
        }
        generator.sizes("boxes", boxes);
        generator.tensor("x", mProduct.image);
        Grid const grid{
            {volume(boxes) * columnTiles(), 1, 1}, 32 * mForm.warps, static_cast<uint32_t>(sharedBytes(mBox))};
        return kernelOf({generator.compile("gemm_grouped", grid)}, weights());
    }

private:
    static int64_t pixelsOf(Ints const& box) {
        return std::reduce(box.begin(), box.end(), int64_t{1}, std::multiplies());
    }

    bool hasHalves() const { return mProduct.channels() == 4; }
    int64_t unitChunks() const { return hasHalves() ? 1 : mProduct.channels() / kChunkChannels; }
    int64_t unitColumns() const { return hasHalves() ? 8 : mProduct.groupColumns(); }
    int64_t depthChunks() const { return mProduct.taps() * unitChunks(); }
    int64_t steps() const { return (depthChunks() + 1) / 2; }
    /// Of a block.
    int64_t columns() const { return std::max<int64_t>(std::lcm(unitColumns(), 16), 32); }
    int64_t columnTiles() const { return ceilDiv(mProduct.columns(), columns()).value; }
    int64_t pixelChunks() const { return columns() / unitColumns() * unitChunks(); }
    /// An odd number of chunks spreads neighbouring pixels over the banks.
    int64_t pixelBytes() const { return (pixelChunks() | 1) * kVectorBytes; }
    int64_t weightsBytes() const { return steps() * columns() * kStepBytes; }
    int64_t sharedBytes(Ints const& box) const { return weightsBytes() + pixelsOf(patchOf(box)) * pixelBytes(); }

    Ints patchOf(Ints box) const {
        for (size_t axis = 0; axis < mProduct.window.size(); ++axis) {
            box[axis + 1] = (box[axis + 1] - 1) * mProduct.strides[axis] +
                            (mProduct.window[axis] - 1) * mProduct.dilations[axis] + 1;
        }
        return box;
    }

    int64_t lengthOf(size_t axis) const { return std::max<int64_t>(optimumOf(mProduct.pixels[axis]), 1); }

    /// Tries the even shares of the first `axes` axes, within `room` pixels.
    void tryBoxes(Ints& box, size_t axes, int64_t room) {
        if (axes == 0) {
            // Two blocks must fit, so that one multiplies while the other waits.
            if (2 * sharedBytes(box) < propertiesOf(mProduct.task).sharedBytes &&
                (mBox.empty() || microsecondsWith(box) < microsecondsWith(mBox))) {
                mBox = box;
            }
            return;
        }
        int64_t const length = lengthOf(axes - 1);
        for (int64_t size = std::min(length, room); size > 0; --size) {
            box[axes - 1] = size = ceilDiv(length, ceilDiv(length, size)).value;
            tryBoxes(box, axes - 1, room / size);
        }
    }

    double microsecondsWith(Ints const& box) const {
        // See "Fitting the estimates" in cuda-kernels.md. The rates are those of one multiprocessor in a microsecond.
        constexpr double kLoadedBytes = 6e4;
        constexpr double kSharedBytes = 1.5e5;
        constexpr double kMemoryEfficiency = 0.8;
        int64_t blocks = columnTiles();
        for (size_t axis = 0; axis < box.size(); ++axis) {
            blocks *= ceilDiv(lengthOf(axis), box[axis]).value;
        }
        int64_t const warps = ceilDiv(pixelsOf(box), 16 * mForm.slabs).value;
        int64_t const read =
            warps * (weightsBytes() + 16 * mForm.slabs * steps() * kStepBytes * columns() / unitColumns());
        double const block =
            static_cast<double>(sharedBytes(box)) / kLoadedBytes + static_cast<double>(read) / kSharedBytes;
        double const working = block * (1 + static_cast<double>(blocks) / propertiesOf(mProduct.task).multiprocessors);
        return std::hypot(working, mProduct.task.estimate(0, kMemoryEfficiency));
    }

    WarpTile warpTile() const {
        return {.slabs = mForm.slabs, .columns = static_cast<int>(columns()), .registers = 128, .longestRun = 4};
    }

    /// Both groups of a unit with halves get their weights twice, and the kernel clears one copy.
    Packing packing() const {
        Packing packing{"grouped", static_cast<int>(columns()), kStepBytes};
        int64_t const tapDepth = unitChunks() * kChunkChannels;
        for (int64_t index = 0; index < 2 * steps() * kChunkChannels; ++index) {
            int64_t const tap = index / tapDepth;
            packing.depth.push_back(tap < mProduct.taps() ? index % mProduct.channels() * mProduct.taps() + tap : -1);
        }
        return packing;
    }

    /// The columns stay in their order, side by side.
    PackedWeights weights() const {
        PackedWeights packed = mProduct.packed(warpTile(), packing());
        packed.matrix.groups = 1;
        packed.run = 2;
        return packed;
    }

    Product mProduct;
    Form mForm;
    /// Pixels of the output, by [N, spatial...].
    Ints mBox;
};

std::vector<GroupedConv> waysOf(Task const& task) {
    std::vector<GroupedConv> ways;
    if (std::optional<Product> const product = Product::of(task); product && task.input(1).isConstant()) {
        for (Form const& form : kForms) {
            if (GroupedConv conv(*product, form); conv.fits()) {
                ways.push_back(std::move(conv));
            }
        }
    }
    return ways;
}

KILN_REGISTER(registry) {
    auto const offer = [](Task const& task) { return offersOf(waysOf(task)); };
    auto const create = [](Task const& task, std::string const& variant) {
        return named(waysOf(task), variant).create();
    };
    addTactic<ops::Conv>(registry, create, offer, ".grouped");
}

} // namespace
} // namespace kiln::cuda
