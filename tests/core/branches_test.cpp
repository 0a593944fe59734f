// The order that core allows a queue to run steps in.
#include "core/runtime/dependencies.h"
#include "tests/core/island.h"

#include <random>

namespace kiln::test {
namespace {

using Lists = std::vector<std::vector<size_t>>;

TEST(Footprint, NeverMissesASharedByte) {
    static char memory[4096];
    std::mt19937 random(1);
    auto const draw = [&](std::set<int64_t>& bytes) {
        Tensor tensor{{random() % 2 == 0 ? Type::kFloat16 : Type::kInt8, Layout::kStrided, 3}, nullptr};
        for (int axis = 0; axis < 3; ++axis) {
            tensor.shape.dims[axis] = static_cast<int64_t>(random() % 4);
            tensor.shape.strides[axis] = (static_cast<int64_t>(random() % 5) - 1) * (axis == 2 ? 1 : 6);
        }
        auto const size = static_cast<int64_t>(sizeOf(tensor.shape.type));
        auto const start = static_cast<int64_t>(2000 + random() % 24);
        for (int64_t byte = 0; byte < volume(tensor.shape) * size; ++byte) {
            bytes.insert(start + positionOf(tensor.shape, byte / size) * size + byte % size);
        }
        return core::Footprint({tensor.shape, memory + start});
    };
    int interleavedAndToldApart = 0;
    for (int trial = 0; trial < 20000; ++trial) {
        std::set<int64_t> left;
        std::set<int64_t> right;
        bool const mayOverlap = draw(left).mayOverlap(draw(right));
        ASSERT_TRUE(mayOverlap || std::ranges::find_first_of(left, right) == left.end()) << trial;
        interleavedAndToldApart += static_cast<int>(!mayOverlap && !left.empty() && !right.empty() &&
                                                    *left.begin() < *right.rbegin() && *right.begin() < *left.rbegin());
    }
    EXPECT_GT(interleavedAndToldApart, 100);
}

/// Adds the two inputs of a pointwise node, by way of its workspace. The node's name asks for what steps share.
class IslandAdd final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        Proposal proposal = task.propose(Layout::kStrided);
        proposal.allowsPitch = true;
        proposal.inPlaceInput = 0;
        proposal.workspaceBytes = nameOf(task) == "spare" ? 0 : toInt(task.output().count()) * sizeof(float);
        return {proposal};
    }
    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        return makeKernel([name = nameOf(task)](Shapes, Site site) -> Launcher {
            if (name == "handle") {
                site.state<int>("handle");
            }
            return add;
        });
    }

private:
    static std::string nameOf(Task const& task) {
        std::string const name = task.self().name();
        return name.substr(0, name.find('#'));
    }
    static void add(Run run) {
        int64_t const count = volume(run.output());
        auto* const sums = static_cast<float*>(across(run.workspace(count * sizeof(float))));
        for (int64_t index = 0; index < count; ++index) {
            sums[index] = static_cast<float*>(across(run.in(0)))[positionOf(run.input(0), index)] +
                          static_cast<float*>(across(run.in(1)))[positionOf(run.input(1), index)];
        }
        for (int64_t index = 0; index < count; ++index) {
            static_cast<float*>(across(run.out()))[positionOf(run.output(), index)] = sums[index];
        }
    }
};

class Branches : public Island {
protected:
    Branches() {
        install(host, "adder", [](VRegistrar& registrar, VErrorSink&) {
            return Registry(registrar).addTactic<IslandAdd>("island.add", ops::Pointwise::op(), "island"), true;
        });
    }

    static Value add(Graph const& graph, Value left, Value right) {
        return ops::compute(graph, Opcode::kAdd, {left, right});
    }

    /// Also expects the right results from the most contrary order that they allow.
    Lists predecessorsOf(Graph const& graph) {
        Runner runner(graph, {{{"backend", "island"}, {"disable-rewrites", "*"}}}, host);
        Runner reference(graph, {{{"reference", "true"}}}, host);
        for (uint64_t seed = 0; seed < 3; ++seed) {
            Tensors const inputs = randomInputs(graph, seed);
            EXPECT_TRUE(isClose(runner.run(inputs), reference.run(inputs)));
        }
        return IslandQueue::of(runner.context()).predecessors;
    }

    /// After a large step, which leaves room in the arena: two towers of two steps that write into one join.
    Lists predecessorsOfTowers(char const* topsName) {
        TestGraph const graph(host);
        Value const x = graph.input("x", Type::kFloat32, {512, 4});
        Value const root = ops::slice(graph, add(graph, x, x), 0, 0, 4);
        auto const tower = [&] { return add(graph.named(topsName), add(graph, root, root), root); };
        Value const joined = ops::concat(graph, {tower(), tower()}, 1);
        graph.output(add(graph, joined, joined), "y");
        return predecessorsOf(graph);
    }
};

TEST_F(Branches, TowersWaitOnlyForTheirRoot) {
    EXPECT_EQ(predecessorsOfTowers("top"), (Lists{{}, {0}, {1}, {0}, {3}, {4, 2}}));
}

TEST_F(Branches, StepsThatShareAHandleOrTheSpareWorkspaceKeepTheirOrder) {
    for (char const* name : {"handle", "spare"}) {
        EXPECT_EQ(predecessorsOfTowers(name), (Lists{{}, {0}, {1}, {0}, {3, 2}, {4}})) << name;
    }
}

TEST_F(Branches, AChainHasNone) {
    TestGraph const graph(host);
    Value const x = graph.input("x", Type::kFloat32, {4});
    graph.output(add(graph, add(graph, add(graph, x, x), x), x), "y");
    EXPECT_EQ(predecessorsOf(graph), Lists());
}

TEST_F(Branches, RandomGraphsThatReuseMemoryGiveTheSameInAnyAllowedOrder) {
    int branched = 0;
    for (uint32_t seed = 0; seed < 60; ++seed) {
        std::mt19937 random(seed);
        TestGraph const graph(host);
        Values values{graph.input("x", Type::kFloat32, {8, 8})};
        auto const pick = [&] {
            Value const value = values[values.size() - 1 - random() % std::min<size_t>(values.size(), 6)];
            return random() % 3 == 0 ? ops::transpose(graph, value, {1, 0}) : value;
        };
        while (values.size() < 30) {
            Value const sum = add(graph, pick(), pick());
            auto const axis = static_cast<int64_t>(random() % 2);
            values.push_back(random() % 3 == 0 ? ops::slice(graph, ops::concat(graph, {sum, pick()}, axis), axis, 4, 8)
                                               : sum);
        }
        graph.output(values[28], "y");
        graph.output(values[29], "z");
        SCOPED_TRACE(seed);
        branched += static_cast<int>(!predecessorsOf(graph).empty());
    }
    EXPECT_GT(branched, 50);
}

} // namespace
} // namespace kiln::test
