#include "calibrators/common/rounding.h"

#include <omp.h>

#include <numeric>

namespace kiln::calibrators {

std::optional<ops::Linear> wantedForm(Node node, Environment environment, std::string const& name) {
    constexpr int64_t kGroupOfInt4 = 128;
    std::string const type = environment.setting("quantize.weights");
    auto form = node.as<ops::Linear>();
    Value const weights = node.input(1);
    int64_t const depth = toInt(node.input().dim(-1));
    bool const isPinned = node.info()->hasPrecision || node.output().info()->hasStorage || weights.info()->hasStorage;
    if (type.empty() || environment.setting("quantize.rounding", "nearest") != name || form.bits != 0 || isPinned ||
        !weights.isConstant() || depth % WeightRows::kBlock != 0) {
        return {};
    }
    if (type != "int8" && type != "fp8" && type != "int4") {
        fail("the setting 'quantize.weights' is '", type, "'; it must be int8, fp8 or int4");
    }
    form.bits = type == "int4" ? 4 : 8;
    form.float8 = type == "fp8";
    int64_t const group = environment.integer("quantize.group", form.bits == 4 ? kGroupOfInt4 : 0, 0, 1 << 30);
    if (group % WeightRows::kBlock != 0 || (form.float8 && group != 0)) {
        fail("the setting 'quantize.group' is ", group, "; it must be a multiple of 32, and 0 for fp8");
    }
    form.group = group == 0 ? 0 : std::gcd(group, depth);
    return form;
}

Levels::Levels(WeightRows const& rows, std::span<float const> weights, float shrink)
    : mIsFloat8(rows.float8), mTopCode(rows.bits == 4 ? 15 : 255) {
    constexpr float kLargestFloat8 = 448;
    auto const [least, greatest] = std::ranges::minmax(weights);
    float const low = std::min(least, 0.0F) * shrink;
    float const high = std::max(greatest, 0.0F) * shrink;
    mScale = mIsFloat8 ? std::max(-low, high) / kLargestFloat8 : high / mTopCode - low / mTopCode;
    if (!mIsFloat8 && mScale > 0) {
        mZero = static_cast<uint8_t>(std::min(std::rint(-low / mScale), mTopCode));
    }
}

uint8_t Levels::nearestCode(float weight) const {
    float const level = mScale > 0 ? weight / mScale : 0;
    return mIsFloat8 ? Float8(level).bits : static_cast<uint8_t>(std::clamp(std::rint(level) + mZero, 0.0F, mTopCode));
}

float Levels::weightOf(uint8_t code) const {
    return mScale * (mIsFloat8 ? static_cast<float>(bitCast<Float8>(code)) : static_cast<float>(code - mZero));
}

bool replaceWithRounded(Node node, Graph const& graph, Environment environment, ops::Linear const& form,
                        RowRounding const& round) {
    Values inputs = node.inputs();
    Value const weights = inputs[1];
    WeightRows const rows = form.rowsOf(toInt(weights.dim(1)));
    int64_t const count = toInt(weights.dim(0));
    auto const threads = static_cast<int>(environment.integer("threads", omp_get_max_threads(), 1, INT32_MAX));
    std::vector<uint8_t> bytes(count * rows.bytes());
    std::vector<float> buffers(threads * rows.depth);
    bool isFinite = true;
#pragma omp parallel for num_threads(threads) schedule(dynamic, 16) reduction(&& : isFinite)
    for (int64_t row = 0; row < count; ++row) {
        std::span const own(&buffers[omp_get_thread_num() * rows.depth], rows.depth);
        for (int64_t index = 0; index < rows.depth; ++index) {
            own[index] = loadElement<float>(weights.data(), weights.type(), row * rows.depth + index);
            isFinite = isFinite && std::isfinite(own[index]);
        }
        if (isFinite) {
            round(own, &bytes[row * rows.bytes()]);
        }
    }
    if (!isFinite) {
        fail("the weights '", weights.name(), "' cannot be rounded, as some are infinite or NaN");
    }
    inputs[1] = graph.named(weights.name()).constant(Type::kUInt8, {count, rows.bytes()}, std::move(bytes));
    graph.replace(node.output(), graph.add(form, inputs));
    return true;
}

} // namespace kiln::calibrators
