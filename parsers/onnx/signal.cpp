// Fourier transforms, as products with their matrices, and the windows and filters that go with them.
#include "parsers/onnx/operators.h"

#include <kiln/ops/indexing.h>

#include <numbers>

namespace kiln::parsers::onnx {

namespace {

constexpr double kTurn = 2 * std::numbers::pi;

/// `signal` is [..., sample, 1 or 2], and so is the result. A one-sided inverse is real.
Value transform(Call const& call, Value signal, Dim length, bool inverse, bool oneSided) {
    Type const type = wideFloat(signal.type());
    Dim const half = floorDiv(length, 2) + 1;
    Dim const sources = oneSided && inverse ? half : length;
    Value const fitted = padAxis(call, call.emit(Term(signal).as(type)), -2, 0, sources - signal.dim(-2));
    Value const source = positions(call, sources, 2);
    Value const period = scalarOf(call, length);
    // Whole turns are dropped in integers, where that is exact.
    Term const steps = apply(Opcode::kModulo, source * positions(call, oneSided && !inverse ? half : length), period);
    Term const angle = steps.as(type) / Term(period).as(type) * (inverse ? kTurn : -kTurn);
    Term weight = inverse ? 1 / Term(period).as(type) : 1;
    if (oneSided && inverse) {
        weight = where(equal(source, 0), weight, where(equal(source * 2, period), weight, weight * 2));
    }
    Value const cosines = call.emit(apply(Opcode::kCos, angle) * weight);
    Value const sines = call.emit(apply(Opcode::kSin, angle) * weight);

    auto const times = [&](int64_t component, Value matrix) {
        return matrixProduct(call, pick(call, fitted, -1, component), matrix);
    };
    bool const isComplex = toInt(signal.dim(-1)) == 2;
    Values parts{isComplex ? call.emit(times(0, cosines) - times(1, sines)) : times(0, cosines)};
    if (!(oneSided && inverse)) {
        parts.push_back(isComplex ? call.emit(times(0, sines) + times(1, cosines)) : times(0, sines));
    }
    return call.emit(Term(stack(call, parts, -1)).as(signal.type()));
}

Value dft(Call const& call) {
    int64_t const axis = call.hasInput(2) ? call.constantInteger(2) : call.integer("axis", call.opset() < 20 ? 1 : -2);
    bool const inverse = call.flag("inverse");
    bool const oneSided = call.flag("onesided");
    Dim const given = call[0].dim(axis);
    Dim const length = call.hasInput(1) ? call.dim(1) : inverse && oneSided ? (given - 1) * 2 : given;
    return moveAxis(call, transform(call, moveAxis(call, call[0], axis, -2), length, inverse, oneSided), -2, axis);
}

Value stft(Call const& call) {
    Value const signal = call[0].rank() == 2 ? unsqueeze(call, call[0], {2}) : call[0];
    requireRank(signal, 3, "the signal");
    Dim const hop = call.dim(1);
    Dim const length = call.hasInput(3) ? call.dim(3) : call.hasInput(2) ? call[2].dim(0) : signal.dim(1);
    Value const starts = positions(call, floorDiv(signal.dim(1) - length, hop) + 1, 2);
    Value const frames =
        ops::gather(call, signal, call.emit(starts * scalarOf(call, hop) + positions(call, length)), 1);
    return transform(call, scaleAndShift(call, frames, call.optional(2), {}, 2), length, false,
                     call.flag("onesided", true));
}

Term cosineWindow(Call const& call, double constant, double first, double second) {
    Type const type = typeAttribute(call, "output_datatype", Type::kFloat32);
    Type const working = wideFloat(type);
    Dim const size = call.dim(0);
    Term const angle = Term(positions(call, size)).as(working) * kTurn /
                       scalarOf(call, call.flag("periodic", true) ? size : size - 1, working);
    return (constant - first * apply(Opcode::kCos, angle) + second * apply(Opcode::kCos, angle * 2)).as(type);
}

Term hammingWindow(Call const& call) {
    bool const isOld = call.opset() < 29;
    return cosineWindow(call, call.real("alpha", isOld ? 25.0 / 46 : 0.54), call.real("beta", isOld ? 21.0 / 46 : 0.46),
                        0);
}

Term melWeightMatrix(Call const& call) {
    int64_t const bands = call.constantInteger(0);
    int64_t const length = call.constantInteger(1);
    auto const mel = [&](size_t input) {
        Reals const hertz = call.constantReals(input);
        if (hertz.size() != 1) {
            fail("input ", input, " must be one frequency, but has the shape ", call[input].shape());
        }
        return 2595 * std::log10(1 + hertz[0] / 700);
    };
    double const step = (mel(4) - mel(3)) / (static_cast<double>(bands) + 2);
    double const binsPerHertz = (static_cast<double>(length) + 1) / static_cast<double>(call.constantInteger(2));
    auto const edge = [&](int offset) {
        Term const mels = (Term(positions(call, bands)).as(Type::kFloat64) + offset) * step + mel(3);
        return apply(Opcode::kFloor, (power(10, mels / 2595) - 1) * 700 * binsPerHertz);
    };
    Term const bin = Term(positions(call, length / 2 + 1, 2)).as(Type::kFloat64);
    Term const slope =
        where(bin < edge(1), (bin - edge(0)) / (edge(1) - edge(0)), (edge(2) - bin) / (edge(2) - edge(1)));
    return where(equal(bin, edge(1)), 1, max(slope, 0)).as(typeAttribute(call, "output_datatype", Type::kFloat32));
}

constexpr char const* kWindowAttributes = "output_datatype periodic";

constexpr Rule kRules[] = {
    {"BlackmanWindow", [](Call const& c) { return cosineWindow(c, 0.42, 0.5, 0.08); }, kWindowAttributes},
    {"DFT", dft, "axis inverse onesided", "Axis known at build. Time and memory grow with the length squared"},
    {"HammingWindow", hammingWindow, "alpha beta output_datatype periodic"},
    {"HannWindow", [](Call const& c) { return cosineWindow(c, 0.5, 0.5, 0); }, kWindowAttributes},
    {"MelWeightMatrix", melWeightMatrix, "output_datatype", "Inputs known at build"},
    {"STFT", stft, "onesided", "Time and memory grow with the frame length squared"},
};

} // namespace

Rules signalRules() { return kRules; }

} // namespace kiln::parsers::onnx
