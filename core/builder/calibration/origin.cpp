#include "core/builder/calibration/origin.h"

#include "core/builder/calibration/digest.h"
#include "core/version.h"

#include <algorithm>

namespace kiln::core {
namespace {

/// Smaller constants are mostly a parser's own, and may change with a release or a shape.
constexpr int64_t kLeastWeights = 16;

void addLengths(Span<Dim> dims, Digest& digest) {
    digest.add(dims.size());
    for (Dim const dim : dims) {
        digest.add(dim.isConstant() ? static_cast<uint64_t>(dim.value) : UINT64_MAX);
    }
}

/// A value's digest covers all that it is computed from, but no name, order of nodes or choice of precision.
class GraphDigest {
public:
    GraphDigest(GraphImpl const& graph, std::set<std::string>& weights) : mWeights(weights) {
        for (size_t index = 0; index < graph.inputs().size(); ++index) {
            mValues[graph.inputs()[index]] = index;
        }
        for (NodeImpl const* node : graph.runningOrder()) {
            uint64_t const digest = digestOf(*node);
            mTotal += digest;
            for (size_t index = 0; index < node->outputs.size(); ++index) {
                mValues[node->outputs[index]] = digest + index;
            }
        }
        for (size_t index = 0; graph.isSubgraph() && index < graph.outputs().size(); ++index) {
            mTotal += Digest().add(index).add(digestOf(*graph.outputs()[index].value)).number();
        }
    }

    uint64_t total() const { return mTotal; }

private:
    uint64_t digestOf(ValueInfo const& value) {
        if (uint64_t const* const known = mValues.find(&value)) {
            return *known;
        }
        Digest digest;
        digest.write(value.data, implOf(&value).constantBytes());
        if (isFloat(value.type) && toInt(volume(value.shape)) >= kLeastWeights) {
            mWeights.insert(digest.hex());
        }
        addLengths(value.shape, digest);
        return mValues[&value] = digest.number();
    }

    uint64_t digestOf(NodeInfo const& node) {
        Digest digest;
        digest.add(node.op);
        for (ValueInfo const* input : node.inputs) {
            digest.add(digestOf(*input));
        }
        for (Attribute const& attribute : node.attributes) {
            add(attribute, digest.add(attribute.name));
        }
        return digest.number();
    }

    void add(Attribute const& attribute, Digest& digest) {
        switch (attribute.kind) {
        case AttributeKind::kDims: return addLengths(itemsOf<Dim>(attribute, attribute.kind), digest);
        case AttributeKind::kReals: return digest.write(attribute.data, attribute.count * sizeof(double));
        case AttributeKind::kBytes: return digest.write(attribute.data, attribute.count);
        case AttributeKind::kProgram: return digest.write(attribute.data, attribute.count * sizeof(Instruction));
        case AttributeKind::kGraph: break;
        }
        auto const& subgraph = *static_cast<GraphImpl*>(itemsOf<VGraph*>(attribute, attribute.kind)[0]);
        digest.add(GraphDigest(subgraph, mWeights).total());
    }

    std::set<std::string>& mWeights;
    ValueMap<uint64_t> mValues;
    uint64_t mTotal = 0;
};

std::string signatureOf(Bench const& bench) {
    Digest digest;
    // The TensorRT classes, which leave notes, do not make quite the graph that a parser alone does.
    digest.add(KILN_VERSION).add(bench.request.notes.empty() ? 0U : 1U);
    auto const add = [&](char const* name, ValueInfo const& value) {
        addLengths(value.shape, digest.add(name).add(toText(value.type)));
    };
    for (ValueInfo const* input : bench.source.inputs()) {
        add(input->name, *input);
    }
    for (GraphOutput const& output : bench.source.outputs()) {
        add(output.name, *output.value);
    }
    return digest.hex();
}

std::string dataOf(Bench const& bench, VCalibrationOrigin& describer) {
    Digest digest;
    Checked checked;
    checked(describer.describeData(digest, checked));
    // Shape inputs get their optimum. Everything else comes from the data, whatever the profile.
    for (InputRange const& range : bench.profile.ranges) {
        auto const isFed = [&](ValueInfo const* input) {
            return !input->hasElements && std::string_view(input->name) == range.input;
        };
        if (std::ranges::none_of(bench.source.inputs(), isFed)) {
            digest.add(text(range.opt));
        }
    }
    return digest.hex();
}

} // namespace

VCalibrationOrigin* describerOf(VCalibrationSource& source) {
    return static_cast<VCalibrationOrigin*>(source.queryInterface(kCalibrationOriginId, 1));
}

Origin originOf(Bench const& bench) {
    Origin origin{.signature = signatureOf(bench)};
    origin.network = Digest().add(GraphDigest(bench.source, origin.weights).total()).hex();
    if (VCalibrationOrigin* const describer = describerOf(*bench.request.calibration)) {
        origin.data = bench.request.calibration->hasData() ? dataOf(bench, *describer) : "";
        Checked checked;
        origin.pictures = checked(describer->pictureSettings(checked));
    }
    return origin;
}

std::string conflictBetween(Origin const& recorded, Origin const& current) {
    // A part of a network, or one with more layers, keeps the ranges of the tensors that both have.
    if (!std::ranges::includes(recorded.weights, current.weights) &&
        !std::ranges::includes(current.weights, recorded.weights)) {
        return "was made with other weights";
    }
    if (recorded.signature == current.signature && recorded.network != current.network) {
        return "was made with other layers or constants";
    }
    if (!recorded.pictures.empty() && !current.pictures.empty() && recorded.pictures != current.pictures) {
        return text("was made from pictures with ", recorded.pictures, ", not with ", current.pictures);
    }
    return "";
}

} // namespace kiln::core
