#include "tools/conformance/scene.h"

#include <kiln/ops/fused_linear.h>

namespace kiln::test {
namespace {

using enum Opcode;
using enum Precisions;
using enum Type;

/// Every code but float8's NaN, with scales that differ from group to group.
Value codesFor(Scene& s, WeightRows const& rows, int64_t count, uint64_t seed = 7) {
    HostTensor codes = randomTensor(kUInt8, {count, rows.bytes()}, seed, 0, 255);
    HostTensor const scales = randomTensor(kFloat32, {count, rows.groups()}, seed + 1, 0.5, 2);
    double const largest = rows.float8 ? 448 : 1 << rows.bits;
    for (int64_t number = 0; number < count; ++number) {
        auto* const row = reinterpret_cast<uint8_t*>(codes.bytes.data()) + number * rows.bytes();
        std::replace_if(
            row, row + rows.scalesOffset(), [&](uint8_t code) { return rows.float8 && code % 128 == 127; }, 0);
        for (int64_t group = 0; group < rows.groups(); ++group) {
            rows.setGroup(row, group, static_cast<float>(scales.real(number * rows.groups() + group) / largest),
                          row[rows.zerosOffset() + group] >> (8 - rows.bits));
        }
    }
    return constantOf(s.graph(), codes);
}

/// `operands` are the shapes of the epilogue's.
auto product(ops::Linear const& linear, Shape const& input, int64_t columns, Type type = kBFloat16,
             std::vector<Shape> const& operands = {}) {
    return [=](Scene& s) {
        int64_t const depth = toInt(input.back());
        Values inputs{s.input(input), linear.bits == 0 ? s.weights({columns, depth}, type)
                                                       : codesFor(s, linear.rowsOf(depth), columns)};
        for (Shape const& shape : operands) {
            inputs.push_back(s.input(shape));
        }
        s.test(linear, inputs);
    };
}

CaseTable const kProducts(
    ops::Linear::op(),
    {
        {"one_token", product({}, {1, 2592}, 70), kAll},
        {"float16_weights", product({}, {2, 3, 96}, 33, kFloat16)},
        {"float32_weights_and_bias", product({.epilogue = chain({kAdd, kRelu})}, {7, 64}, 40, kFloat32, {{40}})},
        {"odd_depth", product({}, {5, 13}, 9)},
        {"gate", product({.epilogue = chain({kSigmoid, kMultiply})}, {77, 160}, 130, kBFloat16, {{77, 130}}), kAll},
        {"int8", product({.bits = 8}, {3, 1120}, 50), kAll},
        {"int8_groups", product({.bits = 8, .group = 32}, {18, 96}, 17), kAll},
        {"float8", product({.bits = 8, .float8 = true}, {9, 608}, 67), kAll},
        {"int4", product({.bits = 4, .group = 128}, {1, 4736}, 35), kAll},
        {"int4_whole_rows", product({.bits = 4}, {6, 96}, 16)},
        {"int4_residual",
         product({.bits = 4, .group = 32, .epilogue = chain({kAdd})}, {37, 288}, 72, kUInt8, {{37, 72}})},
        {"dynamic", [](Scene& s) { product({.bits = 4, .group = 64}, {s.varying(0, 2, 70), 192}, 48)(s); }},
        {"many_rows", product({}, {1, 1096}, 6500)},
        {"int4_odd_groups", product({.bits = 4, .group = 96}, {2, 2400}, 20)},
        {"int4_small_groups", product({.bits = 4, .group = 32}, {1, 4160}, 20)},
        {"deep", product({}, {30, 5000}, 132)},
        {"wide", product({}, {9, 72}, 17001)},
        {"prompt", product({}, {129, 136}, 8450)},
        {"int4_prompt", product({.bits = 4, .group = 64}, {129, 128}, 8452)},
    });

/// With `cache`, that is updated in place. `operands` are the shapes of the epilogue's.
auto fusedProduct(ops::FusedLinear const& fused, Dim tokens, int64_t depth, int64_t columns,
                  std::vector<Shape> const& operands = {}, Shape const& cache = {}) {
    return [=](Scene& s) {
        Values inputs{s.input({tokens, depth})};
        for (uint64_t matrix = 0; matrix < fused.matrixCount(); ++matrix) {
            inputs.push_back(fused.bits == 0 ? s.weights({columns, depth}, kBFloat16, {-0.1, 0.1})
                                             : codesFor(s, fused.rowsOf(depth), columns, 2 * matrix));
        }
        if (fused.normalizes) {
            inputs.push_back(s.weights({depth}));
        }
        if (fused.writesCache) {
            Shape const angles{tokens, floorDiv(cache[4], 2)};
            Ints slots(toInt(tokens));
            for (int64_t token = 0; token < std::ssize(slots); ++token) {
                slots[token] = token == 2 ? -1 : (token * 7 + 30) % toInt(cache[0] * cache[3]);
            }
            inputs.insert(inputs.end(), {s.staged(s.input(cache)), s.input(angles), s.input(angles),
                                         s.given(integersOf(kInt32, {std::ssize(slots)}, slots))});
        }
        for (Shape const& shape : operands) {
            inputs.push_back(s.input(shape));
        }
        for (Value const result : s.graph().addNode(fused, inputs).outputs()) {
            s.output(s.staged(result));
        }
    };
}

/// The first product times a function of the second and an operand.
ops::FusedLinear gated(ops::Linear const& form, bool normalizes) {
    ProgramBuilder builder;
    int32_t const opened = builder.input(0, kFloat32);
    int32_t const gate = builder.apply(kAdd, builder.input(1, kFloat32), builder.input(2, kFloat32));
    int32_t const softened = builder.apply(kSigmoid, builder.apply(kMultiply, gate, builder.constant(0.1, kFloat32)));
    ops::FusedLinear fused{form, true, normalizes, 0.25};
    fused.epilogue = builder.finish(builder.apply(kMultiply, opened, softened));
    return fused;
}

ops::FusedLinear normed(ops::Linear const& form) { return {form, false, true, 0.25}; }
ops::FusedLinear cached(ops::Linear const& form, bool normalizes) { return {form, false, normalizes, 0.25, true}; }

CaseTable const kFusedProducts(
    ops::FusedLinear::op(),
    {
        {"norm", fusedProduct(normed({}), 1, 2600, 70), kAll},
        {"norm_int8", fusedProduct(normed({.bits = 8, .epilogue = chain({kAdd})}), 3, 1120, 50, {{3, 50}})},
        {"gate", fusedProduct(gated({}, false), 4, 200, 1110, {{1110}})},
        {"gate_wide", fusedProduct(gated({}, true), 17, 136, 8500, {{8500}})},
        {"gate_int4", fusedProduct(gated({.bits = 4, .group = 128}, true), 1, 2304, 45, {{45}}), kAll},
        {"gate_prompt", fusedProduct(gated({.bits = 8, .float8 = true}, true), 70, 544, 100, {{70, 100}}), kAll},
        {"heads", fusedProduct(cached({.epilogue = chain({kAdd})}, true), 3, 264, 448, {{448}}, {3, 2, 2, 16, 64}),
         kAll},
        {"heads_prompt", fusedProduct(cached({}, true), 45, 520, 240, {}, {3, 2, 1, 16, 48})},
        {"heads_int4", fusedProduct(cached({.bits = 4, .group = 64}, false), 20, 320, 384, {}, {9, 2, 1, 5, 128})},
    });

} // namespace
} // namespace kiln::test
