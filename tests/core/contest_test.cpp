// A composed op competes with the nodes that it stands for.
#include "tests/core/fixtures.h"

#include <kiln/sdk/plugin.h>

#include <thread>

namespace kiln::test {
namespace {

struct NegatedExp {
    int64_t estimatedMicroseconds = 0;
    int64_t sleptMicroseconds = 0;
    KILN_SCHEMA("test.negatedExp", KILN_FIELD(estimatedMicroseconds), KILN_FIELD(sleptMicroseconds))
};

class NegatedExpOp final : public Op {
    void infer(Node node, Inference result) const override { result.output(node.input().type(), node.input().shape()); }
    bool hasReference() const override { return false; }
    void reference(Node /*node*/, Run /*run*/) const override {}
    Values expand(Node node, Graph const& graph) const override {
        return {ops::compute(graph, Opcode::kNegate, {ops::compute(graph, Opcode::kExp, {node.input()})})};
    }
};

class NegatedExpTactic final : public Tactic {
    Proposals offer(Task const& task) const override {
        Proposal proposal = task.propose(Layout::kLinear);
        proposal.microseconds = static_cast<double>(task.as<NegatedExp>().estimatedMicroseconds);
        return {proposal};
    }
    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        std::chrono::microseconds const pause(task.as<NegatedExp>().sleptMicroseconds);
        return makeKernel([=](Shapes, Site) -> Launcher {
            return [=](Run run) {
                std::this_thread::sleep_for(pause);
                std::transform(run.in<float>(), run.in<float>() + volume(run.input()), run.out<float>(),
                               [](float x) { return -std::exp(x); });
            };
        });
    }
};

class Contest : public testing::Test {
protected:
    Contest() {
        install(mHost, "fusion", [](VRegistrar& registrar, VErrorSink&) {
            Registry(registrar).addOp<NegatedExpOp>(NegatedExp::op());
            Registry(registrar).addTactic<NegatedExpTactic>("cpu.negatedExp", NegatedExp::op(), "cpu");
            return true;
        });
    }

    /// Of a chain of these nodes, in an engine that is loaded from its plan.
    size_t fusedSteps(std::vector<NegatedExp> const& nodes, char const* effort) {
        TestGraph graph(mHost);
        Value value = graph.input("x", Type::kFloat32, {4, 8});
        for (NegatedExp const& node : nodes) {
            value = graph.add(node, {value});
        }
        graph.output(value, "y");
        Runner runner(graph, {{{"backend", "cpu"}, {"effort", effort}}}, mHost);
        Runner reference(graph, {{{"reference", "true"}}}, mHost);
        EXPECT_TRUE(isClose(runner.run(randomInputs(graph)), reference.run(randomInputs(graph))));
        return stepsOf(runner.engine(), NegatedExp::op());
    }

    Host mHost;
};

constexpr int64_t kAges = 50'000;

TEST_F(Contest, EstimatesDecideForEachNodeAtEffortZero) {
    EXPECT_EQ(fusedSteps({{0, kAges}}, "0"), 1);
    EXPECT_EQ(fusedSteps({{kAges, 0}}, "0"), 0);
    EXPECT_EQ(fusedSteps({{kAges, 0}, {0, 0}, {kAges, 0}}, "0"), 1);
}

TEST_F(Contest, AMeasuredTimeOverrulesAHopefulEstimate) { EXPECT_EQ(fusedSteps({{0, kAges}}, "1"), 0); }

TEST_F(Contest, WhatAnOperatorComputesOnItsWayStaysInFloat32) {
    TestGraph graph(mHost);
    graph.output(graph.add(NegatedExp{kAges, 0}, {graph.input("x", Type::kFloat32, {1})}), "y");
    Runner runner(graph, {{{"backend", "cpu"}, {"effort", "0"}, {"precision", "fp16"}, {"emulate-16-bit", "true"}}},
                  mHost);
    EXPECT_EQ(stepsOf(runner.engine(), NegatedExp::op()), 0);
    EXPECT_NEAR(runner.run({{"x", floatsOf({1}, {12})}}).at("y").real(0), -162'755, 1);
}

} // namespace
} // namespace kiln::test
