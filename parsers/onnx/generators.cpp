// Operators that make a tensor from a description, or from noise.
#include "parsers/common/import.h"
#include "parsers/common/scope.h"
#include "parsers/onnx/operators.h"

#include <xxhash.h>

namespace kiln::parsers::onnx {

namespace {

Value tensorAttribute(Call const& call) {
    std::optional<Tensor> const& tensor = call.attribute(call.has("sparse_value") ? "sparse_value" : "value").tensor;
    if (!tensor) {
        fail("attribute 'value' must be a tensor");
    }
    return call.constant(*tensor);
}

Operands constant(Call const& call) {
    auto const numbers = [&](Type type, auto const& list, bool isScalar) {
        return Operands{{call.constant(tensorOfNumbers(type, isScalar ? Ints() : Ints{std::ssize(list)}, list))}};
    };
    if (call.has("value_int") || call.has("value_ints")) {
        return numbers(Type::kInt64, call.integers("value_int", call.integers("value_ints")), call.has("value_int"));
    }
    if (call.has("value_float") || call.has("value_floats")) {
        return numbers(Type::kFloat32, call.reals("value_float", call.reals("value_floats")), call.has("value_float"));
    }
    // One that is written in the node lives as long as the model, and can be shared like an initializer.
    auto const own = call.node().attributes.find("value");
    if (own != call.node().attributes.end() && own->second.tensor) {
        return {{{}, &*own->second.tensor}};
    }
    return {{tensorAttribute(call)}};
}

Value constantOfShape(Call const& call) {
    Value const fill =
        call.has("value") ? ops::reshape(call, tensorAttribute(call), {}) : call.scalar(0, Type::kFloat32);
    return ops::expand(call, fill, call.dims(0));
}

Term eyeLike(Call const& call) {
    Value const like = call[0];
    requireRank(like, 2, "the input");
    Term const diagonal = positions(call, like.dim(1)) - positions(call, like.dim(0), 2);
    return equal(diagonal, scalarOf(call, call.integer("k", 0))).as(typeAttribute(call, "dtype", like.type()));
}

Term range(Call const& call) {
    Type const type = call[0].type();
    if (!isFloat(type)) {
        call.require(1 - isEqual(call.dim(2), 0), "the step of a Range is 0");
    }
    Type const working = isFloat(type) ? wideFloat(type) : type;
    Value const start = scalarInput(call, 0, 0, working);
    Value const step = scalarInput(call, 2, 1, working);
    Dim const length =
        isFloat(type)
            ? lengthOf(call, apply(Opcode::kCeil, (Term(ops::reshape(call, call[1], {})).as(working) - start) / step))
            : ceilDiv(call.dim(1) - call.dim(0), call.dim(2));
    Term const counted = Term(positions(call, maxOf(length, 0))).as(working);
    bool const isPlain = start.isConstant() && step.isConstant() && start.real() == 0 && step.real() == 1;
    return (isPlain ? counted : counted * step + start).as(type);
}

/// Without a seed, each node and each call of a function draws noise of its own.
std::string noiseIdentity(Call const& call) {
    if (call.has("seed")) {
        return toText(call.real("seed"));
    }
    std::string const& name = call.node().outputs[0];
    return text(name, "#", ++call.scope().import().noiseDraws[name]);
}

Term noise(Call const& call, Shape const& shape, bool normal) {
    std::string const identity = noiseIdentity(call);
    return call.add(ops::Random{shape, normal, static_cast<uint32_t>(XXH3_64bits(identity.data(), identity.size()))},
                    {});
}

Term noise(Call const& call, bool normal) {
    return noise(call, call.hasInput(0) ? call[0].shape() : toShape(call.attribute("shape").integers), normal);
}

Values dropout(Call const& call) {
    Value const input = call[0];
    if (!call.hasInput(2) || (call.isKnown(2) && call.constantInteger(2) == 0)) {
        return {input, filled(call, input.shape(), 1, call.opset() < 10 ? input.type() : Type::kBool)};
    }
    Term const ratio = where(scalarInput(call, 2, 0, Type::kBool), scalarInput(call, 1, 0.5, Type::kFloat32), 0);
    Value const isKept = call.emit(noise(call, false) >= ratio);
    Type const working = wideFloat(input.type());
    return {call.emit(where(isKept, Term(input).as(working) / (1 - ratio.as(working)), 0).as(input.type())), isKept};
}

/// With Gumbel noise added, each class is the highest as often as its share of the softmax says.
Term multinomial(Call const& call) {
    requireRank(call[0], 2, "the input");
    Term const uniform = noise(call, {call[0].dim(0), call.positive("sample_size", 1), call[0].dim(1)}, false);
    Term const gumbel = -logarithm(-logarithm(max(uniform, 0x1p-25)));
    Value const scores = call.emit(Term(unsqueeze(call, call[0], {1})).as(Type::kFloat32) + gumbel);
    return Term(reduceAxes(call, scores, ops::Reduction::kArgMax, {2}, false))
        .as(typeAttribute(call, "dtype", Type::kInt32));
}

Type noiseType(Call const& call) {
    return typeAttribute(call, "dtype", call.hasInput(0) ? call[0].type() : Type::kFloat32);
}

Term randomNormal(Call const& call) {
    return (noise(call, true) * call.real("scale", 1) + call.real("mean", 0)).as(noiseType(call));
}

Term randomUniform(Call const& call) {
    double const low = call.real("low", 0);
    return (noise(call, false) * (call.real("high", 1) - low) + low).as(noiseType(call));
}

constexpr Rule kRules[] = {
    {"Bernoulli", [](Call const& c) { return (noise(c, false) < Term(c[0]).as(Type::kFloat32)).as(noiseType(c)); },
     "dtype seed"},
    {"Constant", constant, "sparse_value value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", constantOfShape, "value"},
    {"Dropout", dropout, "ratio seed"},
    {"EyeLike", eyeLike, "dtype k"},
    {"Multinomial", multinomial, "dtype sample_size seed"},
    {"RandomNormal", randomNormal, "dtype mean scale seed shape"},
    {"RandomNormalLike", randomNormal, "dtype mean scale seed"},
    {"RandomUniform", randomUniform, "dtype high low seed shape"},
    {"RandomUniformLike", randomUniform, "dtype high low seed"},
    {"Range", range, "stash_type"},
};

} // namespace

Rules generatorRules() { return kRules; }

} // namespace kiln::parsers::onnx
