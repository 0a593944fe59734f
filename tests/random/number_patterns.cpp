// Every instruction of a program, every type, and 8-bit arithmetic.
#include "tests/random/weaver.h"

#include <kiln/ops/pointwise.h>
#include <kiln/ops/quantized.h>
#include <kiln/ops/quantized_attention.h>

namespace kiln::test {
namespace {

using enum Opcode;

Wire smoothFunction(Weaver& weaver) {
    Wire const x = weaver.pick(0);
    if (weaver.chance(35)) {
        return withTail(weaver, (x.apply(kAbs) + 1.5).apply(weaver.oneOf({kLog, kSqrt, kReciprocal, kAcosh})));
    }
    Wire const bounded = x.apply(kTanh) * 0.875;
    return withTail(weaver,
                    bounded.apply(weaver.oneOf({kExp, kCos, kTan, kAsin, kAcos, kSinh, kCosh, kAsinh, kAtanh})));
}

Wire steps(Weaver& weaver) {
    Wire const x = weaver.exact({weaver.length(), 7}, 4);
    if (weaver.chance(50)) {
        return x.apply(weaver.oneOf({kSign, kFloor, kCeil, kRound}));
    }
    Opcode const opcode = weaver.oneOf({kRemainder, kModulo});
    return x.apply(opcode, weaver.oneOf({0.75, -1.5}));
}

Wire notFinite(Weaver& weaver) {
    Wire const whole = weaver.exact({weaver.length(), 7}, 2).apply(kRound);
    Wire x = whole.apply(weaver.oneOf({kLog, kSqrt, kReciprocal}));
    if (weaver.chance(60)) {
        Opcode const opcode = weaver.oneOf({kMin, kMax, kMultiply, kAdd});
        x = weaver.twist(x.apply(opcode, weaver.oneOf({0, 1})).relu());
    }
    weaver.net.out(x);
    return x.apply(kIsNan).apply(kOr, x.apply(kIsInf)).select(whole, x);
}

Wire integers(Weaver& weaver) {
    Type const type = weaver.oneOf({Type::kInt8, Type::kUInt8, Type::kInt32, Type::kInt64});
    Wire x = weaver.exact({weaver.length(), 7}, 256).cast(type);
    for (int64_t count = weaver.between(2, 4); count > 0; --count) {
        if (weaver.chance(20)) {
            x = x.apply(weaver.oneOf({kNot, kNegate, kAbs, kSign}));
            continue;
        }
        Wire const other =
            weaver.chance(50) ? weaver.net.number(weaver.oneOf({0, 1, 2, 7}), type) : weaver.exact({7}, 8).cast(type);
        x = x.apply(weaver.oneOf({kAdd, kSubtract, kMultiply, kDivide, kRemainder, kModulo, kPower, kMin, kMax, kAnd,
                                  kOr, kXor, kShiftLeft, kShiftRight}),
                    other);
    }
    weaver.net.out(x);
    return x.cast(Type::kFloat32).apply(kAtan);
}

Wire casts(Weaver& weaver) {
    auto const anyType = [&] {
        return weaver.oneOf({Type::kFloat32, Type::kFloat16, Type::kBFloat16, Type::kFloat64, Type::kInt8, Type::kUInt8,
                             Type::kInt32, Type::kInt64, Type::kBool});
    };
    Shape const shape{weaver.length(), 7};
    Wire x = weaver.exact(shape, weaver.oneOf({2, 256}));
    for (int64_t count = weaver.between(1, 3); count > 0; --count) {
        x = weaver.twist(x.cast(anyType()));
    }
    return x.cast(Type::kFloat32).apply(kAtan);
}

/// Keys of zeros weigh all values alike, so that no kernel has a weight to round.
Wire float8Attention(Weaver& weaver) {
    Net& net = weaver.net;
    int64_t const size = weaver.oneOf({8, 16});
    Wire const tokens = net.in({weaver.length(), 5, 2, size}, Type::kInt8).cast(Type::kFloat8);
    Wire const keys = net.number(0).cast(Type::kFloat8).expand(tokens.shape());
    return net.node(ops::QuantizedAttention{{0.25, weaver.chance(50)}}, {tokens, keys, tokens})
        .cast(Type::kFloat16)
        .cast(Type::kFloat32);
}

Wire quantized(Weaver& weaver) {
    if (weaver.chance(25)) {
        return float8Attention(weaver);
    }
    Net& net = weaver.net;
    Wire const scale = net.number(weaver.oneOf({0.015625, -0.0078125}));
    Wire const zero = weaver.chance(50) ? net.number(0, Type::kInt8) : net.number(128, Type::kUInt8);
    Wire const x = weaver.chance(50) ? net.in({weaver.length(), 8}) : net.weights({3, 8});
    return net.node(ops::Dequantize(), {weaver.twist(net.node(ops::Quantize(), {x, scale, zero})), scale, zero});
}

/// The scales are powers of two, so that all is exact up to the tail.
Wire eightBitProduct(Weaver& weaver) {
    Net& net = weaver.net;
    int64_t const depth = weaver.oneOf({3, 16, 32});
    int64_t const width = weaver.oneOf({1, 5, 16});
    int64_t const window = weaver.oneOf({0, 0, 1, 3});
    Wire const x = net.in(window > 0 ? Shape{weaver.length(), depth, 4, 3} : Shape{weaver.length(), depth});
    Wire const step = net.number(0x1p-7);
    Wire const zero = weaver.chance(60) ? net.number(0, Type::kInt8) : net.number(weaver.oneOf({0, 128}), Type::kUInt8);
    Wire const bytes = weaver.twist(net.node(ops::Quantize(), {x, step, zero}));
    Wire const weights =
        net.weights(window > 0 ? Ints{width, depth, window, window} : Ints{depth, width}, -127, 127, Type::kInt8);
    ops::Conv const conv{{1, 1}, {1, 1}, Shape(2, window / 2), Shape(2, window / 2)};
    Wire product;
    if (weaver.chance(50)) {
        Values const operands{bytes, weights};
        product =
            (window > 0 ? net.node(ops::QuantizedConv{conv}, operands) : net.node(ops::QuantizedMatMul(), operands)) *
            0x1p-16;
    } else {
        Values const operands{net.node(ops::Dequantize(), {bytes, step, zero}),
                              net.node(ops::Dequantize(), {weights, net.number(0x1p-9), net.number(0, Type::kInt8)})};
        product = window > 0 ? net.node(conv, operands) : net.node(ops::MatMul(), operands);
    }
    // A float convolution may take a way round that is not exact.
    if (window == 0 && weaver.chance(50)) {
        product = net.node(ops::Dequantize(), {net.node(ops::Quantize(), {product.relu(), step, zero}), step, zero});
    }
    return withTail(weaver, product);
}

} // namespace

std::vector<Pattern> numberPatterns() {
    return {{smoothFunction, 6}, {steps, 1},     {notFinite, 1},      {integers, 2},
            {casts, 2},          {quantized, 1}, {eightBitProduct, 3}};
}

} // namespace kiln::test
