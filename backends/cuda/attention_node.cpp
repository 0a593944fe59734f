#include "backends/cuda/attention_node.h"

#include <kiln/ops/quantized_attention.h>
#include <kiln/ops/repeated_mask.h>

#include <charconv>

namespace kiln::cuda {
namespace {

/// Beyond this, a warp's sums no longer fit its registers.
constexpr int64_t kLargestHead = 256;

bool isSupportedHead(Dim size) { return size.isConstant() && size.value > 0 && size.value <= kLargestHead; }

Space eachAxisOf(Shape shape) { return {std::move(shape), {{0}, {1}, {2}, {3}}}; }

/// Exact in any locale, and unlike realLiteral() a constant expression.
std::string hexadecimal(float number) {
    char digits[32];
    char* const end = std::to_chars(digits, std::end(digits), std::abs(number), std::chars_format::hex).ptr;
    return text(number < 0 ? "-0x" : "0x", std::string(digits, end), "F");
}

} // namespace

HeadSizes::HeadSizes(Task const& task, Type type, int columnMultiple)
    : headColumns(roundUp(toInt(task.input(0).dim(3)), sizeOf(type) == 1 ? 32 : 16)),
      valueColumns(roundUp(toInt(task.input(2).dim(3)), columnMultiple)),
      headRowBytes(roundUp(headColumns * static_cast<int64_t>(sizeOf(type)), 128)),
      valueRowBytes(roundUp(valueColumns * std::max<int64_t>(sizeOf(type), 2), 128)) {}

std::optional<Proposal> proposeAttention(Task const& task) {
    auto const scale = static_cast<float>(task.as<ops::Attention>().scale);
    Type const type = multipliedType(task);
    if ((type > Type::kBFloat16 && !task.self().is<ops::QuantizedAttention>()) || !std::isfinite(scale) ||
        !isSupportedHead(task.input(0).dim(3)) || !isSupportedHead(task.input(2).dim(3))) {
        return {};
    }
    Proposal proposal = task.propose(Layout::kStrided);
    for (size_t index = 0; index < kAttentionMask; ++index) {
        bool const readsInPlace = task.inputs[index].type == type && !task.input(index).isConstant();
        proposal.inputs[index] = {type, readsInPlace ? Layout::kStrided : Layout::kLinear};
    }
    if (task.inputs.size() > kAttentionMask && task.input(kAttentionMask).isConstant()) {
        // Narrowed, masks as different as -1e9 and -1e38 would become equal.
        proposal.inputs[kAttentionMask] = {task.input(kAttentionMask).type(), Layout::kLinear};
    }
    return proposal;
}

bool hasAlignedRows(Operand const& operand) {
    int const chunk = vectorWidth(operand.type);
    return isMultipleOf(operand.shape[3], chunk) && contiguousWidth(operand, eachAxisOf(operand.shape)) >= chunk;
}

Space scoreSpace(Task const& task) {
    Shape const query = task.input(0).shape();
    return eachAxisOf({query[0], query[2], query[1], task.input(1).dim(1)});
}

void addMask(Generator& generator) {
    Task const& task = generator.task();
    bool const hasMask = task.inputs.size() > kAttentionMask;
    // Without a mask the kernel never reads this view, but still names it.
    Operand const mask = hasMask ? inputOf(task, kAttentionMask) : scratch(Type::kFloat32, {});
    Space const scores = scoreSpace(task);
    Space masked = scores;
    if (task.self().is<ops::RepeatedMaskAttention>()) {
        masked.shape[0] = mask.shape[0];
        masked.shape.insert(masked.shape.begin(), floorDiv(scores.shape[0], mask.shape[0]));
        masked.groups = {{0, 1}, {2}, {3}, {4}};
    }
    generator.view("mask", mask, masked);
    generator.constant("kMaskRows", variesAlong(mask, masked, 2) ? 2 : 1);
    generator.constant("kHasMask", hasMask);
    generator.constant("kMaskWidth", widthDividing(scores.shape[3], 2));
    generator.constant("kCausal", task.as<ops::Attention>().causal);
    generator.size("batches", scores.shape[0]);
    generator.size("heads", scores.shape[1]);
    generator.size("queries", scores.shape[2]);
    generator.size("keys", scores.shape[3]);
}

void addAttention(Generator& generator, HeadSizes const& sizes) {
    Task const& task = generator.task();
    auto const schema = task.as<ops::Attention>();
    Type const type = task.inputs[0].type;
    std::vector<Operand> const operands = inputsOf(task, kAttentionMask);
    for (size_t index = 0; index < kAttentionMask; ++index) {
        generator.view(std::string(1, "qkv"[index]), operands[index], eachAxisOf(operands[index].shape));
    }
    generator.constant("kAligned", std::ranges::all_of(operands, hasAlignedRows));
    generator.view("y", outputOf(task), eachAxisOf(task.output().shape()));
    generator.constant("kHasEpilogue", !schema.epilogue.empty());
    generator.epilogue("epilogue", schema.epilogue, task.inputs.size(), eachAxisOf(task.output().shape()));
    addMask(generator);
    generator.size("headsPerGroup", floorDiv(task.input(0).dim(2), task.input(1).dim(2)));
    generator.type("Element", type);
    generator.define(text("#define PTX_ELEMENT \"", type == Type::kBFloat16 ? "bf16" : "f16", "\""));
    generator.define(text("constexpr float kScale = ", hexadecimal(static_cast<float>(schema.scale)), ";"));
    generator.constant("kZeroesNan", schema.zeroesNan);
    generator.constant("kZeroesMaskedRows", schema.zeroesMaskedRows);
    generator.constant("kMaskReplaces", schema.maskReplaces);
    generator.real("kReplacingMask", ops::kReplacingMask);
    generator.constant("kHeadSize", toInt(task.input(0).dim(3)));
    generator.constant("kValueSize", toInt(task.input(2).dim(3)));
    generator.constant("kHeadColumns", sizes.headColumns);
    generator.constant("kValueColumns", sizes.valueColumns);
}

} // namespace kiln::cuda
