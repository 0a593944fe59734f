#include "tools/conformance/scene.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>

namespace kiln::test {
namespace {

Type storageOf(std::string const& precision) {
    return precision == "fp16" ? Type::kFloat16 : precision == "bf16" ? Type::kBFloat16 : Type::kFloat32;
}

} // namespace

Scene::Scene(Host const& host, std::string const& precision) : mGraph(host), mStorage(storageOf(precision)) {}

Dim Scene::varying(int64_t min, int64_t opt, int64_t max) {
    mLengths.push_back({mGraph.symbol(), {min, max}, opt});
    return mLengths.back().symbol;
}

Value Scene::input(Type type, Shape shape, Bounds bounds, Lying lying) {
    auto const stored = [&](Shape const& dims) {
        Value const value = mGraph.input(text("x", mSources.size()), type, dims);
        mSources.push_back({value, bounds, {}});
        return type == Type::kFloat32 && mStorage != type ? staged(value) : value;
    };
    if (lying == Lying::kLinear) {
        return stored(shape);
    }
    if (lying == Lying::kChannelsLast || lying == Lying::kTransposed) {
        Shape permuted;
        Ints back(shape.size());
        for (int64_t const axis :
             axisOrder(lying == Lying::kTransposed ? Layout::kTransposed : Layout::kChannelsLast, shape.size())) {
            back[axis] = std::ssize(permuted);
            permuted.push_back(shape[axis]);
        }
        return ops::transpose(mGraph, stored(permuted), back);
    }
    int64_t const length = toInt(shape.back());
    shape.back() = lying == Lying::kMisaligned ? length + 3 : 3 * length;
    if (lying == Lying::kReversed) {
        return ops::slice(mGraph, stored(shape), -1, 2 * length, length, -2);
    }
    return ops::slice(mGraph, stored(shape), -1, lying == Lying::kMisaligned ? 1 : length, length);
}

Value Scene::given(HostTensor const& tensor) {
    Value const value = mGraph.input(text("x", mSources.size()), tensor.type, toShape(tensor.shape));
    mSources.push_back({value, {}, tensor.bytes});
    return value;
}

Value Scene::weights(Ints const& shape, Type type, Bounds bounds) {
    return constantOf(mGraph, random(type, shape, bounds, ++mWeightSeed));
}

Value Scene::staged(Value value) const {
    return ops::pointwise(mGraph.named(kStage), chain({}, value.type()), {value});
}

void Scene::output(Value value) {
    bool const isNarrowed = value.type() == Type::kFloat32 && mStorage != Type::kFloat32;
    mGraph.output(isNarrowed ? staged(value) : value, text("y", mGraph.raw().outputs().size()));
}

/// Float32 data is exact in the build's type, so that comparisons and ties come out as in the reference.
HostTensor Scene::random(Type type, Ints const& shape, Bounds bounds, uint64_t seed) const {
    if (type != Type::kFloat32 || mStorage == type) {
        return randomTensor(type, shape, seed, bounds.low, bounds.high);
    }
    return tensorOf(type, shape, randomTensor(mStorage, shape, seed, bounds.low, bounds.high).reals());
}

Ints Scene::dimsAt(Value input, int64_t (*pick)(Length const&)) const {
    Shape shape = input.shape();
    for (Dim& dim : shape) {
        for (Length const& length : mLengths) {
            dim = dim == length.symbol ? pick(length) : dim;
        }
    }
    return toInts(shape);
}

ShapeRanges Scene::profile() const {
    ShapeRanges ranges;
    for (Source const& source : mSources) {
        ranges[source.value.name()] = {dimsAt(source.value, [](Length const& length) { return length.range.min; }),
                                       dimsAt(source.value, [](Length const& length) { return length.opt; }),
                                       dimsAt(source.value, [](Length const& length) { return length.range.max; })};
    }
    return ranges;
}

std::vector<Tensors> Scene::runs() const {
    ShapeRanges const ranges = profile();
    std::vector<Ints ShapeRange::*> points{&ShapeRange::opt, &ShapeRange::opt};
    if (!mLengths.empty()) {
        points.insert(points.begin(), {&ShapeRange::min, &ShapeRange::max});
    }
    std::vector<Tensors> all;
    uint64_t seed = 0;
    for (auto const point : points) {
        Tensors& inputs = all.emplace_back();
        for (Source const& source : mSources) {
            Ints const& shape = ranges.at(source.value.name()).*point;
            inputs[source.value.name()] = source.contents.empty()
                                              ? random(source.value.type(), shape, source.bounds, ++seed)
                                              : HostTensor{source.value.type(), shape, source.contents};
        }
    }
    return all;
}

Program chain(std::vector<Opcode> const& opcodes, Type type) {
    ProgramBuilder builder;
    size_t inputs = 0;
    int32_t result = builder.input(inputs++, type);
    for (Opcode const opcode : opcodes) {
        result = builder.apply(opcode, result, operandCount(opcode) == 2 ? builder.input(inputs++, type) : 0);
    }
    return builder.finish(result);
}

std::map<std::string, std::vector<Case>>& casesByOp() {
    static std::map<std::string, std::vector<Case>> cases;
    return cases;
}

CaseTable::CaseTable(char const* op, std::vector<Case> const& cases) {
    std::vector<Case>& all = casesByOp()[op];
    all.insert(all.end(), cases.begin(), cases.end());
}

} // namespace kiln::test
