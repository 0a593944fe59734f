#include "tools/lib/driver/running/description.h"

#include <kiln/ops/fused_conv.h>
#include <kiln/ops/inverted_bottleneck.h>
#include <kiln/ops/product_pair.h>
#include <kiln/ops/quantized.h>
#include <kiln/ops/quantized_attention.h>
#include <nlohmann/json.hpp>

namespace kiln::driver {
namespace {

using Json = nlohmann::ordered_json;

/// Of those convolutions of an inverted bottleneck that are in 8 bits, or of all.
double bottleneckMultiplyAdds(Json const& step, bool onlyBytes) {
    auto const shapeOf = [](Json const& tensor) { return toShape(tensor.at("shape").get<Ints>()); };
    double work = 0;
    Shape image = shapeOf(step.at("inputs").at(0));
    for (Json const& weights : step.at("inputs")) {
        if (weights.at("layout") == toText(Layout::kPacked)) {
            bool const counts = !onlyBytes || weights.at("type") == toText(Type::kInt8);
            work += counts ? static_cast<double>((image[0] * volume(image, 2) * volume(shapeOf(weights))).value) : 0;
            image = shapeOf(step.at("outputs").at(0));
        }
    }
    return work;
}

/// 0 for a step that is no product.
double multiplyAddsOf(Json const& step) {
    std::string const op = step.at("op");
    auto const shape = [&](char const* side, size_t index) {
        return toShape(step.at(side).at(index).at("shape").get<Ints>());
    };
    auto const count = [](Dim dim) { return static_cast<double>(dim.value); };
    if (op == ops::Conv::op() || op == ops::QuantizedConv::op() || op == ops::Deconv::op()) {
        return count(volume(shape(op == ops::Deconv::op() ? "inputs" : "outputs", 0))) *
               count(volume(shape("inputs", 1), 1));
    }
    if (op == ops::FusedConv::op()) {
        // A pool leaves about one pixel in four.
        double const pixels = step.at("variant").get<std::string>().starts_with("pool") ? 4 : 1;
        return pixels * count(volume(shape("outputs", 0))) * count(volume(shape("inputs", 1), 1));
    }
    if (op == ops::ProductPair::op()) {
        Shape const weights = shape("inputs", 1);
        return count(volume(shape("inputs", 0)) + volume(shape("outputs", 0))) *
               count(weights[weights.size() == 2 ? 1 : 0]);
    }
    if (op == ops::InvertedBottleneck::op()) {
        return bottleneckMultiplyAdds(step, false);
    }
    if (op == ops::MatMul::op() || op == ops::QuantizedMatMul::op()) {
        return count(volume(shape("outputs", 0))) * count(shape("inputs", 0).back());
    }
    return op == ops::Attention::op() || op == ops::QuantizedAttention::op()
               ? count(volume(shape("inputs", 0)) + volume(shape("outputs", 0))) * count(shape("inputs", 1)[1])
               : 0;
}

/// Adds a profile's share of multiply-adds in 8 bits, and a reason to each float product that has none yet.
void addEightBitFacts(Json& profile) {
    double all = 0;
    double eightBit = 0;
    for (Json& step : profile.at("steps")) {
        double const work = multiplyAddsOf(step);
        all += work;
        if (multipliesBytes(step)) {
            eightBit += step.at("op") == ops::InvertedBottleneck::op() ? bottleneckMultiplyAdds(step, true) : work;
        } else if (work > 0 && step.at("reason").get<std::string>().empty()) {
            step["reason"] = step.at("op") == ops::Attention::op()
                                 ? "in float, as attention takes 8 bits only in FP8 with calibration.attention"
                                 : "in float, as the model does not quantize both operands, or no tactic takes them so";
        }
    }
    profile["eight_bit_share"] = all > 0 ? eightBit / all : 0;
}

} // namespace

bool multipliesBytes(Json const& step) {
    std::string const op = step.value("op", "");
    if (op == ops::ProductPair::op()) {
        Json const& weights = step.at("inputs").at(1).at("type");
        return weights == toText(Type::kInt8) || weights == toText(Type::kFloat8);
    }
    if (op == ops::InvertedBottleneck::op()) {
        return bottleneckMultiplyAdds(step, true) > 0;
    }
    return op == ops::QuantizedConv::op() || op == ops::QuantizedMatMul::op() || op == ops::QuantizedAttention::op();
}

std::string describe(VEngine const& engine) {
    StringSink sink;
    engine.describe(sink);
    Json description = Json::parse(sink.bytes);
    if (description.at("precision") == "int8" || description.at("precision") == "fp8") {
        std::ranges::for_each(description.at("profiles"), addEightBitFacts);
    }
    return description.dump();
}

} // namespace kiln::driver
