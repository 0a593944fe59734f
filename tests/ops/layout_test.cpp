// The movement, indexing and control families.
#include "tests/ops/single_node.h"

#include <kiln/ops/control.h>
#include <kiln/ops/indexing.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>

namespace kiln::test {
namespace {

using enum Type;
using ops::Combine;
using ops::PadMode;

TEST(Movement, Views) {
    expectEqual(outputOf(ops::Reshape{{3, 1, 2}}, {ramp({2, 3})}), ramp({3, 1, 2}));
    expectEqual(outputOf(ops::Transpose{{2, 0, 1}}, {ramp({1, 2, 3})}), floatsOf({3, 1, 2}, {0, 3, 1, 4, 2, 5}));
    expectEqual(outputOf(ops::Slice{{1, 4}, {2, 2}, {1, -3}}, {ramp({3, 5})}), floatsOf({2, 2}, {9, 6, 14, 11}));
    expectEqual(outputOf(ops::Slice{{9}, {0}, {1}}, {ramp({3})}), ramp({0}));
    expectEqual(outputOf(ops::Expand{{2, 1, 2}}, {ramp({2, 1})}), floatsOf({2, 2, 2}, {0, 0, 1, 1, 0, 0, 1, 1}));
    expectRefusal("numbers of elements differ", ops::Reshape{{5}}, {ramp({2, 3})});
    expectRefusal("negative length", ops::Reshape{{-2, -3}}, {ramp({2, 3})});
    expectRefusal("must name each axis", ops::Transpose{{0, 0}}, {ramp({2, 3})});
    expectRefusal("do not fit in axis 0", ops::Slice{{1}, {2}, {2}}, {ramp({3})});
    expectRefusal("do not fit in axis 0", ops::Slice{{0}, {3}, {INT64_MIN}}, {ramp({3})});
    expectRefusal("'steps' has 0 entries", ops::Slice{{0}, {1}, {}}, {ramp({3})});
}

TEST(Movement, TransposesWiderThanAStrip) {
    HostTensor const transposed = outputOf(ops::Transpose{{1, 0}}, {ramp({70, 3})});
    for (int64_t index = 0; index < 210; ++index) {
        ASSERT_EQ(transposed.real(index), index % 70 * 3 + index / 70);
    }
}

TEST(Movement, Concat) {
    expectEqual(outputOf(ops::Concat{1}, {ramp({2, 1}), ramp({2, 0}), pattern({2, 2})}),
                floatsOf({2, 3}, {0, -5, 2, 1, -2, 5}));
    expectRefusal("may differ only in axis 1", ops::Concat{1}, {ramp({2, 1}), ramp({3, 1})});
}

TEST(Movement, Pad) {
    auto const padded = [](int64_t before, int64_t after, PadMode mode) {
        return outputOf(ops::Pad{{before}, {after}, mode}, {ramp({3}), floatsOf({}, {9})}).integers();
    };
    EXPECT_EQ(padded(2, -1, PadMode::kConstant), (Ints{9, 9, 0, 1}));
    EXPECT_EQ(padded(5, 2, PadMode::kReflect), (Ints{1, 0, 1, 2, 1, 0, 1, 2, 1, 0}));
    EXPECT_EQ(padded(1, 2, PadMode::kEdge), (Ints{0, 0, 1, 2, 2, 2}));
    EXPECT_EQ(padded(-1, 3, PadMode::kWrap), (Ints{1, 2, 1, 2, 1}));
    expectEqual(outputOf(ops::Pad{{1, 0}, {0, 1}}, {ramp({1, 2}), floatsOf({}, {9})}),
                floatsOf({2, 3}, {9, 9, 9, 0, 1, 9}));
    EXPECT_TRUE(failsWith("crop more than all", [&] { padded(-4, 5, PadMode::kConstant); }));
    EXPECT_TRUE(failsWith("no element to make a border", [&] { padded(-3, 1, PadMode::kEdge); }));
}

TEST(Movement, RandomChangesWithEachRunButNotWithTheContext) {
    TestGraph const graph;
    graph.output(graph.add(ops::Random{{8}, false, 5}, {}), "y");
    Runner runner(graph, {{{"reference", "true"}}});
    std::vector<double> const first = runner.run({}).at("y").reals();
    EXPECT_NE(runner.run({}).at("y").reals(), first);
    EXPECT_EQ(runReference(graph, {}).at("y").reals(), first);
}

TEST(Indexing, Gathers) {
    expectEqual(outputOf(ops::Gather{1}, {pattern({2, 3}), int64s({1, 3}, {-1, 3, 0})}),
                floatsOf({2, 1, 3}, {-2, 0, -5, -3, 0, 5}));
    expectEqual(outputOf(ops::Gather{0}, {ramp({0, 2}), int64s({}, {0})}), floatsOf({2}, {0, 0}));
    expectEqual(outputOf(ops::GatherElements{0}, {ramp({3, 3}), integersOf(kInt32, {2, 2}, {2, -2, -4, 0})}),
                floatsOf({2, 2}, {6, 4, 0, 1}));
    expectEqual(outputOf(ops::GatherNd{}, {ramp({2, 2, 2}), int64s({3, 2}, {1, 0, 0, 2, -1, -1})}),
                floatsOf({3, 2}, {4, 5, 0, 0, 6, 7}));
    expectEqual(outputOf(ops::GatherNd{1}, {ramp({2, 2, 2}), int64s({2, 1}, {1, 0})}), floatsOf({2, 2}, {2, 3, 4, 5}));
    expectRefusal("must be int32 or int64", ops::Gather{}, {ramp({2}), ramp({2})});
    expectRefusal("longer than the data", ops::GatherElements{0}, {ramp({2, 1}), int64s({1, 2}, {0, 0})});
    expectRefusal("last axis is 2", ops::GatherNd{}, {ramp({2}), int64s({2}, {0, 0})});
}

TEST(Indexing, Scatters) {
    HostTensors const inputs{ramp({1, 4}), int64s({1, 4}, {1, -3, 3, 4}), floatsOf({1, 4}, {10, 20, -1, 99})};
    expectEqual(outputOf(ops::ScatterElements{1, Combine::kAdd}, inputs), floatsOf({1, 4}, {0, 31, 2, 2}));
    expectEqual(outputOf(ops::ScatterElements{1, Combine::kMax}, inputs), floatsOf({1, 4}, {0, 20, 2, 3}));
    expectEqual(outputOf(ops::ScatterNd{}, {ramp({3, 2}), int64s({2, 1}, {-1, 7}), pattern({2, 2})}),
                floatsOf({3, 2}, {0, 1, 2, 3, -5, 2}));
    expectRefusal("but the indices name [1, 2]", ops::ScatterNd{}, {ramp({3, 2}), int64s({1, 1}, {0}), ramp({1, 3})});
}

TEST(Indexing, Searches) {
    expectEqual(outputOf(ops::NonZero{}, {floatsOf({2, 3}, {0, 1, 0, NAN, 0, -2})}),
                int64s({2, 3}, {0, 1, 1, 1, 0, 2}));
    expectEqual(outputOf(ops::NonZero{}, {ramp({1})}), int64s({1, 0}, {}));
    HostTensor const row = floatsOf({5}, {2, NAN, 1, 2, 1});
    HostTensors const largest = outputsOf(ops::TopK{0, 3}, {row});
    expectEqual(largest.at(0), floatsOf({3}, {NAN, 2, 2}));
    expectEqual(largest.at(1), int64s({3}, {1, 0, 3}));
    expectEqual(outputsOf(ops::TopK{0, 5, false}, {row}).at(1), int64s({5}, {2, 4, 0, 3, 1}));
    expectRefusal("cannot take 6 elements", ops::TopK{0, 6}, {row});
}

TEST(Control, IfGivesTheShapeOfItsBranch) {
    auto const addIf = [](Graph const& graph, Values const& inputs) {
        Graph const whole = graph.subgraph();
        whole.output(whole.input("x", kFloat32, {3}), "y");
        Graph const tail = graph.subgraph();
        tail.output(ops::slice(tail, tail.input("x", kFloat32, {3}), 0, 1, 2), "y");
        return graph.addNode(ops::If{&whole.raw(), &tail.raw()}, inputs);
    };
    expectEqual(referenceOutputs(addIf, {integersOf(kBool, {}, {1}), ramp({3})}).at(0), ramp({3}));
    expectEqual(referenceOutputs(addIf, {integersOf(kBool, {}, {0}), ramp({3})}).at(0), floatsOf({2}, {1, 2}));
    EXPECT_TRUE(
        failsWith("takes the shape [3]", [&] { referenceOutputs(addIf, {integersOf(kBool, {}, {0}), ramp({4})}); }));
    expectRefusal("then-branch is missing", ops::If{}, {integersOf(kBool, {}, {0})});
}

/// Appends the iteration to a list and stacks its square, up to iteration 3.
Node addLoop(Graph const& graph, Values const& inputs) {
    Graph const body = graph.subgraph();
    Value const iteration = body.input("iteration", kInt64, {});
    Value const list = body.input("list", kInt64, {body.symbol()});
    body.output(ops::compute(body, Opcode::kLess, {iteration, body.scalar(3, kInt64)}), "condition");
    body.output(ops::concat(body, {list, ops::reshape(body, iteration, {1})}, 0), "longer");
    body.output(ops::compute(body, Opcode::kMultiply, {iteration, iteration}), "square");
    return graph.addNode(ops::Loop{&body.raw(), 1}, inputs);
}

TEST(Control, LoopCarriesAndStacks) {
    auto const looped = [](int64_t limit, bool condition) {
        return referenceOutputs(addLoop, {int64s({}, {limit}), integersOf(kBool, {}, {condition}), int64s({1}, {7})});
    };
    expectEqual(looped(100, true).at(0), int64s({5}, {7, 0, 1, 2, 3}));
    expectEqual(looped(100, true).at(1), int64s({4}, {0, 1, 4, 9}));
    expectEqual(looped(2, true).at(1), int64s({2}, {0, 1}));
    expectEqual(looped(100, false).at(0), int64s({1}, {7}));
    expectEqual(looped(-1, true).at(1), int64s({0}, {}));
}

} // namespace
} // namespace kiln::test
