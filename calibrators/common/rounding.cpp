#include "calibrators/common/rounding.h"

#include <omp.h>

#include <numeric>

namespace kiln::calibrators {

std::optional<ops::Linear> wantedForm(Node node, Environment environment, std::string const& name) {
    constexpr int64_t kGroupOfIntegers = 128;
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
    int64_t const group = environment.integer("quantize.group", form.float8 ? 0 : kGroupOfIntegers, 0, 1 << 30);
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

float Levels::squaredError(std::span<float const> weights, float const* factors) const {
    float sum = 0;
    for (float const weight : weights) {
        float const error = weight - weightOf(nearestCode(weight));
        sum += *factors++ * error * error;
    }
    return sum;
}

int threadsFor(Environment environment) {
    return static_cast<int>(environment.integer("threads", omp_get_max_threads(), 1, INT32_MAX));
}

bool replaceWithRounded(Node node, Graph const& graph, Environment environment, ops::Linear const& form,
                        RowRounding const& round) {
    Values inputs = node.inputs();
    Value const weights = inputs[1];
    WeightRows const rows = form.rowsOf(toInt(weights.dim(1)));
    int64_t const count = toInt(weights.dim(0));
    int const threads = threadsFor(environment);
    std::vector<uint8_t> bytes(count * rows.bytes());
    std::vector<float> buffers(threads * kLanes * rows.depth);
    bool isFinite = true;
#pragma omp parallel for num_threads(threads) schedule(dynamic) reduction(&& : isFinite)
    for (int64_t row = 0; row < count; row += kLanes) {
        std::span const own(&buffers[omp_get_thread_num() * kLanes * rows.depth],
                            std::min(kLanes, count - row) * rows.depth);
        for (int64_t index = 0; index < std::ssize(own); ++index) {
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

bool replaceWithNearest(Node node, Graph const& graph, Environment environment, ops::Linear const& form) {
    WeightRows const rows = form.rowsOf(toInt(node.input().dim(-1)));
    return replaceWithRounded(node, graph, environment, form, [&](std::span<float const> weights, uint8_t* row) {
        for (; !weights.empty(); weights = weights.subspan(rows.depth), row += rows.bytes()) {
            for (int64_t group = 0; group < rows.groups(); ++group) {
                Levels const levels(rows, weights.subspan(group * rows.group, rows.group));
                levels.store(rows, row, group);
                for (int64_t index = group * rows.group; index < (group + 1) * rows.group; ++index) {
                    rows.setCode(row, index, levels.nearestCode(weights[index]));
                }
            }
        }
    });
}

} // namespace kiln::calibrators
