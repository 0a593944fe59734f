#include "tools/conformance/scene.h"

#include <kiln/ops/normed_matmul.h>

namespace kiln::test {
namespace {

using enum Lying;
using enum Opcode;
using enum Precisions;
using enum Type;
using ops::NormedMatMul;

/// Its normalised rows are needed nowhere else.
auto layer(Shape const& shape, int64_t columns, Bounds bounds = {}, Lying lying = kLinear) {
    return [=](Scene& s) {
        int64_t const depth = toInt(shape.back());
        ops::Normalize const norm{
            .firstAxis = std::ssize(shape) - 1, .epsilon = 1e-5, .epilogue = chain({kMultiply, kAdd})};
        Values const inputs{s.input(kFloat32, shape, bounds, lying), s.weights({depth}), s.weights({depth}),
                            s.weights({depth, columns}), s.weights({columns})};
        s.output(s.graph().addNode(NormedMatMul{{norm}, chain({kAdd, kGelu})}, inputs).output(1));
    };
}

/// Both the sum and its norm are outputs.
void residual(Scene& s) {
    Shape const shape{s.varying(1, 2, 3), s.varying(0, 70, 133), 72};
    s.test(NormedMatMul{{{2, 1e-12, true, chain({kAdd}), true, chain({kMultiply, kAdd})}}, chain({kAdd})},
           {s.input(shape), s.input(shape, kPitched), s.weights({72}), s.weights({72}), s.weights({72, 200}),
            s.input({shape[0], shape[1], 200})});
}

void rootMeanSquare(Scene& s) {
    s.test(NormedMatMul{{{.firstAxis = 1, .epsilon = 0.1, .centered = false, .epilogue = chain({kMultiply})}}},
           {s.input(kFloat32, {210, 256}, {0, 1}), s.weights({256}), s.weights({256, 77})});
}

/// Some of the indices are out of range, and the product has axes of its own.
void gathered(Scene& s) {
    s.test(NormedMatMul{{{1, 1e-5}, {0}}, {}, {4, 75}},
           {s.input({90, 2, 48}), s.input(kInt32, {300}, {-100, 100}), s.weights({96, 136})});
}

void notFinite(Scene& s) {
    std::vector<double> rows(size_t{20} * 24);
    for (size_t index = 0; index < rows.size(); ++index) {
        rows[index] = static_cast<double>(index % 7);
    }
    rows[47] = NAN;
    rows[100] = INFINITY;
    s.test(NormedMatMul{{{1, 1e-5}}}, {s.given(floatsOf({20, 24}, rows)), s.weights({24, 40})});
}

CaseTable const kNormedMatMul(NormedMatMul::op(),
                              {
                                  {"layer", layer({2, 135, 96}, 288), kAll},
                                  {"far_from_zero", layer({70, 384}, 200, {20, 22})},
                                  {"variance_beyond_fp16", layer({3, 64}, 32, {-3000, 3000}, kTransposed)},
                                  {"residual", residual},
                                  {"root_mean_square", rootMeanSquare},
                                  {"gathered", gathered},
                                  {"not_finite", notFinite},
                              });

} // namespace
} // namespace kiln::test
