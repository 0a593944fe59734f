#include "tests/api/harness.h"

#include <cmath>

namespace kiln::test {
namespace {

constexpr DataType kInt = DataType::kINT32;

ITensor& combine(Net& net, ITensor& left, ElementWiseOperation operation, ITensor& right) {
    return out(net->addElementWise(left, right, operation));
}

TEST(ControlLayers, CountedLoopWithIteratorsAndOutputs) {
    Net net;
    ILoop* const loop = net->addLoop();
    loop->addTripLimit(net.constant({{}, {3}}, kInt), TripLimit::kCOUNT);
    IIteratorLayer* const column = loop->addIterator(net.input({{2, 3}, ramp(6, 1)}), 1, true);
    IRecurrenceLayer* const sum = loop->addRecurrence(net.constant({{2}, {0, 0}}));
    EXPECT_EQ(sum->getLoop(), loop);
    ITensor& scaled = combine(net, out(column), ElementWiseOperation::kPROD, net.input({{1}, {10}}));
    ITensor& next = combine(net, out(sum), ElementWiseOperation::kSUM, scaled);
    EXPECT_EQ(lengths(next.getDimensions()), Lengths{2});
    sum->setInput(1, next);
    net.mark(loop->addLoopOutput(out(sum), LoopOutput::kLAST_VALUE), "last");
    net.mark(loop->addLoopOutput(next, LoopOutput::kREVERSE, 1), "reversed");
    ILoopOutputLayer* const padded = loop->addLoopOutput(out(sum), LoopOutput::kCONCATENATE);
    padded->setInput(1, net.constant({{}, {4}}, kInt));
    net.mark(padded, "padded");
    Arrays results = net.run();
    EXPECT_TRUE(isNear(results["last"], {{2}, {60, 150}}));
    EXPECT_TRUE(isNear(results["reversed"], {{2, 3}, {60, 50, 30, 150, 110, 60}}));
    EXPECT_TRUE(isNear(results["padded"], {{4, 2}, {0, 0, 30, 60, 50, 110, 0, 0}}));

    net->markOutput(next);
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("is used outside of"));
}

TEST(ControlLayers, AnIteratorPastItsEndIsAnError) {
    for (bool const reverses : {false, true}) {
        Net net;
        ITensor& x = net.input({{2}, {1, 2}});
        ILoop* const loop = net->addLoop();
        loop->addTripLimit(net.constant({{}, {3}}, kInt), TripLimit::kCOUNT);
        net.mark(loop->addLoopOutput(out(loop->addIterator(x, 0, reverses)), LoopOutput::kCONCATENATE));
        net.run();
        EXPECT_TRUE(net.log.reported(reverses ? "[Iterator]#2': the index 2 is" : "[Iterator]': the index 2 is"));
    }
}

/// Counts the Collatz steps down to 1: a conditional within a while loop.
TEST(ControlLayers, WhileLoopAroundAConditional) {
    using Op = ElementWiseOperation;
    Net net;
    auto const number = [&](double value) -> ITensor& { return net.constant({{}, {value}}, kInt); };
    ILoop* const loop = net->addLoop();
    IRecurrenceLayer* const value = loop->addRecurrence(*net->addInput("start", kInt, dims({})));
    IRecurrenceLayer* const steps = loop->addRecurrence(number(0));
    loop->addTripLimit(combine(net, out(value), Op::kGREATER, number(1)), TripLimit::kWHILE);
    steps->setInput(1, combine(net, out(steps), Op::kSUM, number(1)));

    ITensor& half = combine(net, out(value), Op::kFLOOR_DIV, number(2));
    IIfConditional* const choice = net->addIfConditional();
    choice->setCondition(combine(net, combine(net, half, Op::kSUM, half), Op::kEQUAL, out(value)));
    ITensor& tripled = combine(net, out(choice->addInput(out(value))), Op::kPROD, number(3));
    value->setInput(1, out(choice->addOutput(half, combine(net, tripled, Op::kSUM, number(1)))));
    net.mark(loop->addLoopOutput(out(steps), LoopOutput::kLAST_VALUE), "steps");
    net.mark(loop->addLoopOutput(out(value), LoopOutput::kCONCATENATE), "path");

    auto const engine = net.build();
    std::unique_ptr<IExecutionContext> const context(engine->createExecutionContext());
    Arrays results = run(*context, {{"start", {{}, {6}}}});
    EXPECT_TRUE(isNear(results["steps"], {{}, {8}}));
    EXPECT_TRUE(isNear(results["path"], {{8}, {6, 3, 10, 5, 16, 8, 4, 2}}));
    results = run(*context, {{"start", {{}, {1}}}});
    EXPECT_TRUE(isNear(results["steps"], {{}, {0}}));
    EXPECT_TRUE(isNear(results["path"], {{0}, {}}));
}

TEST(ControlLayers, NestedLoops) {
    Net net;
    ITensor& two = net.constant({{}, {2}}, kInt);
    ILoop* const rows = net->addLoop();
    ILoop* const columns = net->addLoop();
    rows->addTripLimit(two, TripLimit::kCOUNT);
    columns->addTripLimit(two, TripLimit::kCOUNT);
    EXPECT_EQ(columns->addTripLimit(two, TripLimit::kCOUNT), nullptr);
    EXPECT_TRUE(net.log.reported("already has"));
    ITensor& element = out(columns->addIterator(out(rows->addIterator(net.input({{2, 2}, {1, 2, 3, 4}})))));
    IRecurrenceLayer* const product = columns->addRecurrence(net.constant({{}, {1}}));
    product->setInput(1, combine(net, out(product), ElementWiseOperation::kPROD, element));
    ILayer* const each = columns->addLoopOutput(out(product), LoopOutput::kLAST_VALUE);
    EXPECT_TRUE(isNear(net.result(rows->addLoopOutput(out(each), LoopOutput::kCONCATENATE)), {{2}, {2, 12}}));
}

TEST(ControlLayers, AVeryLongChainCanLeadIntoALoopAndThroughIt) {
    Net net;
    auto const chain = [&](ITensor* tensor) -> ITensor& {
        for (int link = 0; link < 60'000; ++link) {
            tensor = &out(net->addIdentity(*tensor));
        }
        return *tensor;
    };
    ILoop* const loop = net->addLoop();
    loop->addTripLimit(net.constant({{}, {2}}, kInt), TripLimit::kCOUNT);
    ITensor& element = chain(&out(loop->addIterator(net.input({{2}, {1, 2}}))));
    ITensor& product = combine(net, element, ElementWiseOperation::kPROD, chain(&net.input({{}, {10}})));
    EXPECT_TRUE(isNear(net.result(loop->addLoopOutput(product, LoopOutput::kCONCATENATE)), {{2}, {10, 20}}));
}

TEST(ControlLayers, AChainOfLoopsHasALimit) {
    Net net;
    ITensor& once = net.constant({{}, {1}}, kInt);
    ITensor* tensor = &net.input({{}, {3}});
    auto const addLoop = [&] {
        ILoop* const loop = net->addLoop();
        loop->addTripLimit(once, TripLimit::kCOUNT);
        IRecurrenceLayer* const state = loop->addRecurrence(*tensor);
        state->setInput(1, out(net->addUnary(out(state), UnaryOperation::kNEG)));
        ILayer* const exit = loop->addLoopOutput(out(state), LoopOutput::kLAST_VALUE);
        tensor = &out(exit);
        return exit;
    };
    for (int count = 1; count < 1000; ++count) {
        addLoop();
    }
    EXPECT_TRUE(isNear(net.result(addLoop()), {{}, {3}}));
    net->unmarkOutput(*tensor);
    net->markOutput(out(addLoop()));
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("over the limit of 1000 loops and conditionals"));
}

TEST(ControlLayers, AnAssertionFailsTheRun) {
    Net net;
    ITensor& x = *net->addInput("x", DataType::kFLOAT, dims({-1}));
    net->addAssertion(combine(net, out(net->addShape(x)), ElementWiseOperation::kLESS, net.constant({{1}, {3}}, kInt)),
                      "too long");
    net.mark(net->addIdentity(x));
    net.profile("x", {1}, {2}, {4});
    EXPECT_TRUE(isNear(net.run({{"x", {{2}, {1, 2}}}})["y"], {{2}, {1, 2}}));
    EXPECT_TRUE(net.run({{"x", {{3}, {1, 2, 3}}}}).empty());
    EXPECT_TRUE(net.log.reported("the assertion 'too long' failed"));
}

/// One hidden unit, so that each gate's weights are single numbers.
struct ScalarCell {
    RNNOperation operation;
    unsigned number;

    /// The input's weight and bias, then the recurrence's.
    Numbers parameters(RNNGateType gate) const { return noise(4, 1 + number * 10 + static_cast<unsigned>(gate)); }
    double fromInput(RNNGateType gate, double x) const { return parameters(gate)[0] * x + parameters(gate)[1]; }
    double fromState(RNNGateType gate, double h) const { return parameters(gate)[2] * h + parameters(gate)[3]; }

    void step(double x, double& h, double& c) const {
        using Gate = RNNGateType;
        auto const sum = [&](Gate gate) { return fromInput(gate, x) + fromState(gate, h); };
        auto const opening = [&](Gate gate) { return 1 / (1 + std::exp(-sum(gate))); };
        if (operation == RNNOperation::kLSTM) {
            c = opening(Gate::kFORGET) * c + opening(Gate::kINPUT) * std::tanh(sum(Gate::kCELL));
            h = opening(Gate::kOUTPUT) * std::tanh(c);
        } else if (operation == RNNOperation::kGRU) {
            double const candidate =
                std::tanh(fromInput(Gate::kHIDDEN, x) + opening(Gate::kRESET) * fromState(Gate::kHIDDEN, h));
            h = (1 - opening(Gate::kUPDATE)) * candidate + opening(Gate::kUPDATE) * h;
        } else {
            h = operation == RNNOperation::kRELU ? std::max(sum(Gate::kINPUT), 0.0) : std::tanh(sum(Gate::kINPUT));
        }
    }

    void give(Net& net, IRNNv2Layer& layer) const {
        using Gate = RNNGateType;
        std::vector<Gate> const gates =
            operation == RNNOperation::kLSTM  ? std::vector{Gate::kINPUT, Gate::kOUTPUT, Gate::kFORGET, Gate::kCELL}
            : operation == RNNOperation::kGRU ? std::vector{Gate::kUPDATE, Gate::kRESET, Gate::kHIDDEN}
                                              : std::vector{Gate::kINPUT};
        for (Gate const gate : gates) {
            for (bool const ofInput : {true, false}) {
                layer.setWeightsForGate(static_cast<int32_t>(number), gate, ofInput,
                                        net.weights({parameters(gate)[ofInput ? 0 : 2]}));
                layer.setBiasForGate(static_cast<int32_t>(number), gate, ofInput,
                                     net.weights({parameters(gate)[ofInput ? 1 : 3]}));
            }
        }
    }
};

TEST(ControlLayers, BidirectionalRecurrenceStopsAtItsLength) {
    for (int32_t number = 0; number < EnumMax<RNNOperation>(); ++number) {
        auto const operation = static_cast<RNNOperation>(number);
        Net net(false);
        Numbers const x = {0.5, -1, 7};
        IRNNv2Layer* const layer = net->addRNNv2(net.input({{3, 1}, x}), 1, 1, 3, operation);
        layer->setDirection(RNNDirection::kBIDIRECTION);
        layer->setHiddenState(net.input({{2, 1}, {0.25, -0.5}}));
        layer->setSequenceLengths(net.input({{}, {2}}, kInt));
        layer->getSequenceLengths()->setLocation(TensorLocation::kHOST);
        EXPECT_EQ(layer->getNbOutputs(), operation == RNNOperation::kLSTM ? 3 : 2);
        Numbers sequence(6);
        Numbers hidden = {0.25, -0.5};
        for (unsigned direction = 0; direction < 2; ++direction) {
            ScalarCell const cell{operation, direction};
            cell.give(net, *layer);
            double memory = 0;
            for (unsigned const time : {direction, 1 - direction}) {
                cell.step(x[time], hidden[direction], memory);
                sequence[time * 2 + direction] = hidden[direction];
            }
        }
        net.mark(layer, "sequence");
        net.mark(layer, "hidden", 1);
        Arrays results = net.run();
        EXPECT_TRUE(isNear(results["sequence"], {{3, 2}, sequence})) << number;
        EXPECT_TRUE(isNear(results["hidden"], {{2, 1}, hidden})) << number;
    }
}

TEST(ControlLayers, StackedLstmWithACellState) {
    Net net;
    IRNNv2Layer* const layer = net->addRNNv2(net.input({{1, 2, 1}, {1, -2}}), 2, 1, 2, RNNOperation::kLSTM);
    Numbers memory = {0.5, -1};
    layer->setCellState(net.input({{1, 2, 1}, memory}));
    net.mark(layer, "memory", 2);
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("has no input weights"));
    Numbers sequence = {1, -2};
    for (unsigned level = 0; level < 2; ++level) {
        ScalarCell const cell{RNNOperation::kLSTM, level};
        cell.give(net, *layer);
        double hidden = 0;
        for (double& value : sequence) {
            cell.step(value, hidden, memory[level]);
            value = hidden;
        }
    }
    net.mark(layer, "sequence");
    Arrays results = net.run();
    EXPECT_TRUE(isNear(results["sequence"], {{1, 2, 1}, sequence}));
    EXPECT_TRUE(isNear(results["memory"], {{1, 2, 1}, memory}));
}

TEST(ControlLayers, OnlyAnLstmGivesACellState) {
    Net net;
    IRNNv2Layer* const layer = net->addRNNv2(net.input({{1, 2, 1}, {1, -2}}), 1, 1, 2, RNNOperation::kLSTM);
    ITensor& copy = out(net->addIdentity(out(layer, 2)));
    layer->setOperation(RNNOperation::kGRU);
    EXPECT_EQ(copy.getDimensions().nbDims, -1);
    EXPECT_TRUE(net.log.reported("its layer no longer gives it"));
}

} // namespace
} // namespace kiln::test
