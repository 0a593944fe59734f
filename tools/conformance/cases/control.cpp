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

CaseTable const kIf(ops::If::op(), {{"then", branched(true)}, {"else", branched(false)}});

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

CaseTable const kLoop(ops::Loop::op(), {
                                           {"to_the_limit", looped(3)},
                                           {"until_false", looped(INT64_MAX), kFp32},
                                           {"never", looped(0), kFp32},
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
