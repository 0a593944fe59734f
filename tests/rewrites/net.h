// Writing networks as an exporter does, one node for each operator, and reading what became of them.
#pragma once

#include "tools/conformance/runner.h"

#include <kiln/ops/reduction.h>

namespace kiln::test {

class Net;

/// A value that knows its graph.
class Wire : public Value {
public:
    Wire() = default;
    Wire(Net& net, Value value) : Value(value), mNet(&net) {}

    Net& net() const { return *mNet; }

    Wire apply(Opcode opcode) const;
    Wire apply(Opcode opcode, Wire right) const;
    Wire apply(Opcode opcode, double right) const;
    Wire relu() const { return apply(Opcode::kRelu); }
    /// This is the condition.
    Wire select(Wire yes, Wire no) const;
    Wire cast(Type type) const;

    /// Unlike their namesakes in kiln::ops, these add a node even when it does nothing.
    Wire reshape(Shape const& shape) const;
    Wire expand(Shape const& shape) const;
    Wire transpose(Ints const& order) const;
    Wire slice(int64_t axis, Dim start, Dim size, Dim step = 1) const;
    /// The axes from the third on.
    Wire pad(int64_t before, int64_t after, double fill) const;
    Wire gather(Wire indices, int64_t axis = 0) const;

    Wire reduce(ops::Reduction kind, Ints const& axes) const;
    Wire softmax(int64_t axis = -1) const;
    /// Without gain or bias.
    Wire normalize(int64_t firstAxis = -1) const;
    Wire matmul(Wire right) const;
    /// With weights of its own, and a bias.
    Wire linear(int64_t columns) const;
    /// With weights of its own, no bias, and half a window of padding.
    Wire conv(int64_t channels, int64_t window, int64_t stride = 1, int64_t groups = 1) const;
    Wire pool(bool averages, int64_t window, int64_t stride, int64_t padding = 0) const;
    Wire batchNorm() const;

private:
    Net* mNet = nullptr;
};

Wire operator+(Wire left, Wire right);
Wire operator-(Wire left, Wire right);
Wire operator*(Wire left, Wire right);
Wire operator/(Wire left, Wire right);
Wire operator+(Wire left, double right);
Wire operator*(Wire left, double right);
Wire operator/(Wire left, double right);

class Net : public TestGraph {
public:
    using TestGraph::TestGraph;

    /// Inputs are named x0, x1 and so on, and outputs y0, y1.
    Wire in(Shape const& shape, Type type = Type::kFloat32);
    void out(Value value);
    Wire weights(Ints const& shape, double low = -1, double high = 1, Type type = Type::kFloat32);
    Wire number(double value, Type type = Type::kFloat32) { return {*this, scalar(value, type)}; }
    Wire tensor(HostTensor const& contents) { return {*this, constantOf(*this, contents)}; }
    /// 0, 1, 2 ... along the first of `rank` axes.
    Wire positions(Dim length, size_t rank = 1);

    template <typename Schema>
    Wire node(Schema const& schema, Values const& inputs) {
        return {*this, add(schema, inputs)};
    }

private:
    uint64_t mSeed = 0;
};

/// Lets each dynamic axis run from `min` to `max`.
ShapeRanges rangesOf(Graph const& graph, int64_t min, int64_t max);

/// The op with its programs, where #i is input i: "matmul{relu(add(#0, #1))}", or "{prologue}normalize{epilogue}".
std::string describe(Node node);

} // namespace kiln::test
