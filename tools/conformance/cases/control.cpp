#include "tools/conformance/scene.h"

#include <kiln/ops/control.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>

namespace kiln::test {
namespace {

using enum Precisions;
using enum Type;

auto branched(bool condition) {
    return [=](Scene& s) {
        Value const x = s.input({s.varying(1, 3, 6), 8});
        Graph const doubled = s.graph().subgraph();
        Value const part = doubled.input("x", kFloat32, x.shape());
        doubled.output(ops::concat(doubled, {part, part}, 0), "y");
        Graph const negated = s.graph().subgraph();
        negated.output(ops::compute(negated, Opcode::kNegate, {negated.input("x", kFloat32, x.shape())}), "y");
        s.test(ops::If{&doubled.raw(), &negated.raw()}, {s.given(integersOf(kBool, {}, {condition})), x});
    };
}

auto branchedAlike(bool condition) {
    return [=](Scene& s) {
        Value const x = s.input({s.varying(0, 3, 700), 7});
        Graph const bodies[] = {s.graph().subgraph(), s.graph().subgraph()};
        for (Graph const& body : bodies) {
            Value const given = body.input("x", kFloat32, x.shape());
            body.output(&body == bodies ? given : ops::compute(body, Opcode::kNegate, {given}), "y");
            body.output(ops::compute(body, Opcode::kLess, {given, body.scalar(&body == bodies ? 0 : 0.5, kFloat32)}),
                        "z");
        }
        s.test(ops::If{&bodies[0].raw(), &bodies[1].raw()}, {s.given(integersOf(kBool, {}, {condition})), x});
    };
}

CaseTable const kIf(ops::If::op(), {{"then", branched(true)},
                                    {"else", branched(false)},
                                    {"then_of_one_shape", branchedAlike(true), kFp32},
                                    {"else_of_one_shape", branchedAlike(false), kFp32}});

/// (a, b) become (b, a + b) and a is stacked, for at most five iterations.
auto looped(int64_t limit) {
    return [=](Scene& s) {
        Graph const body = s.graph().subgraph();
        Value const iteration = body.input("iteration", kInt64, {});
        Value const a = body.input("a", kFloat32, {9});
        Value const b = body.input("b", kFloat32, {9});
        body.output(ops::compute(body, Opcode::kLess, {iteration, body.scalar(4, kInt64)}), "condition");
        body.output(b, "nextA");
        body.output(ops::compute(body, Opcode::kAdd, {a, b}), "nextB");
        body.output(a, "stacked");
        s.test(ops::Loop{&body.raw(), 2}, {s.given(integersOf(kInt64, {}, {limit})),
                                           s.given(integersOf(kBool, {}, {1})), s.input({9}), s.input({9})});
    };
}

/// The carried values move round by one place, and the counter is stacked. A dynamic length counts the iterations.
auto rotated(int64_t carried) {
    return [=](Scene& s) {
        Value const x = s.input({s.varying(0, 3, 5)});
        Graph const body = s.graph().subgraph();
        Value const iteration = body.input("iteration", kInt64, {});
        Values inputs{ops::literal(s.graph(), x.shape(), {}, kInt64), s.graph().scalar(1, kBool)};
        Values state;
        for (int64_t index = 0; index < carried; ++index) {
            inputs.push_back(s.input({3}));
            state.push_back(body.input(text("state", index), kFloat32, {3}));
        }
        body.output(body.scalar(1, kBool), "condition");
        for (int64_t index = 0; index < carried; ++index) {
            body.output(state[(index + 1) % carried], text("next", index));
        }
        body.output(iteration, "stacked");
        s.test(ops::Loop{&body.raw(), carried}, inputs);
    };
}

/// It doubles its state until the counter reaches 4, or the limit, which is data.
void doubledUntilFalse(Scene& s) {
    Graph const body = s.graph().subgraph();
    Value const iteration = body.input("iteration", kInt64, {});
    Value const state = body.input("state", kFloat32, {9});
    body.output(ops::compute(body, Opcode::kLess, {iteration, body.scalar(4, kInt64)}), "condition");
    body.output(ops::compute(body, Opcode::kAdd, {state, state}), "next");
    s.test(ops::Loop{&body.raw(), 1}, {s.given(integersOf(kInt64, {}, {7})), s.graph().scalar(1, kBool), s.input({9})});
}

CaseTable const kLoop(ops::Loop::op(), {
                                           {"to_the_limit", looped(3)},
                                           {"until_false", looped(INT64_MAX), kFp32},
                                           {"never", looped(0), kFp32},
                                           {"counted", rotated(2)},
                                           {"of_many_values", rotated(35), kFp32},
                                           {"without_a_stack", doubledUntilFalse, kFp32},
                                       });

CaseTable const kRead(ops::Read::op(), {
                                           {"slice_bounds",
                                            [](Scene& s) {
                                                Node const read =
                                                    s.graph().addNode(ops::Read{}, {s.input(kInt32, {2}, {0, 4})});
                                                s.output(read.output());
                                                s.output(ops::slice(s.graph(), s.input({3, 8}), 1, read.symbols()[0],
                                                                    read.symbols()[1]));
                                            },
                                            kFp32},
                                       });

} // namespace
} // namespace kiln::test
