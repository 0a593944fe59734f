#include "backends/cuda/bottleneck_node.h"

#include "backends/cuda/window.h"

#include <kiln/sdk/shared_weights.h>

namespace kiln::cuda {
namespace {

constexpr int kSlabChannels = BottleneckNode::kSlabChannels;
constexpr int kStepBytes = BottleneckNode::kStepBytes;
constexpr int kWordBytes = BottleneckNode::kWordBytes;
/// Of the first weights, which a warp keeps in its registers.
constexpr int64_t kMostSteps = 16;
constexpr int64_t kMostWarps = 16;

Type resultOf(Program const& epilogue, Value weights) {
    return !epilogue.empty() ? epilogue.back().type : sizeOf(weights.type()) == 1 ? Type::kFloat32 : weights.type();
}

bool isNarrow(Type type) { return sizeOf(type) == 2 || type == Type::kInt8 || type == Type::kUInt8; }

bool canWiden(BottleneckNode const& node) {
    return isNarrow(node.first.element) && node.task.input(1).isConstant() && node.steps() <= kMostSteps &&
           node.depthBytes() % kWordBytes == 0 && node.block.groups % 2 == 0;
}

bool canFilter(BottleneckNode const& node) {
    Type const type = node.taps.type();
    return node.taps.isConstant() && (node.window() == 3 || node.window() == 5) && node.taps.dim(3) == node.window() &&
           node.block.dilations == Ints{1, 1} && node.stride() <= 2 && node.block.strides[1] == node.stride() &&
           (node.hasByteWindow() || type == Type::kFloat32 || sizeOf(type) == 2);
}

bool canProject(BottleneckNode const& node) {
    return node.projectingWeights().isConstant() && node.projectingWeights().count() != 0 && isNarrow(node.middle()) &&
           node.columns() % 2 == 0 && node.slabs() <= kMostWarps;
}

PackedWeights packed(Value weights, Type element, Packing packing) {
    constexpr int kUnpermuted = 2;
    return {{weights, toInt(weights.dim(0)), toInt(weights.dim(1)), 1},
            sizeOf(element) == 1 ? weights.type() : element,
            std::move(packing),
            kUnpermuted,
            1};
}

/// A lane gives the tensor cores 4 bytes of each 16, and loads those of a step at once.
PackedWeights firstWeightsOf(BottleneckNode const& node) {
    Packing packing{"bottleneck", kSlabChannels, kStepBytes};
    for (int64_t place = 0; place < node.steps() * kStepBytes; place += node.first.elementBytes()) {
        int64_t const byte = place / 32 * 32 + place % 8 / 4 * 16 + place % 32 / 8 * 4 + place % 4;
        int64_t const depth = byte / node.first.elementBytes();
        packing.depth.push_back(depth < node.first.channels() ? depth : -1);
    }
    return packed(node.task.input(1), node.first.element, std::move(packing));
}

PackedWeights lastWeightsOf(BottleneckNode const& node) {
    Packing packing{"projection", 8, kStepBytes, axesBetween(0, node.block.groups)};
    packing.depth.resize(node.projectionSteps() * kStepBytes / sizeOf(node.middle()), -1);
    return packed(node.projectingWeights(), node.middle(), std::move(packing));
}

std::string tapsFormOf(BottleneckNode const& node) { return text("cuda.bottleneck taps ", node.stride()); }

/// As bottleneck_window.cuh reads them.
WeightLoader tapsLoaderOf(BottleneckNode const& node) {
    return [taps = node.taps, form = tapsFormOf(node), side = node.window(), step = node.stride(),
            words = node.tapWords(), slabs = node.slabs()](Site site) {
        return shareWeights(site, taps, form, [&] {
            std::vector<uint32_t> packed(slabs * side * words * kSlabChannels);
            for (int64_t from = 0; from < toInt(taps.count()); ++from) {
                int64_t const channel = from / (side * side);
                int64_t const line = channel / kSlabChannels * side + from / side % side;
                int64_t const tap = from % side;
                auto const word = [&](int64_t number) -> uint32_t& {
                    return packed[(line * words + number) * kSlabChannels + channel % kSlabChannels];
                };
                if (taps.type() == Type::kInt8) {
                    int64_t const byte = tap < kWordBytes ? tap : tap - step;
                    word(tap / kWordBytes) |= uint32_t{static_cast<uint8_t>(taps.integer(from))} << (8 * byte);
                } else {
                    word(tap) = bitCast<uint32_t>(static_cast<float>(taps.real(from)));
                }
            }
            return site.upload(packed.data(), packed.size() * sizeof(uint32_t));
        });
    };
}

} // namespace

std::optional<BottleneckNode> BottleneckNode::of(Task const& task) {
    auto const block = task.as<ops::InvertedBottleneck>();
    Shape wide = task.input().shape();
    wide[1] = block.groups;
    std::optional<Product> const first =
        wide.size() == 4 ? Product::of(task, ops::Conv{{1, 1}, {1, 1}, {0, 0}, {0, 0}}, wide) : std::nullopt;
    if (!first) {
        return std::nullopt;
    }
    BottleneckNode const node{task, block, *first, task.input(block.depthwiseWeights())};
    return canWiden(node) && canFilter(node) && (!block.projects || canProject(node)) ? std::optional(node)
                                                                                      : std::nullopt;
}

int BottleneckNode::pieceBytes() const {
    int const width = contiguousWidth(first.image, channelSpace(first.image.shape));
    return widthDividing(first.channels(), std::min(width, vectorWidth(first.element))) * first.elementBytes();
}

Type BottleneckNode::widenedType() const { return resultOf(block.widening, task.input(1)); }

Type BottleneckNode::filteredType() const { return resultOf(block.epilogue, taps); }

Type BottleneckNode::middle() const {
    return projectingWeights().type() == Type::kInt8 ? filteredType() : multipliedType(task, block.projectingWeights());
}

int64_t BottleneckNode::projectionSteps() const {
    return ceilDiv(block.groups * static_cast<int64_t>(sizeOf(middle())), kStepBytes).value;
}

std::vector<WeightLoader> BottleneckNode::loaders() const {
    std::vector<WeightLoader> all{firstWeightsOf(*this), tapsLoaderOf(*this)};
    if (block.projects) {
        all.emplace_back(lastWeightsOf(*this));
    }
    return all;
}

std::string BottleneckNode::packing() const {
    return firstWeightsOf(*this).form() + tapsFormOf(*this) + (block.projects ? lastWeightsOf(*this).form() : "");
}

} // namespace kiln::cuda
