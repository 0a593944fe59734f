#include "tests/random/rounding.h"

#include "tests/support/install.h"

#include <kiln/ops/generation.h>
#include <kiln/sdk/plugin.h>

#include <random>

namespace kiln::test {
namespace {

/// Finite numbers from here on are masks, which an engine must keep in FP32. Lesser ones may overflow.
constexpr float kLeastMask = 9e8;
constexpr auto kLastPhase = static_cast<Phase>(static_cast<int32_t>(Phase::kFinish) + 100);

struct Round {
    bool byLot = false;
    KILN_SCHEMA("test.round", KILN_FIELD(byLot))
};

float nearestHalf(float number) { return static_cast<float>(Float16(number)); }

float drawnHalf(float number, std::mt19937_64& random) {
    if (!(std::abs(number) < kLeastMask)) {
        return number;
    }
    Float16 far(number);
    auto const near = static_cast<float>(far);
    if (near == number || std::isinf(near)) {
        return near;
    }
    far.bits += std::abs(near) < std::abs(number) ? 1 : -1;
    double const lot = static_cast<double>(random() >> 11U) * 0x1p-53;
    return lot < (number - near) / (static_cast<float>(far) - near) ? static_cast<float>(far) : near;
}

class RoundOp final : public Op {
public:
    void infer(Node node, Inference result) const override { result.output(Type::kFloat32, node.input().shape()); }

    void reference(Node node, Run run) const override {
        auto* const random = node.as<Round>().byLot ? &run.site().state<std::mt19937_64>(Round::op()) : nullptr;
        std::transform(run.in<float>(), run.in<float>() + volume(run.input()), run.out<float>(), [&](float number) {
            return random != nullptr ? drawnHalf(number, *random) : nearestHalf(number);
        });
    }
};

bool mayBeRounded(Value value) {
    auto const isHeld = [](float number) { return nearestHalf(number) == number || std::isnan(number); };
    return value.type() == Type::kFloat32 && !value.info()->hasStorage && !value.producer().is<Round>() &&
           !(value.isConstant() &&
             std::all_of(value.data<float>(), value.data<float>() + toInt(value.count()), isHeld));
}

bool roundInputs(Node node, Graph const& graph, Round round) {
    Values inputs = node.inputs();
    // A state is updated where it lies, in its own type. What reads it rounds it.
    if (node.is<ops::State>() || node.is<ops::CacheWrite>()) {
        return false;
    }
    // Other nodes' attributes may name the sizes that this one gives.
    if (node.is<Round>() || !node.symbols().empty() || std::ranges::none_of(inputs, mayBeRounded)) {
        return false;
    }
    for (Value& input : inputs) {
        input = mayBeRounded(input) ? graph.add(round, {input}) : input;
    }
    Node const copy = graph.addNode(node.op(), node.info()->attributes, inputs);
    for (size_t index = 0; index < node.outputCount(); ++index) {
        graph.replace(node.output(index), copy.output(index));
    }
    return true;
}

} // namespace

void installRounding(Host const& host) {
    install(host, "rounding", [](VRegistrar& registrar, VErrorSink& /*error*/) {
        Registry(registrar).addOp<RoundOp>(Round::op());
        return true;
    });
}

void roundByLot(Graph const& graph) {
    for (Node const node : graph.nodes()) {
        roundInputs(node, graph, {.byLot = true});
    }
}

void emulateFloat16(Host const& host) {
    install(host, "float16", [](VRegistrar& registrar, VErrorSink& /*error*/) {
        Registry(registrar).addRewrite(
            "store-in-float16", "", kLastPhase,
            [](Node node, Graph const& graph, Environment /*environment*/) { return roundInputs(node, graph, {}); });
        return true;
    });
}

} // namespace kiln::test
