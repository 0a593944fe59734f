#include "tools/conformance/scene.h"

#include <kiln/ops/linear.h>

namespace kiln::test {
namespace {

using enum Opcode;
using enum Precisions;
using enum Type;

/// Every code but float8's NaN, with scales that differ from group to group.
Value codesFor(Scene& s, WeightRows const& rows, int64_t count) {
    HostTensor codes = randomTensor(kUInt8, {count, rows.bytes()}, 7, 0, 255);
    HostTensor const scales = randomTensor(kFloat32, {count, rows.groups()}, 8, 0.5, 2);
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
    });

} // namespace
} // namespace kiln::test
