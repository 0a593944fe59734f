#include "tests/random/rounding.h"

#include "tests/support/install.h"

#include <kiln/ops/generation.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/window.h>
#include <kiln/sdk/plugin.h>

#include <random>
#include <span>

namespace kiln::test {
namespace {

/// Finite numbers from here on are masks, which an engine must keep in FP32. Lesser ones may overflow.
constexpr float kLeastMask = 9e8;
constexpr auto kLastPhase = static_cast<Phase>(static_cast<int32_t>(Phase::kFinish) + 100);

struct Round {
    Type type = Type::kFloat16;
    bool byLot = false;
    KILN_SCHEMA("test.round", KILN_FIELD(type), KILN_FIELD(byLot))
};

struct RoundToByte {
    Type type = Type::kInt8;
    /// Tells the nodes apart, as each has a range of its own.
    int64_t number = 0;
    KILN_SCHEMA("test.roundToByte", KILN_FIELD(type), KILN_FIELD(number))
};

/// Puts for each element the mean of its channel over all runs so far.
struct ChannelMeans {
    int64_t axis = 0;
    /// Tells the nodes apart, as each has means of its own.
    int64_t number = 0;
    KILN_SCHEMA("test.channelMeans", KILN_FIELD(axis), KILN_FIELD(number))
};

double drawLot(std::mt19937_64& random) { return static_cast<double>(random() >> 11U) * 0x1p-53; }

float nearest(float number, Type type) {
    return type == Type::kFloat16 ? static_cast<float>(Float16(number)) : static_cast<float>(BFloat16(number));
}

template <typename Half>
float drawn(float number, std::mt19937_64& random) {
    if (!(std::abs(number) < kLeastMask)) {
        return number;
    }
    Half far(number);
    auto const near = static_cast<float>(far);
    if (near == number || std::isinf(near)) {
        return near;
    }
    far.bits += std::abs(near) < std::abs(number) ? 1 : -1;
    return drawLot(random) < (number - near) / (static_cast<float>(far) - near) ? static_cast<float>(far) : near;
}

class RoundOp final : public Op {
public:
    void infer(Node node, Inference result) const override { result.output(Type::kFloat32, node.input().shape()); }

    void reference(Node node, Run run) const override {
        auto const round = node.as<Round>();
        auto const draw = round.type == Type::kFloat16 ? drawn<Float16> : drawn<BFloat16>;
        auto* const random = round.byLot ? &run.site().state<std::mt19937_64>(Round::op()) : nullptr;
        std::transform(run.in<float>(), run.in<float>() + volume(run.input()), run.out<float>(), [&](float number) {
            return random != nullptr ? draw(number, *random) : nearest(number, round.type);
        });
    }
};

class RoundToByteOp final : public Op {
public:
    void infer(Node node, Inference result) const override { result.output(Type::kFloat32, node.input().shape()); }

    void reference(Node node, Run run) const override {
        auto const round = node.as<RoundToByte>();
        auto& state = run.site().state<State>(RoundToByte::op());
        std::span const numbers(run.in<float>(), volume(run.input()));
        double& range = state.ranges[round.number];
        for (float const number : numbers) {
            if (!(std::abs(number) < kLeastMask)) {
                fail("8 bits cannot hold ", number);
            }
            range = std::max<double>(range, std::abs(number));
        }
        std::ranges::transform(numbers, run.out<float>(), [&](float number) {
            double const step = stepAt(number, range, round.type);
            return number == 0 ? 0 : static_cast<float>(std::floor(number / step + drawLot(state.random)) * step);
        });
    }

private:
    struct State {
        std::mt19937_64 random;
        std::map<int64_t, double> ranges;
    };

    /// E4M3 reaches 448, and has three bits of fraction from 2^-6 on.
    static double stepAt(double number, double range, Type type) {
        double const scale = range / 448;
        return type == Type::kInt8 ? range / 127 : std::ldexp(scale, std::max(std::ilogb(number / scale), -6) - 3);
    }
};

class ChannelMeansOp final : public Op {
public:
    void infer(Node node, Inference result) const override { result.output(Type::kFloat32, node.input().shape()); }

    void reference(Node node, Run run) const override {
        auto const means = node.as<ChannelMeans>();
        auto& channels = run.site().state<std::map<int64_t, Channels>>(ChannelMeans::op())[means.number];
        TensorShape const& shape = run.output();
        int64_t inner = 1;
        for (int64_t axis = means.axis + 1; axis < shape.rank; ++axis) {
            inner *= shape.dims[axis];
        }
        auto const meanAt = [&](int64_t index) -> Mean& { return channels[index / inner % shape.dims[means.axis]]; };
        for (int64_t index = 0; index < volume(shape); ++index) {
            meanAt(index).sum += run.in<float>()[index];
            ++meanAt(index).count;
        }
        for (int64_t index = 0; index < volume(shape); ++index) {
            run.out<float>()[index] = static_cast<float>(meanAt(index).sum / meanAt(index).count);
        }
    }

private:
    struct Mean {
        double sum = 0;
        double count = 0;
    };
    using Channels = std::map<int64_t, Mean>;
};

bool mayBeRounded(Value value, Type type) {
    auto const isHeld = [type](float number) { return nearest(number, type) == number || std::isnan(number); };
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
    auto const isRounded = [&](Value value) { return mayBeRounded(value, round.type); };
    if (node.is<Round>() || !node.symbols().empty() || std::ranges::none_of(inputs, isRounded)) {
        return false;
    }
    for (Value& input : inputs) {
        input = isRounded(input) ? graph.add(round, {input}) : input;
    }
    Node const copy = graph.addNode(node.op(), node.info()->attributes, inputs);
    for (size_t index = 0; index < node.outputCount(); ++index) {
        graph.replace(node.output(index), copy.output(index));
    }
    return true;
}

template <Type kType>
bool installStorage(VRegistrar& registrar, VErrorSink& /*error*/) {
    Registry(registrar).addRewrite("store-in-16-bits", "", kLastPhase, [](Node node, Graph const& graph, Environment) {
        return roundInputs(node, graph, {kType});
    });
    return true;
}

} // namespace

void installRounding(Host const& host) {
    install(host, "rounding", [](VRegistrar& registrar, VErrorSink& /*error*/) {
        Registry(registrar).addOp<RoundOp>(Round::op());
        Registry(registrar).addOp<RoundToByteOp>(RoundToByte::op());
        Registry(registrar).addOp<ChannelMeansOp>(ChannelMeans::op());
        return true;
    });
}

void roundByLot(Graph const& graph, Type type) {
    for (Node const node : graph.nodes()) {
        roundInputs(node, graph, {.type = type, .byLot = true});
    }
}

bool isProduct(Node node) {
    return (node.is<ops::Conv>() || node.is<ops::MatMul>()) && node.input().type() == Type::kFloat32;
}

void roundProductsByLot(Graph const& graph, Type type) {
    int64_t count = 0;
    auto const rounded = [&](Value value) { return graph.add(RoundToByte{type, ++count}, {value}); };
    for (Node const node : graph.nodes()) {
        if (!isProduct(node)) {
            continue;
        }
        auto const multiply = [&](Value input, Value weights) {
            return graph.addNode(node.op(), node.info()->attributes, {input, weights}).output();
        };
        Value const input = rounded(node.input());
        Value const weights = rounded(node.input(1));
        Value product = multiply(input, weights);
        // An engine's bias takes out what the weights' rounding adds at the input's mean. That moves the error: it is
        // least for an input near the mean, and no longer 0 for an input of zeros.
        if (node.input(1).isConstant()) {
            ChannelMeans const means{node.is<ops::Conv>() ? 1 : input.rank() - 1, count};
            Value const lost = ops::compute(graph, Opcode::kSubtract, {node.input(1), weights});
            product = ops::compute(graph, Opcode::kAdd, {product, multiply(graph.add(means, {node.input()}), lost)});
        }
        graph.replace(node.output(), rounded(product));
    }
}

void emulateStorage(Host const& host, Type type) {
    install(host, "storage", type == Type::kFloat16 ? installStorage<Type::kFloat16> : installStorage<Type::kBFloat16>);
}

} // namespace kiln::test
