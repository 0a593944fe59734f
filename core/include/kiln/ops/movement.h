// Ops that move or make elements. Reshape, transpose, slice and expand are views: they cost nothing
// unless a user needs another layout. Concat needs no tactic either: core copies or places its inputs.
#pragma once

#include <kiln/ops/schema.h>

namespace kiln {
namespace ops {

/// (x) -> x. Its tactics change the layout and the floating type; see kConvertOp. They take the input as
/// it lies and must write the output exactly as its port says, which may be any strides.
struct Convert {
    KILN_EMPTY_SCHEMA(kConvertOp)
};

/// (x) -> the same elements in row-major order. No -1 or 0 has a special meaning.
struct Reshape {
    Shape shape;
    KILN_SCHEMA("reshape", KILN_FIELD(shape))
};

/// (x) -> axis i of the output is axis order[i] of x.
struct Transpose {
    Ints order;
    KILN_SCHEMA("transpose", KILN_FIELD(order))
};

/// (x) -> y[i...] = x[starts + i * steps]. One entry for each axis; all positions are inside x.
struct Slice {
    Shape starts;
    Shape sizes;
    Shape steps;
    KILN_SCHEMA("slice", KILN_FIELD(starts), KILN_FIELD(sizes), KILN_FIELD(steps))
};

/// (x) -> x broadcast against `shape`, by NumPy's rule in both directions.
struct Expand {
    Shape shape;
    KILN_SCHEMA("expand", KILN_FIELD(shape))
};

enum class PadMode : int32_t { kConstant, kReflect, kEdge, kWrap };

/// (x, fill) -> x with a border. `fill` is a scalar of x's type. One entry for each axis; a negative one
/// crops, before the border is made.
struct Pad {
    Shape before;
    Shape after;
    PadMode mode = PadMode::kConstant;
    KILN_SCHEMA("pad", KILN_FIELD(before), KILN_FIELD(after), KILN_FIELD(mode))
};

/// (inputs...) -> joined along `axis`.
struct Concat {
    int64_t axis = 0;
    KILN_SCHEMA("concat", KILN_FIELD(axis))
};

/// () -> an integer or bool tensor of symbolic elements, such as a tensor's shape.
struct Literal {
    Type type = Type::kInt64;
    Ints shape;
    Shape elements;
    KILN_SCHEMA("literal", KILN_FIELD(type), KILN_FIELD(shape), KILN_FIELD(elements))
};

/// () -> int64 [length]: 0, 1, 2 and so on.
struct Iota {
    Dim length;
    KILN_SCHEMA("iota", KILN_FIELD(length))
};

/// () -> float32 noise: uniform in [0, 1), or standard normal. Each run of a context gives new values.
struct Random {
    Shape shape;
    bool normal = false;
    int64_t seed = 0;
    KILN_SCHEMA("random", KILN_FIELD(shape), KILN_FIELD(normal), KILN_FIELD(seed))
};

inline Value reshape(Graph const& graph, Value input, Shape shape) {
    Reshape schema;
    schema.shape = std::move(shape);
    return schema.shape == input.shape() ? input : graph.add(schema, {input});
}

inline Value transpose(Graph const& graph, Value input, Ints order) {
    Transpose schema;
    schema.order = std::move(order);
    return graph.add(schema, {input});
}

/// Slices one axis; a negative one counts from the end.
inline Value slice(Graph const& graph, Value input, int64_t axis, Dim start, Dim size, Dim step = 1) {
    Slice schema;
    schema.sizes = input.shape();
    schema.starts.assign(schema.sizes.size(), 0);
    schema.steps.assign(schema.sizes.size(), 1);
    schema.starts[input.axis(axis)] = start;
    schema.sizes[input.axis(axis)] = size;
    schema.steps[input.axis(axis)] = step;
    return graph.add(schema, {input});
}

inline Value expand(Graph const& graph, Value input, Shape shape) {
    Expand schema;
    schema.shape = std::move(shape);
    return schema.shape == input.shape() ? input : graph.add(schema, {input});
}

inline Value concat(Graph const& graph, Values const& inputs, int64_t axis) {
    Concat schema;
    schema.axis = static_cast<int64_t>(inputs.at(0).axis(axis));
    return inputs.size() == 1 ? inputs[0] : graph.add(schema, inputs);
}

inline Value literal(Graph const& graph, Shape elements, Ints shape, Type type = Type::kInt64) {
    Literal schema;
    schema.type = type;
    schema.shape = std::move(shape);
    schema.elements = std::move(elements);
    return graph.add(schema, {});
}

inline Value iota(Graph const& graph, Dim length) {
    Iota schema;
    schema.length = length;
    return graph.add(schema, {});
}

} // namespace ops
} // namespace kiln
